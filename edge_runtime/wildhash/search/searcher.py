"""An encoded query to hits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from wildhash.catalog import BURST_GAP_S, EVERYTHING, Catalog, Columns, Filter, Listing
from wildhash.errors import WildhashError
from wildhash.index import IndexFileError
from wildhash.search.confidence import CONFIDENT
from wildhash.search.derived_index import DerivedIndex
from wildhash.search.matches import in_taxa, live_ids, matching, probabilities
from wildhash.search.query import Query
from wildhash.search.ranking import in_order, rank

MAX_HITS = 1_000_000
MAX_GAP_S = 86_400


@dataclass(slots=True)
class Hit(Listing):
    """An observation that a search found, with its file."""

    id: int
    score: float  # the dot product of the two unit embeddings: higher is better
    confident: bool | None  # None: the bundle has no calibration to say
    probability: float | None  # that it is what was asked for
    start_s: float | None
    end_s: float | None
    burst: int  # the id of its burst's first frame
    frames: int  # in that burst


def check_options(k: int | None = 1, offset: int = 0, gap_s: float = 0) -> None:
    """Refuse what no search could give, before any work is spent on it."""
    if (k is not None and k < 1) or offset < 0:
        raise WildhashError(f"k is {k} and the offset {offset}. Ask for one hit or more, from 0 on.")
    if k and k + offset > MAX_HITS:
        raise WildhashError(f"a search gives at most {MAX_HITS:,} hits. Ask for fewer, or list the library.")
    if not 0 <= gap_s <= MAX_GAP_S:
        raise WildhashError(f"the gap between bursts is {gap_s}. Give 0 to {MAX_GAP_S:,} seconds.")


class Searcher:
    """Searches one catalog, and sees what any process has committed to it."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._derived: DerivedIndex | None = None
        self._opened_columns: Columns | None = None

    def search(
        self,
        query: Query,
        k: int | None,
        where: Filter = EVERYTHING,
        offset: int = 0,
        every_frame: bool = False,
        gap_s: float = BURST_GAP_S,
        taxa: Sequence[Query] = (),
    ) -> list[Hit]:
        """The k observations most like the query or, for None, every confident one. Best first, after `offset`.

        `taxa` are those of the filter, encoded.
        """
        search = partial(self._search, query, k, where, offset, every_frame, gap_s, taxa)
        try:
            return search()
        except IndexFileError:  # A large index file is checked piece by piece, as searches read it.
            self._rebuild_index()
            return search()

    def passing(self, where: Filter, taxa: Sequence[Query] = ()) -> np.ndarray:
        """The ids of the observations that pass a filter."""
        catalog, columns = self._catalog, self._columns()
        with catalog.database.transaction():
            columns.catch_up(extent := catalog.extent())
            ids = live_ids(catalog, extent.rows, columns.allowed(where.without("taxon")))
        return ids[in_taxa(taxa, catalog, ids)] if taxa else ids

    def events(self, ids: np.ndarray, gap_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The origin and day of each burst that has one of these observations, which are from `passing`."""
        with self._catalog.database.transaction():
            return self._columns().events(ids, gap_s)

    def burst(self, id: int, gap_s: float) -> list[Listing]:
        """The frames of an observation's burst, in order of time."""
        catalog, columns = self._catalog, self._columns()
        with catalog.database.transaction():
            columns.catch_up(extent := catalog.extent())
            if not 0 <= id < extent.rows or not catalog.observations_where("observations.id = ?", id):
                raise WildhashError(f"the library has no observation {id}. Take an id from a new search.")
            found = catalog.described(columns.frames_with(id, gap_s))
        return [Listing.of(row) for row, _, _ in found]

    def save(self) -> None:
        """Bring the derived files up to date, so that the next search starts at once."""
        self._columns().delete_drafts()
        self._columns().save()
        if vectors := self._catalog.pinned():
            vectors.delete_index_drafts()
            try:
                self._derived_index().save()
            except IndexFileError:
                self._rebuild_index()

    def repair(self) -> dict[str, bool]:
        """Check the derived files in full, and say of each whether it had to be rebuilt."""
        try:
            index = self._derived_index()
            index.caught_up().verify()
        except IndexFileError:
            index = self._rebuild_index()
        self._columns().verify()
        self.save()
        return {"index": index.was_rebuilt, "columns": self._columns().was_rebuilt}

    def _search(
        self,
        query: Query,
        k: int | None,
        where: Filter,
        offset: int,
        every_frame: bool,
        gap_s: float,
        taxa: Sequence[Query],
    ) -> list[Hit]:
        # A rebuild can be long, and inside the transaction it would hold up a writer.
        catalog, columns = self._catalog, self._columns()
        if self._derived is None:
            self._derived_index()
        with catalog.database.transaction():
            derived, extent = self._derived_index(), catalog.extent()
            if query.code_id not in (None, derived.vectors.pin.code_id):
                raise WildhashError("the library moved to another bundle after the query was encoded. Search again.")
            index = derived.caught_up(extent)
            columns.catch_up(extent)
            allowed = columns.allowed(where.without("taxon") if where.taxon else where)
            vectors, (bursts, frames) = derived.vectors, columns.bursts(gap_s)
            if not len(index):
                return []
            grouping, passes = None if every_frame else bursts, partial(in_taxa, taxa, catalog) if taxa else None
            if k is None:
                ids = matching(query, vectors, live_ids(catalog, extent.rows, allowed), CONFIDENT)
                ids, scores = in_order(query, ids[passes(ids)] if passes else ids, vectors, grouping)
            else:
                ids, scores = rank(query, offset + k, index, vectors, allowed, grouping, passes)
            ids, scores = ids[offset:], scores[offset:]
            chances = probabilities(query, vectors, ids)
            found = zip(catalog.described(ids.tolist()), ids.tolist(), scores.tolist(), chances, strict=True)
            groups = zip(bursts[ids].tolist(), frames[ids].tolist(), strict=True)
        return [
            Hit.of(row, id, score, None if chance is None else chance >= CONFIDENT, chance, start_s, end_s, *group)
            for ((row, start_s, end_s), id, score, chance), group in zip(found, groups, strict=True)
        ]

    def _columns(self) -> Columns:
        if self._opened_columns is None:
            self._opened_columns = Columns(self._catalog)
        return self._opened_columns

    def _derived_index(self) -> DerivedIndex:
        """The index over the catalog's current vectors."""
        vectors = self._catalog.vectors
        if self._derived is None or self._derived.vectors is not vectors:
            self._derived = DerivedIndex(self._catalog, vectors)
        return self._derived

    def _rebuild_index(self) -> DerivedIndex:
        self._derived = DerivedIndex(self._catalog, self._catalog.vectors, rebuild=True)
        return self._derived
