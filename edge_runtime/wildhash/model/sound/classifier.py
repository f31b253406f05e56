"""Someone's ONNX or TFLite classifier and its label file -> a sound tower."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from wildhash.errors import WildhashError
from wildhash.model.engines import open_engine
from wildhash.model.sound.labels import Label
from wildhash.model.sound.sound_input import SoundInput
from wildhash.model.sound.tower import Scoring, write_tower
from wildhash.tables import read_table

SETTINGS = "classifier.json"
BIRDNET_LICENCE = "CC BY-NC-SA 4.0"
BIRDNET_NOTICE = (
    "BirdNET is by the K. Lisa Yang Center for Conservation Bioacoustics at the Cornell Lab of Ornithology, with "
    f"Chemnitz University of Technology. Its licence is {BIRDNET_LICENCE}: it is not for commercial use."
)
_BIRDNET_INPUT = SoundInput(48_000, 3.0, 15_000)
_BIRDNET_CLASSES = 6522
# Logistic fits to 529 clips of 103 species, each by its best window
_BIRDNET_CALIBRATION: dict[str, Any] = {"alike": 0.71, "slope": 1.2, "bias": 0.75}
_KEYS: dict[str, Any] = {
    "sample_rate": int, "seconds": int | float, "top_hz": int | float, "softmax": bool, "name": str, "licence": str,
}  # fmt: skip
_NAME_COLUMNS = ["scientific_name", "common_name", "display_name", "label", "name"]


def write_classifier(source: Path, folder: Path) -> None:
    """Write the tower for a folder that holds a model, its labels and, unless it is like BirdNET, its settings."""
    model, labels, settings = find_model(source), _read_labels(find_labels(source)), _read_settings(source)
    content = model.read_bytes()
    try:
        size, output = _inspect_tflite(content) if model.suffix.lower() == ".tflite" else _inspect_onnx(content, labels)
    except WildhashError as error:
        raise WildhashError(f"{model} {error}") from error
    except Exception as error:  # Each engine has exceptions of its own.
        raise WildhashError(f"{model} cannot be loaded: {str(error).splitlines()[0]}") from error
    rules = _input_rules(size, settings, source)
    probe = np.random.default_rng(0).normal(0, 0.1, rules.size).astype(np.float32)
    graph, tensors, softmax = folder / f"sound{model.suffix.lower()}", {}, False
    if graph.suffix == ".tflite":
        from wildhash.model.sound.tflite_graph import rewrite

        if (rewritten := rewrite(content, probe, len(labels))) is None:
            raise WildhashError(f"{model} {_no_output(labels)}")
        graph.write_bytes(rewritten.content)
        if rewritten.last_layer:
            (weight, bias), softmax = rewritten.last_layer, rewritten.is_softmax
            tensors = {"classes.weight": weight.astype(np.float16), "classes.bias": bias}
    else:
        shutil.copyfile(model, graph)
    values = open_engine(graph, 1, "float", output)(probe)
    probabilities = not tensors and bool(values.min() >= 0 and values.max() <= 1)
    is_birdnet = rules == _BIRDNET_INPUT and len(labels) == _BIRDNET_CLASSES
    scoring = Scoring(values.shape[-1], settings.get("softmax", softmax) and not probabilities, probabilities)
    if is_birdnet and tensors:
        scoring = scoring._replace(**_BIRDNET_CALIBRATION)
    facts = {
        "name": settings.get("name", "birdnet" if is_birdnet else model.stem),
        "backbone": "BirdNET 2.4" if is_birdnet else model.name,
        "licence": settings.get("licence", BIRDNET_LICENCE if is_birdnet else "not stated"),
        "runtime": graph.suffix[1:],
        "precision": "float",
        "output": output,
    }
    (folder / "NOTICE").write_text(f"{BIRDNET_NOTICE if is_birdnet else facts['licence']}\n", "utf-8")
    write_tower(folder, facts, rules, scoring, labels, tensors)


def find_model(source: Path) -> Path:
    # BirdNET comes with a second model, which guesses species from a place and a week.
    found = [
        path
        for path in _files(source, ".tflite", ".onnx")
        if not any(mark in path.name.lower() for mark in ("mdata", "meta-model"))
    ]
    if len(found) != 1:
        raise WildhashError(f"{source} should hold one .tflite or .onnx model, and holds {len(found)}.")
    return found[0]


def find_labels(source: Path) -> Path:
    found = [path for folder in (source, source / "labels") for path in _files(folder, ".txt", ".csv")]
    english = [path for path in found if path.stem.lower() == "en_us"]
    found = english or [path for path in found if "label" in path.name.lower() or "class" in path.name.lower()] or found
    if len(found) != 1:
        raise WildhashError(f"{source} should hold one label file, such as labels.txt, and holds {len(found)}.")
    return found[0]


def _files(folder: Path, *suffixes: str) -> list[Path]:
    return [path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes]


def _read_labels(path: Path) -> list[Label]:
    if path.suffix.lower() == ".csv":
        rows = (row for _, row in read_table(path, _NAME_COLUMNS))
        return [
            Label(row["scientificname"], row.get("commonname", ""))
            if row.get("scientificname")
            else Label.parse(next(filter(None, map(row.get, ("commonname", "displayname", "label", "name"))), ""))
            for row in rows
        ]
    try:
        return [Label.parse(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeError as error:
        raise WildhashError(f"{path} is not UTF-8 text. Save it as that.") from error


def _read_settings(source: Path) -> dict[str, Any]:
    path = source / SETTINGS
    try:
        settings = dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise WildhashError(f"{path} is not a JSON object: {error}.") from error
    for key, value in settings.items():
        if key not in _KEYS:
            raise WildhashError(f"{path} has no setting '{key}'. Choose from: {', '.join(_KEYS)}.")
        if not isinstance(value, _KEYS[key]) or (_KEYS[key] not in (bool, str) and not 0 < value <= 1e6):
            raise WildhashError(f"{path}: {json.dumps(value)} will not do for '{key}'.")
    return settings


def _input_rules(size: int | None, settings: dict[str, Any], source: Path) -> SoundInput:
    if size == _BIRDNET_INPUT.size and "sample_rate" not in settings:
        return _BIRDNET_INPUT
    if "sample_rate" not in settings or not (size or "seconds" in settings):
        example = {"sample_rate": 32000} | ({} if size else {"seconds": 5})
        raise WildhashError(
            f"the model doesn't say what sound it takes. Write {json.dumps(example)} in {source / SETTINGS}."
        )
    rate = settings["sample_rate"]
    return SoundInput(rate, size / rate if size else settings["seconds"], settings.get("top_hz", rate / 2))


def _inspect_tflite(content: bytes) -> tuple[int | None, None]:
    from wildhash.model.sound.tflite_graph import input_shapes

    return _input_size(input_shapes(content)), None


def _inspect_onnx(content: bytes, labels: list[Label]) -> tuple[int | None, str]:
    from wildhash.model.engines import import_onnxruntime

    session = import_onnxruntime().InferenceSession(content, providers=["CPUExecutionProvider"])
    size = _input_size([one.shape if one.type == "tensor(float)" else [] for one in session.get_inputs()])
    output = next((one.name for one in session.get_outputs() if one.shape[-1:] == [len(labels)]), None)
    if output is None:
        raise WildhashError(_no_output(labels))
    return size, output


def _input_size(shapes: list[list[Any]]) -> int | None:
    """How many samples a model takes, or None for any number."""
    fixed = [size for size in shapes[0] if isinstance(size, int) and size > 1] if shapes else []
    if len(shapes) != 1 or not shapes[0] or len(fixed) > 1 or (fixed and fixed[0] != shapes[0][-1]):
        raise WildhashError("should take one input, of float samples. Export it with its spectrogram inside.")
    return fixed[0] if fixed else None


def _no_output(labels: list[Label]) -> str:
    return f"has no output with a score for each of the {len(labels):,} labels. Is that its label file?"
