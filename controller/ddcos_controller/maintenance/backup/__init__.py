"""Backups: their file, and taking and restoring them."""

SITE = "site/"
"""Other parts of the controller keep under this prefix what a backup must hold."""
