"""The catalog: which files and observations a library holds."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from wildhash.catalog.database import FILE_NAME, Database, storage_errors
from wildhash.catalog.records import Content, FileRecord, Pin, Stamp
from wildhash.catalog.vectors import Vectors
from wildhash.errors import WildhashError

_PAGE = 2000
_FILE_COLUMNS = ("id", "folder_id", "name", "added_ns", *Stamp._fields, *Content._fields)
_RECORD = ", ".join(["folders.path", *(f"files.{column}" for column in _FILE_COLUMNS if column != "folder_id")])
_FILES = "files JOIN folders ON folders.id = files.folder_id"
_OBSERVED = "observations JOIN files ON files.id = observations.file_id JOIN folders ON folders.id = files.folder_id"
_IS_ENCODED = "EXISTS (SELECT 1 FROM observations WHERE file_id = files.id)"


class Extent(NamedTuple):
    """How far a library has got. Both numbers only grow."""

    rows: int  # observation ids handed out
    removals: int


class Observation(NamedTuple):
    id: int
    start_s: float | None
    end_s: float | None
    file: FileRecord


class Catalog:
    """A library's truth. Any number of processes may read it while one writes."""

    def __init__(self, folder: str | os.PathLike[str], create: bool = False) -> None:
        self.folder = Path(folder)
        if create:
            with storage_errors(self.folder):
                self.folder.mkdir(parents=True, exist_ok=True)
        self.database = Database(self.folder, create)
        self._vectors: dict[str, Vectors] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._vectors.clear()
        self.database.close()

    # The pinned bundle

    def pinned(self, role: str = "current") -> Vectors | None:
        """The vector files in `role`, or None where there are none."""
        with self.database.transaction() as connection:
            row = connection.execute("SELECT token FROM pins WHERE role = ?", (role,)).fetchone()
            if row is None:
                return None
            if role not in self._vectors or self._vectors[role].token != row[0]:
                name, folder, photo_id, code_id, bits, centre = connection.execute(
                    f"SELECT {', '.join(Pin._fields)} FROM pins WHERE role = ?", (role,)
                ).fetchone()
                pin = Pin(name, os.fsdecode(folder), photo_id, code_id, bits, np.frombuffer(centre, "<f4"))
                self._vectors[role] = Vectors(self.folder, row[0], pin)
            return self._vectors[role]

    @property
    def vectors(self) -> Vectors:
        """The vectors that searches use."""
        if (vectors := self.pinned()) is None:
            raise WildhashError(f"the library {self.folder} holds nothing yet. Fill it with: wildhash add FOLDER")
        return vectors

    def pin(self, pin: Pin, role: str = "current") -> None:
        """Start an empty set of vector files for a bundle."""
        row = pin._replace(folder=os.fsencode(pin.folder), centre=pin.centre.astype("<f4").tobytes())  # type: ignore[arg-type]
        with self.database.transaction(write=True) as connection:
            connection.execute("INSERT INTO pins VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (role, os.urandom(6).hex(), *row))

    # Reading

    def extent(self) -> Extent:
        [(last_live, last_removed, removals)] = self.database.rows(
            """SELECT coalesce((SELECT max(id) FROM observations), -1),
                      coalesce((SELECT max(observation_id) FROM removals), -1),
                      coalesce((SELECT max(position) FROM removals), 0)"""
        )
        return Extent(max(last_live, last_removed) + 1, removals)

    def removed_after(self, position: int) -> np.ndarray:
        """The ids of observations deleted since `Extent.removals` was `position`."""
        rows = self.database.rows("SELECT observation_id FROM removals WHERE position > ?", position)
        return np.array(rows, np.int64).reshape(-1)

    def count_files(self) -> tuple[int, int]:
        """How many files there are, and how many of them wait to be encoded."""
        [(files, encoded)] = self.database.rows(
            "SELECT (SELECT count(*) FROM files), (SELECT count(DISTINCT file_id) FROM observations)"
        )
        return files, files - encoded

    def bytes_on_disk(self) -> int:
        vectors = self.vectors
        paths = (self.folder / FILE_NAME, vectors.embeddings.path, vectors.codes.path, vectors.index_path)
        return sum(path.stat().st_size for path in paths if path.exists())

    def files(self) -> Iterator[FileRecord]:
        """Every file, by folder and then name."""
        for (folder_id,) in self.database.rows("SELECT id FROM folders ORDER BY path"):
            after = (b"", 0)
            while page := self.database.rows(
                f"""SELECT {_RECORD} FROM {_FILES} WHERE folder_id = ? AND (name, files.id) > (?, ?)
                    ORDER BY name, files.id LIMIT {_PAGE}""",
                *(folder_id, *after),
            ):
                yield from map(_record, page)
                after = (page[-1][2], page[-1][1])

    def files_at(self, path: str) -> list[FileRecord]:
        """Every file that was last seen at `path`, newest first."""
        sql = f"SELECT {_RECORD} FROM {_FILES} WHERE folders.path = ? AND name = ? ORDER BY files.id DESC"
        return [_record(row) for row in self.database.rows(sql, *os.path.split(os.fsencode(path)))]

    def files_with(self, digest: bytes) -> list[FileRecord]:
        """Every file with this content, oldest first."""
        sql = f"SELECT {_RECORD} FROM {_FILES} WHERE digest = ? ORDER BY files.id"
        return [_record(row) for row in self.database.rows(sql, digest)]

    def stamps_in(self, folder: str) -> dict[tuple[bytes, int, int, int], int]:
        """For the encoded files of one folder, `added_ns` by name and stamp."""
        rows = self.database.rows(
            f"SELECT name, size, modified_ns, changed_ns, added_ns FROM {_FILES} WHERE path = ? AND {_IS_ENCODED}",
            os.fsencode(folder),
        )
        return {row[:4]: row[4] for row in rows}

    def is_encoded(self, file: FileRecord) -> bool:
        return bool(self.database.rows("SELECT 1 FROM observations WHERE file_id = ? LIMIT 1", file.id))

    def recall(self, digest: bytes) -> tuple[Content, np.ndarray] | None:
        """The facts and embedding already stored for this content, under any path."""
        with self.database.transaction():
            found = self.observations_where("digest = ? LIMIT 1", digest)
            return (found[0].file.content, self.vectors.read(np.array([found[0].id]))[0]) if found else None

    def observations(self, ids: list[int]) -> list[Observation]:
        """The observations with these ids, in the same order."""
        found = self.observations_where("observations.id IN (SELECT value FROM json_each(?))", json.dumps(ids))
        by_id = {observation.id: observation for observation in found}
        return [by_id[id] for id in ids]

    def observations_where(self, condition: str, *parameters: object) -> list[Observation]:
        sql = f"SELECT {_RECORD}, observations.id, start_s, end_s FROM {_OBSERVED} WHERE {condition}"
        return [Observation(row[-3], row[-2], row[-1], _record(row)) for row in self.database.rows(sql, *parameters)]

    # Writing

    def append(self, files: Sequence[FileRecord], embeddings: np.ndarray, codes: np.ndarray) -> None:
        """Give each file a new observation, from a float embedding and a packed code.

        A record with an id replaces that file and its observations. The vectors are on disk before the catalog
        commits, so a crash leaves at worst spare rows, which the next append overwrites.
        """
        if not files:
            return
        with self.database.transaction(write=True) as connection:
            first = self.extent().rows
            for row_file in (self.vectors.embeddings, self.vectors.codes):
                row_file.rows(first)  # Raises if the file was cut short, where writing on would pad it with zeros.
            self.vectors.write(np.arange(first, first + len(files)), embeddings, codes)
            replaced = [(file.id,) for file in files if file.id is not None]
            connection.executemany("DELETE FROM observations WHERE file_id = ?", replaced)
            file_ids = _store(connection, files)
            connection.executemany("INSERT INTO observations (id, file_id) VALUES (?, ?)", enumerate(file_ids, first))

    def relink(self, files: Sequence[FileRecord]) -> None:
        """Record new paths and stamps for files whose content is the same."""
        if files:
            with self.database.transaction(write=True) as connection:
                _store(connection, files)


def _record(row: tuple) -> FileRecord:
    path = os.fsdecode(row[0].rstrip(os.sep.encode()) + os.sep.encode() + row[2])
    return FileRecord(path, Stamp._make(row[4:7]), Content._make(row[7:17]), row[3], row[1])


def _store(connection: sqlite3.Connection, files: Iterable[FileRecord]) -> list[int]:
    """Insert or overwrite files, and return their ids."""
    [(last_id,)] = connection.execute("SELECT coalesce(max(id), 0) FROM files")
    folder_ids: dict[bytes, int] = {}
    rows = []
    for file in files:
        folder, name = os.path.split(os.fsencode(file.path))
        if folder not in folder_ids:
            connection.execute("INSERT OR IGNORE INTO folders (path) VALUES (?)", (folder,))
            [(folder_ids[folder],)] = connection.execute("SELECT id FROM folders WHERE path = ?", (folder,))
        last_id += file.id is None
        rows.append((file.id or last_id, folder_ids[folder], name, file.added_ns, *file.stamp, *file.content))
    marks = ", ".join("?" * len(_FILE_COLUMNS))
    connection.executemany(f"REPLACE INTO files ({', '.join(_FILE_COLUMNS)}) VALUES ({marks})", rows)
    return [row[0] for row in rows]
