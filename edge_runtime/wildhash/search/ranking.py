"""From the index to the best ids: a shortlist, its scores, and the best frame of each burst."""

import numpy as np

from wildhash.catalog import Vectors
from wildhash.index import HammingIndex, rerank, shortlist_size
from wildhash.search.query import Query

_GROWTH = 4


def rank(
    query: Query, k: int, index: HammingIndex, vectors: Vectors, allowed: np.ndarray | None, bursts: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and scores of the best k, with ties to the lower id. Given `bursts`, at most one of each."""
    size = shortlist_size(k, len(index))
    while True:
        ids = index.shortlist(query.logits, size, allowed)
        scores = _scores(query, ids, vectors, index.next_id)
        best, depth = _best(scores, ids, k, bursts)
        # Long bursts use up a shortlist, which must be as ample as if every frame passed over had been asked for.
        needed = shortlist_size(depth, len(index))
        if len(ids) < size or needed <= size:
            return ids[best], scores[best]
        size = min(len(index), max(needed, 2 * size))


def _scores(query: Query, ids: np.ndarray, vectors: Vectors, rows: int) -> np.ndarray:
    if not vectors.pin.codes_only:
        # Stored embeddings are centred.
        return rerank(query.embedding, vectors.embeddings.rows(rows), ids) + float(query.embedding @ vectors.pin.centre)
    # The cosine between the logits and a code's signs, summed from a table for each byte of the code.
    signs = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32) * 2 - 1
    scale = float(np.linalg.norm(query.logits)) * len(query.logits) ** 0.5 or 1
    tables, codes = query.logits.reshape(-1, 8) @ signs.T / scale, vectors.codes.rows(rows)[ids]
    return np.sum([table.take(column) for table, column in zip(tables, codes.T, strict=True)], axis=0)


def _best(scores: np.ndarray, ids: np.ndarray, k: int, bursts: np.ndarray | None) -> tuple[np.ndarray, int]:
    """The positions of the best k, and how many frames it took to find them, or more than there are."""
    if bursts is None:
        return _top(scores, ids, k), k
    depth = k
    while True:
        top = _top(scores, ids, depth := depth * _GROWTH)
        firsts = np.sort(np.unique(bursts[ids[top]], return_index=True)[1])[:k]
        if len(firsts) == k:
            return top[firsts], int(firsts[-1]) + 1
        if depth >= len(ids):
            return top[firsts], len(ids) + 1


def _top(scores: np.ndarray, ids: np.ndarray, k: int) -> np.ndarray:
    cut = len(scores) - k
    contenders = np.flatnonzero(scores >= np.partition(scores, cut)[cut]) if cut > 0 else np.arange(len(scores))
    return contenders[np.lexsort((ids[contenders], -scores[contenders]))[:k]]
