"""The server over a schema that has nothing to do with switches."""

import pytest

from ddcos.config import load_schema
from tests.ddcos.netconf.wire import names, subscribe, texts

KITCHEN = """module kitchen {
  yang-version 1.1; namespace "urn:kitchen"; prefix k;
  container recipe {
    leaf-list tag { type string; }
    list step { key name; ordered-by user; leaf name { type string; } leaf minutes { type uint8; } }
  }
  rpc bake {
    input { leaf loaves { type uint8; mandatory true; } leaf minutes { type uint8; default 40; } }
    output { leaf total-minutes { type uint16; } }
  }
  notification burnt { leaf loaf { type uint8; } }
}"""


def recipe(content):
    return f'<recipe xmlns="urn:kitchen" xmlns:y="urn:ietf:params:xml:ns:yang:1">{content}</recipe>'


def step(name, attributes=""):
    return f"<step {attributes}><name>{name}</name></step>"


@pytest.fixture
async def box(bare, tmp_path):
    (tmp_path / "kitchen.yang").write_text(KITCHEN)
    return await bare(load_schema(["kitchen", "ietf-netconf-notifications"], search=[tmp_path]))


async def test_rpc_gets_checked_input_with_defaults_and_returns_its_output(box, a):
    async def bake(arguments, who):
        box.store.notify("kitchen:burnt", {"loaf": 2})
        return {"total-minutes": arguments["loaves"] * arguments["minutes"]}

    box.store.register_rpc("kitchen:bake", bake)
    assert await a.ask(subscribe()) == "ok"
    assert await a.ask('<bake xmlns="urn:kitchen"><loaves>300</loaves></bake>') == "invalid-value"
    assert await a.ask('<bake xmlns="urn:kitchen"/>') in ("missing-element", "data-missing")
    reply = await a.call('<bake xmlns="urn:kitchen"><loaves>3</loaves></bake>')
    assert [(leaf.tag, leaf.text) for leaf in reply] == [("{urn:kitchen}total-minutes", "120")]
    assert texts(await a.notification("burnt"), "loaf") == ["2"]
    assert [(e.operation, e.result) for e in box.audit.entries()][-1] == ("bake", "ok")


async def test_filter_keeps_the_order_that_the_user_gave(a):
    assert await a.edit(recipe(step("mix") + step("bake"))) == "ok"
    assert await a.edit(recipe(step("weigh", 'y:insert="first"'))) == "ok"
    assert texts(await a.config(recipe(step("bake") + step("weigh"))), "name") == ["weigh", "bake"]


async def test_change_to_a_whole_list_is_announced_by_its_parent(a):
    assert await a.edit(recipe("<tag>a</tag>")) == await a.ask(subscribe()) == "ok"
    assert await a.edit(recipe("<tag>b</tag>")) == "ok"
    assert texts(await a.notification(), "target") == ["/k:recipe"]


async def test_key_with_both_kinds_of_quote_is_edited_announced_and_refused_cleanly(a):
    name = 'it\'s "done" &amp; ]'
    assert (
        await a.edit(recipe(step("mix")))
        == await a.ask(subscribe())
        == await a.edit(recipe(step(name)))
        == "ok"
    )
    assert await a.edit(recipe(f"<step><name>{name}</name><minutes>1</minutes></step>")) == "ok"
    assert [names(await a.notification())[1] for _ in range(2)] == ["netconf-config-change"] * 2
    assert await a.edit(recipe(step(name, 'nc:operation="create"'))) == "data-exists"


async def test_hello_offers_no_library_that_the_schema_lacks(a):
    assert not [uri for uri in texts(a.hello, "capability") if "yang-library" in uri]
    assert names(await a.get()) == []
