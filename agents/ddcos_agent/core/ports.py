"""A host port as it is configured. The chip takes it as two entries."""

from ddcos.sdk.tables import DEFAULT_VRF, HostPort, RouterInterface


class PortConfig(HostPort, frozen=True):
    vrf: str = DEFAULT_VRF
    addresses: tuple[str, ...] = ()
    """The NCP's own addresses with their prefix lengths, such as `10.64.0.0/31`."""

    @property
    def host_port(self) -> HostPort:
        return HostPort(*(getattr(self, name) for name in HostPort.__struct_fields__))

    def interface(self, strict_source: bool) -> RouterInterface:
        return RouterInterface(self.name, self.vrf, self.addresses, strict_source)
