"""Finds YANG modules and has pyang parse them. Owns what is known of modules, features and identities."""

import hashlib
import importlib.metadata
import importlib.resources
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pyang import context, error, repository, syntax

from ddcos.config.data.errors import DataError, SchemaError
from ddcos.config.schema.nodes import Module, Schema
from ddcos.config.xpath.syntax import XPath, parse_xpath

Statement = Any


def argument(statement: Statement, keyword: Any) -> str | None:
    found = statement.search_one(keyword)
    return None if found is None else str(found.arg)


def unusable(statement: Statement, reason: str) -> SchemaError:
    return SchemaError(f"{statement.pos}: {statement.keyword} {statement.arg}: {reason}")


def search_path(search: Iterable[Path] = ()) -> list[str]:
    """Where modules are looked for: in `search`, among our own, and among those that pyang ships."""
    shipped = [f for f in importlib.metadata.files("pyang") or () if f.suffix == ".yang"]
    standard = {os.path.dirname(str(file.locate())) for file in shipped}
    return [*map(str, search), str(importlib.resources.files("ddcos") / "yang"), *sorted(standard)]


class YangSources:
    """The statements of the named modules and their imports."""

    def __init__(
        self, names: Iterable[str], features: Mapping[str, Iterable[str]], search: Iterable[Path]
    ) -> None:
        folders = search_path(search)
        files = repository.FileRepository(os.pathsep.join(folders), use_env=False, no_path_recurse=True)
        self._context = context.Context(files)
        self.implemented = list(names)
        for name in self.implemented:
            if name not in self._context.revs:
                raise SchemaError(f"there is no YANG module {name} in {', '.join(folders)}")
            self._context.search_module(error.Position(name), name)
        self._context.validate()
        faults = [
            f"{position}: {error.err_to_str(tag, arguments)}"
            for position, tag, arguments in self._context.errors
            if error.is_error(error.err_level(tag))
        ]
        if faults:
            raise SchemaError("\n".join(faults))
        self.parts: list[Statement] = list(self._context.modules.values())
        self.modules: dict[str, Statement] = {p.arg: p for p in self.parts if p.keyword == "module"}
        if len(self.modules) < sum(part.keyword == "module" for part in self.parts):
            raise SchemaError("two revisions of one module are imported, which is not supported")
        self._implement_what_is_needed()
        self._features = {module: set(chosen) for module, chosen in features.items()}
        for module, chosen in self._features.items():
            defined = set(self.modules[module].i_features) if module in self.modules else set()
            if "*" in chosen:
                self._features[module] = defined
            elif unknown := sorted(chosen - defined):
                raise SchemaError(f"{module} is not loaded or has no feature {', '.join(unknown)}")

    def _implement_what_is_needed(self) -> None:
        """RFC 7950 §5.6.5: what is augmented is implemented. pyang applies every deviation that it loads."""
        self.implemented += [part.i_modulename for part in self.parts if part.search("deviation")]
        for name in self.implemented:
            for part in self.parts:
                for augment in part.search("augment") if part.i_modulename == name else ():
                    targets = {
                        self.qualified(augment, step).partition(":")[0] for step in augment.arg.split("/")[1:]
                    }
                    self.implemented += sorted(targets - set(self.implemented))

    def prefixes(self, statement: Statement) -> dict[str | None, str]:
        """The module that each prefix means where `statement` was written."""
        home = statement.i_orig_module
        imported = {prefix: module for prefix, (module, _) in home.i_prefixes.items()}
        return {**imported, home.i_prefix: home.i_modulename, None: home.i_modulename}

    def namespaces(self, statement: Statement) -> dict[str | None, str]:
        return {prefix: self.namespace(module) for prefix, module in self.prefixes(statement).items()}

    def namespace(self, module: str) -> str:
        return str(self.modules[module].search_one("namespace").arg)

    def qualified(self, statement: Statement, name: str) -> str:
        prefix, _, bare = name.strip().rpartition(":")
        return f"{self.prefixes(statement)[prefix or None]}:{bare}"

    def xpath(self, statement: Statement, namespace: str) -> XPath:
        try:
            return parse_xpath(" ".join(statement.arg.split("\n")), self.namespaces(statement), namespace)
        except DataError as fault:
            raise unusable(statement, fault.message) from None

    def enabled(self, statement: Statement) -> bool:
        """Whether all its if-feature statements hold."""

        def holds(condition: Statement, term: Any) -> bool:
            if isinstance(term, str):
                module, _, name = self.qualified(condition, term).partition(":")
                return self._has_feature(module, name)
            if term[0] == "not":
                return not holds(condition, term[1])
            return (all if term[0] == "and" else any)(holds(condition, operand) for operand in term[1:])

        return all(holds(c, syntax.parse_if_feature_expr(c.arg)) for c in statement.search("if-feature"))

    def _has_feature(self, module: str, name: str) -> bool:
        return name in self._features.get(module, ()) and self.enabled(self.modules[module].i_features[name])

    def _describe(self, part: Statement) -> Module:
        name, is_main = part.i_modulename, part.keyword == "module"
        deviators = {
            other.i_modulename
            for other in self.parts
            for deviation in other.search("deviation")
            if self.qualified(deviation, deviation.arg.rpartition("/")[2]).startswith(name + ":")
        }
        included = [p for p in self.parts if is_main and p is not part and p.i_modulename == name]
        return Module(
            name=part.arg,
            revision=max((revision.arg for revision in part.search("revision")), default=""),
            namespace=self.namespace(name),
            prefix=part.i_prefix,
            implemented=name in self.implemented,
            yang_version=argument(part, "yang-version") or "1",
            organization=argument(part, "organization") or "",
            features=tuple(f for f in part.i_features if is_main and self._has_feature(name, f)),
            deviations=tuple(sorted(deviators)) if is_main else (),
            submodules=tuple(map(self._describe, included)),
            source=Path(part.pos.ref).read_text(encoding="utf-8"),
        )

    def schema(self) -> Schema:
        """A schema with its modules and identities, and no nodes yet."""
        modules = {name: self._describe(self.modules[name]) for name in sorted(self.modules)}
        digest = hashlib.sha256()
        for module in modules.values():
            digest.update(repr(module).encode())
            digest.update("".join(part.source for part in (module, *module.submodules)).encode())
        schema = Schema(modules, digest.hexdigest()[:16])
        defined = {
            f"{name}:{identity.arg}": identity
            for name, module in self.modules.items()
            for identity in module.i_identities.values()
        }

        def ancestors(identity: Statement) -> frozenset[str]:
            bases = [self.qualified(base, base.arg) for base in identity.search("base")]
            return frozenset(bases).union(*(ancestors(defined[base]) for base in bases))

        schema.identities = {name: ancestors(found) for name, found in defined.items() if self.enabled(found)}
        return schema
