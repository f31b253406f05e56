"""TFLite bundles, in ai-edge-litert here and in tflite-runtime 2.14 in an environment of its own."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from ai_edge_quantizer import recipe
from PIL import Image

import wildhash
from wildhash.errors import WildhashError
from wildhash.model import Bundle
from wildhash_export import tflite

TEXTS = ["red fox", "a heron catching a fish"]
EMBED = """
import json, sys, tflite_runtime
from PIL import Image
from wildhash.model import Bundle
bundle, photo, *texts = sys.argv[1:]
bundle = Bundle(bundle)
print(json.dumps([x.tolist() for x in [bundle.embed_photo(Image.open(photo)), *map(bundle.embed_text, texts)]]))
"""


@pytest.fixture(scope="module")
def old_runtime(tmp_path_factory):
    if sys.version_info >= (3, 12) or sys.platform != "linux":
        pytest.skip("tflite-runtime 2.14 has wheels only for Linux and Python up to 3.11")
    folder = tmp_path_factory.mktemp("tflite-runtime")
    venv.create(folder)
    python = folder / "bin" / "python"
    needs = ["tflite-runtime==2.14.0", "numpy<2", "pillow", "platformdirs", "safetensors", "sentencepiece", "xxhash"]
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", *needs], check=True
    )

    def embed(bundle, photo):
        environment = os.environ | {"PYTHONPATH": str(Path(wildhash.__file__).parent.parent)}
        return np.array(
            json.loads(subprocess.check_output([python, "-c", EMBED, bundle.folder, photo, *TEXTS], env=environment))
        )

    return embed


@pytest.fixture(scope="module")
def photo(manifest):
    return manifest.parent / "red fox" / "0.jpg"


def embed(bundle, photo):
    return np.stack([bundle.embed_photo(Image.open(photo)), *map(bundle.embed_text, TEXTS)])


@pytest.mark.parametrize("precision", ["int8", pytest.param("float", marks=pytest.mark.slow)])
def test_both_runtimes_agree(invoke, adapter, old_runtime, photo, tmp_path, precision):
    bundle = Bundle(invoke("export", adapter, "--to", tmp_path, "--format", "tflite", "--precision", precision).strip())
    assert np.allclose(old_runtime(bundle, photo), embed(bundle, photo), atol=1e-3)


def test_the_converters_default_int8_is_refused(invoke, adapter, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "weight_only_wi8_afp32", recipe.dynamic_wi8_afp32)
    with pytest.raises(WildhashError, match=r"garbage in tflite-runtime 2\.14"):
        invoke("export", adapter, "--to", tmp_path / "bundle", "--format", "tflite")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_converters_default_int8_is_indeed_wrong_in_the_old_runtime(
    invoke, adapter, old_runtime, photo, tmp_path, monkeypatch
):
    in_layers = [rule | {"operation": "FULLY_CONNECTED"} for rule in recipe.dynamic_wi8_afp32()]
    monkeypatch.setattr(recipe, "weight_only_wi8_afp32", lambda: in_layers)
    monkeypatch.setattr(tflite, "check_operators", lambda content: None)
    bundle = Bundle(invoke("export", adapter, "--to", tmp_path, "--format", "tflite").strip())
    assert not (old_runtime(bundle, photo) * embed(bundle, photo)).sum(axis=1).min() > 0.9
