"""Which replica leads, and the jobs that it runs."""
