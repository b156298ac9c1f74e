"""The typed events of a box's log."""

import enum

from ddcos.security.linelog import Numbered

EVENTS_PER_PAGE = 500
"""Event N is on page N // 500 of `/ddcos-log:log`."""


class Severity(enum.StrEnum):
    """Gravest first."""

    ERROR = "error"
    WARNING = "warning"
    NOTICE = "notice"
    INFO = "info"

    @property
    def code(self) -> int:
        """RFC 5424 §6.2.1."""
        return 3 + list(Severity).index(self)


class EventKind(enum.StrEnum):
    """Besides these, an alarm that is raised is an event of the alarm's own kind."""

    severity: Severity

    def __new__(cls, name: str, severity: Severity) -> "EventKind":
        kind = str.__new__(cls, name)
        kind._value_, kind.severity = name, severity
        return kind

    AGENT_STARTED = "agent-started", Severity.NOTICE
    AGENT_STOPPED = "agent-stopped", Severity.NOTICE
    ALARM_CLEARED = "alarm-cleared", Severity.NOTICE
    LINK_UP = "link-up", Severity.NOTICE
    LINK_DRAINED = "link-drained", Severity.NOTICE
    LINK_OUT = "link-out", Severity.WARNING
    PORT_UP = "port-up", Severity.NOTICE
    PORT_DOWN = "port-down", Severity.WARNING
    PORT_SHUT = "port-shut", Severity.NOTICE
    PORT_RESET = "port-reset", Severity.NOTICE
    HOST_SEEN = "host-seen", Severity.INFO
    HOST_GONE = "host-gone", Severity.INFO
    BGP_UP = "bgp-up", Severity.NOTICE
    BGP_DOWN = "bgp-down", Severity.WARNING
    LOGIN = "login", Severity.INFO
    LOGOUT = "logout", Severity.INFO
    LOGIN_FAILED = "login-failed", Severity.WARNING
    LOGIN_SERVER_FAILING = "login-server-failing", Severity.WARNING
    CHANGE = "change", Severity.NOTICE
    COMMAND = "command", Severity.NOTICE
    REFUSED = "refused", Severity.WARNING
    UPGRADE = "upgrade", Severity.NOTICE
    UPGRADE_FAILED = "upgrade-failed", Severity.ERROR
    CLOCK_STEPPED = "clock-stepped", Severity.WARNING
    SYSLOG_FAILING = "syslog-failing", Severity.WARNING


class Event(Numbered, frozen=True, omit_defaults=True):
    """Stored, and read by other releases: add a field only with a default."""

    time_s: float
    severity: Severity
    kind: str
    resource: str
    """A box or an endpoint. Ports that changed together share an event, as `BOX:fab[1-20]`."""
    text: str
    alarm: str = ""
    """The kind of the alarm that it raises or clears."""
    far: str = ""
    """The other end of that alarm's link."""
    user: str = ""
    step_s: float = 0.0
    """How far the clock was stepped."""
