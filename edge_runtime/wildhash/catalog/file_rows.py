"""File records to and from their rows."""

import os
import re
import sqlite3
from collections.abc import Iterable
from functools import cache

from wildhash.catalog.deployments import Deployment, read_deployments
from wildhash.catalog.records import Content, FileRecord, Notes, Stamp, joined
from wildhash.catalog.settle import Settled, settle

_FACTS = ("name", "card", *Stamp._fields, *Content._fields, *Notes._fields)
_NOTES_AT = -len(Notes._fields)
_WRITTEN = ("folder_id", *_FACTS, *Settled._fields, "origin_id", "revision")
_MARKS = ", ".join("?" * len(_WRITTEN))

FILES = "files JOIN folders ON folders.id = files.folder_id"
RECORD = ", ".join(["files.id", "path", *_FACTS])


def record(row: tuple) -> FileRecord:
    """From a row of `RECORD`."""
    content, notes = Content._make(row[7:_NOTES_AT]), Notes._make(row[_NOTES_AT:])
    return FileRecord(joined(row[1], row[2]), Stamp._make(row[4:7]), content, row[3], row[0], notes)


def series(name: str) -> str:
    """What comes before the counter in a name such as cam2_0001.JPG. Cameras that share a folder differ in it."""
    counted = re.fullmatch(r"([^\W\d]\D*?(?:\d\d?\D+?)?)\d{3,5}\.\w+", name)
    return counted[1].lower() if counted else ""


def store(connection: sqlite3.Connection, files: Iterable[FileRecord]) -> list[int]:
    """Insert or overwrite files as one new revision, and return their ids."""

    @cache
    def id_in(table: str, **values: object) -> int:
        found = connection.execute(
            f"SELECT id FROM {table} WHERE {' AND '.join(f'{key} = :{key}' for key in values)}", values
        )
        if row := found.fetchone():
            return int(row[0])
        sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES (:{', :'.join(values)})"
        return connection.execute(sql, values).lastrowid or 0

    @cache
    def deployment(id: int | None) -> Deployment | None:
        return read_deployments(connection, "id = ?", id).get(id or 0)

    revision = connection.execute("INSERT INTO revisions (nonce) VALUES (random())").lastrowid
    [(last_id,)] = connection.execute("SELECT coalesce(max(id), 0) FROM files")
    ids: list[int] = []
    inserted: list[tuple] = []
    updated: list[tuple] = []
    for file in files:
        (folder, name), content, notes = os.path.split(file.path), file.content, file.notes
        settled = settle(file, deployment(notes.stated_deployment), deployment(notes.deployment))
        folder_id = id_in("folders", path=os.fsencode(folder))
        # A package may keep many cameras' files, or many observers', in one folder.
        device = f"{settled.deployment_code or notes.media_id or ''} {series(name) if settled.settled_at else ''}"
        origin = {"kind": content.kind, "camera": content.camera or "", "site": settled.site or ""}
        origin_id = id_in("origins", folder_id=folder_id, card=file.card, series=os.fsencode(device), **origin)
        last_id += file.id is None
        ids.append(file.id or last_id)
        row = (folder_id, os.fsencode(name), file.card, *file.stamp, *content, *notes, *settled, origin_id, revision)
        (updated if file.id else inserted).append((*row, ids[-1]))
    connection.executemany(f"INSERT INTO files ({', '.join(_WRITTEN)}, id) VALUES ({_MARKS}, ?)", inserted)
    connection.executemany(f"UPDATE files SET ({', '.join(_WRITTEN)}) = ({_MARKS}) WHERE id = ?", updated)
    return ids
