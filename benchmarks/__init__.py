"""Speed and memory measurements. A module with `measure()` is a part: `python -m benchmarks NAME` runs it.

A part may set `RUNS`, the most times that it is run, and `SMALL`, `measure`'s arguments for a quick trial.
"""
