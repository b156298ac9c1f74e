"""`ddcos controller`."""

import enum
from pathlib import Path
from typing import Annotated

from typer import Option

from ddcos.base.errors import BadInput


class DriverName(enum.StrEnum):
    NETCONF = "netconf"
    GNMI = "gnmi"


def controller(
    state: Annotated[Path, Option(help="Folder for the SQLite store, the first tokens and the URL.")] = Path(
        ".controller"
    ),
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Port 0 picks a free one.")] = "127.0.0.1:8080",
    tls_cert: Annotated[Path | None, Option(help="PEM certificate; required off loopback.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its PEM key.")] = None,
    insecure_http: Annotated[bool, Option("--insecure-http", help="Allow plain HTTP off loopback.")] = False,
    store: Annotated[str, Option(help="sqlite, or etcd://HOST:PORT,HOST:PORT[/PREFIX].")] = "sqlite",
    store_key: Annotated[
        Path | None,
        Option(help="Encrypts the store; all replicas need the same. By default encryption.key in --state."),
    ] = None,
    set_aside: Annotated[
        list[str] | None,
        Option(metavar="RECORD", help="Start without this damaged record, and keep it aside."),
    ] = None,
    etcd_user: Annotated[str | None, Option(help="Log in to etcd as this user.")] = None,
    etcd_password_file: Annotated[Path | None, Option(help="Holds that user's password.")] = None,
    etcd_ca: Annotated[Path | None, Option(help="Speak TLS to etcd, and trust this CA.")] = None,
    etcd_cert: Annotated[Path | None, Option(help="Client certificate for etcd.")] = None,
    etcd_key: Annotated[Path | None, Option(help="Its key.")] = None,
    lease: Annotated[
        int, Option(min=2, max=60, metavar="S", help="How long a silent leader stays leader.")
    ] = 5,
    driver: Annotated[DriverName, Option(help="The protocol that configures boxes.")] = DriverName.GNMI,
    revert_after: Annotated[
        int, Option(min=1, max=86_400, metavar="S", help="When boxes undo a change that nobody confirmed.")
    ] = 120,
    health_wait: Annotated[
        float, Option(min=0, max=3600, metavar="S", help="How long a change may take to become healthy.")
    ] = 20,
    oidc_issuer: Annotated[
        str | None, Option(metavar="URL", help="Also accept the JWTs of this OpenID Connect provider.")
    ] = None,
    oidc_audience: Annotated[str | None, Option(help="What their `aud` must be.")] = None,
    oidc_role_claim: Annotated[str, Option(help="The claim that gives the role.")] = "role",
    oidc_role: Annotated[
        list[str] | None,
        Option(metavar="VALUE=ROLE", help="Repeatable. By default the claim holds the role's own name."),
    ] = None,
    oidc_user_claim: Annotated[str, Option(help="The claim that names the caller in the audit.")] = "sub",
    oidc_ca: Annotated[Path | None, Option(help="Trust this CA for the provider, not the system's.")] = None,
) -> None:
    """Run the controller until it is interrupted.

    Example: ddcos controller --state state --listen 0.0.0.0:8443 --tls-cert api.crt --tls-key api.key
    """
    from ddcos_controller import daemon
    from ddcos_controller.access.oidc import oidc_settings
    from ddcos_controller.replica import ReplicaSettings
    from ddcos_controller.rollout.transaction import RolloutSettings
    from ddcos_controller.store import StoreSettings

    oidc = None
    if oidc_issuer:
        claims = oidc_role_claim, oidc_user_claim
        oidc = oidc_settings(oidc_issuer, oidc_audience, *claims, oidc_role or (), oidc_ca)
    elif oidc_audience or oidc_role or oidc_ca:
        raise BadInput("the other --oidc options need --oidc-issuer")
    daemon.run(
        ReplicaSettings(state, driver.value, rollout=RolloutSettings(revert_after, health_wait), oidc=oidc),
        StoreSettings(
            store,
            etcd_ca,
            etcd_cert,
            etcd_key,
            lease,
            etcd_user,
            etcd_password_file,
            store_key,
            tuple(set_aside or ()),
        ),
        daemon.ApiListen(listen, tls_cert, tls_key, insecure_http),
    )
