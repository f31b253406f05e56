"""What the field does to a photo. Each depends only on the photo and its name, so every model sees the same."""

import random
from pathlib import Path

from PIL import ImageFilter
from PIL.Image import Image


def blur(photo: Image, _: Path) -> Image:
    """Gaussian, with a deviation of 1% of the shorter side."""
    return photo.filter(ImageFilter.GaussianBlur(min(photo.size) / 100))


def occlusion(photo: Image, path: Path) -> Image:
    """A grey box over a quarter of the area, at a random place."""
    rng = random.Random(ascii(path.parts[-2:]))
    width, height = (side // 2 for side in photo.size)
    left, top = rng.randint(0, width), rng.randint(0, height)
    covered = photo.copy()
    covered.paste((128, 128, 128), (left, top, left + width, top + height))
    return covered
