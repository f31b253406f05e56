"""The names that came with a bundle, as a store of their own that agrees with the imported one.

A bundle's general list has dated scientific names. Each is moved to the imported taxon that has it as a synonym, or
that has its English name, so that one species never appears as two.
"""

import sqlite3
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from wildhash.names.lexicon import RANKS, SCIENTIFIC, Lexicon, Taxon
from wildhash.names.spelling import key_of, tokens_of
from wildhash.names.store import Record, put, settle

Entry = Mapping[str, Any]

_WIDER_WORDS = {
    "Animalia": ["animal"], "Aves": ["bird"], "Mammalia": ["mammal"], "Insecta": ["insect"], "Reptilia": ["reptile"],
    "Amphibia": ["amphibian"], "Actinopterygii": ["fish"], "Lepidoptera": ["butterfly", "moth"],
    "Primates": ["primate", "monkey"], "Serpentes": ["snake"], "Felidae": ["cat"], "Anatidae": ["duck"],
    "Plantae": ["plant", "flower"], "Fungi": ["fungus", "mushroom"],
}  # fmt: skip


def fill(connection: sqlite3.Connection, entries: Sequence[Entry], imported: Lexicon) -> None:
    """Write a bundle's entries, whose order is that of their embeddings, to an empty store."""
    key = cache(key_of)
    wider = {entry["text"]: entry["tags"] for entry in entries if entry["kind"] == "group"}
    placed: set[str] = set()
    for row, entry in enumerate(entries):
        own, tags = [entry["text"], *entry["aliases"], *entry["scientific"]], list(entry["tags"])
        if entry["kind"] in ("trained", "species"):
            record, english = _record(entry, imported)
            put(connection, [record])
            if record.taxon not in placed:
                exact = row if key(english) == key(entry["text"]) else None
                connection.execute(
                    "UPDATE taxa SET english = ?, row = ? WHERE name = ?", (english, exact, record.taxon)
                )
                placed.add(record.taxon)
            if entry["kind"] == "species" and not imported.named(key(english)):
                seconds = {key(name) for name in entry["aliases"]} - {key(english)}
                connection.executemany("INSERT OR IGNORE INTO wordings VALUES (?)", [[name] for name in seconds])
            own += [record.taxon, english]
            head = entry["text"].rpartition(" ")[2].lower()
            tags += [head, *wider.get(head, ()), *record.lineage.values()]
            tags += [word for name in record.lineage.values() for word in _WIDER_WORDS.get(name, ())]
        rows = [(key(name), row, is_own) for names, is_own in ((own, True), (tags, False)) for name in names]
        connection.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?, ?)", rows)
    settle(connection)
    for taxon in imported.taxa(name for (name,) in connection.execute("SELECT name FROM taxa WHERE english IS NULL")):
        connection.execute("UPDATE taxa SET english = ? WHERE name = ?", (taxon.english, taxon.name))


def _record(entry: Entry, imported: Lexicon) -> tuple[Record, str]:
    """The entry under its accepted name, and the English name to encode: a trained one, or else an imported one."""
    text, is_trained = entry["text"], entry["kind"] == "trained"
    lineage = {rank: name for rank, name in entry["lineage"].items() if name}
    name, rank, english = next(iter(entry["scientific"]), text), "" if entry["scientific"] else "kind", text
    if known := _imported_as(entry, imported):
        name, rank, english = known.name, known.rank, text if is_trained else known.english or text
    for source in [known] if known else imported.taxa([name.partition(" ")[0]]):
        stated = {rank: name for rank, name in zip(RANKS, source.lineage, strict=True) if name}
        if stated.get("kingdom") == lineage.get("kingdom") or not (stated.get("kingdom") and lineage.get("kingdom")):
            lineage |= stated
    # The general list's second names are looser than a checklist's, and must not compete with one.
    names = [
        one for one in (text, *entry["aliases"]) if (is_trained and one == text) or not imported.named(key_of(one))
    ]
    # One word of that list may mean another species elsewhere, as "elk" and "robin" do, so it is never reworded.
    loose = [one for one in (entry["aliases"] if is_trained else [text]) if one.isalpha()]
    loose = [one for one in loose if key_of(one) != key_of(english)]
    names = [one for one in names if one not in (*entry["scientific"], *loose)]
    synonyms = [one for one in entry["scientific"] if not imported.named(key_of(one))]
    return Record(name, rank, lineage, [("en", one) for one in names], synonyms), english


def _imported_as(entry: Entry, imported: Lexicon) -> Taxon | None:
    ways = [(name, SCIENTIFIC) for name in entry["scientific"]]
    if entry["kind"] != "trained" or not entry["scientific"] or len(tokens_of(entry["scientific"][0])) > 1:
        ways.append((entry["text"], "en"))
    for name, language in ways:
        if len(taxa := {found.taxon for found in imported.named(key_of(name)) if found.language == language}) == 1:
            return next(iter(imported.taxa(taxa)), None)
    return None
