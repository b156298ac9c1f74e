"""Modelled BGP peers, which need no BIRD and no namespace, and run on virtual time.

Their messages cross the cable and the chip, and the agent decodes and judges them as it does BIRD's. Not
modelled are BGP's negotiation and timers, TCP-MD5 and BFD.
"""
