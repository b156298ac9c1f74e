"""What an NCP publishes of itself: a record, made of chunks."""
