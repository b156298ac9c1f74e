"""Headless Chromium, and a running lab of the module's `intent`."""

import re
from types import SimpleNamespace

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from tests.lab.direct import DirectLab
from tests.support import require

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def lab(tmp_path_factory, intent):
    folder = tmp_path_factory.mktemp("web")
    (folder / "intent.yaml").write_text(yaml.safe_dump(intent))
    scripted = DirectLab(folder / "lab")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DDCOS_LAB", str(scripted.folder))
        try:
            welcome = scripted.ddcos("lab", "up", folder / "intent.yaml", "--detach").stdout
            link = re.search(r"http://\S+#token=\S+", welcome).group()
            url, token = link.split("/#token=")
            commands = {"ddcos": scripted.ddcos, "json": scripted.json, "api": scripted.api}
            yield SimpleNamespace(link=link, url=url, token=token, **commands)
        finally:
            scripted.ddcos("lab", "down")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=require("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser, lab):
    """Fails the test on any console error, or any request that leaves the controller or shows the token."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(60_000)
    page.errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert page.errors == []
    assert [url for url in requests if not url.startswith(f"{lab.url}/") or lab.token in url] == []
