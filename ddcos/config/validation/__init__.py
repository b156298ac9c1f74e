"""Whether a tree satisfies its schema's constraints."""
