#!/bin/sh
# Slurm's PrologSlurmctld. Keep it beside slurm.env and hook.sh.
exec "${0%/*}/hook.sh" prolog
