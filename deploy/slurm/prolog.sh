#!/bin/sh
# Slurm's PrologSlurmctld. Keep it beside ddcos.env and hook.sh.
exec "${0%/*}/hook.sh" prolog
