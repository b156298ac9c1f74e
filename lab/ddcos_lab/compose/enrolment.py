"""Tells the controllers where the boxes are and what to build, through the REST API."""

import json
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from ddcos.base.errors import Refused
from ddcos.labfolder import INVENTORY_FILE
from ddcos.security.files import write_private
from ddcos.security.pki import Authority, public_host_key
from ddcos_agent.daemon import LISTEN_FILE
from ddcos_agent.folder import StateFolder
from ddcos_controller.cli.client import RestClient
from ddcos_lab.compose.site import Site
from ddcos_lab.runtime.controller import authority_body
from ddcos_lab.runtime.secrets import make_up_secrets
from ddcos_lab.state.credentials import keep_client
from ddcos_lab.state.folder import USERNAME


def find_boxes(lab: Path, site: Site) -> dict[str, dict[str, Any]]:
    """An agent that listens on every address is reached by its service's name, which is the box's."""
    found = {}
    for name, box in site.boxes.items():
        try:
            listen = json.loads((lab.parent / name / LISTEN_FILE).read_text())
        except FileNotFoundError:
            raise Refused(f"the agent of {name} is not serving; start its service, and try again") from None
        found[name] = {
            "serial": box.serial,
            "host": name if ip_address(listen["host"]).is_unspecified else listen["host"],
            "host_key": public_host_key(StateFolder(lab.parent / name).read_host_key()),
            **{port: listen[port] for port in ("netconf_port", "gnmi_port", "metrics_port")},
        }
    return found


def enrol(lab: Path, site: Site, url: str) -> int:
    """Returns the revision in force. An intent that the controllers already hold is left alone."""
    api, boxes, pki = RestClient(url, site.token), find_boxes(lab, site), lab / "pki"
    login = {"username": USERNAME, "password": site.password}
    authority = Authority.open(pki)
    keep_client(authority, USERNAME, pki / "client.crt", pki / "client.key")
    api.request("PUT", "certificates/cas", json=authority_body(authority))
    # A box that has been repaired may have a CA of its own.
    trust = {name: {"ca": (lab.parent / name / "ca.crt").read_text()} for name in boxes}
    api.request("PUT", "boxes", json={name: box | login | trust[name] for name, box in boxes.items()})
    inventory = {
        "controller": {"url": url, "token": site.token, "read_token": site.read_token},
        **login,
        "ca": str(pki / "ca.crt"),
        "client_cert": str(pki / "client.crt"),
        "client_key": str(pki / "client.key"),
        "pids": [],
        "boxes": [{"name": name, "role": name.partition("-")[0], **box} for name, box in boxes.items()],
    }
    write_private(lab / INVENTORY_FILE, json.dumps(inventory, indent=2))
    make_up_secrets(api, site.intent)
    revision: int = (
        api.get("rollout")["revision"]
        or api.run("PUT", "intent", body=json.dumps(site.intent).encode())["revision"]
    )
    return revision
