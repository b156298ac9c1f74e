"""Watches the expiry of every certificate that the controller depends on, and renews those that it can."""
