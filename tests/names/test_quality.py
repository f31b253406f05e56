"""Names, confidence and teaching on the labelled photos, with the default bundle. Run with -s for the figures."""

import csv
import gzip
import shutil
from collections import defaultdict
from functools import cache

import numpy as np
import pytest

from wildhash import Library
from wildhash.search.query import encode_text
from wildhash_training.metrics import mean_average_precision

pytestmark = pytest.mark.slow

SENTENCE = "a photo of {} in the wild"
# Model-labelled: the names in data/general that are not of man-made objects.
NATURAL = """ant antelope apple armadillo artichoke banana bear bee bell_pepper bird butterfly camel cattle centipede
    cucumber dog domestic_cat dragonfly elephant fig fox frog goldfish hamster head_cabbage horse isopod jellyfish
    ladybug lemon lizard lobster monkey mushroom orange otter pineapple pomegranate porcupine rabbit ray scorpion seal
    sheep skunk snail snake squirrel starfish strawberry swine tick turtle whale zebra"""


def rows_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [
            row | {"path": (path.parent / row["path"]).resolve()} if "path" in row else row
            for row in csv.DictReader(file)
        ]


@pytest.fixture(scope="module")
def library(gallery_folder, bundle, data, tmp_path_factory):
    with Library(shutil.copytree(gallery_folder, tmp_path_factory.mktemp("named") / "library"), bundle) as library:
        library.import_names(data / "names")
        yield library


@pytest.fixture(scope="module")
def photos(data):
    return [row for row in rows_of(data / "photos/manifest.csv") if row["split"] != "train"]


def grouped(rows, column):
    groups = defaultdict(set)
    for row in rows:
        if row[column]:
            groups[row[column]].add(row["path"])
    return groups


@pytest.fixture(scope="module")
def score(library):
    """The mAP@1000 of pairs of a query and its relevant paths."""
    ranked = {}

    def score(pairs):
        found, counts = [], []
        for query, paths in pairs:
            if (key := query.embedding.tobytes()) not in ranked:  # Most names of a species are one query.
                ranked[key] = [hit.path for hit in library.search(query, 1000, every_frame=True)]
            found.append([path in paths for path in ranked[key]])
            counts.append(len(paths))
        return mean_average_precision(found, counts)

    return score


@pytest.fixture(scope="module")
def spoken(data):
    return {
        (row["scientific_name"], row["language"]): row["name"]
        for row in rows_of(data / "names/common_names.csv.gz")[::-1]
    }


@pytest.mark.parametrize("language", ["de", "es", "zh", "scientific"])
@pytest.mark.parametrize("form", ["{}", SENTENCE])
def test_other_names_do_as_well_as_english(library, photos, score, spoken, language, form):
    english = {row["scientific_name"]: row["common_name"] for row in photos}
    names = {one: one if language == "scientific" else spoken.get((one, language)) for one in english}
    taxa = [(taxon, paths) for taxon, paths in grouped(photos, "scientific_name").items() if names[taxon]]
    ours, theirs = (
        score((library.encode(form.format(by[one])), paths) for one, paths in taxa) for by in (names, english)
    )
    print(f"{language} in '{form}': {ours:.1f}, English {theirs:.1f}, over {len(taxa)} taxa")
    assert ours >= 0.98 * theirs


@pytest.mark.parametrize("rank", ["family", "order"])
def test_groups_beat_plain_text(library, bundle, photos, score, rank):
    groups = grouped(photos, rank).items()
    ours = score((library.encode(name), paths) for name, paths in groups)
    plain = score((encode_text(bundle, name), paths) for name, paths in groups)
    print(f"{rank}: {ours:.1f}, as plain text {plain:.1f}, over {len(groups)}")
    assert ours > plain + 10


def test_present_and_absent_species(library, photos):
    present, absent, right, claimed = [], [], 0, 0
    for name, paths in grouped(photos, "common_name").items():
        found = {hit.path for hit in library.search(name, None, every_frame=True)}
        present.append(bool(found & paths))
        absent.append(bool(found - paths))  # A probability does not depend on the other photos.
        right, claimed = right + len(found & paths), claimed + len(found)
    print(f"present {np.mean(present):.1%}, absent {np.mean(absent):.1%}")
    print(
        f"of the confident hits {right / claimed:.1%} are right, and they are {right / len(photos):.1%} of the photos"
    )
    assert np.mean(present) >= 0.9 and np.mean(absent) <= 0.2


def test_man_made_objects_match_nothing(library, data):
    names = {row["name"] for row in rows_of(data / "general/manifest.csv")}
    names = sorted(name for name in names if name.replace(" ", "_") not in NATURAL.split())
    found = [name for name in names if library.search(name, None)]
    print(f"{len(found)} of {len(names)} objects: {found}")
    assert len(found) <= 0.02 * len(names)


def test_empty_frames_match_no_species(library, bundle, data, camera_trap_folder):
    frames = rows_of(data / "cameratrap/manifest.csv")
    empty = {row["path"] for row in frames if not row["common_name"]}
    shutil.copy(library.folder / "names.sqlite", camera_trap_folder)
    with Library(camera_trap_folder, bundle) as traps:
        hits = cache(lambda name: {hit.path for hit in traps.search(name, None, every_frame=True)})
        groups = [*grouped(frames, "common_name").items(), *grouped(frames, "scientific_name").items()]
        found = empty & set().union(*(hits(name) for name, _ in groups))
        right = sum(len(hits(name) & paths) for name, paths in groups) / sum(len(paths) for _, paths in groups)
    print(f"{len(found)} of {len(empty)} empty frames; {right:.1%} of the animals' frames are confident")
    assert len(found) <= 0.05 * len(empty)


def test_five_examples_teach_an_unseen_species(library, bundle, photos, tmp_path):
    unseen = grouped([row for row in photos if row["split"] == "unseen"], "scientific_name").values()
    rng, others = np.random.default_rng(0), ["red fox", "Felidae", "a bird on a branch"]
    lessons = [(f"Zorblat {at}", rng.choice(sorted(paths), 5, replace=False), paths) for at, paths in enumerate(unseen)]
    with Library(shutil.copytree(library.folder, tmp_path / "taught"), bundle) as taught:
        taught.forget(path for _, examples, _ in lessons for path in examples)
        before = [taught.search(query) for query in others]
        for name, examples, _ in lessons:
            taught.teach(name, examples)
        found = [
            [hit.path in paths for hit in taught.search(name, 1000, every_frame=True)] for name, _, paths in lessons
        ]
        assert [taught.search(query) for query in others] == before
    score = mean_average_precision(found, [len(paths) - 5 for paths in unseen])
    print(f"taught: {score:.1f}, over {len(lessons)} species")
    assert score >= 90
