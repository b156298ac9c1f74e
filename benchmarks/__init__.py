"""Speed and memory measurements. Each module has `measure()` and runs as `python -m benchmarks.NAME`."""
