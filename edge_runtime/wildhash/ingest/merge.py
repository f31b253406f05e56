"""Take in other libraries' files and vectors as they are. Nothing is encoded, and the others are only read."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from wildhash.catalog import Catalog, Deployment, FileRecord, Notes, Stamp, Stretch, Track, Tracks
from wildhash.catalog.deployments import insert_deployment, read_deployments
from wildhash.catalog.vectors import are_whole
from wildhash.errors import WildhashError
from wildhash.ingest.packages import UNPACKED
from wildhash.model import Progress

_PAGE = 900  # files in a commit: fewer than the 999 parameters that any SQLite takes
_KEPT_INSIDE = (UNPACKED, "uploads")  # the folders in which a library holds originals itself
_OF_CLOCK = ("shift_months", "shift_s", "clock_offset")
_NOTE_GROUPS = (("deployment",), _OF_CLOCK, tuple(set(Notes._fields) - {"deployment", *_OF_CLOCK}))


@dataclass
class MergeReport:
    added: int = 0  # files
    known: int = 0  # files that the library had already
    observations: int = 0  # that were added


def check_mergeable(catalog: Catalog | None, others: Sequence[Catalog]) -> None:
    """Refuse, before anything is written, libraries whose vectors cannot be searched together."""
    everyone = [*([catalog] if catalog and catalog.pinned() else []), *others]
    first, pin = everyone[0].folder, everyone[0].vectors.pin
    sounds = [(one.folder, sound) for one in everyone if (sound := Tracks(one).pin)]
    for other in others:
        if catalog and other.folder.samefile(catalog.folder):
            raise WildhashError(f"{other.folder} is the library to merge into. Name another.")
        if (theirs := other.vectors.pin).code_id != pin.code_id:
            raise WildhashError(
                f"{other.folder} is pinned to the bundle {theirs.version}, and {first} to {pin.version}. "
                f"Move it first, with: wildhash add --reencode --library {other.folder} --model {pin.folder}"
            )
        if theirs.codes_only and not pin.codes_only:
            raise WildhashError(
                f"{other.folder} keeps only codes, and {first} keeps embeddings. "
                "To join them, name the one with only codes first, and merge into a new --library."
            )
    for folder, sound in sounds:
        if sound.sound_id != (wanted := sounds[0][1]).sound_id:
            raise WildhashError(
                f"{folder} is pinned to the sound tower {sound.version}, and {sounds[0][0]} to {wanted.version}. "
                f"Move it first, with: wildhash add --reencode --library {folder} --sound {wanted.folder}"
            )


def merge(catalog: Catalog, others: Sequence[Catalog], progress: Progress) -> MergeReport:
    """It commits as it goes. Run again, it carries on, or takes only what the others have gained."""
    check_mergeable(catalog, others)
    report = MergeReport()
    if not catalog.pinned():
        catalog.pin(others[0].vectors.pin)
    for other in others:
        if not Tracks(catalog).pin and (sound := Tracks(other).pin):
            Tracks(catalog).set_pin(sound)
        merger, done, after = _Merger(catalog, other, report), 0, 0
        [(total,)] = other.database.rows("SELECT count(*) FROM files")
        while page := other.files_where(f"files.id > ? ORDER BY files.id LIMIT {_PAGE}", after):
            with other.database.transaction(), catalog.database.transaction(write=True):
                merger.take(page)
            done, after = done + len(page), page[-1].id or 0
            progress(f"Merging {other.folder.name}", done, max(done, total))
    return report


class _Merger:
    def __init__(self, catalog: Catalog, other: Catalog, report: MergeReport) -> None:
        self._catalog, self._other, self._report = catalog, other, report
        self._vectors = other.vectors
        self._claimed: set[int | None] = set()
        self._cards: dict[int, int] = {}  # Every device numbers its cards from 1, and mounts them in the same place.
        self._last_card = catalog.database.rows("SELECT coalesce(max(card), 0) FROM origins")[0][0]
        self._deployments = self._copy_deployments()
        self._paths_there = cache(
            lambda digest: {self._home_of(file) or file.path for file in other.files_with(digest)}
        )

    def take(self, page: list[FileRecord]) -> None:
        catalog, digests = self._catalog, [file.content.digest for file in page]
        among = f"IN ({', '.join('?' * len(page))})"
        held: dict[bytes, dict[str, FileRecord]] = defaultdict(dict)
        for file in catalog.files_where(f"digest {among} ORDER BY files.id", *digests):
            held[file.content.digest][file.path] = file
        sql = f"SELECT file_id, id FROM observations WHERE start_s IS NULL AND file_id {among}"
        observed = dict(self._other.database.rows(sql, *(file.id for file in page)))
        stored, appended, ids, clips = [], [], [], []
        for file in page:
            old = self._match(moved := self._brought_in(file), held[file.content.digest])
            record = self._record(moved, old)
            self._report.known += old is not None
            self._report.added += old is None
            if file.id in observed and not (old and catalog.is_encoded(old)):
                appended.append(record)
                ids.append(observed[file.id])
            elif record != old:
                stored.append(record)
            if file.content.kind != "photo":
                clips.append((file, record))
        catalog.store(stored)
        if appended:
            catalog.append(appended, *self._read(np.array(ids), heard=False))
        for file, record in clips:
            [mine] = [one for one in catalog.files_at(record.path) if one.content.digest == file.content.digest]
            self._copy_tracks(file, mine)
        catalog.keep_thumbnails(
            dict(self._other.database.rows(f"SELECT * FROM thumbnails WHERE digest {among}", *digests))
        )

    def _match(self, file: FileRecord, held: dict[str, FileRecord]) -> FileRecord | None:
        """Our record of the same file. As in `add`, one at another path is a copy only while both are there."""
        if old := held.get(file.path):
            self._cards.setdefault(file.card, old.card)
            return old
        for path, old in list(held.items()):
            if old.id in self._claimed or path in self._paths_there(file.content.digest):
                continue
            if not (old.is_available() and file.is_available()):
                self._claimed.add(old.id)
                return old
        return None

    def _record(self, file: FileRecord, old: FileRecord | None) -> FileRecord:
        """In this library's numbering. Where both libraries say something of a file, this one's word stands."""
        ours = self._deployments.get
        file = file.noting(deployment=ours(file.notes.deployment), stated_deployment=ours(file.notes.stated_deployment))
        if old is None:
            if file.card not in self._cards:
                self._cards[file.card] = self._last_card = self._last_card + 1
            return file._replace(id=None, card=self._cards[file.card])
        for group in _NOTE_GROUPS if old.notes != file.notes else ():
            if not any(getattr(old.notes, name) for name in group):
                old = old.noting(**{name: getattr(file.notes, name) for name in group})
        if old.path != file.path and file.is_available():
            return old._replace(path=file.path, stamp=file.stamp)
        return old

    def _copy_deployments(self) -> dict[int | None, int]:
        """Without their folders and cards, which would give one device's sites to what another adds at that path."""

        def stay(deployment: Deployment) -> Deployment:
            return deployment._replace(folder=None, card=None)

        with self._other.database.transaction() as connection:
            theirs = {id: stay(one) for id, one in read_deployments(connection).items()}
        with self._catalog.database.transaction(write=True) as connection:
            known = {stay(one): id for id, one in read_deployments(connection).items()}
            known |= {
                one: insert_deployment(connection, one) for one in dict.fromkeys(theirs.values()) if one not in known
            }
        return {id: known[one] for id, one in theirs.items()}

    def _copy_tracks(self, file: FileRecord, mine: FileRecord) -> None:
        """Whatever the other library has beyond where this one has got."""
        tracks, progress = Tracks(self._catalog), "SELECT heard, reached_s, finished FROM tracks WHERE file_id = ?"
        reached = {heard: tuple(state) for heard, *state in self._catalog.database.rows(progress, mine.id)}
        for heard, reached_s, finished in self._other.database.rows(progress, file.id):
            if (reached_s, finished) > (ours := reached.get(heard, (-1, 0))) and not ours[1]:
                sql = "SELECT id, start_s, end_s FROM observations WHERE file_id = ? AND heard = ? AND end_s > ?"
                rows = self._other.database.rows(f"{sql} ORDER BY id", file.id, heard, ours[0])
                stretch = Stretch(Track(mine, bool(heard)), [row[1:] for row in rows], reached_s, bool(finished))
                tracks.append([stretch], *self._read(np.array([row[0] for row in rows]), heard))

    def _read(self, ids: np.ndarray, heard: bool) -> tuple[np.ndarray, np.ndarray]:
        """Embeddings and codes. Storing a damaged row again would give it a good checksum, so each is tested."""
        self._report.observations += len(ids)
        if not len(ids):
            return ids, ids
        rows = int(ids.max()) + 1
        codes, tracks = self._vectors.codes.rows(rows)[ids], Tracks(self._other)
        if self._catalog.vectors.pin.codes_only:
            return np.zeros((len(ids), 0), np.float32), codes
        if not are_whole((tracks if heard else self._vectors).embeddings.rows(rows)[ids]).all():
            folder = self._other.folder
            raise WildhashError(f"{folder} is damaged. Finished work is kept. Run: wildhash check --library {folder}")
        return (tracks if heard else self._vectors).read(ids), codes

    def _brought_in(self, file: FileRecord) -> FileRecord:
        """An original that the other library holds itself is copied, so that deleting that library loses nothing."""
        if not (home := self._home_of(file)):
            return file
        target = Path(home)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f".{target.name}.part")
            shutil.copy2(self._other.folder / target.relative_to(self._catalog.folder.resolve()), draft)
            with draft.open("rb") as copy:
                os.fsync(copy.fileno())
            draft.replace(target)
        if not file.stamp.holds(home, file.content.digest):
            return file
        return file._replace(path=home, stamp=Stamp.of(target.stat()))

    def _home_of(self, file: FileRecord) -> str | None:
        """Where such an original belongs in this library. The other may have been moved since it took it in."""
        for name in _KEPT_INSIDE:
            _, found, rest = file.path.rpartition(f"{os.sep}{name}{os.sep}")
            if found and ".." not in Path(rest).parts:
                inside = Path(name, rest.lstrip(os.sep))
                if file.stamp.holds(str(self._other.folder / inside), file.content.digest):
                    return str(self._catalog.folder.resolve() / inside)
        return None
