"""Hash heads: embeddings -> logits -> codes.

They run in NumPy, outside the towers, so that a stored embedding or a cached query needs no inference engine.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from wildhash.model.arrays import Floats, products


def head_logits(weights: Mapping[str, Floats], head: str, embeddings: Floats) -> Floats:
    """The logits of one head: a linear map, an MLP, or their sum."""

    def layer(name: str, x: Floats) -> Floats:
        return products(x, weights[f"{head}.{name}.weight"]) + weights[f"{head}.{name}.bias"]

    if f"{head}.hidden.weight" not in weights:
        return layer("direct", embeddings)
    logits = layer("out", _gelu(layer("hidden", embeddings)))
    return logits + layer("direct", embeddings) if f"{head}.direct.weight" in weights else logits


def pack(logits: Floats) -> NDArray[np.uint8]:
    """Codes: the logits' signs, eight to a byte."""
    return np.packbits(logits > 0, axis=-1)


def _gelu(x: Floats) -> Floats:
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))
