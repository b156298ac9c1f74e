"""Getting a revision onto all of its boxes or none, and keeping it there."""
