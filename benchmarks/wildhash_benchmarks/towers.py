"""`wildhash bench towers`: encoding, adding and starting up, beside the same backbone as float ONNX."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from PIL import Image
from rich.console import Console
from rich.table import Table

from wildhash import Library
from wildhash.errors import WildhashError
from wildhash.model import Bundle, find_bundle
from wildhash_benchmarks import hardware
from wildhash_benchmarks.timing import race

_QUERIES = ("heron catching a fish", "Strix aluco", "two young foxes playing beside a road at night", "Reh im Schnee")
_MEGAPIXELS = (3, 12, 20)


class Row(NamedTuple):
    work: str
    baseline: str
    baseline_ms: float
    model: str
    model_ms: float


@click.command()
@click.option(
    "--baseline", required=True, metavar="BUNDLE", help="From: wildhash model build BACKBONE --precision float"
)
@click.option(
    "--model", "models", multiple=True, metavar="BUNDLE", help="Repeat it to compare several. [default: the default]"
)
@click.option(
    "--photos", type=click.Path(exists=True, file_okay=False, path_type=Path), required=True, help="A folder of JPEGs."
)
@click.option("--count", type=click.IntRange(1), default=24, show_default=True, help="Photos in each add.")
@click.option("--only", type=click.Choice(["encode", "add", "start"]), multiple=True)
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
def towers(baseline: str, models: tuple[str, ...], photos: Path, count: int, only: tuple[str, ...], form: str) -> None:
    """Time a bundle's towers beside a float one's, with the same threads."""
    paths = sorted(path for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not (paths := paths[:: max(1, len(paths) // count)][:count]):
        raise WildhashError(f"{photos} holds no JPEG.")
    base, bundles = find_bundle(baseline), [find_bundle(model) for model in models or (None,)]
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        for part, measure in (("encode", _encode), ("add", _add), ("start", _start)):
            if part in only or not only:
                rows += measure(base, bundles, paths, Path(scratch))
    machine = hardware.describe("onnxruntime")
    if form == "json":
        click.echo(json.dumps(machine | {"rows": [row._asdict() for row in rows]}, indent=2))
        return
    table = Table("work", "baseline", "ms", "bundle", "ms", "baseline / bundle", box=None)
    for row in rows:
        ratio = f"{row.baseline_ms / row.model_ms:.2f}"
        table.add_row(row.work, row.baseline, f"{row.baseline_ms:.1f}", row.model, f"{row.model_ms:.1f}", ratio)
    Console(markup=False, highlight=False, width=140).print(
        "; ".join(f"{key}: {value}" for key, value in machine.items()), table
    )


def _encode(base: Bundle, bundles: Sequence[Bundle], paths: Sequence[Path], _: Path) -> Iterator[Row]:
    texts = {bundle.folder.name: bundle.embed_text for bundle in bundles}
    yield from _compare("encode a query", "float ONNX", base.embed_text, texts, _QUERIES, seconds=2)
    photos = {bundle.folder.name: bundle.embed_photo for bundle in bundles if "photo" in bundle.manifest["towers"]}
    photo = Image.open(paths[0]).convert("RGB")
    yield from _compare("encode a photo, one thread", "float ONNX", base.embed_photo, photos, [photo], seconds=2)


def _add(base: Bundle, bundles: Sequence[Bundle], paths: Sequence[Path], scratch: Path) -> Iterator[Row]:
    """Ours is all of `Library.add`. The baseline only decodes in full with Pillow and encodes, a photo on each core."""

    def baseline(files: Sequence[Path]) -> None:
        with ThreadPoolExecutor(hardware.cores()) as pool:
            list(pool.map(lambda path: base.embed_photo(Image.open(path).convert("RGB")), files))

    def add(bundle: Bundle, files: Sequence[Path]) -> None:
        with Library(tempfile.mkdtemp(dir=scratch), bundle) as library:
            library.add(files)

    ours = {bundle.folder.name: partial(add, bundle) for bundle in bundles if "photo" in bundle.manifest["towers"]}
    large = [_enlarged(path, _MEGAPIXELS[number % 3], scratch / f"{number}.jpg") for number, path in enumerate(paths)]
    for kind, files in (("the folder's photos", paths), ("3 to 20 megapixel JPEGs", large)):
        yield from _compare(f"add {kind}, a photo", "float ONNX", baseline, ours, [files], seconds=20, share=len(files))


def _start(_: Bundle, bundles: Sequence[Bundle], paths: Sequence[Path], scratch: Path) -> Iterator[Row]:
    environment = os.environ | {"WILDHASH_HOME": str(scratch / "home")}  # so that the user's query cache is left alone

    def python(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)

    def search(bundle: Bundle, is_new: bool, text: str) -> None:
        query = f"{text} {uuid.uuid4().hex[:6]}" if is_new else text
        python("-m", "wildhash", "search", "--library", scratch / "library", "--model", bundle.folder, query)

    with Library(scratch / "library", bundles[0]) as library:
        library.add(paths)
    for kind, is_new in (("new", True), ("cached", False)):
        ours = {bundle.folder.name: partial(search, bundle, is_new) for bundle in bundles}
        work = f"wildhash search, {kind} text"
        yield from _compare(work, "import numpy", lambda _: python("-c", "import numpy"), ours, _QUERIES[:1], seconds=3)


def _compare(
    work: str, name: str, baseline: Callable[[Any], Any], ours: Mapping[str, Callable[[Any], Any]],
    inputs: Sequence[Any], seconds: float, share: int = 1,
) -> Iterator[Row]:  # fmt: skip
    contenders = {name: baseline, **ours}
    for call in contenders.values():  # Towers load on first use.
        call(inputs[0][:2] if share > 1 else inputs[0])
    times = {who: 1000 * timing.seconds / share for who, timing in race(contenders, inputs, seconds).items()}
    return (Row(work, name, times[name], model, times[model]) for model in ours)


def _enlarged(path: Path, megapixels: int, to: Path) -> Path:
    """A stand-in for a camera's file. The grain matters: a smooth JPEG decodes several times faster."""
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
    photo = Image.open(path).convert("RGB").resize((height * 4 // 3, height), Image.Resampling.BILINEAR)
    grain = Image.fromarray(np.random.default_rng(0).integers(0, 256, (photo.height, photo.width), np.uint8))
    Image.blend(photo, grain.convert("RGB"), 0.05).save(to, quality=90)
    return to
