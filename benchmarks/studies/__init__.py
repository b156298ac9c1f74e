"""The simulations behind the tables of docs/simulated-*.md. `python -m benchmarks.studies` rewrites them."""
