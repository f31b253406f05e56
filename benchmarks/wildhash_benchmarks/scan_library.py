"""A whole `Library.search`, after encoding, beside a float32 scan of every embedding."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from wildhash.cli.output import Row
from wildhash.library import Filter, Library, Query
from wildhash_benchmarks import floats
from wildhash_benchmarks.material import Material
from wildhash_benchmarks.survey import Survey
from wildhash_benchmarks.timing import race

K = 10


class _Search(NamedTuple):
    query: Query
    where: Filter
    mask: np.ndarray | None


def run(material: Material, embeddings: np.ndarray, store: Path, seconds: float) -> list[Row]:
    survey = Survey.of(material, len(embeddings))
    with Library(survey.library_in(store)) as library:
        return list(measure(library, survey, material, embeddings, seconds))


def measure(
    library: Library, survey: Survey, material: Material, embeddings: np.ndarray, seconds: float
) -> Iterator[Row]:
    """Each query has a filter of its own, more than a library remembers, so working the filter out is timed too."""

    def ours(search: _Search) -> list[int]:
        return [hit.id for hit in library.search(search.query, K, search.where)]

    def theirs(search: _Search) -> np.ndarray:
        return floats.float_scan(embeddings, search.query.embedding, K, search.mask)

    sorts = survey.filters(max(map(len, material.queries.values())))
    for kind, queries in material.queries.items():
        scores = np.stack([query.embedding for query in queries]) @ embeddings.T
        for sort, filters in sorts.items():
            searches = [_Search(query, *filter) for query, filter in zip(queries, filters, strict=False)]
            timings = race({"wildhash": ours, "float32": theirs}, searches, seconds, thorough=["wildhash"])
            found = zip(timings["wildhash"].results, scores, searches, strict=True)
            times = {who: 1000 * timing.seconds for who, timing in timings.items()}
            yield {
                "observations": len(embeddings),
                "queries": kind,
                "filter": sort,
                "passing": fmean(1 if search.mask is None else search.mask.mean() for search in searches),
                "recall": fmean(np.isin(floats.best(row, K, search.mask), ids).mean() for ids, row, search in found),
                **times,
                "ratio": times["float32"] / times["wildhash"],
            }
