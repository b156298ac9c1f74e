#!/bin/sh
# Slurm's EpilogSlurmctld. Keep it beside slurm.env and hook.sh.
exec "${0%/*}/hook.sh" epilog
