"""Each figure in the tables of docs/limits.md, and each format's number, is the code's."""

import re
from importlib import import_module

import pytest

from ddcos.gnmi import server as gnmi_server
from ddcos.netconf.limits import Limits
from ddcos.sdk.remote import channel
from tests.manual.pages import rows, section

_UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "minutes": 60, "days": 86_400}
_NETCONF = Limits()
_GNMI = gnmi_server.GnmiSettings(b"", b"")


def of(module, *names):
    return [getattr(import_module(module), name) for name in names]


def limits():
    """By the row's first cell, in the order in which the row gives them."""
    agent, controller, lab = "ddcos_agent", "ddcos_controller", "ddcos_lab"
    return {
        "An intent": of("ddcos.fabric.document", "MAX_BYTES", "MAX_VALUES", "MAX_DEPTH"),
        "Values reached through YAML aliases": of("ddcos.fabric.document", "MAX_ALIASED_VALUES"),
        "Names from one selector; from all": of("ddcos.fabric.selectors", "MAX_NAMES")
        + of("ddcos.fabric.port_layout", "MAX_SELECTED"),
        "A name; a list of names": of("ddcos.fabric.selectors", "MAX_NAME_LENGTH", "MAX_SELECTOR_LENGTH"),
        "A CSV file or workbook": of("ddcos.sheets.text", "MAX_BYTES"),
        "A workbook, unpacked": of("ddcos.sheets.workbook", "MAX_UNPACKED_BYTES", "MAX_ROWS", "MAX_COLUMNS"),
        "A serial list": of(f"{controller}.provisioning.serials", "MAX_SERIALS"),
        "Hosts learned on a port": of(f"{agent}.core.hosts", "HOSTS_PER_PORT"),
        "LLDP neighbours on a port": of(f"{agent}.core.lldp", "NEIGHBORS_PER_PORT"),
        "A message between agents": of(f"{agent}.core.wire", "MAX_MESSAGE_BYTES"),
        "An NCP's record": of(f"{agent}.core.records", "MAX_CHUNKS", "MAX_CHUNK_BYTES", "MAX_UNPACKED_BYTES"),
        "VOQs reported one by one": of(f"{agent}.northbound.state.voqs", "WORST_VOQS"),
        "The metrics port": of(
            f"{agent}.northbound.http", "MAX_CONNECTIONS", "MAX_REQUEST_BYTES", "DEADLINE_S"
        ),
        "Depth of XML or JSON": of("ddcos.config.parsing", "MAX_DEPTH"),
        "Tags in XML; items in JSON": of("ddcos.config.parsing", "MAX_TAGS", "MAX_JSON_ITEMS"),
        "A path; an XPath": of("ddcos.config.path_reader", "MAX_PATH_CHARACTERS")
        + of("ddcos.config.xpath.syntax", "MAX_XPATH_CHARACTERS", "MAX_XPATH_DEPTH"),
        "An XPath filter's work": of("ddcos.config.xpath.filters", "MAX_FILTER_STEPS"),
        "A pattern in `re-match()`": of("ddcos.config.xpath.evaluate", "_MAX_PATTERN_CHARACTERS"),
        "Message": [_NETCONF.message_bytes],
        "Hello": [_NETCONF.hello_bytes, _NETCONF.hello_timeout_s],
        "Different prefixes in a message": [_NETCONF.prefixes],
        "Subtree filter": [_NETCONF.filter_elements],
        "Subtree filter's work": [_NETCONF.filter_steps],
        "A subscription filter's work": [_NETCONF.event_filter_steps],
        "Sessions, each with at most one subscription": [_NETCONF.sessions],
        "SSH connections": [_NETCONF.connections, _NETCONF.logins_per_address],
        "Login": [_NETCONF.password_attempts, _NETCONF.login_timeout_s],
        "Notifications that a client has not read": [_NETCONF.unsent_notification_bytes],
        "Events kept for replay": [_NETCONF.replay_events],
        "Connections": [_GNMI.max_connections],
        "A connection with no call": [dict(gnmi_server._OPTIONS)["grpc.max_connection_idle_ms"] / 1000],
        "Open subscriptions; other open calls": of(
            "ddcos.gnmi.service", "MAX_SUBSCRIPTIONS_PER_USER", "MAX_CALLS_PER_USER"
        ),
        "Request; Get reply": [gnmi_server.MAX_REQUEST_BYTES, *of("ddcos.gnmi.get", "MAX_REPLY_BYTES")],
        "Paths in a Get or Subscribe": of(
            "ddcos.gnmi.reader", "MAX_READ_PATHS", "MAX_PATTERNS", "MAX_MATCHES"
        ),
        "Operations in a Set": of("ddcos.gnmi.set", "MAX_OPERATIONS", "MAX_EDITS"),
        "Elements in a path": of("ddcos.gnmi.path", "MAX_ELEMENTS"),
        "Wait for a call's first request": of("ddcos.gnmi.service", "FIRST_REQUEST_TIMEOUT_S"),
        "One message of a subscription": [
            _GNMI.leaves_per_message,
            *of("ddcos.gnmi.leaves", "MAX_MESSAGE_BYTES"),
        ],
        "A clear password": of("ddcos.security.passwords", "MAX_PASSWORD_BYTES"),
        "Rounds in a password's hash": of("ddcos.security.passwords", "MAX_ROUNDS"),
        "A box's `audit.log`": of("ddcos.security.audit", "MAX_FILE_BYTES"),
        "Entries at `/ddcos-system:audit`": of(f"{agent}.northbound.state.system", "AUDIT_ENTRIES"),
        "Entries that wait for a full disk": of("ddcos.security.audit", "_MAX_UNWRITTEN"),
        "Users given at provisioning": of(f"{controller}.provisioning.users", "MAX_USERS"),
        "A request's body, but for a backup": of(f"{controller}.api.body_limit", "MAX_BODY_BYTES"),
        "Entries in one `PUT boxes`": of(f"{controller}.api.boxes", "_MAX_BOXES"),
        "Boxes that a rollout works on at once": of(f"{controller}.rollout.boxes", "MAX_CONCURRENT"),
        "One call to a box": of(f"{controller}.southbound.connections", "CALL_TIMEOUT_S"),
        "Wait for `confirm`": of(f"{controller}.rollout.outcome", "MAX_CONFIRM_S"),
        "Unfinished jobs": of(f"{controller}.jobs", "MAX_UNFINISHED"),
        "Finished jobs": of(f"{controller}.jobs", "_KEPT_FINISHED"),
        "Audit entries": of(f"{controller}.audit", "MAX_ENTRIES"),
        "A replica's history": of(
            f"{controller}.telemetry.journal", "MAX_AGE_S", "MAX_SPELLS", "MAX_WINDOW_BYTES"
        ),
        "Findings of `verify`; of `diagnose`": of(f"{controller}.operations.verify.findings", "MAX_FINDINGS")
        + of(f"{controller}.operations.diagnose", "MAX_FINDINGS"),
        "Blank boxes that are held": of(f"{controller}.provisioning.enrolment", "MAX_HELD"),
        "Packets in one `lab flow`": of(f"{lab}.operations.traffic", "MOST_FRAMES"),
        "A simulation": of(f"{lab}.sim.placement", "MAX_JOBS")
        + of(f"{lab}.sim.traffic", "MAX_FLOWS")
        + of(f"{lab}.sim.packets", "MAX_PACKETS", "MAX_DURATION_S"),
        "Cables of the leaf-spine baseline": of(f"{lab}.sim.leaf_spine", "MAX_CABLES"),
    }


def formats():
    return {
        "A box's `running.db`": of("ddcos.config.storage", "FORMAT_VERSION"),
        "The controller's store": of("ddcos_controller.store", "FORMAT"),
        "A backup": of("ddcos_controller.backup.file", "FORMAT"),
        "A lab's folder": of("ddcos_lab.folder", "FORMAT"),
        "A message between agents": of("ddcos_agent.core.wire", "VERSION"),
        "The connection to a remote chip": [channel.VERSION],
    }


def figures(cell):
    found = re.findall(r"(\d+(?:,\d{3})*)(?: (\w+))?", cell)
    return [int(number.replace(",", "")) * _UNITS.get(unit, 1) for number, unit in found]


@pytest.mark.parametrize(
    ("page", "title", "constants"),
    [("limits.md", "Sizes and counts", limits), ("compatibility.md", "Formats", formats)],
    ids=["limits", "formats"],
)
def test_every_stated_figure_is_the_codes(page, title, constants):
    assert [(row[0], figures(row[1])) for row in rows(section(page, title))] == list(constants().items())
