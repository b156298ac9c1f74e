"""A real kube-apiserver and kube-scheduler on loopback. Nodes are only records, so no pod ever starts."""

import contextlib
import secrets
import ssl
import subprocess

import httpx
import yaml

from ddcos.security.pki import Authority
from tests.controller.etcd import free_ports, running_etcd
from tests.support import require, wait_until


class KubernetesCluster:
    def __init__(self, folder, url, token):
        self.folder, self.url = folder, url
        verify = ssl.create_default_context(cafile=folder / "ca.crt")
        headers = {"Authorization": f"Bearer {token}"}
        self.api = httpx.Client(base_url=url, headers=headers, verify=verify, trust_env=False, timeout=60)

    def get(self, path):
        return self.api.get(f"api/v1/{path}").raise_for_status().json()

    def create(self, document):
        version, namespace = document["apiVersion"], document["metadata"].get("namespace")
        group = "api/v1" if version == "v1" else f"apis/{version}"
        place = f"{group}/namespaces/{namespace}" if namespace else group
        reply = self.api.post(f"{place}/{document['kind'].lower()}s?fieldValidation=Strict", json=document)
        assert reply.is_success, reply.text

    def add_node(self, name, taints=()):
        room = {"cpu": "8", "memory": "8Gi", "pods": "100"}
        self.create(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
                "spec": {"taints": list(taints)},
                "status": {"capacity": room, "allocatable": room},
            }
        )

    def add_pod(self, name, selector):
        spec = {"containers": [{"name": "job", "image": "none"}], "nodeSelector": selector}
        self.create(
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": name, "namespace": "ddcos"},
                "spec": spec,
            }
        )

    def pod(self, name):
        return self.get(f"namespaces/ddcos/pods/{name}")

    def kubeconfig(self, name, token):
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [
                {
                    "name": "c",
                    "cluster": {"server": self.url, "certificate-authority": str(self.folder / "ca.crt")},
                }
            ],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": "c", "user": name}}],
        }
        (file := self.folder / f"{name}.kubeconfig").write_text(yaml.safe_dump(document))
        return file

    def service_account_config(self, name):
        reply = self.api.post(f"api/v1/namespaces/ddcos/serviceaccounts/{name}/token", json={"spec": {}})
        return self.kubeconfig(name, reply.raise_for_status().json()["status"]["token"])

    def is_ready(self):
        with contextlib.suppress(httpx.TransportError):
            return self.api.get("readyz").is_success


@contextlib.contextmanager
def running_kubernetes(folder):
    programs = {name: require(f"kube-{name}") for name in ("apiserver", "scheduler")}
    with running_etcd(folder / "etcd", size=1) as etcd, contextlib.ExitStack() as running:

        def start(name, options):
            log = running.enter_context((folder / f"{name}.log").open("w"))
            words = [programs[name], *(f"--{key}={value}" for key, value in options.items())]
            process = subprocess.Popen(words, env={}, stdout=log, stderr=log)
            running.callback(process.wait)
            running.callback(process.kill)

        authority, token, (port,) = Authority.create(), secrets.token_hex(16), free_ports(1)
        (folder / "ca.crt").write_bytes(authority.certificate)
        authority.issue_server("kubernetes", ["127.0.0.1"]).save(folder / "api.crt", folder / "api.key")
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        start(
            "apiserver",
            {
                "etcd-servers": f"https://127.0.0.1:{etcd.ports[0]}",
                "etcd-cafile": etcd.ca,
                "etcd-certfile": etcd.certificate,
                "etcd-keyfile": etcd.key,
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "endpoint-reconciler-type": "none",
                "secure-port": port,
                "tls-cert-file": folder / "api.crt",
                "tls-private-key-file": folder / "api.key",
                "token-auth-file": folder / "tokens.csv",
                "authorization-mode": "RBAC",
                "service-account-issuer": "test",
                "service-account-key-file": folder / "api.crt",
                "service-account-signing-key-file": folder / "api.key",
                "service-cluster-ip-range": "192.0.2.0/24",
                # With no controller manager, nothing would make default accounts or lift `not-ready`.
                "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            },
        )
        cluster = KubernetesCluster(folder, f"https://127.0.0.1:{port}", token)
        running.enter_context(cluster.api)
        wait_until(cluster.is_ready, 180)
        start(
            "scheduler",
            {"kubeconfig": cluster.kubeconfig("admin", token), "leader-elect": "false", "secure-port": 0},
        )
        yield cluster
