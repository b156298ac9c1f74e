"""The running configuration on disk: one SQLite row for each list entry, and one for the rest.

A connection lasts one transaction, so that hundreds of datastores in a process hold no file open.
"""

import os
import pathlib
import sqlite3
import zlib
from collections.abc import Iterable
from contextlib import closing
from functools import cache
from typing import Any

import msgspec

from ddcos.base.errors import BadInput
from ddcos.config.codec.json_codec import from_json, to_json
from ddcos.config.data.changes import NodeChange
from ddcos.config.data.errors import DataError
from ddcos.config.data.tree import Key, Path, Tree, get
from ddcos.config.schema.nodes import CONTAINER, LEAF, LIST, Node, Schema

FORMAT_VERSION = 1

_APPLICATION_ID = int.from_bytes(b"ddcs")
_CREATE = (
    "CREATE TABLE entries (path TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID",
    # The epoch is text because it may use all 64 bits.
    "CREATE TABLE meta (generation INTEGER NOT NULL, epoch TEXT NOT NULL)",
    "INSERT INTO meta VALUES (0, '0')",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

# The sum of the rows' CRCs, since SQLite notices no changed byte in a value. It holds for one generation:
# a release that knows no such table writes without keeping it.
_CREATE_CHECKSUM = "CREATE TABLE IF NOT EXISTS checksum (generation INTEGER NOT NULL, sum INTEGER NOT NULL)"

Rows = dict[str, str | None]
"""Bodies by path; None deletes the row."""


class Unreadable(BadInput):
    """The file does not hold a configuration that can be trusted. It has been left as it is."""


def _checksum(rows: Iterable[tuple[str, str | None]]) -> int:
    return sum(zlib.crc32(f"{path}{body}".encode()) for path, body in rows if body is not None)


def _saved_checksum(database: sqlite3.Connection, generation: int) -> int | None:
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'checksum'").fetchone():
        return None
    found = database.execute("SELECT sum FROM checksum WHERE generation = ?", (generation,)).fetchone()
    return found[0] if found else None


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _key_json(node: Node, key: Key) -> list[Any]:
    return [leaf.type.to_json(value) for leaf, value in zip(node.keys, key, strict=True)]


def _body(node: Node, tree: Tree) -> dict[str, Any]:
    """RFC 7951 JSON without the lists; one that the user orders leaves its keys, in order."""
    body = {}
    for member, value in tree.items():
        child = node.children[member]
        if child.kind is LEAF and child.type.json_as_is:
            body[member] = value
        elif child.kind is CONTAINER:
            body[member] = _body(child, value)
        elif child.kind is not LIST:
            body[member] = to_json(child, value)
        elif child.user_ordered:
            body[member] = [_key_json(child, key) for key in value]
    return body


def _put(rows: Rows, node: Node, above: str, value: Any, kept: bool) -> None:
    """The rows of the list entries in a member's value. `above` is the text of the steps before its own."""
    if node.kind is not LIST:
        _put_below(rows, node, f"{above}{_json([node.member])},", value, kept)
        return
    nested, head = _to_lists(node), f"{above}{_json([node.member])[:-1]},"
    as_is = all(leaf.type.json_as_is for leaf in node.keys)
    for key, entry in value.items():
        steps = head + _json(key if as_is else _key_json(node, key))[1:]
        rows[steps + "]"] = _json(_body(node, entry)) if kept else None
        if nested:
            _put_below(rows, node, steps + ",", entry, kept)


def _put_below(rows: Rows, node: Node, steps: str, tree: Tree, kept: bool) -> None:
    for member, value in tree.items():
        child = node.children[member]
        if child.kind is LIST or (child.children and not _to_lists(child).isdisjoint(value)):
            _put(rows, child, steps, value, kept)


@cache
def _to_lists(node: Node) -> frozenset[str]:
    """The members that are lists, or may hold one."""
    return frozenset(name for name, child in node.children.items() if child.kind is LIST or _to_lists(child))


def rows_for(schema: Schema, new: Tree, changes: Iterable[NodeChange]) -> Rows:
    """The rows to write so that the file holds `new`."""
    rows: Rows = {}
    owners: dict[Path, None] = {}
    for change in changes:
        node, path = schema.node(change.path), change.path
        is_entry = path[-1].key is not None
        for value, kept in ((change.old, False), (change.new, True)) if node.children else ():
            if value is not None:
                above = _json(_steps(node, path)[:-1])[:-1] + "," * (len(path) > 1)
                _put(rows, node, above, {path[-1].key: value} if is_entry else value, kept)
        if not is_entry or node.user_ordered:
            owner = path[:-1]
            while owner and owner[-1].key is None:
                owner = owner[:-1]
            owners[owner] = None
    for path in owners:
        node = schema.node(path)
        rows[_json(_steps(node, path))] = _json(_body(node, get(new, path)))
    return rows


def _steps(node: Node, path: Path) -> list[Any]:
    pairs = zip(node.lineage, path, strict=True)
    return [[n.member, *_key_json(n, key)] if key else [n.member] for n, (_, key) in pairs]


def _assemble(rows: Iterable[tuple[str, str]]) -> Any:
    """The JSON of the whole configuration."""
    bodies: dict[str, Any] = {"[]": {}}
    places: dict[int, dict[str, int]] = {}
    for steps, path, body in sorted(
        ((msgspec.json.decode(p), p, b) for p, b in rows), key=lambda row: len(row[0])
    ):
        entry = bodies[path] = msgspec.json.decode(body)
        if not steps:
            continue
        depth = max((d for d, step in enumerate(steps[:-1], 1) if len(step) > 1), default=0)
        holder = bodies[_json(steps[:depth])]
        for (member,) in steps[depth:-1]:
            holder = holder.setdefault(member, {})
        member, *key = steps[-1]
        siblings = holder.setdefault(member, [])
        if id(siblings) not in places:
            places[id(siblings)] = {_json(ordered): index for index, ordered in enumerate(siblings)}
        if order := places[id(siblings)]:
            siblings[order[_json(key)]] = entry
        else:
            siblings.append(entry)
    return bodies["[]"]


class Storage:
    """Its methods block; a datastore calls them in a thread, one at a time."""

    def __init__(self, schema: Schema, file: pathlib.Path) -> None:
        self.schema = schema
        self.file = file.absolute()
        self._generation = 0
        self._checksum = 0

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self.file.as_uri()}?mode=rw", uri=True, isolation_level=None)

    def load(self) -> tuple[Tree, int]:
        """The configuration and the epoch; a missing file is created, empty and private."""
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(self.file, os.O_RDWR | os.O_CREAT, 0o600))
            self.file.chmod(0o600)
            with closing(self._connect()) as database:
                database.execute("BEGIN")
                if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                    return {}, 0
                if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                    raise Unreadable(f"{self.file} is another program's database")
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT_VERSION:
                    raise BadInput(
                        f"{self.file} has format {version}, and this ddcos reads up to {FORMAT_VERSION}; "
                        "run the newer ddcos that wrote it"
                    )
                self._generation, epoch = database.execute("SELECT generation, epoch FROM meta").fetchone()
                if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                    raise ValueError("its pages are damaged")
                rows = database.execute("SELECT path, body FROM entries").fetchall()
                self._checksum = _checksum(rows)
                if _saved_checksum(database, self._generation) not in (None, self._checksum):
                    raise ValueError("it differs from what was saved")
            return from_json(self.schema.root, _assemble(rows)), int(epoch)
        except OSError as error:
            raise BadInput(
                f"cannot open {self.file}: {error.strerror}; the agent's user must own it and its folder"
            ) from None
        except (
            sqlite3.Error,
            msgspec.DecodeError,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
        ) as error:
            raise Unreadable(f"cannot read the configuration in {self.file}: {error}") from None
        except DataError as error:
            raise Unreadable(
                f"the configuration in {self.file} does not fit this version's YANG modules ({error}), "
                "so it is damaged, or needs the version that wrote it"
            ) from None

    def save(self, rows: Rows, epoch: int) -> None:
        """Returns once all of it is on the disk; or raises, having changed nothing."""
        try:
            with closing(self._connect()) as database:
                database.execute("PRAGMA journal_mode = TRUNCATE")
                database.execute("PRAGMA synchronous = FULL")
                database.execute("BEGIN IMMEDIATE")
                if not self._generation and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                    for statement in _CREATE:
                        database.execute(statement)
                claim = "UPDATE meta SET generation = generation + 1, epoch = ? WHERE generation = ?"
                if not database.execute(claim, (str(epoch), self._generation)).rowcount:
                    raise sqlite3.OperationalError(
                        "another process has written to it; run one agent for each file"
                    )
                replaced = database.execute(
                    "SELECT path, body FROM entries WHERE path IN (SELECT value FROM json_each(?))",
                    (_json(list(rows)),),
                )
                checksum = self._checksum - _checksum(replaced) + _checksum(rows.items())
                database.execute(_CREATE_CHECKSUM)
                database.execute("DELETE FROM checksum")
                database.execute("INSERT INTO checksum VALUES (?, ?)", (self._generation + 1, checksum))
                gone = [(path,) for path, body in rows.items() if body is None]
                database.executemany("DELETE FROM entries WHERE path = ?", gone)
                kept = [row for row in rows.items() if row[1] is not None]
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", kept)
                database.execute("COMMIT")
        except sqlite3.Error as error:
            message = f"nothing was changed, because {self.file} could not be written: {error}"
            raise DataError("resource-denied", message, app_tag="storage") from None
        self._generation += 1
        self._checksum = checksum
