"""The simulations behind the conclusions in docs/reference/simulator.md.

Every figure is simulated, and the real agents program each fabric. Unless a study says otherwise, ports are
200G, cables 30 m, payloads 4,096 B, PFC is on and DCQCN is off.
"""
