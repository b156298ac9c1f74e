"""Trees as XML and as JSON."""
