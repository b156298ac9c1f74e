import asyncio

import pytest

from tests.ddcos.netconf.wire import (
    BASE,
    chunks,
    described,
    edit_config,
    hello,
    interfaces,
    lock,
    outcome,
    rpc,
    texts,
)
from tests.support import eventually

GET = '<get><filter type="subtree"/></get>'


async def test_either_base_version_selects_its_framing(box, connect):
    old, new = await connect(box, "1.0"), await connect(box, "1.1")
    assert [await old.ask(GET), await new.ask(GET)] == ["data", "data"]
    assert 0 < int(old.id) != int(new.id)
    offered = " ".join(texts(new.hello, "capability"))
    assert "basic-mode=explicit&also-supported=report-all,report-all-tagged,trim" in offered
    assert "startup" not in offered and ":url" not in offered


async def test_unusable_hello_closes_the_session_and_says_why(box, connect):
    for message, why in [
        (hello("2.0"), "must offer"),
        (hello("1.1", extra="<session-id>4</session-id>"), "session-id"),
        (rpc(GET), "first message"),
        (b"<hello", "bad hello"),
    ]:
        wire = await connect(box, None)
        wire.send(message)
        assert why in await wire.last_words()


async def test_chunk_sizes_count_bytes(a):
    request = rpc(edit_config(described("Zürich 机房 &lt;&amp;]]&gt;]]&gt;")))
    middle = request.index("机".encode()) + 1
    a.writer.write(chunks(request[:middle], request[middle:]))
    assert outcome(await a.receive()) == "ok"
    assert await a.description() == "Zürich 机房 <&]]>]]>"


@pytest.mark.parametrize("write_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    "greeting", [hello("1.1") + b"]]>]]>", chunks(hello("1.1"))], ids=["plain", "chunked"]
)
async def test_pipelined_requests_are_answered_in_order_even_after_eof(box, connect, greeting, write_bytes):
    wire = await connect(box, None)
    stream = greeting + b"".join(chunks(rpc(GET, number)) for number in (1, 2, 3))
    for at in range(0, len(stream), write_bytes):
        wire.writer.write(stream[at : at + write_bytes])
        await asyncio.sleep(0)
    wire.writer.write_eof()
    wire.chunked = True
    assert [(await wire.receive()).get("message-id") for _ in range(3)] == ["1", "2", "3"]
    assert await wire.last_words() == ""


async def test_bad_frame_ends_only_its_session_and_frees_its_lock(box, b, connect):
    async def lockable():
        return await b.ask(lock()) == "ok"

    for header in (b"\n#0\n", b"\n#007\n", b"\n#x\n", b"\n#4294967296\n"):
        wire = await connect(box)
        assert await wire.ask(lock()) == "ok"
        wire.writer.write(header)
        assert "bad framing" in await wire.last_words()
        await eventually(lockable)
        assert await b.ask(lock(verb="unlock")) == "ok"


@pytest.mark.parametrize(("version", "tag"), [("1.1", "malformed-message"), ("1.0", "operation-failed")])
async def test_bad_xml_and_dtds_are_answered_under_their_message_id(box, connect, version, tag):
    wire = await connect(box, version)
    for message in (
        rpc(GET, 7)[:-6],
        b'<!DOCTYPE rpc [<!ENTITY e "x">]>' + rpc(edit_config(described("&e;")), 7),
        b"<!DOCTYPE rpc>" + rpc(GET, 7),
        rpc("<get>\0</get>", 7),
        rpc(GET, 7).replace(b"subtree", b"\xff\xfe"),
    ):
        reply = await wire.exchange(message)
        assert (outcome(reply), reply.get("message-id")) == (tag, "7")
    assert await wire.description() == "first"


async def test_reply_repeats_the_request_attributes(a):
    for operation, expected in [
        ("<nc:get><nc:filter/></nc:get>", "data"),
        ("<nc:frob/>", "operation-not-supported"),
    ]:
        extra = 'xmlns:x="urn:x" x:trace="&quot;&lt;7&#10;" xml:lang="de"'
        request = f'<nc:rpc xmlns:nc="{BASE}" message-id="urn:uuid:1" {extra}>'
        reply = await a.exchange(f"{request}{operation}</nc:rpc>".encode())
        assert outcome(reply) == expected
        assert dict(reply.attrib) == {
            "message-id": "urn:uuid:1",
            "{urn:x}trace": '"<7\n',
            "{http://www.w3.org/XML/1998/namespace}lang": "de",
        }
    assert b"<rpc-error>" in a.raw


async def test_missing_message_id_is_named(a):
    reply = await a.exchange(f'<rpc xmlns="{BASE}">{GET}</rpc>'.encode())
    assert (outcome(reply), texts(reply, "bad-attribute")) == ("missing-attribute", ["message-id"])


async def test_wrappers_in_no_namespace_count_as_the_standard_ones(a):
    start = f'<nc:rpc xmlns:nc="{BASE}" message-id="1">'
    target = "<nc:target><nc:running/></nc:target>"
    edit = f"<nc:edit-config>{target}<config>{described('new')}</config></nc:edit-config>"
    assert outcome(await a.exchange(f"{start}{edit}</nc:rpc>".encode())) == "ok"
    get = f"<nc:get><filter>{interfaces('<interface><description/></interface>')}</filter></nc:get>"
    assert texts(await a.exchange(f"{start}{get}</nc:rpc>".encode()), "description") == ["new"]


async def test_declarations_comments_and_indentation_change_nothing(a):
    body = rpc("\r\n <!-- a --> <get-config>\r\n<?pi?><source> <!-- b --> <running/> </source></get-config>")
    for start in (b'<?xml version="1.0" encoding="UTF-8"?>\n', b"\xef\xbb\xbf", b'\n <?xml version="1.0"?>'):
        assert texts(await a.exchange(start + body), "interface/description") == ["first"]


async def test_wrong_parameters_are_refused_by_name(a):
    running, confirmed = (
        "<source><running/></source>",
        "<commit><confirmed/><confirm-timeout>%s</confirm-timeout></commit>",
    )
    cases = {
        "": "missing-element",
        GET + GET: "unknown-element",
        '<get xmlns="urn:wrong"/>': "operation-not-supported",
        "<get><frob/></get>": "unknown-element",
        '<get><filter xmlns="urn:wrong"/></get>': "unknown-namespace",
        '<get><filter type="regex"/></get>': "bad-attribute",
        '<get><filter type="xpath"/></get>': "missing-attribute",
        "<get-config/>": "missing-element",
        f"<get-config>{running}{running}</get-config>": "bad-element",
        "<get-config><source><running/><candidate/></source></get-config>": "bad-element",
        "<get-config><source><startup/></source></get-config>": "operation-not-supported",
        "<edit-config><target><running/></target><url>x</url></edit-config>": "operation-not-supported",
        edit_config("", options="<default-operation>delete</default-operation>"): "invalid-value",
        f"<copy-config><target><running/></target>{running}</copy-config>": "invalid-value",
        "<delete-config><target><running/></target></delete-config>": "invalid-value",
        confirmed % 0: "invalid-value",
        confirmed % ("9" * 5000): "invalid-value",
        "<commit><confirm-timeout>5</confirm-timeout></commit>": "missing-element",
    }
    assert {operation: await a.ask(operation) for operation in cases} == cases
