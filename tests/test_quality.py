"""The default bundle's accuracy on the labelled photos, through `Library`. It encodes about 4,300 of them."""

import numpy as np
import pytest

from wildhash import Library
from wildhash_training.evaluation.study import gallery_examples
from wildhash_training.metrics import mean_average_precision

pytestmark = pytest.mark.slow


def search_map(library, examples, text_type):
    members = {}
    for example in examples:
        members.setdefault(example.species, set()).add(example.path.resolve())
    members.pop(None, None)
    found = [
        [hit.path in paths for hit in library.search(species.texts()[text_type], k=1000, every_frame=True)]
        for species, paths in members.items()
    ]
    score = mean_average_precision(found, [len(paths) for paths in members.values()])
    print(f"mAP@1000 {score:.2f}, over {len(members)} {text_type} names")
    return score


@pytest.mark.parametrize(
    ("split", "text_type", "floor"), [("test", "common", 94), ("test", "scientific", 92), ("unseen", "common", 93.5)]
)
def test_names_find_their_species(gallery, gallery_photos, split, text_type, floor):
    assert search_map(gallery, [example for example in gallery_photos if example.split == split], text_type) >= floor


def test_heron_finds_the_camera_trap_frames_among_them(gallery, data):
    frames = data / "field-files" / "camtrap-dp" / "media"
    gallery.add(frames)
    ranks = np.flatnonzero(
        [hit.path.parent == frames.resolve() for hit in gallery.search("heron", k=50, every_frame=True)]
    )
    print("ranks of the frames:", ranks + 1)
    assert len(ranks) == 10


def test_camera_trap_species_are_found(bundle, data, camera_trap_folder, private_home):
    with Library(camera_trap_folder, bundle) as library:
        assert search_map(library, gallery_examples(data / "cameratrap" / "manifest.csv"), "common") >= 79.5
