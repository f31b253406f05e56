"""A packaged template and downloaded base weights -> a bundle, without torch."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import filelock
import safetensors.numpy
from safetensors import safe_open

from wildhash.errors import WildhashError
from wildhash.home import home
from wildhash.model.arrays import Floats
from wildhash.model.bundle import Bundle
from wildhash.model.download import HubFile, fetch
from wildhash.model.fill import Slot, fill_weights, write_heads
from wildhash.model.manifest import staged, write_manifest
from wildhash.model.token_table import write_token_table

_TABLE_ROWS_AT_ONCE = 8192


def assemble(template: Path, folder: Path, edition: str, progress: Callable[[str, int, int], None]) -> Bundle:
    """Build the template's bundle in `folder`, unless it is there already and whole."""
    home().mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(home() / "install.lock"):
        with suppress(WildhashError):
            bundle = Bundle(folder)
            bundle.verify()
            if bundle.manifest["edition"] == edition:
                return bundle
        with staged(folder) as partial:
            _build(template, partial, progress)
    return Bundle(folder)


def _build(template: Path, folder: Path, progress: Callable[[str, int, int], None]) -> None:
    plan = json.loads((template / "plan.json").read_bytes())
    tokenizer, checkpoint = (fetch(HubFile(**plan[part]), progress) for part in ("tokenizer", "checkpoint"))
    tensors = safetensors.numpy.load((template / "adapter.safetensors").read_bytes())
    tensors |= safetensors.numpy.load((template / "calibration.safetensors").read_bytes())

    def read(name: str, start: int, stop: int) -> Floats:
        # Opened anew each time: pages of a mapping that stays open count as this process's memory, 1.5 GB in the end.
        with safe_open(checkpoint, "numpy") as base:
            return base.get_slice(name)[start:stop]

    name, _, rows = plan["token_table"]
    starts = range(0, rows, _TABLE_ROWS_AT_ONCE)
    total, done = len(starts) + sum(map(len, plan["slots"].values())), 0

    def counted(steps: list) -> Iterator:
        nonlocal done
        for step in steps:
            yield step
            done += 1
            progress("Assembling the model", done, total)

    for tower, slots in plan["slots"].items():
        places = (Slot(*slot) for slot in counted(slots))
        fill_weights(folder / f"{tower}.weights", places, lambda weight: read(*plan["sources"][weight]), tensors)
    write_token_table(folder, (read(name, at, min(at + _TABLE_ROWS_AT_ONCE, rows)) for at in counted(list(starts))))
    write_heads(folder, tensors, plan["slots"])
    shutil.copyfile(tokenizer, folder / plan["tokenizer"]["name"])
    for path in (template / "NOTICE", *template.glob("*.onnx"), *template.glob("names.*")):
        shutil.copyfile(path, folder / path.name)
    write_manifest(folder, json.loads((template / "manifest.json").read_bytes()))
