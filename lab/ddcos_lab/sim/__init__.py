"""Predicts what traffic will do on a programmed fabric. Only `engine` and `report` need the `sim` extra."""
