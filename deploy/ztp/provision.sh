#!/bin/sh
# Provisions a ddcos box from a site's own tooling. Needs curl, jq, openssl and ssh-keygen.
# Run it at every boot: it goes on from wherever a power cut stopped it.
#
#   provision.sh URL FACTORY_DIR STATE_DIR COMMAND...
#
# COMMAND restarts the agent on STATE_DIR and returns, such as: systemctl restart ddcos-agent
# Exit status: 0 in the inventory; 1 refused; 2 bad usage.
set -eu
umask 077

fail() { printf 'error: %s\n' "$2" >&2; exit "$1"; }

[ $# -ge 4 ] || fail 2 "usage: provision.sh URL FACTORY_DIR STATE_DIR COMMAND..."
url=${1%/} factory=$2 state=$3
shift 3
case $url in https://*) ;; *) fail 2 "$url is not a provisioning URL; write https://HOST:PORT" ;; esac
for program in curl jq openssl ssh-keygen; do
    command -v "$program" >/dev/null || fail 2 "$program is missing; install it"
done
for file in device.crt device.key controller-ca.crt; do
    [ -r "$factory/$file" ] || fail 2 "cannot read $factory/$file; it is part of the factory material"
done
keys=$state/ztp-keys answer=$state/ztp-answer.json told=

subject() {
    openssl x509 -in "$factory/device.crt" -noout -subject -nameopt sep_multiline,sname | sed -n "s/^ *$1=//p"
}

tell() {
    [ "$1" = "$told" ] || printf '%s\n' "$1" >&2
    told=$1
}

# Sends standard input to a route, and prints the HTTP status: 000 when there is no answer.
post() {
    : >"$answer"
    curl --silent --show-error --noproxy '*' --max-time 45 --cacert "$factory/controller-ca.crt" \
        --capath "$factory" --cert "$factory/device.crt" --key "$factory/device.key" --data-binary @- \
        --output "$answer" --stderr "$answer.log" --write-out '%{http_code}' "$url/ztp/v1/$1" || true
}

detail() { jq -er .detail "$answer" 2>/dev/null || head -n 1 "$answer.log"; }

# A file appears whole or not at all, and belongs to the folder's owner, who runs the agent.
put() {
    draft=$state/.${1##*/}
    cat >"$draft" && chown "$(stat -L -c %u "$state")" "$draft" &&
        sync "$draft" && mv "$draft" "$state/$1" && sync "$(dirname "$state/$1")"
}

make_keys() {
    rm -rf "$keys.new" && mkdir -p "$keys.new"
    ssh-keygen -q -t ed25519 -N '' -C '' -f "$keys.new/host"
    openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj '/CN=ddcos box' \
        -keyout "$keys.new/tls.key" -out "$keys.new/tls.csr" 2>/dev/null
    sync "$keys.new"/* && mv "$keys.new" "$keys" && sync "$state"
}

claim() {
    wait_s=0
    while :; do
        status=$(jq -n --arg serial "$serial" --rawfile request "$keys/tls.csr" --argjson wait_s $wait_s \
            --arg host_key "$(cat "$keys/host.pub")" '{$serial, $request, $host_key, $wait_s}' | post claim)
        case $status in
            200) break ;;
            202) tell "Waiting for $(jq -r .waiting_for "$answer")"; wait_s=20 ;;
            4??) fail 1 "$(detail)" ;;
            *) tell "Waiting for the controller at $url: $(detail)"; sleep 3 ;;
        esac
    done
    # The agent takes the users at its first start. The host key marks the folder as whole, so it is last.
    [ -e "$state/ssh_host_key" ] || jq .users "$answer" | put new-users.json
    install -d -m 700 -o "$(stat -L -c %u "$state")" "$state/software"
    jq -j .installer "$answer" | put software/controller
    jq -j .ca "$answer" | put ca.crt
    jq -j .certificate "$answer" | put tls.crt
    put tls.key <"$keys/tls.key"
    put ssh_host_key <"$keys/host"
    tell "This box is $(jq -r .name "$answer")"
}

start_agent() {
    rm -f "$state/listen.json"
    "$@" || fail 1 "the agent did not start: $* failed"
    until [ -e "$state/listen.json" ]; do
        tell "Waiting for the agent to write $state/listen.json"
        sleep 1
    done
}

serial=$(subject serialNumber)
[ -n "$serial" ] || serial=$(subject CN)
[ -n "$serial" ] || fail 2 "$factory/device.crt names no serial; it needs a serialNumber or CN"
if [ ! -d "$keys" ]; then
    [ ! -e "$state/ssh_host_key" ] || fail 2 "$state holds credentials from elsewhere; give an empty folder"
    make_keys
fi
[ -e "$state/ssh_host_key" ] || claim
start_agent "$@"
while :; do
    status=$(jq --rawfile certificate "$state/tls.crt" \
        '{$certificate, netconf_port, gnmi_port, metrics_port, require_client_certificate}' \
        "$state/listen.json" | post ready)
    case $status in
        200) break ;;
        412) claim; start_agent "$@" ;;
        4??) fail 1 "$(detail)" ;;
        *) tell "Waiting for the controller at $url: $(detail)"; sleep 3 ;;
    esac
done
tell "$(jq -r .name "$answer") is in the inventory; 'ddcos ztp status' shows whether it is in service"
rm -f "$answer" "$answer.log"
