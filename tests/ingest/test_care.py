"""Thumbnails, forgetting, codes only, copied libraries and the check."""

import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from wildhash import Filter, Library, WildhashError


@pytest.fixture
def photos(make_photo, tmp_path):
    return [
        make_photo(tmp_path / f"card{seed // 2}/{seed}.jpg", seed, f"2024:0{seed + 1}:01 12:00:00") for seed in range(4)
    ]


def names(rows):
    return sorted(row.path.stem for row in rows)


def test_thumbnail_shows_the_first_cards_picture_after_a_swap(library, photos, make_photo):
    library.add(photos)
    original = np.asarray(Image.open(photos[0]).resize((40, 30)), float)  # all that the tiny tower asks for
    [hit] = library.search(like=photos[0], k=1)
    library.add(make_photo(photos[0], 9, "2025:01:01 12:00:00"))
    assert np.abs(np.asarray(Image.open(io.BytesIO(library.thumbnail(hit.id)))) - original).mean() < 25


def test_forget_drops_only_what_is_named(library, photos):
    library.add(photos)
    thumbnail = library.thumbnail(0)
    photos[0].unlink()
    assert library.forget(missing=True, dry_run=True) == 1
    assert library.forget(photos[3].parent, missing=True) == 0
    assert thumbnail[-500:] in (library.folder / "catalog.sqlite").read_bytes()
    assert library.forget(missing=True) == 1
    assert thumbnail[-500:] not in (library.folder / "catalog.sqlite").read_bytes()
    assert library.forget(photos[3].parent, where=Filter(months=4)) == 1
    assert names(library.list()) == names(library.search("fox")) == ["1", "2"]
    assert library.add(photos[1:]).added == 1
    assert library.forget(photos[0].parent.parent) == 3
    assert (library.search("fox"), library.info()["files"]) == ([], 0)


@pytest.mark.parametrize("paths", [(), ("",), ([],)])
def test_forget_never_takes_nothing_for_everything(library, photos, paths):
    library.add(photos)
    with pytest.raises(WildhashError):
        library.forget(*paths)


def test_codes_only_library_keeps_no_embeddings_and_still_finds(library, photos, encodings):
    library.add(photos[:2], codes_only=True)
    library.add(photos, shutil.copy(photos[2], photos[2].with_name("copy.jpg")))
    library.add(shutil.copy(photos[2], photos[2].with_name("later.jpg")))
    assert not list(library.folder.glob("embeddings-*")) and library.thumbnail(0) is None
    hits = library.search(like=photos[2], every_frame=True)
    assert names(hits[:3]) == ["2", "copy", "later"]
    assert hits[0].score == hits[2].score > 0.7 > hits[3].score


def test_embeddings_are_dropped_only_when_asked_twice(library, photos, make_bundle):
    library.add(photos)
    with pytest.raises(WildhashError, match="--reencode"):
        library.add(photos, codes_only=True)
    library.add(reencode=True, codes_only=True)
    assert not list(library.folder.glob("embeddings-*"))
    with Library(library.folder, make_bundle("other", heads=1)) as moved:
        assert moved.add(reencode=True).reencoded == 4
        assert (moved.info()["codes_only"], moved.search(like=photos[1])[0].path) == (True, photos[1])


def test_library_copied_to_another_machine_finds_its_media_there(library, tiny, photos, encodings, tmp_path):
    library.add(photos)
    library.shift_clock(photos[0], by="1h")
    before = [(hit.id, hit.score, hit.captured_at) for hit in library.search("fox")]
    for name in ("library", "card0", "card1"):
        shutil.copytree(tmp_path / name, tmp_path / "pi" / name, copy_function=shutil.copy)
        shutil.rmtree(tmp_path / name)
    with Library(tmp_path / "pi/library", tiny) as copied:
        assert not any(hit.available for hit in copied.search("fox"))
        assert (copied.add(tmp_path / "pi").moved, len(encodings)) == (4, 4)
        assert [(hit.id, hit.score, hit.captured_at) for hit in copied.search("fox") if hit.available] == before


def flip(path):
    content = bytearray(path.read_bytes())
    content[-20:-12] = bytes(byte ^ 0xFF for byte in content[-20:-12])
    path.write_bytes(content)


def not_ok(library):
    return {finding.part: finding.status for finding in library.check() if finding.status != "ok"}


@pytest.mark.parametrize("harm", [flip, os.unlink, lambda path: os.truncate(path, 40)], ids=["flip", "delete", "cut"])
@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("index-*", {"index": "repaired"}),
        ("columns*", {"columns": "repaired"}),
        ("codes-*", {"codes": "repaired", "index": "repaired"}),
        ("embeddings-*", {"vectors": "fault"}),
    ],
)
def test_check_repairs_what_is_derived_and_add_restores_the_rest(library, photos, harm, file, expected):
    library.add(photos)
    before = {hit.path: hit.score for hit in library.search("fox")}
    assert not_ok(library) == {}
    harm(next(library.folder.glob(file)))
    assert not_ok(library) == expected
    assert not_ok(library) == {}
    assert bool(library.add(photos).added) == ("vectors" in expected)
    assert {hit.path: hit.score for hit in library.search("fox")} == before


def test_check_names_a_damaged_bundle_or_catalog(make_bundle, private_home, photos, tmp_path):
    with Library(tmp_path / "library", bundle := make_bundle("frail")) as library:
        assert not_ok(library) == {"library": "fault"}
        library.add(photos)
        flip(bundle.folder / "text.weights")
        assert not_ok(library) == {"bundle": "fault"}
        with (library.folder / "catalog.sqlite").open("r+b") as file:
            file.seek(-4096, os.SEEK_END)
            file.write(b"\x55" * 4096)
        assert "damaged" in library.check()[-1].detail
