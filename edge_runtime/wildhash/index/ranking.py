"""The last step of a search: how many observations to look at closely, and their scores."""

import numpy as np


def shortlist_size(k: int, n: int) -> int:
    """How many of `n` observations to rerank so that the best `k` are among them."""
    return min(n, max(4096, 8 * k))


def rerank(query: np.ndarray, rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The score of each of `rows[ids]`: its scale times the dot product of its int8 values with the query."""
    chosen = np.ascontiguousarray(rows[ids])
    scales = chosen[:, -8:-4].copy().view("<f4")[:, 0]
    return scales * (chosen[:, :-8].view(np.int8).astype(np.float32) @ np.asarray(query, np.float32))
