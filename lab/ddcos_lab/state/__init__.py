"""What a lab keeps between runs, and what it is started with."""
