"""A sound tower's folder. Whatever made it, it gives an embedding a window, and its classes' scores from that."""

import math
import os
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray

from wildhash.errors import WildhashError
from wildhash.model.arrays import Floats
from wildhash.model.engines import Engine, open_engine
from wildhash.model.manifest import Manifest, file_checksum, read_manifest, write_manifest
from wildhash.model.sound.labels import Label, Labels
from wildhash.model.sound.sound_input import SoundInput

TENSORS, LABELS = "sound.safetensors", "sound.labels"
_ULTRASONIC_RATE = 88_200
_SUREST = 1e-7  # how near a graph's probability may come to 0 or 1


class Scoring(NamedTuple):
    """How a tower's output is read."""

    dimensions: int
    softmax: bool = False  # whether its classes compete, or each has a sigmoid
    probabilities: bool = False  # whether the graph gives probabilities, which are stored as logits
    space: str | None = None  # the `code_id` of the bundle whose texts its embeddings are comparable with
    scale: float = 0  # a cosine with such a text, times this, is a logit
    any_text: bool = False  # whether it can be trusted with a text that is none of its classes
    alike: float = 0.9  # the cosine at which two windows are as likely as not to be one species
    # From a class's log-odds to a hit's. Unless they were fitted, even odds are just confident.
    slope: float = 1
    bias: float = math.log(4)


class SoundTower:
    """Opening one reads only `bundle.json`. A window is encoded on the calling thread."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self.manifest = manifest = read_manifest(self.folder)
        if "sound" not in manifest["towers"]:
            raise WildhashError(f"bundle '{manifest['name']}' has no sound tower. See: wildhash model install --help")
        self.name: str = manifest["name"]
        self.sound_id: str = manifest["sound_id"]
        self.input = SoundInput(**manifest["sound_input"])
        self.scoring = Scoring(**manifest["scoring"])
        self._engine: Engine | None = None
        self._loading = threading.Lock()

    def embed(self, samples: Floats) -> Floats:
        """The embedding of at most one window of mono samples."""
        with self._loading:
            if self._engine is None:
                self.verify()
                graph = self.folder / f"sound.{self.manifest['runtime']}"
                self._engine = open_engine(graph, 1, self.manifest["precision"], self.manifest.get("output"))
            engine = self._engine
        output = engine(self.input.window(samples, self.tensors["filters"] if self.input.fft else None))
        # Some classifiers score several frames of a window.
        embedding = output.reshape(-1, self.scoring.dimensions).max(axis=0)
        if self.scoring.probabilities:
            chance = embedding.clip(_SUREST, 1 - _SUREST)
            return np.log(chance / (1 - chance))
        return embedding

    def class_logits(self, embeddings: Floats, classes: NDArray[np.intp] | None = None) -> Floats:
        """[windows, classes], for some classes or all."""
        if "classes.weight" not in self.tensors:
            return embeddings if classes is None else embeddings[:, classes]
        weight = self._all_classes if classes is None else self.tensors["classes.weight"][classes].astype(np.float32)
        return embeddings @ weight.T + self.tensors["classes.bias"][slice(None) if classes is None else classes]

    def log_probabilities(self, embeddings: Floats, classes: NDArray[np.intp] | None = None) -> Floats:
        if not self.scoring.softmax:
            return -np.logaddexp(0, -self.class_logits(embeddings, classes))
        logs = log_softmax(self.class_logits(embeddings).astype(float))  # Single precision would tie the surest.
        return logs if classes is None else logs[:, classes]

    def calibrated(self, log_probabilities: NDArray[Any]) -> NDArray[np.float64]:
        """Probabilities that mean the same as a photo's."""
        logs = np.minimum(log_probabilities, -1e-30, dtype=float)
        return sigmoid(self.scoring.slope * (logs - np.log(-np.expm1(logs))) + self.scoring.bias)

    def linear_class(self, place: int) -> tuple[Floats, Callable[[Floats], NDArray[np.float64]]] | None:
        """A vector, and what turns its product with an embedding into the class's calibrated probability."""
        if self.scoring.softmax or "classes.weight" not in self.tensors:
            return None
        weight, bias = (self.tensors[f"classes.{part}"][place].astype(np.float32) for part in ("weight", "bias"))
        return weight, lambda products: sigmoid(self.scoring.slope * (products + bias) + self.scoring.bias)

    def looks(self, embeddings: Floats) -> Floats:
        """Unit vectors, which are close for windows that sound alike."""
        if "classes.weight" not in self.tensors:
            embeddings = np.exp(self.log_probabilities(embeddings) / 2)
        return embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)

    def deafness(self, sample_rate: int | None) -> str | None:
        """What to tell the user of a recording at this rate, if it was made for sound that the tower cannot hear."""
        if (sample_rate or 0) < max(_ULTRASONIC_RATE, 3 * self.input.top_hz):
            return None
        return f"'{self.name}' hears only up to {self.input.top_hz / 1000:g} kHz, so it cannot find a bat's ultrasound."

    @cached_property
    def labels(self) -> Labels:
        return Labels(self._checked(LABELS).read_text("utf-8").splitlines())

    @cached_property
    def tensors(self) -> dict[str, NDArray[Any]]:
        return safetensors.numpy.load(self._checked(TENSORS).read_bytes())

    def verify(self) -> None:
        """Read every file, and raise if one is damaged."""
        for name in self.manifest["files"]:
            self._checked(name)

    def describe(self) -> dict[str, Any]:
        facts = {fact: self.manifest.get(fact) for fact in ("name", "backbone", "bits", "runtime", "precision")}
        size = sum(path.stat().st_size for path in self.folder.iterdir())
        more = {"towers": self.manifest["towers"], "licence": self.manifest["licence"]}
        return facts | more | {"bytes": size, "folder": str(self.folder)}

    def close(self) -> None:
        """Free the graph's memory. It loads again if needed."""
        self._engine = None

    @cached_property
    def _all_classes(self) -> Floats:
        return self.tensors["classes.weight"].astype(np.float32)

    def _checked(self, name: str) -> Path:
        path = self.folder / name
        if not path.is_file() or file_checksum(path) != self.manifest["files"][name]:
            raise WildhashError(
                f"the sound tower in {self.folder} is damaged: {name} is missing or fails its checksum. "
                "Copy it again, or repair it with: wildhash model install --sound"
            )
        return path


def sigmoid(log_odds: NDArray[Any]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -log_odds.astype(float)))


def log_softmax(logits: NDArray[Any]) -> NDArray[Any]:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def trained_tensors(adapter: dict[str, NDArray[Any]], scale: float) -> dict[str, Floats]:
    """What a trained tower needs of its adapter outside its graph. Its last layer is its species' names."""
    kept = {name: t for name, t in adapter.items() if name.startswith(("sound_head.", "refiner.", "filters"))}
    classes = adapter["classes"].astype(np.float32)
    kept |= {"classes.weight": scale * classes, "classes.bias": np.zeros(len(classes))}
    return {name: tensor.astype(np.float32) for name, tensor in kept.items()}


def write_tower(
    folder: Path, facts: Manifest, rules: SoundInput, scoring: Scoring, labels: list[Label], tensors: dict[str, Any]
) -> None:
    """Finish a folder that already holds the graph. `facts` has a `sound_id` if the files' bytes shouldn't decide."""
    (folder / LABELS).write_text("".join(f"{label.scientific}_{label.common}\n" for label in labels), "utf-8")
    (folder / TENSORS).write_bytes(
        safetensors.numpy.save({name: np.ascontiguousarray(t) for name, t in tensors.items()})
    )
    checksums = [file_checksum(path) for path in sorted(folder.glob("sound.*"))]
    sound_id = xxhash.xxh3_128_hexdigest(repr([checksums, rules, scoring]).encode())
    parts = {"sound_input": rules._asdict(), "scoring": scoring._asdict()}
    write_manifest(folder, {"towers": ["sound"], "sound_id": sound_id} | facts | parts)
