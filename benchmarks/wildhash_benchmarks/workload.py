"""What the benchmarks of whole queries share: new texts, photos, observations, and the bundles to compare."""

import os
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np

from wildhash import Library
from wildhash.errors import WildhashError
from wildhash.ingest.walk import files_under
from wildhash.model import Bundle, find_bundle
from wildhash.model.store import installed
from wildhash_benchmarks import device, material

NO_FLOAT_BUNDLE = "give --baseline, from: wildhash model build BACKBONE --precision float --photos DIR"
_CAMERA_SIZE = (2048, 1536)
_HEADROOM = 2**28  # for the interpreter, and whatever else a search holds


def new_texts() -> Iterator[str]:
    """Free text that no cache has met, so that each needs the text tower."""
    days = count(random.SystemRandom().randrange(10**6))
    return (f"{text} on day {day}" for text, day in zip(cycle(material.FREE_TEXTS), days))


@contextmanager
def own_home(scratch: Path) -> Iterator[None]:
    """Leaves the user's query cache and imported names out of it. Find bundles first."""
    with patch.dict(os.environ, WILDHASH_HOME=str(scratch / "home")):
        yield


def observations(bundle: Bundle, library: Path | None, manifest: Path | None) -> material.Material:
    if manifest and not library:
        raise WildhashError("--manifest goes with --library.")
    if not library:
        return material.from_bundle(bundle)
    if (grown := material.from_library(library, None, manifest)).pin.code_id != bundle.code_id:
        raise WildhashError(f"{library} is pinned to the bundle '{grown.pin.name}'. Name that with --model.")
    return grown


def float_bundle(name: str | None, like: Bundle) -> Bundle | None:
    """The one that was named, or else an installed float ONNX bundle of the same backbone."""
    if name:
        if (bundle := find_bundle(name)).dimensions != like.dimensions:
            raise WildhashError(f"'{bundle.name}' and '{like.name}' have embeddings of different sizes.")
        return bundle
    backbone = like.manifest["backbone"]
    return next((b for b in installed() if form_of(b) == "onnx float" and b.manifest["backbone"] == backbone), None)


def form_of(bundle: Bundle) -> str:
    return f"{bundle.manifest['runtime']} {bundle.manifest['precision']}"


def shortage(bundle: Bundle, observations: int, bytes_a_value: int) -> str | None:
    """Why the text tower and that many embeddings do not fit in memory, if they don't."""
    tower = sum(path.stat().st_size for path in bundle.folder.glob("text.*"))
    needed = _HEADROOM + 2 * tower + observations * (bundle.dimensions * bytes_a_value + 64)
    if needed > (free := device.free_bytes()):
        return f"it needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free"
    return None


def add_afresh(files: Sequence[Path], bundle: Bundle, scratch: Path) -> int:
    """Index files in a new library, and say how many went in."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder, Library(folder, bundle) as library:
        if not (added := library.add(files).added):
            raise WildhashError(f"none of the photos can be read, such as {files[0]}.")
    return added


def photos(folder: Path | None, number: int, scratch: Path) -> list[Path]:
    """Some of a folder's photos, or else grainy stand-ins for a camera trap's 3-megapixel JPEGs."""
    if folder:
        if not (paths := sorted(map(Path, files_under(folder, ("photo",))))):
            raise WildhashError(f"{folder} holds no photo.")
        return paths[:: max(1, len(paths) // number)][:number]
    from PIL import Image

    generator, paths = np.random.default_rng(0), [scratch / f"{one}.jpg" for one in range(number)]
    grain = Image.fromarray(generator.integers(0, 256, _CAMERA_SIZE[::-1], np.uint8)).convert("RGB")
    for path in paths:
        blotches = Image.fromarray(generator.integers(0, 256, (24, 32, 3), np.uint8))
        Image.blend(blotches.resize(_CAMERA_SIZE, Image.Resampling.BILINEAR), grain, 0.05).save(path, quality=90)
    return paths
