"""YAML and JSON files that users write, and errors that name their file and line."""
