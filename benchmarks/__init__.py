"""Speed and memory measurements. A module with `measure()` is a part: `python -m benchmarks NAME` runs it."""
