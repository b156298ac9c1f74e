"""The `ddcos` command: its catalogue, parsers, completion and printing."""
