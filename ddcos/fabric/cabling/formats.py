"""The kinds of file that hold cables. Commands import this, so it needs only the standard library."""

import enum

INTENT_SUFFIXES = (".yaml", ".yml", ".json")


class Format(enum.StrEnum):
    CSV = "csv"
    XLSX = "xlsx"
    NETBOX = "netbox"
    NETBOX_HOSTS = "netbox-hosts"
    NETBOX_DEVICES = "netbox-devices"
    NETBOX_INTERFACES = "netbox-interfaces"
    DOT = "dot"

    @property
    def is_netbox(self) -> bool:
        return self.startswith("netbox")

    @property
    def media_type(self) -> str:
        if self is Format.XLSX:
            return "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
        return "text/vnd.graphviz" if self is Format.DOT else "text/csv"
