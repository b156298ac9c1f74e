from datetime import UTC, datetime, timedelta

from tests.ddcos.netconf.wire import IF, YANG, described, lock, names, subscribe, tenant, texts

EVENTS = f"{YANG}ietf-netconf-notifications"
CHANGES_ONLY = f'<filter><netconf-config-change xmlns="{EVENTS}"/></filter>'
LONG_AGO = "<startTime>2000-01-01T00:00:00Z</startTime>"


def at(name, seconds):
    return f"<{name}>{(datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()}</{name}>"


async def test_commit_is_announced_with_its_author_and_target(box, a, b):
    assert await a.ask(subscribe()) == "ok"
    assert await b.edit(described("new"), "candidate") == await b.ask("<commit/>") == "ok"
    event = await a.notification("netconf-config-change")
    assert abs(datetime.fromisoformat(event[0].text) - datetime.now(UTC)) < timedelta(minutes=5)
    assert [texts(event, leaf) for leaf in ("username", "session-id", "operation")] == [
        [box.username],
        [b.id],
        ["replace"],
    ]
    target = event.find(".//{*}target")
    (prefix,) = [prefix for prefix, uri in target.nsmap.items() if uri == IF]
    assert target.text.replace(f"{prefix}:", "") == "/interfaces/interface[name='eth1']/description"
    assert await a.description() == "new"


async def test_unusable_subscriptions_are_refused(a):
    cases = {
        at("stopTime", 60): "missing-element",
        at("startTime", 3600): "bad-element",
        at("startTime", -1) + at("stopTime", -60): "bad-element",
        "<startTime>2020-02-30T00:00:00Z</startTime>": "bad-element",
        "<stream>other</stream>": "invalid-value",
        "<stream>NETCONF</stream>": "ok",
        "": "operation-failed",
    }
    assert {parameters: await a.ask(subscribe(parameters)) for parameters in cases} == cases


async def test_sessions_and_confirmed_commits_are_announced(box, a, connect):
    assert await a.ask(subscribe()) == "ok"
    b = await connect(box)
    assert texts(await a.notification("netconf-session-start"), "session-id") == [b.id]
    assert await b.edit(described("new"), "candidate") == await b.ask("<commit><confirmed/></commit>") == "ok"
    event = await a.notification("netconf-confirmed-commit")
    assert (texts(event, "confirm-event"), texts(event, "timeout")) == (["start"], ["600"])
    assert await a.ask(f"<kill-session><session-id>{b.id}</session-id></kill-session>") == "ok"
    event = await a.notification("netconf-session-end")
    assert (texts(event, "termination-reason"), texts(event, "killed-by")) == (["killed"], [a.id])


async def test_filters_of_both_types_choose_events(box, b, connect):
    subtree = f'<netconf-session-end xmlns="{EVENTS}"><session-id>{b.id}</session-id></netconf-session-end>'
    xpath = f'xmlns:e="{EVENTS}" select="/e:netconf-session-end[e:session-id={b.id}]"'
    first, second, other = [await connect(box) for _ in range(3)]
    assert await first.ask(subscribe(f"<filter>{subtree}</filter>")) == "ok"
    assert await second.ask(subscribe(f'<filter type="xpath" {xpath}/>')) == "ok"
    assert await other.edit(described("new")) == await other.ask("<close-session/>") == "ok"
    assert await b.ask("<close-session/>") == "ok"
    for wire in (first, second):
        event = await wire.notification()
        assert (names(event)[1], texts(event, "session-id")) == ("netconf-session-end", [b.id])


async def test_replay_sends_the_past_then_goes_on_or_stops(bare, connect):
    box = await bare(replay_events=2)
    a = await connect(box)
    for name in ("one", "two", "three"):
        assert await a.edit(tenant(name)) == "ok"
    assert await a.ask(subscribe(CHANGES_ONLY + LONG_AGO + at("stopTime", 1))) == "ok"
    events = [await a.notification() for _ in range(4)]
    assert [names(e)[1] for e in events] == ["netconf-config-change"] * 2 + [
        "replayComplete",
        "notificationComplete",
    ]
    assert "two" in texts(events[0], "target")[0]
    assert texts(
        await a.get('<netconf xmlns="urn:ietf:params:xml:ns:netmod:notification"/>'), "replayLogAgedTime"
    )
    assert await a.ask(subscribe(at("startTime", 0))) == await a.edit(tenant("four")) == "ok"
    assert names(await a.notification())[1] == "replayComplete"
    assert "four" in texts(await a.notification(), "target")[0]


async def test_large_commit_is_announced_by_the_nodes_that_hold_it(bare, connect):
    a = await connect(await bare())
    assert await a.edit(tenant("first")) == await a.ask(subscribe(CHANGES_ONLY)) == "ok"
    assert await a.edit("".join(tenant(f"t{number}") for number in range(150))) == "ok"
    (target,) = texts(await a.notification(), "target")
    assert target.endswith(":tenants")


async def test_monitoring_shows_sessions_locks_and_counters(a, b):
    assert [await a.ask(operation) for operation in (lock(), "<frob/>", "")] == [
        "ok",
        "operation-not-supported",
        "missing-element",
    ]
    state = await b.get(f'<netconf-state xmlns="{YANG}ietf-netconf-monitoring"/>')
    assert texts(state, "locked-by-session") == [a.id]
    assert set(texts(state, "capability")) == set(texts(a.hello, "capability"))
    (session,) = [s for s in state.iterfind(".//{*}session") if s[0].text == a.id]
    counters = ("in-rpcs", "in-bad-rpcs", "out-rpc-errors", "source-host")
    assert [texts(session, name)[0] for name in counters] == ["2", "1", "2", "127.0.0.1"]
