"""Work on a running fabric: drains, restarts and backups."""
