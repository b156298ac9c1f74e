"""Cable lists in the formats that sites keep, and the fewest steps from what is plugged in to a list."""
