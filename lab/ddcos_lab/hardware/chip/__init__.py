"""One virtual chip: its tables, its packet pipeline and its queues."""
