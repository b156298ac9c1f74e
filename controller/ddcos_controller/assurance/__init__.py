"""What operators ask of a running fabric."""
