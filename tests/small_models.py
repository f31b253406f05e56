"""Fixtures for training and export: the real architectures at a small size, and photos that they can tell apart."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

SPECIES = {
    ("Vulpes vulpes", "red fox", "Mammalia"): (220, 40, 30),
    ("Ardea cinerea", "grey heron", "Aves"): (128, 128, 128),
    ("Cyanistes caeruleus", "blue tit", "Aves"): (30, 60, 220),
    ("Picus viridis", "green woodpecker", "Aves"): (30, 200, 50),
    ("Corvus corax", "raven", "Aves"): (15, 15, 15),
    ("Lepus timidus", "mountain hare", "Mammalia"): (240, 240, 240),
    ("Oriolus oriolus", "golden oriole", "Aves"): (240, 220, 20),
    ("Apatura iris", "purple emperor", "Insecta"): (170, 20, 200),
}
QUICK = {
    "anchors": {"text_count": 64},
    "heads": {"hidden": 32},
    "loss": {"embedding_anchor": 0.01, "code_anchor": 0.01},
    "schedule": {"epochs": 20, "batch": 16, "learning_rate": 5e-3, "precision": "no"},
}


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Each species has a colour, 10 photos to train on and 6 to test. The last is unseen."""
    folder, rng = tmp_path_factory.mktemp("labelled"), np.random.default_rng(0)
    with (folder / "manifest.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "split", "scientific_name", "common_name", "kingdom", "class"])
        for (scientific, common, group), colour in SPECIES.items():
            (folder / common).mkdir()
            for number in range(16):
                pixels = np.clip(colour + rng.normal(0, 25, (4, 4, 3)), 0, 255).astype(np.uint8)
                Image.fromarray(pixels).resize((48, 40)).save(folder / common / f"{number}.jpg")
                split = "unseen" if group == "Insecta" else "train" if number < 10 else "test"
                table.writerow([f"{common}/{number}.jpg", split, scientific, common, "Animalia", group])
    return folder / "manifest.csv"


@pytest.fixture(scope="session")
def small_siglip(bundle, tmp_path_factory):
    """A transformers folder: SigLIP with random weights, and SigLIP 2's real tokenizer."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("small-siglip")
    size = {"hidden_size": 96, "intermediate_size": 128, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = transformers.SiglipConfig(
        text_config=size | {"vocab_size": 256_000, "max_position_embeddings": 16},
        vision_config=size | {"image_size": 32, "patch_size": 8},
    )
    torch.manual_seed(0)
    model = transformers.SiglipModel(config).requires_grad_(False)
    # Random weights would drown a short name in its padding.
    model.text_model.embeddings.token_embedding.weight[:2] = 0
    model.text_model.embeddings.position_embedding.weight *= 0.01
    model.save_pretrained(folder)
    settings = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "resample": 2}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    shutil.copy(bundle.folder / "tokenizer.model", folder)
    return folder


@pytest.fixture(scope="session")
def make_open_clip(tmp_path_factory):
    """An open_clip folder with random weights, from an architecture's name or its settings."""
    import open_clip
    import safetensors.torch
    import torch

    def make(architecture):
        folder = tmp_path_factory.mktemp("open-clip")
        settings = open_clip.get_model_config(architecture) if isinstance(architecture, str) else architecture
        (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": settings}))
        torch.manual_seed(0)
        safetensors.torch.save_file(open_clip.CLIP(**settings).state_dict(), folder / "open_clip_model.safetensors")
        return folder

    return make


@pytest.fixture(scope="session")
def small_clip(make_open_clip):
    """BioCLIP's layout: a class token, and a causal text tower."""
    vision = {"image_size": 32, "patch_size": 8, "layers": 2, "width": 32, "head_width": 16}
    text = {"context_length": 24, "vocab_size": 49408, "layers": 2, "width": 32, "heads": 2}
    return make_open_clip({"embed_dim": 32, "vision_cfg": vision, "text_cfg": text})


@pytest.fixture(scope="session")
def invoke(tmp_path_factory):
    """Run a command in this process, which has torch loaded already. Its errors come as exceptions."""
    from accelerate.state import AcceleratorState

    from wildhash.cli.app import wildhash

    home = tmp_path_factory.mktemp("training-home")

    def run(*arguments):
        AcceleratorState._reset_state()  # It holds one precision for the life of a process.
        result = CliRunner().invoke(
            wildhash, list(map(str, arguments)), env={"WILDHASH_HOME": str(home)}, catch_exceptions=False
        )
        assert result.exit_code == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def train_arguments(manifest, small_siglip):
    """The arguments of a short run. A change is "key=value"."""

    def arguments(out, *changes, recipe="heads", data=manifest, backbone=small_siglip):
        quick = [f"{section}.{key}={value}" for section, settings in QUICK.items() for key, value in settings.items()]
        changes = [*([f"backbone={backbone}"] if backbone else []), *quick, *changes]
        return ["train", recipe, "--data", str(data), "--out", str(out), *(f"--set={change}" for change in changes)]

    return arguments


@pytest.fixture(scope="session")
def train(invoke, train_arguments):
    def run(out, *changes, **options):
        invoke(*train_arguments(out, *changes, **options))
        return out

    return run


@pytest.fixture(scope="session")
def evaluate(invoke, manifest, tmp_path_factory):
    """A model's rows, by (measure, subset)."""

    def run(model, *options, data=manifest):
        out = tmp_path_factory.mktemp("evaluation")
        report = json.loads(invoke("evaluate", model, "--data", data, "--format", "json", "--out", out, *options))
        return {(row["measure"], row["subset"]): row for row in report["rows"]}

    return run


@pytest.fixture(scope="session")
def adapter(train, tmp_path_factory):
    """With LoRA on the top blocks of both towers, and both shortcuts."""
    lora = ["lora.photo_blocks=2", "lora.text_blocks=2", "lora.learning_rate=1e-3"]
    return train(
        tmp_path_factory.mktemp("adapter"),
        *lora,
        "shortcuts.photo_merges={0=12}",
        "shortcuts.text_slots=10",
        "name=small",
    )


@pytest.fixture(scope="session")
def gallery_photos(data):
    """The labelled photos of the test and unseen splits."""
    from wildhash_training.evaluation.study import gallery_examples

    return gallery_examples(data / "photos" / "manifest.csv")


@pytest.fixture(scope="session")
def gallery_folder(bundle, gallery_photos, tmp_path_factory):
    """A library of those on the default bundle. It takes minutes, so it is kept between runs."""
    from wildhash import Library

    folder = Path(__file__).parent.parent / "runs" / "galleries" / bundle.code_id
    with Library(folder, bundle) as library:
        library.add(example.path for example in gallery_photos)
    return folder


@pytest.fixture
def gallery(gallery_folder, bundle, private_home, tmp_path):
    """A copy of that library, for one test to search or change."""
    from wildhash import Library

    with Library(shutil.copytree(gallery_folder, tmp_path / "gallery"), bundle) as library:
        yield library


@pytest.fixture
def camera_trap_folder(bundle, data, gallery_folder, tmp_path):
    from wildhash import Library

    with Library(gallery_folder.with_name(f"{gallery_folder.name}-traps"), bundle) as kept:
        kept.add(data / "cameratrap")
    return shutil.copytree(kept.folder, tmp_path / "traps")
