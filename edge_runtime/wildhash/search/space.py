"""Where queries and observations are compared: as embeddings or, in a library that keeps none, as logits and codes."""

from typing import NamedTuple

import numpy as np

from wildhash.catalog import Vectors
from wildhash.model import Bundle
from wildhash.model.arrays import unit


class Space(NamedTuple):
    bundle: Bundle
    codes_only: bool = False

    def texts(self, embeddings: np.ndarray) -> np.ndarray:
        return unit(self.bundle.text_logits(embeddings)) if self.codes_only else embeddings

    def photos(self, embeddings: np.ndarray) -> np.ndarray:
        return unit(self.bundle.photo_logits(embeddings)) if self.codes_only else embeddings

    @property
    def origin(self) -> np.ndarray:
        """The middle of all photos."""
        return np.zeros(self.bundle.bits, np.float32) if self.codes_only else self.bundle.centre


def stored(vectors: Vectors, ids: np.ndarray) -> np.ndarray:
    """One or more observations, in the library's space."""
    return signs(vectors.codes.rows(int(ids.max()) + 1)[ids]) if vectors.pin.codes_only else vectors.read(ids)


def signs(codes: np.ndarray) -> np.ndarray:
    """Codes as unit vectors."""
    bits = np.unpackbits(codes, axis=1)
    return (bits.astype(np.float32) * 2 - 1) / np.float32(bits.shape[1] ** 0.5)
