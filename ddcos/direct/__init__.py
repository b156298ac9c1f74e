"""What is done on one box with no controller, by its console or by `--direct`."""
