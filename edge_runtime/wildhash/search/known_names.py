"""Which names a library knows: those imported into it, or else into the default library, and its bundle's."""

import sqlite3
from pathlib import Path

import xxhash

from wildhash.home import home
from wildhash.model import Bundle
from wildhash.model.manifest import NAMES
from wildhash.names import Lexicon
from wildhash.names.lexicon import FILE_NAME, open_store
from wildhash.search.rivals import read_entries

_RULES = 3  # raised whenever `wildhash.names.bundled` would write something else
_STORES_KEPT = 16

Edition = tuple[Path, int, int] | None


def imported_edition(library: Path) -> Edition:
    """The file of imported names, with what tells it from the one before."""
    for path in (library / FILE_NAME, home() / "library" / FILE_NAME):
        try:
            status = path.stat()
        except OSError:
            continue
        return path, status.st_size, status.st_mtime_ns
    return None


def open_lexicon(bundle: Bundle, edition: Edition) -> Lexicon:
    imported = [open_store(edition[0])] if edition else []
    key = xxhash.xxh3_64_hexdigest(ascii([_RULES, bundle.manifest["files"].get(NAMES), edition]).encode())
    path = home() / "names" / f"bundle-{key}.sqlite"
    return Lexicon([open_store(path) if path.exists() else _build(path, bundle, Lexicon(imported)), *imported])


def _build(path: Path, bundle: Bundle, imported: Lexicon) -> sqlite3.Connection:
    """The bundle's store. It is kept for the next run, if the disk allows."""
    from contextlib import suppress

    from wildhash.names import bundled, store

    connection = sqlite3.connect(":memory:", check_same_thread=False)
    store.create(connection)
    bundled.fill(connection, read_entries(bundle), imported)
    connection.commit()
    with suppress(OSError, sqlite3.Error):
        with store.rewriting(path) as file:
            connection.backup(file)
        for old in sorted(path.parent.glob("bundle-*"), key=lambda one: -one.stat().st_mtime)[_STORES_KEPT:]:
            old.unlink()
    return connection
