"""Schedulers' jobs: their servers and tenants, the proof before they start, Slurm and Kubernetes."""
