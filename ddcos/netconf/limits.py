"""What one NETCONF server allows its clients. docs/limits.md lists the same figures."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class NetconfLimits:
    message_bytes: int = 16 << 20
    hello_bytes: int = 256 << 10
    prefixes: int = 1000
    sessions: int = 64
    connections: int = 128
    logins_per_address: int = 64
    """Connections from one address that have not yet authenticated."""
    password_attempts: int = 6
    login_timeout_s: float = 60
    hello_timeout_s: float = 60
    filter_elements: int = 20_000
    filter_steps: int = 500_000
    event_filter_steps: int = 5000
    """Small, since a subscription's filter runs on the event loop for every event."""
    unsent_notification_bytes: int = 1 << 20
    replay_events: int = 256
