"""A sound adapter's model -> a sound tower's folder, and the template of one that the package carries."""

import json
import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
import xxhash
from torch import Tensor

from wildhash.errors import WildhashError
from wildhash.model import Bundle
from wildhash.model.arrays import Floats
from wildhash.model.fill import fill_weights, merged_weight, write_heads
from wildhash.model.heads import head_logits
from wildhash.model.manifest import MANIFEST, Manifest, staged
from wildhash.model.photo_input import PhotoInput
from wildhash.model.sound import SoundTower
from wildhash.model.sound.labels import Label
from wildhash.model.sound.tower import Scoring, trained_tensors, write_tower
from wildhash_export import tflite
from wildhash_export.graph import Graph
from wildhash_export.onnx_template import Template, make_template
from wildhash_export.package import hub_file
from wildhash_export.parity import Parity, checked_parity
from wildhash_export.quantise import plan_int8
from wildhash_training.model import SETTINGS, WEIGHTS
from wildhash_training.progress import console
from wildhash_training.sound.biolingual import PairedModel
from wildhash_training.sound.model import SoundModel
from wildhash_training.sound.recordings import sample_windows

_SAMPLES = 48  # half to calibrate on, and half to check with


class SoundExport:
    """One sound model on its way to a tower. Every runtime and precision of it has the same `sound_id`."""

    def __init__(self, model: SoundModel, runtime: str, precision: str, sounds: Path) -> None:
        self._model, self._runtime, self._precision = model, runtime, precision
        self._weights = {name: tensor.numpy() for name, tensor in model.weights().items()}
        self._tensors = {name: tensor.numpy() for name, tensor in model.adapter_weights().items()}
        self._windows = sample_windows(sounds, model.backbone.rules, _SAMPLES)
        self._templates: dict[str, Template] = {}
        digest = xxhash.xxh3_128(repr([model.backbone.rules, model.about["scale"]]).encode())
        for name in sorted(self._weights):
            digest.update(np.ascontiguousarray(self._weights[name]).data)
        self.name, self.sound_id = model.about["name"], digest.hexdigest()

    def write(self, folder: Path) -> dict[str, Parity]:
        """Write the tower, unless it drifts from torch, and return how close it is."""
        model, backbone, about = self._model, self._model.backbone, self._model.about
        inputs = {
            "sound": torch.from_numpy(np.stack([backbone.rules.window(w, backbone.filters) for w in self._windows]))
        }
        texts = [one.common or one.scientific for one in model.species][:_SAMPLES]
        if isinstance(model, PairedModel):
            inputs["text"] = model.text_inputs(texts)
        with staged(folder) as partial:
            for tower, examples in inputs.items():
                console.print(f"Converting the {tower} tower")
                self._convert(tower, examples[::2], partial)
            facts = self._facts() | (self._write_text_parts(model, partial) if isinstance(model, PairedModel) else {})
            (partial / "NOTICE").write_text(
                f"{self.name}: weights derived from {facts['backbone']}, whose own licence applies to them.\n"
                f"Terms of the adapter: {about['licence']}\n",
                "utf-8",
            )
            scoring = Scoring(
                model.classes.shape[1], True, False, facts.get("code_id", about["space"]), about["scale"],
                about.get("any_text", False), about["alike"], bias=about.get("bias", 0),
            )  # fmt: skip
            labels = [Label(one.scientific, one.common) for one in model.species]
            tensors = trained_tensors(self._tensors | {"filters": backbone.filters}, scoring.scale)
            write_tower(partial, facts, backbone.rules, scoring, labels, tensors)
            console.print("Checking against torch")
            written = SoundTower(partial)
            embeddings = np.stack([written.embed(window) for window in self._windows[1::2]])
            results = {"sound": (embeddings, head_logits(written.tensors, "sound_head", embeddings))}
            if "text" in inputs:
                embeddings = np.stack([*map((bundle := Bundle(partial)).embed_text, texts[1::2])])
                results["text"] = embeddings, bundle.text_logits(embeddings)
            return {
                tower: checked_parity(Graph(model, tower), inputs[tower][1::2], result, self._precision)
                for tower, result in results.items()
            }

    def write_template(self, written: Path, adapter: Path, folder: Path) -> None:
        """All of the tower in `written` but whisper's own weights, which are named by their place on the model hub."""
        backbone = self._model.backbone
        if list(self._templates) != ["sound"] or backbone.pretrained.config.model_type != "whisper":
            raise WildhashError("a sound template is an ONNX tower, on a whisper backbone from the model hub.")
        names = {weight.data_ptr(): name for name, weight in backbone.pretrained.state_dict().items()}
        weights, slots = self._model.weights(), self._templates["sound"].slots
        plan = {
            "checkpoint": hub_file(backbone.name, "model.safetensors")._asdict(),
            "slots": slots,
            "sources": {s.name: names[weights[s.name].data_ptr()] for s in slots if s.name not in self._tensors},
        }
        scales = {name: t.astype(np.float16) for name, t in self._tensors.items() if name.endswith(".input_scales")}
        folder.mkdir(parents=True, exist_ok=True)
        copied = [*written.glob("sound*.onnx"), written / "sound.labels", written / "NOTICE"]
        for path in copied + ([] if adapter.samefile(folder) else [adapter / SETTINGS, adapter / WEIGHTS]):
            shutil.copyfile(path, folder / path.name)
        (folder / "calibration.safetensors").write_bytes(safetensors.numpy.save(scales | {"filters": backbone.filters}))
        (folder / "plan.json").write_text(json.dumps(plan) + "\n", "utf-8")
        manifest = json.loads((written / MANIFEST).read_bytes())
        facts = {key: value for key, value in manifest.items() if key not in ("files", "checksum")}
        (folder / "manifest.json").write_text(json.dumps(facts, indent=2) + "\n", "utf-8")

    def _convert(self, tower: str, examples: Tensor, folder: Path) -> None:
        graph = Graph(self._model, tower)
        if self._runtime == "tflite":
            content = tflite.convert(graph, examples[:1], lambda name: merged_weight(name, self._base, self._tensors))
            content = tflite.quantise(content) if self._precision == "int8" else content
            tflite.check_operators(content)
            (folder / f"{tower}.tflite").write_bytes(content)
            return
        plans = plan_int8(graph, examples) if self._precision == "int8" else {}
        self._tensors |= {f"{layer}.input_scales": plan.input_scales.numpy() for layer, plan in plans.items()}
        self._templates[tower] = template = make_template(graph, examples[:1], plans)
        template.write_graphs(folder)
        fill_weights(folder / f"{tower}.weights", template.slots, self._base, self._tensors)

    def _facts(self) -> Manifest:
        about, backbone = self._model.about, self._model.backbone.name
        return {
            "name": self.name,
            "backbone": Path(backbone).name if Path(backbone).is_absolute() else backbone,
            "licence": about["licence"],
            "bits": about["bits"],
            "runtime": self._runtime,
            "precision": self._precision,
            "sound_id": self.sound_id,
        }

    def _write_text_parts(self, model: PairedModel, folder: Path) -> Manifest:
        """What makes the folder a bundle too, with a space of its own."""
        width, tokenizer = model.classes.shape[1], model.tokenizer
        (folder / tokenizer.rules.tokenizer).write_bytes(tokenizer.content)
        write_heads(folder, self._tensors | {"centre": np.zeros(width)}, ["text"])
        form = f"{self.sound_id} {self._runtime} {self._precision}".encode()
        return {
            "towers": ["sound", "text"],
            "dimensions": width,
            **dict.fromkeys(("edition", "text_id"), xxhash.xxh3_128_hexdigest(form)),
            **dict.fromkeys(("photo_id", "code_id"), self.sound_id),
            "photo_input": PhotoInput(224, "squash", "bilinear")._asdict(),
            "text_input": tokenizer.rules._asdict(),
            "token_width": None,
        }

    def _base(self, name: str) -> Floats:
        return self._weights[name]
