from lxml import etree

from tests.ddcos.netconf.wire import ETHERNET, IF, IP, YANG, interfaces, names, outcome, port, texts

MTU = f'<ipv4 xmlns="{IP}"><mtu/></ipv4>'


def entries(data):
    return {
        e.findtext("{*}name"): names(e)[1:] for e in data.iterfind(f"{{{IF}}}interfaces/{{{IF}}}interface")
    }


async def xpath(wire, expression):
    selection = f'<filter type="xpath" xmlns:i="{IF}" select="{expression}"/>'
    return await wire.call(f"<get-config><source><running/></source>{selection}</get-config>")


async def test_absent_filter_selects_everything_and_empty_filter_nothing(a):
    everything = await a.get()
    assert {"interfaces", "netconf-state", "yang-library", "modules-state", "netconf"} <= set(
        names(everything)
    )
    assert "oper-status" in entries(everything)["eth1"]
    assert names(await a.get("")) == []
    assert names(await a.data(f"<get><filter>{interfaces()}</filter></get>")) == ["interfaces"]
    assert "oper-status" not in entries(await a.config())["eth1"]


async def test_content_match_selects_the_entry_or_only_its_named_siblings(a):
    whole = {"eth1": entries(await a.config())["eth1"]}
    by_type = f"<interface>{ETHERNET}<description>first</description></interface>"
    for subtree, expected in [
        (port("eth1"), whole),
        (port("\n  eth1 "), whole),
        (by_type, whole),
        (port("eth1", MTU), {"eth1": ["ipv4"]}),
        (port("eth2", "<description/>"), {"eth2": []}),
        ("<interface><description/></interface>", {"eth1": ["description"]}),
        (f"<interface><description>first</description>{MTU}</interface>", {"eth1": ["description", "ipv4"]}),
        (port("eth1", "<description>other</description>"), {}),
        (port("eth1", "<enabled>perhaps</enabled>"), {}),
        (port("eth1", "<frob>1</frob>"), {}),
        (port("eth1", attributes='colour="red"'), {}),
        (port("nope"), {}),
    ]:
        assert entries(await a.config(interfaces(subtree))) == expected, subtree
    keys = entries(await a.get(interfaces("<interface><name/></interface>")))
    assert keys["eth1"] == keys["eth2"] == []


async def test_leaf_list_match_selects_only_the_matching_value(a):
    module = "<module><name>ietf-netconf</name><feature>xpath</feature><namespace/></module>"
    assert texts(
        await a.get(f'<modules-state xmlns="{YANG}ietf-yang-library">{module}</modules-state>'), "feature"
    ) == ["xpath"]


async def test_namespaces_select_and_overlaps_merge(a):
    everything = etree.tostring(await a.config(interfaces()))
    assert b"eth2" in everything
    for subtree in (
        '<interfaces xmlns=""/>',
        f'<x:interfaces xmlns:x="{IF}"/>',
        interfaces(port("eth1")) + interfaces(),
    ):
        assert etree.tostring(await a.config(subtree)) == everything
    assert names(await a.config('<interfaces xmlns="urn:wrong"/>')) == []
    both = await a.config(interfaces(port("eth1", "<description/>")) + interfaces(port("eth1", MTU)))
    assert texts(both, "name") == ["eth1"]
    assert entries(both) == {"eth1": ["description", "ipv4"]}


async def test_xpath_filter_returns_its_nodes_with_their_keys(a):
    reply = await xpath(a, "/i:interfaces/i:interface[starts-with(i:description, 'fi')]/i:description")
    assert entries(reply[0]) == {"eth1": ["description"]}
    assert names((await xpath(a, "//i:interface[i:name='nope']"))[0]) == []
    for broken in ("/i:interfaces[", "count(/i:interfaces)", "/unbound:interfaces"):
        assert outcome(await xpath(a, broken)) in ("invalid-value", "bad-attribute"), broken


async def test_with_defaults_modes(a):
    async def enabled(mode):
        subtree = interfaces(port("eth1", "<enabled/>"), port("eth2", "<enabled/>"))
        option = mode and f'<with-defaults xmlns="{YANG}ietf-netconf-with-defaults">{mode}</with-defaults>'
        data = await a.config(subtree, options=option)
        assert {name for members in entries(data).values() for name in members} <= {"enabled"}
        return {
            leaf.getparent()[0].text: leaf.get("{urn:ietf:params:xml:ns:netconf:default:1.0}default")
            for leaf in data.iterfind(".//{*}enabled")
        }

    assert await a.edit(interfaces(port("eth1", "<enabled>true</enabled>"))) == "ok"
    assert await enabled("") == await enabled("explicit") == {"eth1": None}
    assert await enabled("report-all") == {"eth1": None, "eth2": None}
    assert await enabled("report-all-tagged") == {"eth1": None, "eth2": "true"}
    assert await enabled("trim") == {}
    assert await a.ask("<get><with-defaults>some</with-defaults></get>") == "invalid-value"


async def test_filtered_get_computes_only_the_state_it_asks_for(bare, connect):
    box, asked = await bare(), []

    async def provider(wanted):
        ports = wanted.child("interface")
        asked.append((ports.keys(), "statistics" in ports.entry(("eth1",))))
        return {"interface": {("eth1",): {"name": "eth1", "oper-status": "up"}}}

    box.store.provide("/ietf-interfaces:interfaces", provider)
    wire = await connect(box)
    assert texts(await wire.get(interfaces(port("eth1", "<oper-status/>"))), "oper-status") == ["up"]
    await wire.get(f'<yang-library xmlns="{YANG}ietf-yang-library"/>')
    await wire.config()
    assert asked == [({("eth1",)}, False)]
