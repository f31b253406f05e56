import shutil
from contextlib import ExitStack

import pytest
from PIL import Image
from sounds import OWL, chorus, write_sound, write_video

from wildhash import Filter, Library, WildhashError
from wildhash.ingest import merge


@pytest.fixture
def device(tiny, tones, private_home, tmp_path):
    """Opens a library by name."""
    with ExitStack() as stack:
        yield lambda name, model=tiny, sound=tones, progress=None: stack.enter_context(
            Library(tmp_path / name, model, progress, sound.folder)
        )


@pytest.fixture
def fill(make_photo):
    def fill(folder, seeds):
        for number, seed in enumerate(seeds):
            make_photo(folder / f"IMG_{number:04}.jpg", seed, f"2024:05:01 10:00:{number:02}", (64, 48))
        return folder

    return fill


def found(library, text="heron", **options):
    hits = library.search(text, 1000, **options)
    return sorted((hit.path, hit.heard, hit.start_s or 0, hit.end_s, round(hit.score, 5), hit.frames) for hit in hits)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_merged_libraries_search_like_one_that_added_everything(device, fill, encodings, run_wildhash, tmp_path):
    north, south = fill(tmp_path / "north", range(5)), fill(tmp_path / "south", range(5, 9))
    write_sound(north / "night.wav", chorus(8, [(OWL, 2, 4)]))
    write_video(south / "clip.mp4", [Image.new("RGB", (64, 48), (90 * n, 99, 0)) for n in range(3)], chorus(3))
    device("a").add(north)
    device("b").add(south)
    (whole := device("whole")).add(north, south)
    before, _ = contents(tmp_path / "a"), encodings.clear()

    said = run_wildhash("merge", tmp_path / "a", tmp_path / "b", "--library", tmp_path / "joined").stderr
    assert f"Merged 11 files, with {whole.info()['observations']} observations." in said
    joined = device("joined")
    for text, every_frame in (("heron", True), ("heron", False), ("tawny owl", False)):
        assert found(joined, text, every_frame=every_frame) == found(whole, text, every_frame=every_frame)
    assert all(joined.thumbnail(hit.id) for hit in joined.search("heron", where=Filter(kind="photo")))
    assert joined.merge(tmp_path / "a", tmp_path / "b") == merge.MergeReport(known=11)
    assert (joined.add(north, south).unchanged, joined.info()["waiting"], encodings) == (11, 0, [])
    assert contents(tmp_path / "a") == before


def test_two_devices_cards_at_one_path_keep_their_own_bursts_sites_and_clocks(device, fill, tmp_path):
    card = tmp_path / "card"
    for name, seeds in (("Marsh", range(3)), ("Ridge", range(3, 6))):
        (tmp_path / "sites.csv").write_text(f"folder,site,latitude,longitude\n{fill(card, seeds)},{name},51,4\n")
        device(name).add(card)
        device(name).import_sites(tmp_path / "sites.csv")
    device("Ridge").shift_clock(card, by="+1s")
    (joined := device("joined")).merge(tmp_path / "Marsh", tmp_path / "Ridge")
    hits = sorted(joined.search("heron"), key=lambda hit: hit.site)
    assert [(hit.site, hit.frames, hit.card, hit.available) for hit in hits] == [
        ("Marsh", 3, 1, False),
        ("Ridge", 3, 2, True),
    ]
    assert min(file.captured_at for file in joined.list(Filter(site="Ridge"))) == "2024-05-01T10:00:01"
    joined.merge(tmp_path / "Marsh")
    assert len(joined.sites()) == 2
    joined.add(fill(card, range(6, 8)))
    assert sum(file.site is None for file in joined.list()) == 2


def test_a_card_that_both_indexed_counts_once_but_a_copy_that_is_there_counts_twice(device, fill, tmp_path):
    device("laptop").add(first := fill(tmp_path / "mount1", range(3)))
    device("pi").add(second := shutil.copytree(first, tmp_path / "mount2"))
    device("pi").shift_clock(second, by="+1h")
    assert device("both").merge(tmp_path / "laptop", tmp_path / "pi").added == 6
    shutil.rmtree(first)
    for _ in range(2):
        assert device("laptop").merge(tmp_path / "pi") == merge.MergeReport(known=3)
        assert {(f.path.parent, f.available, f.captured_at[11:13]) for f in device("laptop").list()} == {
            (second, True, "11")
        }


def test_an_interrupted_merge_carries_on_and_a_later_one_takes_what_is_new(device, fill, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(merge, "_PAGE", 2)
    card = fill(tmp_path / "card", [0, 1, 2, 3])
    shutil.copy(card / "IMG_0000.jpg", card / "IMG_0009.jpg")
    (pi := device("pi")).add(card)
    away = card.rename(tmp_path / "away")
    with pytest.raises(KeyboardInterrupt):
        device("joined", progress=interrupt).merge(pi.folder)
    assert (joined := device("joined")).merge(pi.folder) == merge.MergeReport(3, 2, 3)
    assert found(joined) == found(pi)
    pi.add(write_sound(away / "night.wav", chorus(4, [(OWL, 1, 2)])))
    assert joined.merge(pi.folder) == merge.MergeReport(1, 5, 4)
    assert found(joined, "tawny owl") == found(pi, "tawny owl")


def test_a_recording_that_was_cut_off_is_finished_by_a_later_merge(device, tmp_path):
    def interrupt(label, done, total):
        if label.startswith("Listening") and done > 5:
            raise KeyboardInterrupt

    path = write_sound(tmp_path / "night.wav", chorus(12, [(OWL, 2, 3), (OWL, 9, 11)]))
    with pytest.raises(KeyboardInterrupt):
        device("pi", progress=interrupt).add(path)
    (joined := device("joined")).merge(tmp_path / "pi")
    assert (0 < joined.info()["observations"] < 12, joined.info()["waiting"]) == (True, 1)
    (pi := device("pi")).add(path)
    joined.merge(pi.folder)
    assert (joined.info()["observations"], joined.info()["waiting"]) == (12, 0)
    assert found(joined, "tawny owl") == found(pi, "tawny owl")


def test_names_lessons_and_originals_inside_the_other_library_outlive_it(device, fill, tmp_path):
    (pi := device("pi")).add(uploads := fill(pi.folder / "uploads" / "day", range(2)))
    pi.teach("our otter", uploads / "IMG_0000.jpg")
    (tmp_path / "names.csv").write_text("scientific_name,common_name\nLutra lutra,Dratsie\n")
    pi.import_names(tmp_path / "names.csv")
    pi.close()
    carried, joined = pi.folder.rename(tmp_path / "stick"), device("joined")
    assert [joined.merge(carried).added for _ in range(2)] == [2, 0]
    shutil.rmtree(carried)
    assert [file.available for file in joined.list()] == [True, True]
    assert [tuple(lesson) for lesson in joined.taught()] == [("our otter", 1, 0)]
    assert joined.read("Dratsie").scientific_name == "Lutra lutra"


def test_codes_alone_join_only_a_library_of_codes(device, fill, tmp_path):
    device("full").add(fill(tmp_path / "one", range(2)))
    device("small").add(fill(tmp_path / "two", range(2, 4)), codes_only=True)
    with pytest.raises(WildhashError, match="keeps only codes"):
        device("full").merge(tmp_path / "small")
    (joined := device("joined")).merge(tmp_path / "small", tmp_path / "full")
    assert joined.search(like=tmp_path / "one" / "IMG_0001.jpg")[0].path == tmp_path / "one" / "IMG_0001.jpg"


def test_what_cannot_be_joined_is_refused_before_anything_is_written(device, fill, make_bundle, other_tones, tmp_path):
    write_sound((card := fill(tmp_path / "card", range(2))) / "a.wav", chorus(2))
    device("a").add(card)
    device("bundle", make_bundle("other", heads=1)).add(card / "IMG_0000.jpg")
    device("tower", sound=other_tones).add(card)
    for other, reason in (
        ("bundle", "--reencode .* --model"),
        ("tower", "--reencode .* --sound"),
        ("card", "no library"),
    ):
        with pytest.raises(WildhashError, match=reason):
            device("new").merge(tmp_path / "a", tmp_path / other)
    assert not (tmp_path / "new").exists()
    with pytest.raises(WildhashError, match="the library to merge into"):
        device("a").merge(tmp_path / "a")


def test_a_damaged_embedding_is_not_passed_on(device, fill, tmp_path):
    device("a").add(fill(tmp_path / "card", range(2)))
    [path] = (tmp_path / "a").glob("embeddings-*")
    path.write_bytes(bytes([path.read_bytes()[0] ^ 64]) + path.read_bytes()[1:])
    with pytest.raises(WildhashError, match="wildhash check"):
        device("joined").merge(tmp_path / "a")
    assert device("joined").info()["files"] == 0
