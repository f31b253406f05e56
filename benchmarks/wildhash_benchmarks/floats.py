"""The baseline that needs no other tool: NumPy's scan of float32 embeddings."""

import numpy as np


def float_scan(embeddings: np.ndarray, queries: np.ndarray, k: int, allowed: np.ndarray | None = None) -> np.ndarray:
    """The ids of each query's k best unit embeddings by cosine, in no order."""
    return best(queries @ embeddings.T, k, allowed)


def best(scores: np.ndarray, k: int, allowed: np.ndarray | None = None) -> np.ndarray:
    """The places of the k highest scores in each row. A mask goes with a single row."""
    if allowed is None:
        return np.argpartition(scores, -k)[..., -k:]
    ids = np.flatnonzero(allowed)
    return ids[best(scores[ids], k)]
