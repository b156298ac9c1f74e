"""Traffic classes, and the arithmetic that keeps them lossless."""
