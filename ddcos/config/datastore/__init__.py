"""Running, candidate and operational data, and the rules for changing them."""
