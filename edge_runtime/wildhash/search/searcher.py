"""An encoded query to hits."""

from dataclasses import dataclass

import numpy as np

from wildhash.catalog import Catalog, Listing
from wildhash.errors import WildhashError
from wildhash.index import IndexFileError, rerank, shortlist_size
from wildhash.search.derived_index import DerivedIndex
from wildhash.search.query import Query


@dataclass(slots=True)
class Hit(Listing):
    """An observation that a search found, with its file."""

    id: int
    score: float  # the dot product of the two unit embeddings: higher is better
    confident: bool | None  # None: the bundle has no calibration to say
    start_s: float | None
    end_s: float | None


class Searcher:
    """Searches one catalog, and sees what any process has committed to it."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._derived: DerivedIndex | None = None

    def search(self, query: Query, k: int) -> list[Hit]:
        """The k observations most like the query, best first."""
        try:
            return self._search(query, k)
        except IndexFileError:  # A large index file is checked piece by piece, as searches read it.
            self._derived = DerivedIndex(self._catalog, self._catalog.vectors, rebuild=True)
            return self._search(query, k)

    def save_index(self) -> None:
        """Bring the index file up to date, so that the next search starts at once."""
        self._catalog.vectors.delete_index_drafts()
        try:
            self._derived_index().save()
        except IndexFileError:
            self._derived = DerivedIndex(self._catalog, self._catalog.vectors, rebuild=True)

    def _search(self, query: Query, k: int) -> list[Hit]:
        if self._derived is None:
            self._derived_index()  # A rebuild can be long, and inside the transaction it would hold up a writer.
        with self._catalog.database.transaction():
            derived = self._derived_index()
            vectors, index = derived.vectors, derived.caught_up()
            if query.code_id not in (None, vectors.pin.code_id):
                raise WildhashError("the library moved to another bundle after the query was encoded. Search again.")
            if not (k := min(k, len(index))):
                return []
            shortlist = index.shortlist(query.logits, shortlist_size(k, len(index)))
            scores = rerank(query.embedding, vectors.embeddings.rows(index.next_id), shortlist)
            best = _best(scores, shortlist, k)
            found = self._catalog.observations(shortlist[best].tolist())
        scores = scores[best] + query.embedding @ vectors.pin.centre  # Stored embeddings are centred.
        return [
            Hit.of(observation.file, observation.id, score, None, observation.start_s, observation.end_s)
            for observation, score in zip(found, scores.tolist(), strict=True)
        ]

    def _derived_index(self) -> DerivedIndex:
        """The index over the catalog's current vectors."""
        vectors = self._catalog.vectors
        if self._derived is None or self._derived.vectors is not vectors:
            self._derived = DerivedIndex(self._catalog, vectors)
        return self._derived


def _best(scores: np.ndarray, ids: np.ndarray, k: int) -> np.ndarray:
    """The positions of the k highest scores, best first. Ties go to the lower id."""
    cut = max(0, len(scores) - k)
    contenders = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
    return contenders[np.lexsort((ids[contenders], -scores[contenders]))[:k]]
