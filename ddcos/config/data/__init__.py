"""Immutable data trees: their paths, differences, edits and views."""
