"""Writing a file of names. It is replaced whole, so a reader never waits and a failed import changes nothing."""

import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from wildhash.names.lexicon import RANKS, SCIENTIFIC
from wildhash.names.spelling import key_of, keys_of

_COLUMNS = [f'"{rank}"' for rank in RANKS]
_PUT_TAXON = f"""INSERT INTO taxa VALUES (?, ?, NULL, NULL{", ?" * len(RANKS)}) ON CONFLICT DO UPDATE
    SET {", ".join(f"{column} = coalesce(excluded.{column}, {column})" for column in _COLUMNS)}"""


class Record(NamedTuple):
    """What one row of a checklist says of a taxon."""

    taxon: str
    rank: str = ""  # if unstated, it follows from the number of words
    lineage: Mapping[str, str] = {}
    names: Iterable[tuple[str, str]] = ()  # language and name, the preferred first
    synonyms: Iterable[str] = ()
    traits: Iterable[tuple[str, str]] = ()  # aspect and value
    is_preferred: bool = False  # its English name replaces one that came before


@contextmanager
def rewriting(path: Path, start: Path | None = None) -> Iterator[sqlite3.Connection]:
    """A copy of `start`, or an empty store, that becomes `path` when the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        if start:
            shutil.copyfile(start, draft)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536")
            if not start:
                create(connection)
            yield connection
            connection.commit()
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def create(connection: sqlite3.Connection) -> None:
    connection.executescript(Path(__file__).with_name("schema.sql").read_text())


def put(connection: sqlite3.Connection, records: Iterable[Record]) -> None:
    execute, last = connection.execute, None
    for record in records:
        taxon = record.taxon
        if taxon != last or record.lineage:
            rank = record.rank or ("species" if " " in taxon else "genus")
            lineage = {"genus": taxon.partition(" ")[0]} if rank == "species" and " " in taxon else {}
            lineage = {**record.lineage, **lineage, rank: taxon}
            execute(_PUT_TAXON, (taxon, rank, *(lineage.get(one) or None for one in RANKS)))
        last, replaces = taxon, record.is_preferred
        for language, name in record.names:
            for key in keys_of(name) - {""}:
                execute("INSERT OR IGNORE INTO names VALUES (?, ?, ?, ?)", (key, taxon, language, name))
            if language == "en":
                execute(
                    "UPDATE taxa SET english = ? WHERE name = ? AND (? OR english IS NULL)", (name, taxon, replaces)
                )
                replaces = False
        for synonym in record.synonyms:
            if synonym != taxon:
                execute("INSERT OR REPLACE INTO synonyms VALUES (?, ?)", (synonym, taxon))
        for aspect, value in record.traits:
            execute("INSERT OR IGNORE INTO traits VALUES (?, ?, ?)", (key_of(value), taxon, aspect))


def settle(connection: sqlite3.Connection) -> None:
    """Join what the records said, in whichever order they came."""
    _merge_synonyms(connection)
    for rank in reversed(range(len(RANKS))):
        own, above = _COLUMNS[rank], _COLUMNS[:rank]
        best = "".join(f", max({column})" for column in above)
        connection.execute(
            f"""INSERT INTO taxa (name, rank, {", ".join([own, *above])})
                SELECT {own}, ?, {own}{best} FROM taxa WHERE {own} IS NOT NULL GROUP BY {own}
                ON CONFLICT DO UPDATE SET rank = iif(rank = 'genus', excluded.rank, rank), {own} = name
                {"".join(f", {column} = coalesce({column}, excluded.{column})" for column in above)}""",
            (RANKS[rank],),
        )
        # A species from a list without lineages takes that of its genus or family.
        for column in above:
            connection.execute(
                f"""UPDATE taxa SET {column} = (SELECT {column} FROM taxa AS parent WHERE parent.name = taxa.{own})
                    WHERE {column} IS NULL AND {own} IS NOT NULL"""
            )
    connection.execute("UPDATE taxa SET genus = NULL WHERE genus = name AND rank != 'genus'")
    connection.create_function("key_of", 1, key_of, deterministic=True)
    connection.execute(
        """INSERT OR IGNORE INTO names SELECT key_of(name), name, ?1, name FROM taxa
           UNION ALL SELECT key_of(name), taxon, ?1, name FROM synonyms WHERE name NOT IN (SELECT name FROM taxa)""",
        (SCIENTIFIC,),
    )


def _merge_synonyms(connection: sqlite3.Connection) -> None:
    """Move all that was said under a synonym to the accepted name. Of two that name each other, one stays."""
    accepted = dict(connection.execute("SELECT name, taxon FROM synonyms"))
    for name in list(accepted):
        passed, taxon = {name}, accepted[name]
        while taxon in accepted and taxon not in passed:
            passed.add(taxon)
            taxon = accepted[taxon]
        if taxon == name:
            del accepted[name]
        else:
            accepted[name] = taxon
    connection.execute("DELETE FROM synonyms")
    connection.executemany("INSERT INTO synonyms VALUES (?, ?)", accepted.items())
    for column in ("english", *_COLUMNS[:-1]):
        connection.execute(
            f"""UPDATE taxa SET {column} = (SELECT max(old.{column}) FROM synonyms JOIN taxa AS old USING (name)
                WHERE synonyms.taxon = taxa.name) WHERE {column} IS NULL AND name IN (SELECT taxon FROM synonyms)"""
        )
    moved = "IN (SELECT name FROM synonyms)"
    for table in ("names", "traits"):
        connection.execute(
            f"""UPDATE OR REPLACE {table} SET taxon = (SELECT taxon FROM synonyms WHERE synonyms.name = {table}.taxon)
                WHERE taxon {moved}"""
        )
    connection.execute(f"DELETE FROM taxa WHERE name {moved}")
