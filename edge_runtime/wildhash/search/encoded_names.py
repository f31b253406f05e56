"""The embeddings of names: the bundle's own, and all others encoded once and kept in the home folder."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress

import numpy as np

from wildhash.home import home
from wildhash.model import Bundle, Progress
from wildhash.names import Taxon
from wildhash.search.contests import Contests

_KEPT_AT_ONCE = 64
_WORTH_PROGRESS = 100


def embed_taxa(taxa: Sequence[Taxon], bundle: Bundle, contests: Contests, progress: Progress) -> np.ndarray:
    embeddings = np.empty((len(taxa), bundle.dimensions), np.float32)
    carried = np.array([taxon.row is not None for taxon in taxa], bool)
    if carried.any():
        embeddings[carried] = contests.rivals.embeddings([taxon.row for taxon in taxa if taxon.row is not None])
    if not carried.all():
        embeddings[~carried] = embed_names([taxon.text for taxon in taxa if taxon.row is None], bundle, progress)
    return embeddings


def embed_names(texts: Sequence[str], bundle: Bundle, progress: Progress) -> np.ndarray:
    """An interrupted run keeps what it has done. A full or read-only disk only costs the next run its time."""
    path = home() / "names" / f"encoded-{bundle.text_id}.sqlite"
    found: dict[str, bytes] = {}
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as kept:
        sql = "SELECT text, embedding FROM encoded WHERE text IN (SELECT value FROM json_each(?))"
        found.update(kept.execute(sql, [json.dumps(texts)]))
    missing = [text for text in dict.fromkeys(texts) if len(found.get(text, b"")) != 4 * bundle.dimensions]
    for start in range(0, len(missing), _KEPT_AT_ONCE):
        new = {text: bundle.embed_text(text).astype("<f4").tobytes() for text in missing[start : start + _KEPT_AT_ONCE]}
        found |= new
        with suppress(sqlite3.Error, OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(path)) as kept, kept:
                kept.execute("CREATE TABLE IF NOT EXISTS encoded (text TEXT PRIMARY KEY, embedding BLOB NOT NULL)")
                kept.executemany("INSERT OR REPLACE INTO encoded VALUES (?, ?)", new.items())
        if len(missing) >= _WORTH_PROGRESS:
            progress("Encoding names, once", start + len(new), len(missing))
    return np.frombuffer(b"".join(map(found.__getitem__, texts)), "<f4").reshape(len(texts), bundle.dimensions)
