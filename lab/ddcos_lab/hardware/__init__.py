"""Virtual chips, cables and hosts."""
