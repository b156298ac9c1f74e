#!/bin/sh
# Runs `ddcos slurm prolog` or `epilog` with the site's settings.
# slurmctld gives its hooks no PATH and drops what they print, so that goes to syslog.
export PATH=/opt/ddcos/bin:/usr/local/bin:/usr/bin:/bin
settings=$(tr -d '\r' <"${0%/*}/slurm.env") || exit
set -a
eval "$settings"
set +a
said=$(ddcos slurm "$1" 2>&1)
status=$?
[ -z "$said" ] || printf '%s\n' "$said" | logger --tag "ddcos-$1" 2>/dev/null
exit $status
