"""Array types and the two small operations that every part of a model shares."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def unit(vectors: Floats) -> Floats:
    """Each vector scaled to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def quantise_rows(matrix: Floats, limit: int = 127) -> tuple[NDArray[np.int8], Floats]:
    """Symmetric int8 values and one scale a row, so that `values * scales[:, None]` is close to the matrix."""
    scales = np.maximum(np.abs(matrix).max(axis=1) / limit, np.finfo(np.float32).tiny).astype(np.float32)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales
