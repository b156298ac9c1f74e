"""Writes the last section of docs/limits.md from the code: `python -m tests.manual.limits_page`.

Give a new limit a row here, and a test that exceeds it in its package's `test_limits.py`.
"""

# ruff: noqa: E501

import dataclasses
import re
from pkgutil import resolve_name

from tests.manual.pages import DOCS

PAGE = DOCS / "limits.md"
_HEADING = "\n## Sizes and counts\n"
_UNITS = {
    "_bytes": [(1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")],
    "_s": [(86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "s")],
}
_TABLES = """
Input that is past a limit is refused, unless the row says otherwise. This section is written from the code.

### Files

| What | Limit |
|---|---|
| An intent | {ddcos.documents.reader:MAX_BYTES}, {ddcos.documents.reader:MAX_VALUES} values, {ddcos.documents.reader:MAX_DEPTH} levels deep |
| Values reached through YAML aliases | {ddcos.documents.reader:MAX_ALIASED_VALUES} |
| Names from one selector; from all | {ddcos.fabric.intent.selectors:MAX_NAMES}; {ddcos.fabric.plan.port_layout:MAX_SELECTED} |
| A name; a list of names | {ddcos.fabric.intent.selectors:MAX_NAME_LENGTH} characters; {ddcos.fabric.intent.selectors:MAX_SELECTOR_LENGTH} characters |
| Prefixes in a peer's `import` or `announce` | {ddcos.fabric.intent.bgp:MAX_LISTED_PREFIXES} |
| Name servers; time or syslog servers | {ddcos.fabric.intent.system:MAX_RESOLVERS}; {ddcos.fabric.intent.system:MAX_SERVERS} |
| A CSV file or workbook | {ddcos.sheets.text:MAX_BYTES} |
| A workbook, unpacked | {ddcos.sheets.workbook:MAX_UNPACKED_BYTES}, {ddcos.sheets.workbook:MAX_ROWS} rows; columns after the first {ddcos.sheets.workbook:MAX_COLUMNS} are not read |
| A serial list | {ddcos_controller.provisioning.serial_lists:MAX_SERIALS} boxes |

### A box

| What | Limit | Past it |
|---|---|---|
| Hosts learned on a port | {ddcos_agent.core.l3.neighbors:HOSTS_PER_PORT} | Ignored, and counted |
| LLDP neighbours on a port | {ddcos_agent.core.l3.lldp:NEIGHBORS_PER_PORT} | Ignored, and counted |
| A message between agents | {ddcos_agent.core.inband.wire:MAX_MESSAGE_BYTES} | |
| An NCP's record | {ddcos_agent.core.records.record:MAX_CHUNKS} chunks, each {ddcos_agent.core.records.chunks:MAX_CHUNK_BYTES} compressed and {ddcos_agent.core.records.chunks:MAX_UNPACKED_BYTES} unpacked | Peers keep the last good one |
| VOQs reported one by one | The worst {ddcos_agent.northbound.state.voqs:WORST_VOQS} | The rest are in the totals |
| The metrics port | {ddcos_agent.northbound.http:MAX_CONNECTIONS} connections; requests of {ddcos_agent.northbound.http:MAX_REQUEST_BYTES} that end within {ddcos_agent.northbound.http:DEADLINE_S} | |
| Names in a box's own certificate | {ddcos_agent.certificates.own_authority:_MAX_HOSTS} | The oldest go |
| A message to or from a remote chip | {ddcos.sdk.remote.channel:MAX_MESSAGE_BYTES} | The connection is closed |

### Documents, over either protocol

| What | Limit | Past it |
|---|---|---|
| Depth of XML or JSON | {ddcos.config.codec.parsing:MAX_DEPTH} | `too-big` |
| Tags in XML; items in JSON | {ddcos.config.codec.parsing:MAX_TAGS}; {ddcos.config.codec.parsing:MAX_JSON_ITEMS} | `too-big` |
| A path; an XPath | {ddcos.config.data.path_reader:MAX_PATH_CHARACTERS} characters; {ddcos.config.xpath.syntax:MAX_XPATH_CHARACTERS} characters, nested {ddcos.config.xpath.syntax:MAX_XPATH_DEPTH} deep | `too-big` |
| An XPath filter's work | {ddcos.config.xpath.filters:MAX_FILTER_STEPS} steps, of which visiting a node takes a few | `resource-denied`, app-tag `xpath-cost` |
| A pattern in `re-match()` | {ddcos.config.xpath.evaluate:_MAX_PATTERN_CHARACTERS} characters | `resource-denied`, app-tag `xpath-cost` |

### NETCONF

| What | Limit | Past it |
|---|---|---|
| Message | {ddcos.netconf.limits:NetconfLimits.message_bytes} | `too-big` at once; the rest of the message is skipped |
| Hello | {ddcos.netconf.limits:NetconfLimits.hello_bytes}, within {ddcos.netconf.limits:NetconfLimits.hello_timeout_s} | The session ends |
| Different prefixes in a message | {ddcos.netconf.limits:NetconfLimits.prefixes} | `too-big` |
| Subtree filter | {ddcos.netconf.limits:NetconfLimits.filter_elements} elements | `too-big` |
| Subtree filter's work | {ddcos.netconf.limits:NetconfLimits.filter_steps} steps; entries named by key cost least | `resource-denied` |
| A subscription filter's work | {ddcos.netconf.limits:NetconfLimits.event_filter_steps} steps for each event | The subscription ends |
| Sessions, each with at most one subscription | {ddcos.netconf.limits:NetconfLimits.sessions} | The SSH channel is refused, with the reason |
| SSH connections | {ddcos.netconf.limits:NetconfLimits.connections}, of which {ddcos.netconf.limits:NetconfLimits.logins_per_address} from one address may be logging in | A line of text, then a close |
| Login | {ddcos.netconf.limits:NetconfLimits.password_attempts} passwords, within {ddcos.netconf.limits:NetconfLimits.login_timeout_s} | The connection is closed |
| Notifications that a client has not read | {ddcos.netconf.limits:NetconfLimits.unsent_notification_bytes} beyond its SSH window or socket buffer | The connection is dropped |
| Events kept for replay | {ddcos.netconf.limits:NetconfLimits.replay_events} | The oldest goes |

### gNMI

| What | Limit |
|---|---|
| Connections | {ddcos.gnmi.server:GnmiSettings.max_connections}; more are closed at once |
| A connection with no call | Closed after {ddcos.gnmi.server:MAX_IDLE_S} |
| Open subscriptions; other open calls | {ddcos.gnmi.service:MAX_SUBSCRIPTIONS_PER_USER}; {ddcos.gnmi.service:MAX_CALLS_PER_USER}, for each user |
| Request; Get reply | {ddcos.gnmi.server:MAX_REQUEST_BYTES}; {ddcos.gnmi.get:MAX_REPLY_BYTES} |
| Paths in a Get or Subscribe | {ddcos.gnmi.reader:MAX_READ_PATHS}, matching at most {ddcos.gnmi.reader:MAX_PATTERNS} schema nodes and {ddcos.gnmi.reader:MAX_MATCHES} instances of them |
| Operations in a Set | {ddcos.gnmi.set:MAX_OPERATIONS}, whose wildcards match at most {ddcos.gnmi.set:MAX_EDITS} nodes |
| A commit's id | {ddcos.gnmi.extension:MAX_ID_CHARS} characters |
| Elements in a path | {ddcos.gnmi.path:MAX_ELEMENTS} |
| Wait for a call's first request | {ddcos.gnmi.service:FIRST_REQUEST_TIMEOUT_S} |
| One message of a subscription | {ddcos.gnmi.server:GnmiSettings.leaves_per_message} leaves or {ddcos.gnmi.leaves:MAX_MESSAGE_BYTES}; the rest follow |

### Logins and audit

| What | Limit | Past it |
|---|---|---|
| A clear password | {ddcos.security.passwords:MAX_PASSWORD_BYTES} | |
| Rounds in a password's hash | {ddcos.security.passwords:MAX_ROUNDS} | |
| A box's `audit.log` | {ddcos.security.linelog:MAX_FILE_BYTES} | It replaces the older file |
| A box's log of events | Two files of {ddcos.security.linelog:MAX_FILE_BYTES} | The older goes |
| Consoles on a box | {ddcos.netconf.terminal:MAX_TERMINALS} | |
| An idle console | {ddcos_agent.console.session:IDLE_S} | It is logged out |
| Entries at `/ddcos-system:audit` | The newest {ddcos_agent.northbound.state.system:AUDIT_ENTRIES} | |
| Wrong passwords in a box's audit | {ddcos.security.audit:LOGINS_PER_WINDOW} in {ddcos.security.audit:LOGIN_WINDOW_S} | The next one listed says how many were not |
| Entries that wait for a full disk | {ddcos.security.linelog:_MAX_UNWRITTEN} | |
| Users in the intent; SSH keys of each; login servers of each kind | {ddcos.fabric.intent.system:MAX_USERS}; {ddcos.fabric.intent.system:MAX_SSH_KEYS}; {ddcos.fabric.intent.system:MAX_LOGIN_SERVERS} | |
| Users given at provisioning | {ddcos_controller.provisioning.users:MAX_USERS} | |

### Controller

| What | Limit | Past it |
|---|---|---|
| A request's body, but for a backup or a wheel | {ddcos_controller.api.body_limit:MAX_BODY_BYTES} | Status 413 |
| A wheel; unpacked | {ddcos.releases:MAX_WHEEL_BYTES}; {ddcos.releases:MAX_UNPACKED_BYTES} | |
| Wheels of one upgrade | {ddcos.releases:MAX_WHEELS}, of {ddcos_controller.maintenance.upgrade.wheels:MAX_HELD_BYTES} in all | |
| Entries in one `PUT boxes` | {ddcos_controller.api.boxes:_MAX_BOXES} | |
| Boxes that a rollout works on at once | {ddcos_controller.rollout.boxes:MAX_CONCURRENT} | The others wait |
| One call to a box | {ddcos_controller.southbound.connections:CALL_TIMEOUT_S} | It fails |
| Wait for `confirm` | {ddcos_controller.rollout.outcome:MAX_CONFIRM_S} | |
| Unfinished jobs | {ddcos_controller.cluster.jobs:MAX_UNFINISHED} | |
| Finished jobs | {ddcos_controller.cluster.jobs:_KEPT_FINISHED}, and as many starts and ends of allocations | The oldest goes |
| Allocations in force | {ddcos_controller.scheduling.allocations:MAX_ALLOCATIONS} | |
| Ended allocations | {ddcos_controller.scheduling.records:KEPT_RUNS}, for {ddcos_controller.scheduling.records:KEPT_DAYS} days | The oldest goes |
| Audit entries | {ddcos_controller.access.audit:MAX_ENTRIES} | The oldest go, once an hour |
| A replica's history | {ddcos_controller.telemetry.history:MAX_AGE_S}, {ddcos_controller.telemetry.history:MAX_ALARM_RECORDS} cleared alarms and as many of host ports, {ddcos_controller.telemetry.history:MAX_WINDOW_BYTES} of symptoms | The oldest go |
| Findings of `verify`; of `diagnose` | {ddcos_controller.assurance.verify.findings:MAX_FINDINGS}; {ddcos_controller.assurance.diagnose:MAX_FINDINGS} | The rest are not listed |
| Pairs of ports in one `trace` or `lab ping` | {ddcos.fabric.plan.destinations:MAX_PAIRS} | |
| CAs given for renewals | {ddcos_controller.provisioning.certificates.own:MAX_AUTHORITIES} | |
| Blank boxes that are held | {ddcos_controller.provisioning.enrolment:MAX_HELD} | |

### Lab and simulator

| What | Limit |
|---|---|
| Packets in one `lab flow` | {ddcos_lab.control.operations.traffic:MOST_FRAMES} |
| NICs of one real host | {ddcos_lab.realhosts.namespace:MAX_NICS} |
| A simulation | {ddcos_lab.sim.placement:MAX_JOBS} jobs, {ddcos_lab.sim.traffic:MAX_FLOWS} flows, {ddcos_lab.sim.packets:MAX_PACKETS} packets, {ddcos_lab.sim.packets:MAX_DURATION_S} of simulated time |
| Cables of the leaf-spine baseline | {ddcos_lab.sim.leaf_spine:MAX_CABLES} |
"""


def _figure(reference):
    """Of `module:CONSTANT`, or the default of `module:Dataclass.field`. The name's end gives the unit."""
    owner, _, field = reference[2].partition(".")
    value = resolve_name(f"{reference[1]}:{owner}")
    if field:
        value = next(each.default for each in dataclasses.fields(value) if each.name == field)
    for size, unit in _UNITS.get("_" + reference[2].lower().rpartition("_")[2], ()):
        if size == 1 or (value % size == 0 and (value > size or unit.endswith("iB"))):
            return f"{value / size:,.10g} {unit}"
    return f"{value:,}"


def render():
    return PAGE.read_text().split(_HEADING)[0] + _HEADING + re.sub(r"\{([\w.]+):([\w.]+)\}", _figure, _TABLES)


if __name__ == "__main__":
    PAGE.write_text(render())
