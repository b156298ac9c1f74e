"""The intent's scalar types: each accepts the spellings that people use, and keeps one."""

import re
from ipaddress import ip_interface
from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from ddcos.base.wording import quoted
from ddcos.platform.catalogue import parse_platform
from ddcos.platform.model import MODE_PATTERN, Platform, parse_mode

NO_ADDRESS = "none"


def _network(text: str, version: int | None = None) -> str:
    example = "fd00:64::/48" if version == 6 else "10.64.0.0/14"
    try:
        interface = ip_interface(text)
    except ValueError:
        interface = None
    if interface is None or "%" in text or version not in (None, interface.version):
        raise ValueError(
            f"{quoted(text)} is not an IP{f'v{version}' if version else ''} prefix; write {example}"
        )
    if interface.ip != interface.network.network_address:
        raise ValueError(f"{quoted(text)} has host bits set; did you mean {interface.network}?")
    return str(interface.network)


def _port_address(text: str, version: int) -> str:
    if text.strip().lower() == NO_ADDRESS:
        return NO_ADDRESS
    example = "10.9.0.0/31" if version == 4 else "fd00:9::2/127"
    fix = f"write the NCP's address and prefix length, such as {example}, or {NO_ADDRESS}"
    try:
        interface = ip_interface(text.strip())
    except ValueError:
        raise ValueError(f"{quoted(text)} is not an address; {fix}") from None
    ip, network = interface.ip, interface.network
    special = ip.is_multicast or ip.is_loopback or ip.is_unspecified or ip.is_link_local or "%" in text
    if special or interface.version != version or network.num_addresses < 2:
        raise ValueError(f"{quoted(text)} cannot be a port's IPv{version} address; {fix}")
    if network.num_addresses > 2 and ip in (network[0], network[-1]):
        raise ValueError(f"{ip} is the edge of its subnet; did you mean {network[1]}/{network.prefixlen}?")
    return str(interface)


def _speed(value: object) -> str:
    mode = parse_mode(str(value))
    if mode.channels != 1:
        raise ValueError(f"{mode} is not one speed; write 'breakout: {mode}' instead")
    return str(mode)


def _name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise ValueError(f"{quoted(text)} is not a name; use up to 63 letters, digits, '-', '_' and '.'")
    return text


def _one_line(text: str) -> str:
    if re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", text := text.strip()):
        raise ValueError("control characters are not allowed; write one line of text")
    return text


def _listed(value: object) -> object:
    """Lets one value stand for a list of one."""
    return [value] if isinstance(value, str | int) else value


def _platform(value: object) -> Platform:
    return value if isinstance(value, Platform) else parse_platform(value)


def _platform_document(platform: Platform) -> dict[str, Any]:
    document: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(platform))
    return document


NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}"
_MODE_SCHEMA = WithJsonSchema({"type": ["string", "integer"], "pattern": f"^{MODE_PATTERN}$"})

Name = Annotated[
    str, AfterValidator(_name), WithJsonSchema({"type": "string", "pattern": f"^{NAME_PATTERN}$"})
]
Text = Annotated[str, Field(max_length=255), AfterValidator(_one_line)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Bytes = Annotated[int, Field(ge=0, le=2**40)]
Mtu = Annotated[int, Field(ge=1280, le=9216)]
Metres = Annotated[float, Field(gt=0, le=100_000, allow_inf_nan=False)]
Seconds = Annotated[float, Field(ge=0.1, le=86_400, allow_inf_nan=False)]
Speed = Annotated[str, BeforeValidator(_speed), _MODE_SCHEMA]
Breakout = Annotated[str, BeforeValidator(lambda value: str(parse_mode(str(value)))), _MODE_SCHEMA]
Prefix = Annotated[str, AfterValidator(lambda text: _network(text.strip()))]
Ipv4Pool = Annotated[str, AfterValidator(lambda text: _network(text.strip(), 4))]
Ipv6Pool = Annotated[str, AfterValidator(lambda text: _network(text.strip(), 6))]
Ipv4Address = Annotated[str, AfterValidator(lambda text: _port_address(text, 4))]
Ipv6Address = Annotated[str, AfterValidator(lambda text: _port_address(text, 6))]
Selectors = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
Dscp = Annotated[int, Field(ge=0, le=63)]
DscpList = Annotated[tuple[Dscp, ...], BeforeValidator(_listed, json_schema_input_type=Dscp | list[Dscp])]
PlatformData = Annotated[
    Platform,
    PlainValidator(_platform),
    PlainSerializer(_platform_document),
    WithJsonSchema(msgspec.json.schema(Platform)["$defs"]["Platform"]),
]
