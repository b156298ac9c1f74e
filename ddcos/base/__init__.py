"""What every other package may use: errors, wording, time, bit masks and caches."""
