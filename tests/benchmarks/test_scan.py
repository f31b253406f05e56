"""`wildhash bench scan` at a small size. Nothing here depends on how long anything takes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import wildhash.index
from wildhash import Library
from wildhash.errors import WildhashError
from wildhash.model import pack
from wildhash_benchmarks import material, synthetic
from wildhash_benchmarks.cli import bench
from wildhash_benchmarks.survey import Survey

for peer in "apsw", "faiss", "sqlite_vec", "usearch":
    pytest.importorskip(peer, reason="needs the bench extra")

SMALL = ["--largest", "100000", "--seconds", "0"]


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))


@pytest.fixture(scope="module")
def made_up():
    return material.made_up(dimensions=64)


@pytest.fixture
def scan(made_up, monkeypatch):
    few = {kind: queries[:3] for kind, queries in made_up.queries.items()}
    monkeypatch.setattr(material, "made_up", lambda: replace(made_up, queries=few))
    return lambda *arguments: CliRunner().invoke(bench, ["scan", *SMALL, *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def photos(library, make_photo, tmp_path):
    """A library of three species, each in a folder, with one photo of a fourth."""
    for seed, species in enumerate(["grey_heron", "red_fox", "roe_deer"] * 4 + ["otter"]):
        make_photo(tmp_path / "photos" / species / f"{seed}.jpg", seed)
    library.add(tmp_path / "photos")
    return library.folder


def test_every_peer_is_timed_and_the_kernel_is_restored(scan):
    import faiss

    level, kernels = faiss.SIMDConfig.get_level(), wildhash.index.kernels()
    report = json.loads(
        scan("--only=random", "--only=synthetic", "--kernel", kernels[0], "--kernel=portable", "--format=json").stdout
    )
    rows = report["searches"]
    assert {(row["kernel"], row["k"]) for row in rows} == {(n, k) for n in (kernels[0], "portable") for k in (50, 1000)}
    assert {row["queries"] for row in rows} == {"one", "batch of 64", "species names", "free text"}
    assert all(row["ratio"] == pytest.approx(row["FAISS"] / row["wildhash"]) for row in rows)
    assert all(any(row[peer] for row in rows) for peer in ("read", "usearch", "sqlite-vec", "float32"))
    assert report["builds"][-1]["clusters"] > 0
    assert report["builds"][-1]["bytes_a_code"] <= 40
    assert (wildhash.index.kernel(), faiss.SIMDConfig.get_level()) == (kernels[0], level)


def test_a_wrong_distance_stops_the_benchmark(scan, monkeypatch):
    search = wildhash.HammingIndex.search
    monkeypatch.setattr(wildhash.HammingIndex, "search", lambda *a, **k: [part + 1 for part in search(*a, **k)])
    with pytest.raises(WildhashError, match="different distances"):
        scan("--only=synthetic")


def test_a_whole_search_finds_the_float_top_ten_and_leaves_nothing_behind(scan):
    rows = json.loads(scan("--only=library", "--format=json").stdout)["library"]
    assert {row["passing"] == 1 for row in rows} == {True, False}
    assert all(row["recall"] >= 0.9 for row in rows)
    assert not list(Path().iterdir())


def test_recall_counts_what_a_search_misses(scan, monkeypatch):
    search = Library.search
    monkeypatch.setattr(Library, "search", lambda *arguments: search(*arguments)[:5])
    assert {row["recall"] for row in json.loads(scan("--only=library", "--format=json").stdout)["library"]} == {0.5}


def test_the_table_says_what_the_observations_are_grown_from(scan, photos, tiny):
    table = scan("--only=library", "--library", photos, "--model", tiny.folder).stdout
    assert "synthetic, from 12 photos of 3 species" in table
    assert all(word in table for word in ("processor", "recall", "free text", "a camera"))


def test_a_manifest_names_the_species(photos, tmp_path):
    paths = sorted(path.relative_to(tmp_path) for path in (tmp_path / "photos").rglob("*.jpg"))
    rows = "".join(f"{path};{'Eagle owl' if number % 2 else 'Lynx'}\n" for number, path in enumerate(paths[:9]))
    (tmp_path / "names.csv").write_text(f"Survey 2024\n\nPath;Common Name\n{rows}")
    found = material.from_library(photos, None, tmp_path / "names.csv")
    assert np.bincount(found.species).tolist() == [4, 5]
    (tmp_path / "names.csv").write_text(f"path,label\n{paths[0]},Lynx\n")
    with pytest.raises(WildhashError, match="two or more species"):
        material.from_library(photos, None, tmp_path / "names.csv")


def test_a_groups_name_is_a_query_too(scan, made_up, monkeypatch):
    first, second = made_up.queries["species names"][:2]
    queries = {"species names": [first, second._replace(logits=np.stack([second.logits] * 3))]}
    monkeypatch.setattr(material, "made_up", lambda: replace(made_up, queries=queries))
    assert "species names" in scan("--only=synthetic", "--kernel", wildhash.index.kernels()[0]).stdout


def test_a_manifest_without_a_library_is_refused(scan):
    result = scan("--manifest", __file__)
    assert (result.exit_code, "go with --library" in result.stderr) == (2, True)


def test_synthetic_codes_are_the_hashes_of_the_synthetic_embeddings(made_up):
    embeddings, kinds = synthetic.embeddings(made_up, 5000), synthetic.kinds(made_up, 5000)
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(1, abs=1e-5)
    assert len(set(kinds)) > 3000
    assert np.unpackbits(pack(made_up.head(embeddings)) ^ synthetic.codes(made_up, 5000)).mean() < 0.001


def test_each_mask_is_what_its_filter_passes(made_up, tmp_path):
    survey = Survey.of(made_up, 1000)
    with Library(survey.library_in(tmp_path)) as library:
        for where, mask in (one for some in survey.filters(3).values() for one in some if one[0]):
            assert 0 < mask.sum() < len(mask)
            assert sorted(int(file.path.stem) for file in library.list(where)) == np.flatnonzero(mask).tolist()
