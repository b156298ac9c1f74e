#!/bin/sh
# Puts the time and name servers that the ddcos agent has written where chrony and the resolver read them.
#
#   apply-system.sh STATE_DIR ETC_DIR
#
# It runs as root and the agent does not, so only lines that name servers are taken from the agent's files.
set -eu
umask 022
export LC_ALL=C

[ $# -eq 2 ] || { echo "usage: apply-system.sh STATE_DIR ETC_DIR" >&2; exit 2; }
from=$1 etc=$2
mark="# Written by ddcos from its configuration; edits are undone."

lines() { [ ! -f "$from/$1" ] || grep -aEx "($2) [A-Za-z0-9 ._:%-]+" "$from/$1" || true; }
holds() { [ -f "$1" ] && [ "$(cat "$1")" = "$(printf '%s\n%s' "$mark" "$2")" ]; }
put() { printf '%s\n%s\n' "$mark" "$2" >"$1.ddcos-new" && mv "$1.ddcos-new" "$1"; }

# What ddcos displaces, such as DHCP's latest file, comes back when it has no name servers left.
resolver=$etc/resolv.conf wanted=$(lines resolv.conf 'nameserver|search|options')
is_ours() { grep -qsxF "$mark" "$resolver"; }
if [ -z "$wanted" ]; then
    if is_ours; then mv "$resolver.before-ddcos" "$resolver" 2>/dev/null || rm "$resolver"; fi
elif ! holds "$resolver" "$wanted"; then
    if ! is_ours && { [ -e "$resolver" ] || [ -L "$resolver" ]; }; then
        cp -P --remove-destination "$resolver" "$resolver.before-ddcos"
    fi
    put "$resolver" "$wanted"
fi

sources=$etc/chrony/sources.d/ddcos.sources wanted=$(lines chrony.sources 'server|pool|peer')
if [ -z "$wanted" ]; then
    [ -e "$sources" ] || exit 0
    rm "$sources"
elif holds "$sources" "$wanted"; then
    exit 0
elif [ -d "${sources%/*}" ]; then
    put "$sources" "$wanted"
else
    echo "error: there is no ${sources%/*}; install chrony" >&2
    exit 1
fi
chronyc reload sources >/dev/null || echo "chronyd does not answer; it reads the servers when it starts" >&2
