"""The page in headless Chromium, against one running lab. Each test undoes its own faults."""

import re
import time

import httpx
import pytest
import yaml
from playwright.sync_api import expect

from ddcos_controller.api.web.link_map import link_map
from ddcos_lab.control import client as control
from tests.controller.api.web.looks import forgive
from tests.controller.api.web.planned import planned_view
from tests.support import EXAMPLES

MARKUP = "<img src=x onerror=alert(1)><b>&amp;</b>"


@pytest.fixture(scope="module")
def intent():
    small = yaml.safe_load((EXAMPLES / "small.yaml").read_text())
    return small | {"ports": [{"select": "ncp-1-3:eth5", "description": MARKUP}]}


def act(operation, **arguments):
    control.call(operation, **arguments, dry_run=False)


def cell(page, lower, upper):
    return page.locator(f'td[aria-label^="{lower} to {upper}:"]')


def open_healthy(page, lab):
    page.goto(lab.link)
    expect(page.locator("#verdict strong")).to_have_text(re.compile("Healthy|Congested"))


def test_a_cut_link_changes_the_map_within_three_seconds(page, lab):
    open_healthy(page, lab)
    assert page.url == f"{lab.url}/"
    bundle = cell(page, "ncp-1-2", "ncf-1-2")
    expect(bundle).to_have_text("20/20")

    began = time.monotonic()
    act("cut", ends=["ncp-1-2:fab23"])
    page.wait_for_function("cell => cell.textContent.includes('19/20')", arg=bundle.element_handle())
    assert time.monotonic() - began < 3

    assert bundle.locator(".mark").all_text_contents() == ["", "", "×", *[""] * 17]
    expect(page.locator("#map td.up")).to_have_count(7)
    expect(page.locator("#alarms li")).to_have_text([re.compile("link-down.*ncp-1-2:fab23")])
    expect(page).to_have_title("1 alarm · small · ddcos")
    act("mend", ends=["ncp-1-2:fab23"])
    expect(bundle).to_have_text("20/20")
    expect(page.locator("#cleared")).to_contain_text("link-down")


def test_the_keyboard_reaches_a_fault_and_its_box_and_keeps_its_place(page, lab):
    open_healthy(page, lab)
    page.get_by_role("link", name="History", exact=True).focus()
    while not page.locator("#map :focus").count():
        page.keyboard.press("Tab")
    expect(cell(page, "ncp-1-1", "ncf-1-1")).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("End")
    expect(cell(page, "ncp-1-4", "ncf-1-2")).to_be_focused()

    act("cut", ends=["ncp-1-3:fab1"])
    expect(cell(page, "ncp-1-3", "ncf-1-1")).to_contain_text("19/20")
    expect(cell(page, "ncp-1-4", "ncf-1-2")).to_be_focused()
    page.keyboard.press("n")
    expect(page.locator("#inspector")).to_contain_text("fab1 to fab41")
    page.keyboard.press("Enter")
    detail = page.get_by_role("dialog", name="ncp-1-3")
    expect(detail.get_by_role("row", name=re.compile("^fab1 down")).first).to_contain_text("-40.0")
    page.keyboard.press("Escape")
    expect(cell(page, "ncp-1-3", "ncf-1-1")).to_be_focused()
    act("mend", ends=["ncp-1-3:fab1"])

    page.keyboard.press("/")
    page.keyboard.type("NCF-1-2:fab9\n")
    expect(page.get_by_role("dialog", name="ncf-1-2")).to_contain_text("ncf-96x200g")


def test_cables_that_were_out_together_clear_as_a_line_each(page, lab):
    open_healthy(page, lab)
    ends = ["ncp-1-4:fab7", "ncp-1-4:fab8"]
    act("cut", ends=ends)
    expect(page.locator("#alarms li")).to_have_count(2)
    act("mend", ends=ends)
    expect(page.locator("#cleared li", has_text="ncp-1-4")).to_have_count(2)


def test_focus_stays_on_its_link_when_an_alarm_arrives_above_it(page, lab):
    open_healthy(page, lab)
    act("cut", ends=["ncp-1-4:fab2"])
    link = page.locator("#alarms").get_by_role("link", name="ncp-1-4:fab2")
    link.focus()
    act("cut", ends=["ncp-1-4:fab3"])
    expect(page.locator("#alarms li a")).to_have_text(["ncp-1-4:fab3", "ncp-1-4:fab2"])
    expect(link).to_be_focused()
    act("mend", ends=["ncp-1-4:fab[2-3]"])


def test_a_double_click_opens_a_box_and_each_step_back_shows_something_else(page, lab):
    open_healthy(page, lab)
    detail = page.get_by_role("dialog", name="ncf-1-1")
    page.get_by_role("rowheader", name="ncf-1-1").dblclick(delay=50)
    expect(detail).to_contain_text("ncf-96x200g")
    page.keyboard.press("Escape")
    expect(page).to_have_url(f"{lab.url}/#")
    page.go_back()
    expect(detail).to_be_visible()
    page.go_back()
    expect(page).to_have_url(f"{lab.url}/")
    expect(detail).to_be_hidden()


def test_a_port_with_no_named_host_shows_the_hosts_address(page, lab):
    (address,) = lab.json("host-config", "ncp-1-2:eth3")["addresses"]
    page.goto(f"{lab.link}&box=ncp-1-2&port=eth3")
    expect(page.locator('tr[aria-current] [data-label="Host"]')).to_have_text(address.partition("/")[0])


def test_markup_in_a_description_or_the_address_stays_text(page, lab):
    page.goto(f"{lab.link}&box=ncp-1-3")
    expect(page.locator("#detail")).to_contain_text(MARKUP)
    page.evaluate("name => location.hash = new URLSearchParams({box: name})", MARKUP)
    expect(page.locator("#detail")).to_contain_text("no port has a host called '<img'")
    expect(page.locator("#detail-name")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0
    page.keyboard.press("Escape")
    forgive(page, "status of 400")


def test_a_congested_port_opens_with_its_senders(page, lab):
    open_healthy(page, lab)
    lab.ddcos("lab", "traffic", "incast", "ncp-1-[2-3]:eth[1-4]", "--to", "ncp-1-1:eth7")
    expect(page.locator("#verdict strong")).to_have_text("Congested")
    page.locator("#congestion").get_by_role("link", name="ncp-1-1:eth7").click()
    expect(page.locator(".focus h3").first).to_have_text("ncp-1-1:eth7")
    senders = page.locator(".focus .senders tbody td:first-child")
    expect(senders).to_have_count(2)
    assert sorted(senders.all_inner_texts()) == ["ncp-1-2", "ncp-1-3"]
    expect(page.locator("tr[aria-current] td").first).to_have_text("eth7")
    act("traffic-stop")


def test_silence_is_never_shown_as_health(page, lab):
    open_healthy(page, lab)
    act("management", boxes=["ncp-1-1", "ncf-1-1"], on=False)
    expect(cell(page, "ncp-1-1", "ncf-1-1")).to_have_attribute("aria-label", re.compile("unknown$"))
    expect(page.get_by_role("rowheader", name="ncf-1-1: stale")).to_contain_text("?")
    expect(cell(page, "ncp-1-2", "ncf-1-1")).to_have_text("20/20")
    expect(page.locator("#verdict strong")).to_have_text("Partly unknown")
    expect(page.locator("#figures")).to_contain_text("108 / 14436 unknown")
    page.get_by_role("rowheader", name="ncf-1-1").click()
    expect(page.get_by_role("dialog")).to_contain_text("Nothing current is known")
    page.keyboard.press("Escape")
    act("management", boxes=[], on=False)
    expect(page.locator("#verdict")).to_have_text("?Unknown6 boxes silent")
    expect(page.locator("#figures .value")).to_have_text(["0 / 6", "? / 160", "? / 144", "?", "1"])
    act("management", boxes=[], on=True)

    page.get_by_role("rowheader", name="ncf-1-2").click()
    expect(page.get_by_role("dialog")).to_contain_text("80 of 80 up")
    act("controller", on=False)
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("What you see is from.*ncf-96x200g"))
    expect(page.locator("#lost")).to_contain_text("the controller does not answer")
    expect(page.locator("#verdict")).to_have_text("?UnknownThe controller does not answer")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Servers").click()
    expect(page.get_by_text("It cannot be read")).to_be_visible()
    page.go_back()
    act("controller", on=True)
    expect(page.locator("#lost")).to_be_hidden()
    expect(page.locator("#map td.up")).to_have_count(8)
    forgive(page, "net::ERR_")


def test_a_wrong_token_is_refused_and_the_right_one_lasts_until_sign_out(page, lab):
    page.goto(lab.url)
    page.get_by_label("Token").fill("not-a-token")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("unknown or revoked")
    page.get_by_label("Token").fill(f" {lab.token} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("grid")).to_be_visible()
    page.reload()
    expect(page.get_by_role("grid")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_focused()
    forgive(page, "status of 401")


def test_six_pods_show_one_at_a_time_and_the_next_fault_may_be_in_another(page, lab):
    faults = {"ncp-3-7:fab12": "down", "spine-40-3:fab70": "errors"}
    body = link_map(planned_view("six-pods", faults, stale=["spine-2-1"]), 1).model_dump_json()
    page.route("**/api/v1/map?*", lambda route: route.fulfill(body=body, content_type="application/json"))
    page.goto(lab.link)
    expect(page.locator("#pods a")).to_have_text(
        [f"Pod {pod}{'1 out' if pod in (3, 5) else 'all up'}" for pod in range(1, 7)]
    )
    expect(page.locator("#map tbody td")).to_have_count(40 * (48 + 3))
    expect(page.locator(".spines")).to_have_text("spine-2-1 ?stale")
    expect(cell(page, "ncp-3-7", "ncf-3-12")).to_have_text("×")
    cell(page, "ncp-3-7", "ncf-3-12").focus()
    page.keyboard.press("n")
    expect(cell(page, "ncf-5-40", "spine-40-3")).to_be_focused()
    expect(page.locator("#inspector")).to_contain_text("15/16 in service")
    assert page.url.endswith("#pod=5")
    page.keyboard.press("Tab")
    expect(page.locator("#inspector a").first).to_be_focused()


def test_the_links_token_reads_only_and_the_files_need_none(lab):
    with httpx.Client(base_url=lab.url, trust_env=False, timeout=60) as http:
        policy = http.get("/").headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert http.get("/web/routes.py").status_code == 404
        assert [http.get(f"/api/v1/{path}").status_code for path in ("map", "congestion")] == [401, 401]
        http.headers["Authorization"] = f"Bearer {lab.token}"
        assert http.delete("/api/v1/boxes/ncp-1-1").status_code == 403


def test_the_page_shows_and_finds_host_names(page, lab, intent, tmp_path):
    named = intent | {"boxes": [{"select": "ncp-1-[1-4]", "hostname": "leaf[01-04].example.net"}]}
    (tmp_path / "named.yaml").write_text(yaml.safe_dump(named))
    open_healthy(page, lab)
    revision = lab.json("apply", tmp_path / "named.yaml")["revision"]
    try:
        expect(cell(page, "leaf02.example.net", "ncf-1-2")).to_have_text("20/20")
        page.get_by_role("searchbox").fill("LEAF02:eth1")
        page.keyboard.press("Enter")
        expect(page.locator("#detail-name")).to_have_text("leaf02.example.net")
        expect(page.locator("#detail .summary")).to_contain_text("ncp-1-2")
    finally:
        lab.ddcos("rollback", revision - 1)
