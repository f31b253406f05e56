"""The whole product on real photos."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from wildhash import Library

ROOT = Path(__file__).parent.parent


def test_sample_photos_are_found_by_name(bundle, private_home, sample_photos, tmp_path):
    library = Library(tmp_path / "library", bundle)
    wanted = {"a zebra": "zebra", "a heron in flight": "heron_greatblue_flying", "una jirafa": "giraffe", "owl": "owl"}
    others = ["crow", "rooster", "pelican", "horse", "koala", "lobster"]
    library.add(next(sample_photos.rglob(f"{name}.png")) for name in [*wanted.values(), *others])
    assert {query: library.search(query, k=1)[0].path.stem for query in wanted} == wanted


@pytest.fixture(scope="module")
def gallery(bundle, data, tmp_path_factory):
    """A library of the `test` and `unseen` photos, and their manifest rows by path."""
    with (data / "photos/manifest.csv").open() as file:
        rows = {(data / "photos" / row["path"]).resolve(): row for row in csv.DictReader(file)}
    rows = {path: row for path, row in rows.items() if row["split"] != "train"}
    with Library(tmp_path_factory.mktemp("gallery"), bundle) as library:
        assert library.add(rows).added == len(rows)
        yield library, rows


@pytest.mark.slow
@pytest.mark.parametrize(("split", "float_model"), [("test", 87.2), ("unseen", 93.6)])
def test_common_names_score_within_a_point_of_the_float_model(gallery, private_home, split, float_model):
    from wildhash_training.metrics import mean_average_precision

    library, rows = gallery
    names = {row["scientific_name"]: row["common_name"] for row in rows.values() if row["split"] == split}
    names = {species: name for species, name in names.items() if name}
    relevance = [
        [
            hit.path in rows and rows[hit.path]["scientific_name"] == species
            for hit in library.search(name, k=1000, every_frame=True)
        ]
        for species, name in names.items()
    ]
    counts = [sum(row["scientific_name"] == species for row in rows.values()) for species in names]
    score = mean_average_precision(np.array(relevance), np.array(counts))
    print(f"mAP@1000 on {split}: {score:.1f}")
    assert score >= float_model - 1


@pytest.mark.slow
def test_heron_finds_the_camera_trap_frames(gallery, data, private_home):
    library, rows = gallery
    frames = (data / "field-files/camtrap-dp/media").resolve()
    library.add(frames)
    herons = sum(row["family"] == "Ardeidae" for row in rows.values())
    hits = library.search("heron", k=1000, every_frame=True)
    ranks = [rank for rank, hit in enumerate(hits, 1) if hit.path.parent == frames]
    print(f"frames at ranks {ranks}, beside {herons} other herons")
    assert len(ranks) == 10 and ranks[-1] <= herons + 20


def peak_megabytes(*arguments):
    # Measured from a small parent, because a child's peak starts at the size of the process that spawned it.
    watch = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", watch, sys.executable, "-m", "wildhash", *arguments]
    peak = int(subprocess.check_output(command)) * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"{arguments[0]}: {peak:.0f} MB")
    return peak


@pytest.mark.slow
def test_install_fits_a_2_gb_pi(bundle, tmp_path):
    assert peak_megabytes("model", "install", "--to", tmp_path / "bundle") < 1200


@pytest.mark.slow
def test_add_and_search_fit_a_2_gb_pi(private_home, make_photo, tmp_path):
    large = {"size": (5472, 3648)}
    for seed in range(4):
        make_photo(tmp_path / f"card/{seed}.jpg", seed, progressive=seed > 0, **large)
        make_photo(tmp_path / f"card/{seed}.tif", seed, **large)
    assert peak_megabytes("add", tmp_path / "card") < 600
    assert peak_megabytes("search", "a heron in the reeds at dawn") < 600
    assert peak_megabytes("search", "--like", tmp_path / "card/0.tif") < 600


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_does_its_main_job(source, private_home, sample_photos, tmp_path):
    def run(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    def succeed(*command):
        result = run(*command)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        succeed("git", "clone", ROOT, "clone")
        succeed(sys.executable, "-m", "build", "clone", "--outdir", "dist")  # the sdist, then a wheel from that
        [requirement] = (tmp_path / "dist").glob("*.whl")
    succeed(sys.executable, "-m", "venv", "venv")
    succeed("venv/bin/pip", "install", "--no-compile", requirement)

    succeed("venv/bin/wildhash", "add", sample_photos / "mammals/equines")
    assert succeed("venv/bin/wildhash", "search", "zebra", "-k", "1", "--format", "paths").endswith("zebra.png\n")
    assert run("venv/bin/python", "-c", "import torch").returncode
    assert 'pip install ".[train]"' in run("venv/bin/wildhash", "train", "default").stderr
