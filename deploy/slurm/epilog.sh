#!/bin/sh
# Slurm's EpilogSlurmctld. Keep it beside ddcos.env and hook.sh.
exec "${0%/*}/hook.sh" epilog
