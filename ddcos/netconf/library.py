"""What a schema says about itself: capabilities, the YANG library (RFC 8525) and its sources (RFC 6022).

Each value is computed once per schema, and shared by all the servers that use that schema.
"""

from functools import cache
from typing import Any

from ddcos.config import Module, Schema, Tree
from ddcos.netconf.messages import protocol_error
from ddcos.netconf.names import BASE_1_0, BASE_1_1, CAPABILITY, EPOCH

_SET = "complete"
_STANDARD = (
    "writable-running:1.0",
    "candidate:1.0",
    "confirmed-commit:1.0",
    "confirmed-commit:1.1",
    "rollback-on-error:1.0",
    "validate:1.0",
    "validate:1.1",
    "xpath:1.0",
    "notification:1.0",
    "interleave:1.0",
    "with-defaults:1.0?basic-mode=explicit&also-supported=report-all,report-all-tagged,trim",
)


@cache
def capabilities(schema: Schema) -> tuple[str, ...]:
    uris = [BASE_1_0, BASE_1_1, *(CAPABILITY + name for name in _STANDARD), EPOCH]
    library = schema.modules.get("ietf-yang-library")
    if library and library.implemented:
        # Version 1.1 of this capability would promise the NMDA operations of RFC 8526.
        uris.append(
            f"{CAPABILITY}yang-library:1.0?revision={library.revision}&module-set-id={schema.content_id}"
        )
    # YANG 1.1 modules are announced by the library alone (RFC 7950 §5.6.4).
    uris += [_module_uri(m) for m in _modules(schema) if m.yang_version != "1.1"]
    return tuple(uris)


def _modules(schema: Schema) -> list[Module]:
    return sorted(schema.modules.values(), key=lambda module: module.name)


def _module_uri(module: Module) -> str:
    parameters = {
        "module": module.name,
        "revision": module.revision,
        "features": ",".join(sorted(module.features)),
        "deviations": ",".join(sorted(module.deviations)),
    }
    return module.namespace + "?" + "&".join(f"{name}={value}" for name, value in parameters.items() if value)


def _present(members: dict[str, Any]) -> Tree:
    return {name: value for name, value in members.items() if value}


def _by_name_and_revision(modules: list[Module]) -> dict[tuple[str, str], Tree]:
    return {(m.name, m.revision or ""): {"name": m.name, "revision": m.revision or ""} for m in modules}


@cache
def yang_library(schema: Schema) -> Tree:
    implemented: dict[tuple[str], Tree] = {}
    imported: dict[tuple[str, str], Tree] = {}
    for module in _modules(schema):
        submodules = {
            (s.name,): _present({"name": s.name, "revision": s.revision}) for s in module.submodules
        }
        common = {"name": module.name, "namespace": module.namespace, "submodule": submodules}
        if module.implemented:
            features, deviations = tuple(sorted(module.features)), tuple(sorted(module.deviations))
            more = {"revision": module.revision, "feature": features, "deviation": deviations}
            implemented[module.name,] = _present(common | more)
        else:
            imported[module.name, module.revision or ""] = {
                **_present(common),
                "revision": module.revision or "",
            }
    datastores = ("ietf-datastores:running", "ietf-datastores:candidate")
    return {
        "module-set": {
            (_SET,): _present({"name": _SET, "module": implemented, "import-only-module": imported})
        },
        "schema": {(_SET,): {"name": _SET, "module-set": (_SET,)}},
        "datastore": {(name,): {"name": name, "schema": _SET} for name in datastores},
        "content-id": schema.content_id,
    }


@cache
def modules_state(schema: Schema) -> Tree:
    """Without submodules: yangcli 2.13 compiles each one listed here by itself, and then crashes."""
    entries = {}
    for module in _modules(schema):
        more = {
            "namespace": module.namespace,
            "feature": tuple(sorted(module.features)),
            "deviation": _by_name_and_revision([schema.modules[name] for name in module.deviations]),
            "conformance-type": "implement" if module.implemented else "import",
        }
        for key, entry in _by_name_and_revision([module]).items():
            entries[key] = {**entry, **_present(more)}
    return {"module-set-id": schema.content_id, "module": entries}


@cache
def schema_list(schema: Schema) -> Tree:
    """/netconf-state/schemas"""
    yang = "ietf-netconf-monitoring:yang"
    entries = {
        (part.name, part.revision or "", yang): {
            "identifier": part.name,
            "version": part.revision or "",
            "format": yang,
            "namespace": module.namespace,
            "location": ("NETCONF",),
        }
        for module in _modules(schema)
        for part in (module, *module.submodules)
    }
    return {"schema": entries}


def source(schema: Schema, identifier: str, version: str | None) -> str:
    """The YANG text of a module or submodule."""
    for module in schema.modules.values():
        for part in (module, *module.submodules):
            if part.name == identifier and version in (None, "", part.revision):
                return part.source
    wanted = f"{identifier}@{version}" if version else identifier
    raise protocol_error("invalid-value", f"there is no schema {wanted!r}; /netconf-state/schemas lists them")
