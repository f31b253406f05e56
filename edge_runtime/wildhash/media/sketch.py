"""A 256-bit outline of a picture, which survives retouching and differs between viewpoints."""

import numpy as np
from PIL import Image

_SIDE = 16
_MOST_DIFFERING_BITS = 64  # Unrelated photos differ in about 128, and seldom in under 90.


def sketch(image: Image.Image) -> bytes:
    """For each cell of a 16 x 16 grid, whether it is darker than the cell to its right."""
    grey = np.asarray(image.resize((_SIDE + 1, _SIDE), Image.Resampling.BOX, reducing_gap=2).convert("L"))
    return np.packbits(grey[:, :-1] < grey[:, 1:]).tobytes()


def look_alike(a: bytes, b: bytes) -> bool:
    """Whether two sketches could be of one picture. Frames from a fixed camera also pass."""
    return (int.from_bytes(a) ^ int.from_bytes(b)).bit_count() <= _MOST_DIFFERING_BITS
