"""Small pieces of configuration, in RFC 7951 JSON."""

from ddcos.models import HOST_PORT_TYPE


def interface(name, **members):
    return {"ietf-interfaces:interfaces": {"interface": [{"name": name, **members}]}}


def host_port(name, **leaves):
    return interface(name, type=HOST_PORT_TYPE, **{"host-port": leaves})


def address(name, ip, length):
    return interface(name, ipv4={"address": [{"ip": ip, "prefix-length": length}]})


def routes(prefixes, **next_hop):
    entries = [{"destination-prefix": prefix, "next-hop": next_hop} for prefix in prefixes]
    static = {"ietf-ipv4-unicast-routing:ipv4": {"route": entries}}
    protocol = {"type": "ietf-routing:static", "name": "mine", "static-routes": static}
    return {"ietf-routing:routing": {"control-plane-protocols": {"control-plane-protocol": [protocol]}}}


def traffic_class(index, **leaves):
    return {"ddcos-qos:qos": {"class": [{"index": index, **leaves}]}}


def user(name, **members):
    return {"ietf-system:system": {"authentication": {"user": [{"name": name, **members}]}}}


def fabric(**members):
    return {"ddcos-fabric:fabric": members}
