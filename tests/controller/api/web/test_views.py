"""Every view and action in headless Chromium, against one lab of 800G boxes with split cages."""

import re
import shlex

import pytest
import yaml
from playwright.sync_api import expect

from tests.controller.api.web.looks import assert_usable, forgive
from tests.support import EXAMPLES

MARKUP = f"<img src=x onerror=alert(1)> on ncp-1-1 {'W' * 80}"
BUTTONS = "main button:visible, dialog button:visible"


@pytest.fixture(scope="module")
def intent():
    return yaml.safe_load((EXAMPLES / "lanes-800g.yaml").read_text()) | {
        "boxes": [
            {"select": "ncp-1-[1-3]", "hostname": "leaf[1-3]", "rack": "r[1-3]", "rack-unit": 40},
            {"select": "ncf-1-[1-2]", "rack": "r9"},
        ],
        "ports": [
            {"select": "ncp-1-1:eth[1-4]", "host": "gpu-[1-4]:nic0"},
            {"select": "ncp-1-2:eth[1-4]", "host": "gpu-[1-4]:nic1"},
            {"select": "ncp-1-2:eth5", "host": "store-1:p0", "ipv4": "198.51.100.1/24"},
            {"select": "ncp-1-2:eth18", "host": "edge-1:et1", "ipv4": "192.0.2.1/31"},
        ],
        "tenants": [
            {"name": "storage", "hosts": ["store-1"]},
            {"name": "research", "hosts": ["gpu-1"], "uses": ["storage"]},
        ],
        "bgp": {"asn": 65000, "peers": [{"port": "ncp-1-2:eth18", "asn": 65100, "import": ["0.0.0.0/0"]}]},
    }


@pytest.fixture(scope="module")
def run(lab):
    return lambda command: lab.ddcos(*shlex.split(command)).stdout


@pytest.fixture(scope="module")
def links(lab):
    """For each role, the link that signs in with it."""
    made = {
        role: lab.json("token", "create", f"web-{role}", "--role", role) for role in ("operator", "admin")
    }
    return {role: f"{lab.url}/#token={each['token']}" for role, each in made.items()}


def ask(page, button):
    page.get_by_role("button", name=f"{button}…").click()
    asked = page.locator("#action")
    expect(asked.get_by_role("heading")).to_have_text(f"{button}?")
    return asked


def agree(asked, report):
    asked.locator("button.primary").click()
    expect(asked).to_contain_text(report)
    asked.get_by_role("button", name="Close").click()


def audited(lab, user):
    return [each["action"] for each in lab.json("audit") if each["user"] == user and each["result"] == "ok"]


def order(page, text):
    return page.locator(".order", has=page.locator(".task", has_text=text))


def test_the_border_has_its_sessions_and_who_reaches_whom(page, lab, run):
    page.goto(f"{lab.link}&view=border")
    session = page.get_by_role("row", name="leaf2:eth18")
    expect(page.get_by_text("0 of 1 established")).to_be_visible()
    run("lab announce ncp-1-2:eth18 --count 3")
    expect(session.locator('[data-label="Accepted"]')).to_have_text("3")
    expect(session).to_contain_text("established")
    rows = ["defaultyesnono", "storagenoyesyes", "researchnoyesyes"]
    expect(page.locator(".matrix tbody tr")).to_have_text(rows)
    assert_usable(page)


def test_a_dead_nic_leads_the_grid_and_fails_its_servers_preflight(page, lab, run):
    page.goto(lab.link)
    run("lab cut gpu-3:nic1")
    page.get_by_role("link", name="Servers").click()
    grid = page.locator(".nics").first
    expect(grid.locator("tr")).to_have_text(["nic0nic1", "gpu-3×", "gpu-1", "gpu-2", "gpu-4"])
    assert_usable(page)
    grid.get_by_role("link", name="gpu-3", exact=True).click()
    detail = page.get_by_role("dialog", name="gpu-3")
    expect(detail.locator('[data-key="Preflight"]')).to_contain_text(re.compile("failed.*port-down"))
    expect(detail.locator('[data-key="Neighbours"]')).to_contain_text("gpu-3:nic0")
    expect(detail.locator('[data-key="Optics"]')).to_contain_text("-40.0")
    assert_usable(page)
    run("lab mend gpu-3")
    expect(detail.locator('[data-key="Preflight"] .state')).to_have_text("ok")


def test_a_server_with_every_nic_dark_is_one_order_to_check_it(page, lab, run):
    run("lab cut gpu-4")
    page.goto(f"{lab.link}&view=work")
    expect(page.locator(".order.open .task")).to_have_text(["Check the server gpu-4"])
    run("lab mend gpu-4")


def test_the_grids_filter_is_in_the_address(page, lab):
    page.goto(f"{lab.link}&view=servers")
    page.get_by_label("Only names with").fill("store")
    page.keyboard.press("Enter")
    expect(page.locator(".nics tbody th")).to_have_text(["store-1"])
    page.reload()
    expect(page.locator(".nics tbody th")).to_have_text(["store-1"])
    page.go_back()
    expect(page.locator(".nics tbody th")).to_have_count(6)


def test_a_job_has_its_verdict_and_its_findings_on_a_timeline(page, lab, run):
    run("allocation start 71 --hosts gpu-[2-3] --isolate")
    run("lab cut gpu-2:nic0")
    page.goto(f"{lab.link}&view=jobs")
    row = page.get_by_role("row", name=re.compile("^71"))
    expect(row).to_contain_text(re.compile("faults.*lost-carrier.*running"))
    expect(row.locator("rect.down")).to_have_count(1)
    assert_usable(page)
    run("lab mend gpu-2")
    run("allocation end 71")
    expect(row).not_to_contain_text("running")
    row.get_by_role("link").click()
    finding = page.get_by_role("dialog", name="Job 71").get_by_role("listitem")
    expect(finding).to_contain_text(["lost-carrierleaf1:eth2gpu-2:nic0"])
    assert_usable(page)


def test_one_search_opens_whatever_has_that_name(page, lab, run):
    run("allocation start nightly --hosts gpu-4")
    serial = lab.json("show", "boxes", "ncf-1-2")[0]["serial"]
    mac = lab.json("show", "neighbors", "gpu-3:nic1")[0]["mac"]
    page.goto(f"{lab.link}&view=search")
    for query, address in {
        "GPU-4": "server=gpu-4",
        "gpu-4:nic1": "box=ncp-1-2&port=eth4",
        "198.51.100.77": "box=ncp-1-2&port=eth5",
        mac.upper().replace(":", "-"): "box=ncp-1-2&port=eth3",
        "leaf3": "box=ncp-1-3",
        f"{serial}-fab3": "box=ncf-1-2&port=fab3",
        serial: "box=ncf-1-2",
        "nightly": "job=nightly",
        "r9": "view=work&rack=r9",
        "leaf": "view=search&q=leaf",
    }.items():
        page.get_by_role("searchbox").fill(query)
        page.keyboard.press("Enter")
        expect(page).to_have_url(re.compile(f"[#&]{address}$"))
        if "view" not in address:
            expect(page.locator("#detail")).to_be_visible()
            page.keyboard.press("Escape")
            expect(page).to_have_url(f"{lab.url}/#view=search")
    expect(page.locator("#view tbody a")).to_have_text(["leaf1", "leaf2", "leaf3"])
    assert_usable(page)


def test_the_map_shows_a_single_link_in_its_half_cage_and_on_its_chip(page, lab, run):
    run("lab cut ncp-1-1:fab1.6")
    chip = next(row["chip"] for row in lab.json("show", "links", "ncf-1-1") if row["state"] == "down")
    page.goto(lab.link)
    cell = page.get_by_role("gridcell", name="leaf1 to ncf-1-1: 11/12 links in service")
    expect(cell.locator(".lanes")).to_have_text(["", "×", ""])
    cell.focus()
    expect(page.locator(".by-link").first).to_contain_text("fab1/2 to fab1/2")
    expect(page.locator(".by-chip", has_text="×.6")).to_contain_text(f"chip{chip}")
    assert_usable(page, dark_too=True)
    page.keyboard.press("Enter")
    expect(page.locator(".faceplate [aria-current]")).to_have_attribute("title", "fab1/2: 3 of 4 links up")
    assert_usable(page)
    run("lab mend ncp-1-1:fab1.6")


def test_the_map_shows_a_lost_chip(page, lab, run):
    page.goto(lab.link)
    run("lab power off ncf-1-2 --chip 2")
    expect(page.get_by_role("rowheader", name="ncf-1-2: up, chip2 lost").locator(".chips")).to_have_text("×")
    expect(page.get_by_role("gridcell", name="ncf-1-2: 6/12")).to_have_count(3)
    run("lab power on ncf-1-2 --chip 2")
    expect(page.locator("#map td.up")).to_have_count(6)


def test_a_work_order_stands_under_its_rack_and_ticks_itself_off(page, lab, run):
    run("lab swap ncf-1-1:fab1/1 ncf-1-1:fab3/1")
    page.goto(f"{lab.link}&view=work")
    line = page.locator(".rack", has_text="Rack r9").locator(".order", has_text="ncf-1-1:fab1/1")
    expect(line.locator(".task")).to_have_text("Exchange ncf-1-1:fab1/1 and ncf-1-1:fab3/1 (rack r9)")
    expect(line.get_by_role("img")).to_have_accessible_name("to do")
    assert_usable(page, dark_too=True)
    page.emulate_media(media="print")
    expect(page.get_by_role("navigation", name="Views")).to_be_hidden()
    run("lab swap ncf-1-1:fab1/1 ncf-1-1:fab3/1")
    expect(line.get_by_role("img")).to_have_accessible_name("done")
    expect(line.locator(".task")).to_contain_text("Exchange")


def test_a_fading_optic_is_marked_drained_whole_replaced_and_ticked_off(page, lab, run, links):
    serial = lab.json("show", "boxes", "ncf-1-2")[0]["serial"]
    run("lab age ncf-1-2:fab1.3 --db 4 --seconds 0")
    page.goto(links["admin"])
    expect(page.get_by_role("gridcell", name="12/12 links in service, 1 failing")).to_contain_text("~")
    page.get_by_role("link", name="Work orders").click()
    line = order(page, f"Replace optic {serial}-fab1 in ncf-1-2:fab1 (rack r9)")
    expect(line).to_contain_text("takes out 8 links in service")
    asked = ask(page, "Drain ncf-1-2:fab1")
    asked.get_by_label("Go on in spite of that").check()  # a cage is much of so small a fabric
    agree(asked, "may be pulled")
    assert lab.json("status")["links_out"] == {"drained": 8}
    expect(line).to_contain_text("It is drained, and may be pulled")
    run("lab mend ncf-1-2:fab1")
    expect(line.get_by_role("img")).to_have_accessible_name("out of service")
    agree(ask(page, "Undrain ncf-1-2:fab1"), "Undrained")
    expect(line.get_by_role("img")).to_have_accessible_name("done")


def test_a_long_tangle_has_the_steps_of_cables_check(page, lab, run):
    swaps = [
        f"lab swap gpu-1:nic0 {other}" for other in ("gpu-2:nic0", "gpu-3:nic0", "gpu-4:nic0", "gpu-4:nic1")
    ]
    for swap in swaps:
        run(swap)
    page.goto(f"{lab.link}&view=work")
    steps = page.locator(".order.open li")
    expect(steps).to_have_count(4)
    for step in steps.all_inner_texts():
        lab.ddcos("lab", "swap", *re.findall(r"leaf\d:eth\d", step))
    expect(page.locator(".order.open")).to_have_count(0)
    assert lab.json("cables", "check")["ok"]


def test_a_drain_is_forecast_first_and_done_only_when_agreed(page, lab, links):
    page.goto(f"{links['operator']}&box=ncf-1-2")
    asked = ask(page, "Drain ncf-1-2")
    expect(asked).to_contain_text(re.compile("takes 36 links out of service.*keeps 50%.*No host is cut off"))
    expect(asked.locator(".command")).to_contain_text("ddcos drain ncf-1-2")
    assert_usable(page)
    assert lab.json("status")["drained"] == []
    agree(asked, "The chips have isolated the links")
    assert lab.json("status")["drained"] == ["ncf-1-2"]
    expect(page.locator('.summary [data-key="State"] dd')).to_have_text("–drained")
    agree(ask(page, "Undrain ncf-1-2"), "Undrained")
    assert lab.json("status")["drained"] == []
    assert [each.split()[:2] for each in audited(lab, "web-operator")] == [
        ["drain", "ncf-1-2"],
        ["undrain", "ncf-1-2"],
    ]


def test_a_drain_that_cuts_hosts_off_waits_for_force(page, lab, run, links):
    run("allocation start nightly --hosts gpu-4")
    page.goto(f"{links['operator']}&box=leaf1")
    asked = ask(page, "Drain leaf1")
    expect(asked).to_contain_text(re.compile("cuts off gpu-1:nic0.*1 job: nightly.*18 host ports"))
    expect(asked.locator("button.primary")).to_be_disabled()
    asked.get_by_label("Go on in spite of that").check()
    expect(asked.locator(".command")).to_have_text("ddcos drain leaf1 --force")
    expect(asked.locator("button.primary")).to_be_enabled()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Drain leaf1…")).to_be_focused()
    assert lab.json("status")["drained"] == []


def test_a_port_is_shut_by_keyboard_and_enabled_by_the_command_shown(page, lab, run, links):
    page.goto(f"{links['operator']}&server=gpu-2")
    page.get_by_role("button", name="Shut leaf2:eth2 (gpu-2:nic1)…").press("Enter")
    expect(page.locator("#action button.primary")).to_be_enabled()
    expect(page.get_by_role("button", name="Do nothing")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#action")).to_contain_text("Shut (revision")
    assert lab.json("show", "ports", "gpu-2:nic1")[0]["state"] == "disabled"
    assert audited(lab, "web-operator")[-1] == "set leaf2:eth2 enabled=false"
    page.keyboard.press("Enter")
    asked = ask(page, "Enable leaf2:eth2 (gpu-2:nic1)")
    expect(asked).to_contain_text("carries traffic again")
    run(asked.locator(".command").inner_text().removeprefix("ddcos "))
    assert lab.json("show", "ports", "gpu-2:nic1")[0]["state"] != "disabled"
    agree(asked, "Nothing had to change")


@pytest.mark.parametrize(("verb", "state"), [("Cancel", "reverted"), ("Confirm", "current")])
def test_a_pending_revision_counts_down_and_shows_its_diff(page, lab, links, intent, tmp_path, verb, state):
    (tmp_path / "new.yaml").write_text(yaml.safe_dump(intent | {"hosts": intent["hosts"] | {"mtu": 4200}}))
    page.goto(f"{links['operator']}&view=changes")
    number = lab.json("apply", tmp_path / "new.yaml", "--confirm", 600, "--message", MARKUP)["revision"]
    timer, row = page.get_by_role("timer"), page.locator(f'#view tr[data-key="revision {number}"]')
    expect(timer).to_have_text(re.compile(r"^9:\d\d$"))
    expect(timer).not_to_have_text(timer.inner_text())
    expect(row).to_contain_text(re.compile(f"pending.*{re.escape(MARKUP)}"))
    if verb == "Cancel":
        assert_usable(page)
    asked = ask(page, f"{verb} revision {number}")
    expect(asked).to_contain_text(MARKUP)
    agree(asked, verb)
    expect(row).to_contain_text(state)
    assert lab.json("history")[-1]["state"] == state
    row.get_by_role("link").click()
    expect(page.locator(".diff ins")).to_have_text(["+  mtu: 4200"])
    if verb == "Cancel":
        assert_usable(page)


def test_a_change_that_is_under_way_shows_its_progress(page, lab):
    page.goto(f"{lab.link}&view=changes")
    with lab.api() as api:
        job = api.post(
            "/restart", json={"boxes": ["ncp-1-3"], "force": True}, headers={"Prefer": "respond-async"}
        )
        assert job.status_code == 202, job.text
        expect(page.get_by_role("row", name="restart").get_by_role("progressbar")).to_be_visible()
        assert api.get(f"/jobs/{job.json()['id']}", params={"wait_s": 60}).json()["state"] == "done"
    expect(page.get_by_role("progressbar")).to_have_count(0)


def test_the_history_has_cleared_alarms_and_the_audit(page, lab, run):
    run("lab cut ncp-1-3:fab1")
    page.goto(f"{lab.link}&view=history&since=1h")
    expect(page.locator('[data-key="Alarms"]')).to_contain_text("leaf3:fab1")
    expect(page.locator('[data-key="Audit"] tbody')).to_contain_text("apply")
    assert_usable(page)
    run("lab mend ncp-1-3:fab1")


def test_a_read_only_token_sees_no_buttons(page, lab, links):
    for link, buttons in ((links["operator"], 2), (lab.link, 0)):
        page.goto(f"{link}&box=leaf1&port=eth1")
        expect(page.locator(".caller")).to_contain_text("operator" if buttons else "read")
        expect(page.locator(".focus")).to_contain_text("gpu-1:nic0")
        expect(page.locator(BUTTONS)).to_have_count(buttons)


def test_a_held_box_takes_the_place_of_the_one_whose_cables_it_has(page, lab, run, links):
    run("lab replace ncp-1-3 --serial SPARE-1")
    page.goto(f"{links['operator']}&view=work&rack=r3")
    expect(page.locator(".order.open")).to_have_text([re.compile("SPARE-1")])
    expect(page.locator(BUTTONS)).to_have_count(0)
    page.goto(f"{links['admin']}&view=work&rack=r3")
    asked = ask(page, "Replace leaf3")
    expect(asked.locator(".command")).to_have_text("ddcos replace leaf3 --serial SPARE-1")
    agree(asked, "Replaced, and in service")
    expect(order(page, "Provision leaf3").get_by_role("img")).to_have_accessible_name("done")


def test_a_held_box_is_approved_under_a_free_name(page, lab, run, links):
    run("lab replace ncp-1-3 --serial SPARE-2")
    with lab.api() as api:
        api.delete("/boxes/ncp-1-3").raise_for_status()
    run("ztp forget SPARE-1")
    page.goto(f"{links['admin']}&view=work")
    asked = ask(page, "Approve SPARE-2")
    asked.get_by_role("textbox").fill("leaf1")
    expect(asked.locator(".banner")).to_contain_text("leaf1 is already the box with serial")
    expect(asked.locator("button.primary")).to_be_disabled()
    asked.get_by_role("textbox").fill("leaf3")
    expect(asked.locator(".command")).to_have_text("ddcos ztp approve SPARE-2 leaf3")
    agree(asked, "Approved")
    assert "approve serial SPARE-2" in audited(lab, "web-admin")
    forgive(page, "status of 4")
