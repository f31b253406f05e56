"""What a library keeps of a picture's look: a thumbnail, and a 256-bit outline that survives retouching."""

import io

import numpy as np
from PIL import Image

_SIDE = 16
_THUMBNAIL_SIDE = 160
_MOST_DIFFERING_BITS = 64  # Unrelated photos differ in about 128, and seldom in under 90.


def sketch(image: Image.Image) -> bytes:
    """For each cell of a 16 x 16 grid, whether it is darker than the cell to its right."""
    grey = np.asarray(image.resize((_SIDE + 1, _SIDE), Image.Resampling.BOX, reducing_gap=2).convert("L"))
    return np.packbits(grey[:, :-1] < grey[:, 1:]).tobytes()


def look_alike(a: bytes, b: bytes) -> bool:
    """Whether two sketches could be of one picture. Frames from a fixed camera also pass."""
    return (int.from_bytes(a) ^ int.from_bytes(b)).bit_count() <= _MOST_DIFFERING_BITS


def thumbnail(image: Image.Image) -> bytes:
    """A JPEG of a few kilobytes, with no tags, to show while the file is away."""
    scale = min(1, _THUMBNAIL_SIDE / max(image.size))
    size = (round(image.width * scale) or 1, round(image.height * scale) or 1)
    small = image.resize(size, Image.Resampling.BILINEAR)
    small.info.clear()
    small.save(content := io.BytesIO(), "JPEG", quality=60, optimize=True)
    return content.getvalue()
