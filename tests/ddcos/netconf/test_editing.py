from lxml import etree

from tests.ddcos.netconf.wire import (
    ETHERNET,
    IF,
    IP,
    TENANT,
    described,
    edit_config,
    interfaces,
    lock,
    mtu,
    names,
    outcome,
    port,
    tenant,
    texts,
)
from tests.support import eventually

DANGLING = interfaces(port("eth1", f'<tenant xmlns="{TENANT}">nobody</tenant>'))
GOOD_AND_BAD = interfaces(port("eth1", "<description>good</description>"), port("eth2", mtu("abc")))


def confirmed(seconds=600, extra=""):
    return f"<commit><confirmed/><confirm-timeout>{seconds}</confirm-timeout>{extra}</commit>"


def inner(element):
    return "".join(etree.tostring(child, encoding="unicode") for child in element)


async def becomes(wire, text):
    async def reached():
        return await wire.description() == text

    await eventually(reached)


async def test_create_delete_and_remove_check_existence(a):
    assert await a.edit(tenant("blue", "create")) == "ok"
    before = await a.snapshot()
    assert await a.edit(tenant("blue", "create")) == "data-exists"
    assert await a.edit(tenant("red", "delete")) == "data-missing"
    assert await a.edit(tenant("red", "remove")) == "ok"
    assert await a.edit(tenant("red", "frob")) == "bad-attribute"
    assert await a.snapshot() == before
    assert await a.edit(tenant("blue", "delete")) == "ok"
    assert b"blue" not in await a.snapshot()


async def test_merge_keeps_and_replace_drops_what_is_not_sent(a):
    original = await a.config()
    assert await a.edit(interfaces(port("eth1", mtu(1500)))) == "ok"
    assert await a.description() == "first"
    assert await a.edit(interfaces(port("eth1", ETHERNET + mtu(1500), 'nc:operation="replace"'))) == "ok"
    assert await a.description() is None
    assert {"eth1", "eth2"} <= set(texts(await a.config(), "interface/name"))
    assert await a.edit(tenant("blue")) == "ok"
    assert await a.edit(inner(original), options="<default-operation>replace</default-operation>") == "ok"
    assert inner(await a.config()) == inner(original)


async def test_default_operation_none_changes_only_what_names_an_operation(a):
    none = "<default-operation>none</default-operation>"
    assert await a.edit(described("ignored"), options=none) == "ok"
    assert await a.description() == "first"
    assert (
        await a.edit(interfaces(port("eth1", '<description nc:operation="delete"/>')), options=none) == "ok"
    )
    assert await a.description() is None


async def test_bad_data_is_refused_with_its_place_and_changes_nothing(a):
    before = await a.snapshot()
    cases = {
        interfaces(port("eth1", mtu("abc"))): "invalid-value",
        interfaces(port("eth1", "<enabled>tru</enabled>")): "invalid-value",
        interfaces("<interface><description>x</description></interface>"): "missing-element",
        interfaces(port("eth1", "<frob/>")): "unknown-element",
        interfaces(port("eth1", '<frob xmlns="urn:wrong"/>')): "unknown-namespace",
    }
    assert {config: await a.edit(config) for config in cases} == cases
    reply = await a.call(edit_config(interfaces(port("eth1", mtu(70000)))))
    path = reply.find(".//{*}error-path")
    running = etree.ElementTree(etree.fromstring(etree.tostring((await a.config(interfaces()))[0])))
    (place,) = running.xpath(path.text, namespaces={p: uri for p, uri in path.nsmap.items() if p})
    assert (outcome(reply), place.tag, place.text) == ("invalid-value", f"{{{IP}}}mtu", "9000")
    assert await a.snapshot() == before


async def test_only_continue_on_error_applies_part_of_an_edit(a):
    for option in ("stop-on-error", "rollback-on-error"):
        assert await a.edit(GOOD_AND_BAD, options=f"<error-option>{option}</error-option>") == "invalid-value"
        assert await a.description() == "first"
    config = GOOD_AND_BAD + tenant("red", "delete")
    reply = await a.call(edit_config(config, options="<error-option>continue-on-error</error-option>"))
    assert sorted(texts(reply, "error-tag")) == ["data-missing", "invalid-value"]
    assert await a.description() == "good"


async def test_test_only_checks_and_applies_nothing(a):
    only = "<test-option>test-only</test-option>"
    assert await a.edit(described("new"), options=only) == "ok"
    assert await a.edit(DANGLING, options=only) == "data-missing"
    assert await a.description() == "first"


async def test_invalid_candidate_fails_validate_and_commit_until_discarded(a):
    before = await a.snapshot()
    assert await a.edit(DANGLING, "candidate") == "ok"
    for operation in ("<validate><source><candidate/></source></validate>", "<commit/>"):
        reply = await a.call(operation)
        assert (outcome(reply), texts(reply, "error-app-tag")) == ("data-missing", ["instance-required"])
    assert await a.snapshot() == before
    assert await a.ask("<discard-changes/>") == "ok"
    assert await a.snapshot("candidate") == before


async def test_copy_config_and_validate_take_a_whole_configuration(a):
    source = f"<source><config>{inner(await a.config()).replace('>first<', '>copied<')}</config></source>"
    assert await a.ask(f"<validate>{source}</validate>") == "ok"
    assert (
        await a.ask(f"<validate><source><config>{described('no type')}</config></source></validate>") != "ok"
    )
    assert await a.ask(f"<copy-config><target><candidate/></target>{source}</copy-config>") == "ok"
    assert (await a.description(), await a.description(source="candidate")) == ("first", "copied")
    assert (
        await a.ask("<copy-config><target><running/></target><source><candidate/></source></copy-config>")
        == "ok"
    )
    assert await a.description() == "copied"


async def test_lock_keeps_other_writers_out_but_not_readers(a, b):
    assert await a.ask(lock()) == "ok"
    reply = await b.call(lock())
    assert (outcome(reply), texts(reply, "error-info/session-id")) == ("lock-denied", [a.id])
    assert await b.edit(described("b")) == "in-use"
    assert await b.ask(lock(verb="unlock")) != "ok"
    assert await b.description() == "first"
    assert await a.edit(described("a")) == "ok"
    a.connection.abort()

    async def lockable():
        return await b.ask(lock()) == "ok"

    await eventually(lockable)


async def test_kill_session_frees_the_lock_before_it_answers(a, b):
    kill = "<kill-session><session-id>%s</session-id></kill-session>"
    assert await a.ask(lock()) == "ok"
    assert [await b.ask(kill % number) for number in (b.id, 99999, a.id)] == [
        "invalid-value",
        "invalid-value",
        "ok",
    ]
    assert await b.ask(lock()) == "ok"
    assert f"killed by session {b.id}" in await a.last_words()


async def test_candidate_with_anothers_edits_cannot_be_locked_and_unlock_discards(a, b):
    assert await a.ask(lock("candidate")) == "ok"
    assert await a.edit(described("draft"), "candidate") == "ok"
    assert await a.ask(lock("candidate", "unlock")) == "ok"
    assert await b.description(source="candidate") == "first"
    assert await a.edit(described("draft"), "candidate") == "ok"
    assert await b.ask(lock("candidate")) != "ok"


async def test_confirmed_commit_is_undone_by_timeout_or_disconnection(a, b):
    assert await a.edit(described("brief"), "candidate") == "ok"
    assert await a.ask(confirmed()) == "ok"
    assert await b.description() == "brief"
    assert await b.edit(described("b")) == "in-use"
    assert await a.ask(confirmed(1)) == "ok"
    await becomes(b, "first")
    assert await a.edit(described("brief"), "candidate") == "ok"
    assert await a.ask(confirmed()) == "ok"
    a.connection.abort()
    await becomes(b, "first")


async def test_confirmed_commit_survives_unlock_and_stays_once_confirmed(a, b):
    assert await a.ask(lock("candidate")) == "ok"
    assert await a.edit(described("kept"), "candidate") == "ok"
    assert [await a.ask(step) for step in (confirmed(), lock("candidate", "unlock"))] == ["ok", "ok"]
    assert await b.description() == "kept"
    assert [await a.ask(step) for step in ("<commit/>", "<close-session/>")] == ["ok", "ok"]
    assert await b.description() == "kept"


async def test_persistent_commit_is_cancelled_or_confirmed_by_its_token(box, b, connect):
    for verb, result in [("cancel-commit", "first"), ("commit", "new")]:
        a = await connect(box)
        assert await a.edit(described("new"), "candidate") == "ok"
        assert await a.ask(confirmed(extra="<persist>42</persist>")) == "ok"
        assert await a.ask("<close-session/>") == "ok"
        assert await b.description() == "new"
        assert await b.ask(f"<{verb}><persist-id>41</persist-id></{verb}>") == "invalid-value"
        assert await b.ask(f"<{verb}><persist-id>42</persist-id></{verb}>") == "ok"
        assert await b.description() == result
    assert await b.ask("<cancel-commit/>") != "ok"


async def test_repeating_an_edit_leaves_the_text_of_get_config_unchanged(a):
    config = tenant("b") + tenant("a") + described("twice")
    assert await a.edit(config) == "ok"
    once = await a.snapshot()
    assert await a.edit(tenant("b", "delete")) == await a.edit(config) == "ok"
    assert await a.snapshot() == once
    assert names((await a.config(interfaces(port("eth1")))).find(f".//{{{IF}}}interface"))[0] == "name"


async def test_newer_epoch_ends_the_deposed_leaders_session_and_refuses_its_writes(box, a, b, connect):
    epoch = 'xmlns:e="urn:ddcos:epoch" e:epoch="%s"'
    assert await a.ask(lock("candidate"), epoch % 7) == "ok"
    assert await b.ask(lock("candidate"), epoch % 8) == "ok"
    assert "killed" in await a.last_words()
    a = await connect(box)
    reply = await a.call(edit_config(described("stale")), epoch % 7)
    assert (outcome(reply), texts(reply, "error-app-tag")) == ("access-denied", ["stale-epoch"])
    assert await a.ask("<commit/>", epoch % "-1") == "bad-attribute"
    assert await b.description() == "first"
    assert await a.edit(described("by an operator")) == "ok"
