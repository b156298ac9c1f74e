"""The production core and the virtual hardware on a seeded virtual clock, judged by an oracle.

docs/contributing.md lists the invariants. For `alarmed`, hosts ping throughout a run, and a loss may last
15 samples of the counters without an alarm. An erased route gets until the next audit, since to a chip its
packets look like those for a wrong address. So does an NCP's erased reachability entry, while some other
NCP is out of service. Pings that delayed credits only make late are not lost.
"""
