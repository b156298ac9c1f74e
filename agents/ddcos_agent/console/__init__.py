"""The console: what `ssh` to a box gives. Only `service` is imported before someone logs in."""
