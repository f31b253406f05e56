"""The last step of a search: how many observations to look at closely, and their scores."""

import math
from typing import Any

import numpy as np

from wildhash.index import checks
from wildhash.index._scan import ffi, lib
from wildhash.index.native import check, pointer

TRAILER = 8  # bytes after a row's values: a float32 scale, and four that belong to the catalog
RERANK_ALL = 8192  # a library this small is scored whole, so its codes cannot lose a hit


def shortlist_size(k: int, n: int) -> int:
    """How many of `n` observations to rerank so that the best `k` are among them."""
    return min(n, max(RERANK_ALL, 8 * math.isqrt(n), 8 * k))


def rerank(query: np.ndarray, rows: np.ndarray, ids: Any, threads: int | None = None) -> np.ndarray:
    """The float32 score of each of `rows[ids]`: its scale times the dot product of its values with the query.

    `rows` is uint8 [n, dimensions + 8], and may be memory-mapped. A row is int8 values, then a float32 scale.
    """
    if not checks.is_bytes(rows, 2) or rows.shape[1] < TRAILER:
        raise checks.refuse("rows", f"a uint8 array of shape [n, dimensions + {TRAILER}]", rows)
    query, ids = checks.vector("query", query, rows.shape[1] - TRAILER), checks.ids(ids, len(rows))
    if not rows.flags.c_contiguous:
        rows, ids = np.ascontiguousarray(rows[ids]), np.arange(len(ids), dtype=np.int64)
    scores = np.empty(len(ids), np.float32)
    chosen = ffi.from_buffer(rows), *rows.shape, pointer("int64_t", ids), len(ids)
    check(
        lib.wildhash_rerank(
            pointer("float", query), len(query), *chosen, checks.threads(threads), pointer("float", scores)
        )
    )
    return scores
