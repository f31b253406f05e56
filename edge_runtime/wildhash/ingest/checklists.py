"""`names import`: checklists into a library's names, all of them or none."""

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from filelock import FileLock

from wildhash.catalog.database import storage_errors
from wildhash.errors import WildhashError
from wildhash.exchange.archive import read_descriptor, unpack
from wildhash.exchange.occurrences import DESCRIPTOR, described_rows, with_defaults
from wildhash.model import Progress
from wildhash.names import checklists, store
from wildhash.names.lexicon import FILE_NAME, SCIENTIFIC, open_store
from wildhash.tables import NoSuchHeader

_TABLES = (".csv", ".tsv", ".txt", ".tab")
_REPORT_EVERY = 20_000


class NamesReport(NamedTuple):
    files: list[Path]
    passed_over: list[Path]  # tables in a folder that are no checklists
    rows_passed_over: int  # that name no one taxon
    # All that the library now has
    species: int
    names: int
    languages: int
    synonyms: int
    with_traits: int


def import_names(library: Path, paths: Sequence[str], start: Path | None, progress: Progress) -> NamesReport:
    """Add to the names in `start`."""
    files: list[Path] = []
    passed_over: list[Path] = []
    rows_passed_over = 0
    with storage_errors(library):
        library.mkdir(parents=True, exist_ok=True)
        with FileLock(library / "names.lock"):
            own = library / FILE_NAME
            with store.rewriting(own, own if start and own.exists() else start) as connection:
                for path in map(Path, paths):
                    before = len(files)
                    for file in _files(path):
                        try:
                            rows_passed_over += _put(connection, file, library, progress)
                            files.append(file)
                        except NoSuchHeader:
                            if file == path:
                                raise
                            passed_over.append(file)
                    if len(files) == before:
                        raise WildhashError(
                            f"{path} holds no checklist: no table there has a 'scientific_name' column."
                        )
                store.settle(connection)
                return NamesReport(files, passed_over, rows_passed_over, *_counts(connection))


def take_names(library: Path, other: Path) -> None:
    """Add the names that were imported into another library. Where the two differ, this one's stand."""
    own, theirs = library / FILE_NAME, other / FILE_NAME
    if not theirs.exists():
        return
    with (
        storage_errors(library),
        FileLock(library / "names.lock"),
        closing(open_store(theirs)) as source,
        store.rewriting(own, own if own.exists() else None) as connection,
    ):
        for table in ("taxa", "names", "synonyms", "traits"):
            rows = source.execute(f"SELECT * FROM {table}")
            connection.executemany(
                f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows
            )
        store.settle(connection)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / DESCRIPTOR).is_file():
        return [path / DESCRIPTOR]
    visible = [one for one in sorted(path.iterdir()) if one.is_file() and not one.name.startswith(".")]
    return [one for one in visible if one.name.lower().removesuffix(".gz").endswith((*_TABLES, ".zip"))]


def _put(connection: sqlite3.Connection, file: Path, library: Path, progress: Progress) -> int:
    """Says how many rows it passed over."""
    count = passed_over = 0

    def counted(records: Iterable[store.Record]) -> Iterator[store.Record]:
        nonlocal count, passed_over
        for count, record in enumerate(records, 1):
            if not count % _REPORT_EVERY:
                progress(f"Reading {file.name}", count, 0)
            if record is checklists.NO_TAXON:
                passed_over += 1
            else:
                yield record

    if file.suffix.lower() == ".zip":
        # Beside the library, since a Pi keeps its temporary files in memory.
        with tempfile.TemporaryDirectory(dir=library, prefix=".names.") as scratch:
            store.put(connection, counted(_archive_records(unpack(file, Path(scratch), (DESCRIPTOR,)))))
    else:
        store.put(
            connection, counted(_archive_records(file) if file.name == DESCRIPTOR else checklists.read_checklist(file))
        )
    if count == passed_over:
        raise WildhashError(f"{file} has no row with a scientific name, so nothing was imported.")
    return passed_over


def _archive_records(descriptor: Path) -> Iterator[store.Record]:
    from dwca.descriptors import ArchiveDescriptor

    try:
        archive = ArchiveDescriptor(with_defaults(read_descriptor(descriptor)))
    except (ElementTree.ParseError, ValueError, TypeError, AttributeError, LookupError) as error:
        raise WildhashError(f"cannot read the Darwin Core archive of {descriptor}: {error}.") from error
    links = checklists.links_of(described_rows(descriptor, archive.core, checklists.READ_COLUMNS), always=True)
    yield from checklists.taxon_records(described_rows(descriptor, archive.core, checklists.READ_COLUMNS), links)
    for extension in archive.extensions:
        if (extension.type or "").endswith("VernacularName"):
            yield from checklists.vernacular_records(
                described_rows(descriptor, extension, checklists.READ_COLUMNS), links
            )


def _counts(connection: sqlite3.Connection) -> tuple[int, ...]:
    return connection.execute(
        """SELECT (SELECT count(*) FROM taxa WHERE rank = 'species'),
                  (SELECT count(*) FROM (SELECT DISTINCT taxon, language, name FROM names WHERE language != ?1)),
                  (SELECT count(DISTINCT language) FROM names WHERE language NOT IN (?1, '')),
                  (SELECT count(*) FROM synonyms), (SELECT count(DISTINCT taxon) FROM traits)""",
        [SCIENTIFIC],
    ).fetchone()
