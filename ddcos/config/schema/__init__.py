"""YANG modules, compiled into nodes and types."""
