"""Fixtures for every test: the real default bundle, real photos, and made-up ones where content does not matter."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import settings
from PIL import ExifTags, Image

ROOT = Path(__file__).parent.parent

# The same examples on every run, and no deadline: a busy machine is not a failure.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _no_user_choices():
    """A developer's own library and model must never be what a test writes to or runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("WILDHASH_LIBRARY", raising=False)
        patch.delenv("WILDHASH_MODEL", raising=False)
        yield


@pytest.fixture(scope="session")
def bundle():
    """The default bundle, downloaded and assembled if this machine lacks it."""
    from wildhash.model import find_bundle

    return find_bundle()


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the labelled data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def sample_photos():
    """The folder of real animal photos (PNG, with alpha) that `make run` searches."""
    folder = ROOT / "runs" / "sample-photos"
    fetched = subprocess.run(
        [sys.executable, ROOT / "scripts/sample_photos.py", folder], capture_output=True, text=True
    )
    if fetched.returncode:
        pytest.skip(fetched.stderr.strip())
    return folder


@pytest.fixture
def private_home(bundle, tmp_path, monkeypatch):
    """A `WILDHASH_HOME` that holds the default bundle and nothing else."""
    home = tmp_path / "home"
    (home / "bundles").mkdir(parents=True)
    (home / "bundles" / bundle.folder.name).symlink_to(bundle.folder)
    monkeypatch.setenv("WILDHASH_HOME", str(home))
    return home


@pytest.fixture
def library(bundle, private_home, tmp_path):
    """A library that nothing has been added to."""
    from wildhash import Library

    with Library(tmp_path / "library", bundle) as library:
        yield library


@pytest.fixture
def encodings(bundle, monkeypatch):
    """A list that grows by one whenever the default bundle's photo tower runs."""
    calls, embed = [], bundle.embed_photo
    monkeypatch.setattr(bundle, "embed_photo", lambda photo: calls.append(photo.size) or embed(photo))
    return calls


@pytest.fixture(scope="session")
def make_photo():
    """Write a picture of coloured blotches. Each seed gives another picture."""

    def make(path, seed=0, taken=None, size=(320, 240), **options):
        blotches = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), np.uint8)
        if taken:
            options["exif"] = Image.Exif()
            options["exif"].get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC).save(path, **options)
        return path

    return make


@pytest.fixture(scope="session")
def other_bundle(bundle, tmp_path_factory):
    """Make a working bundle with other heads and, if asked, a photo tower that gives other embeddings."""
    from wildhash.model import Bundle
    from wildhash.model.manifest import write_manifest

    def make(name, new_tower=False):
        folder = tmp_path_factory.mktemp(name)
        for file in bundle.manifest["files"].keys() - {"heads.safetensors"}:
            try:
                os.link(bundle.folder / file, folder / file)
            except OSError:
                (folder / file).write_bytes((bundle.folder / file).read_bytes())
        heads = safetensors.numpy.load_file(bundle.folder / "heads.safetensors")
        # Every bit flips on both sides: search works as before, unless old codes meet new ones.
        flipped = {key: -value if ".direct." in key or ".out." in key else value for key, value in heads.items()}
        safetensors.numpy.save_file(flipped, folder / "heads.safetensors")
        manifest = {**bundle.manifest, "name": name, "edition": name, "code_id": f"{name}-codes"}
        if new_tower:
            manifest |= {"photo_id": f"{name}-tower", "photo_input": manifest["photo_input"] | {"fit": "pad"}}
        write_manifest(folder, manifest)
        return Bundle(folder)

    return make


@pytest.fixture
def run_wildhash(private_home):
    """Run the command line in a process of its own. Whatever happens, it must not show a traceback."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "wildhash", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape", **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run
