import os

import numpy as np
import pytest
from PIL import Image
from sounds import HERON, OWL, RATE, chorus, write_sound, write_video

from wildhash import Filter, Library, WildhashError


@pytest.fixture
def heard(tiny, tones, private_home, tmp_path):
    with Library(tmp_path / "library", tiny, sound=tones.folder) as library:
        yield library


def calls(library, text="tawny owl"):
    return sorted((hit.path.name, hit.start_s, hit.end_s) for hit in library.search(text, None, Filter(kind="sound")))


def blotches(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)).resize((64, 48))


def test_an_interrupted_recording_resumes_where_it_was_cut_off(tiny, tones, heard, tmp_path):
    path = write_sound(tmp_path / "night.wav", chorus(200, [(OWL, 2, 3), (OWL, 190, 192)]))

    def interrupt(label, done, total):
        if label.startswith("Listening") and done > 100:
            raise KeyboardInterrupt

    with Library(heard.folder, tiny, interrupt, tones.folder) as first, pytest.raises(KeyboardInterrupt):
        first.add(path)
    assert (calls(heard), heard.info()["waiting"]) == ([("night.wav", 2, 3)], 1)
    done = heard.info()["observations"]
    assert heard.add(path).windows == 200 - done
    assert calls(heard) == [("night.wav", 2, 3), ("night.wav", 190, 192)]
    assert (heard.info()["observations"], heard.info()["waiting"]) == (200, 0)


def test_silence_is_not_stored_and_does_not_wait(heard, tmp_path):
    assert heard.add(path := write_sound(tmp_path / "a.wav", np.zeros(5 * RATE))).problems == []
    assert (heard.info()["observations"], heard.info()["waiting"], heard.search("tawny owl")) == (0, 0, [])
    assert heard.add(path).unchanged == 1


def test_a_moved_recording_is_not_heard_again_but_an_edited_one_is(heard, tmp_path):
    write_sound(tmp_path / "one" / "20240501_220000.wav", chorus(4, [(OWL, 1, 2)]))
    heard.add(write_sound(tmp_path / "one" / "20240501_230000.wav", chorus(1)).parent)
    folder = (tmp_path / "one").rename(tmp_path / "two")
    assert ((report := heard.add(folder)).moved, report.windows) == (2, 0)
    assert heard.add(write_sound(folder / "20240501_220000.wav", chorus(6, [(OWL, 4, 5)])).parent).edited == 1
    assert calls(heard) == [("20240501_220000.wav", 4, 5)]
    assert (heard.forget(folder), heard.search("tawny owl"), heard.info()["waiting"]) == (2, [], 0)


def test_bad_files_are_salvaged_or_named_and_the_run_goes_on(heard, make_photo, tmp_path):
    card, samples = tmp_path / "card", chorus(10, [(OWL, 1, 2)])
    for name, codec in [("cut.wav", "pcm_s16le"), ("cut.flac", "flac"), ("cut.m4a", "aac")]:
        os.truncate(path := write_sound(card / name, samples, codec=codec), path.stat().st_size // 2)
    write_sound(card / "a.flac", samples, codec="flac").rename(card / "mislabelled.mp3")
    (card / "header.wav").write_bytes((card / "cut.wav").read_bytes().partition(b"data")[0] + b"data\0\0\0\0")
    (card / "empty.wav").touch()
    (card / "text.ogg").write_text("not sound")
    report = heard.add(card)
    assert sorted((problem.path.name, problem.salvaged) for problem in report.problems) == [
        ("cut.flac", True), ("cut.m4a", False), ("cut.wav", True), ("empty.wav", False), ("header.wav", False),
        ("text.ogg", False),
    ]  # fmt: skip
    assert calls(heard) == [("cut.flac", 1, 2), ("cut.wav", 1, 2), ("mislabelled.mp3", 1, 2)]


def test_a_recording_may_be_larger_than_any_photo(heard, tmp_path, monkeypatch):
    monkeypatch.setattr("wildhash.media.photo.MAX_BYTES", 1000)
    assert heard.add(path := write_sound(tmp_path / "a.wav", chorus(2, [(OWL, 1, 2)]))).problems == []
    assert heard.search(like=path, k=1)[0].start_s == 1


def test_with_no_tower_a_videos_frames_are_searched_and_its_sound_waits(library, tmp_path):
    video = write_video(tmp_path / "a.mp4", [blotches(0), blotches(1), blotches(2)], chorus(3))
    assert library.add(video).waiting == {"video": 1}
    blotches(1).save(tmp_path / "example.png")
    [hit] = library.search(like=tmp_path / "example.png")
    assert (hit.start_s, hit.end_s, hit.frames) == (1, 2, 3)
    assert "not searched" in library.remarks(library.encode("owl"))[0]


@pytest.mark.parametrize(("towers", "codes_only"), [((0, 1), False), ((1, 0), False), ((1, 0), True)])
def test_a_new_bundle_gives_what_a_fresh_library_would(heard, make_bundle, tones, tmp_path, towers, codes_only):
    write_video(tmp_path / "card" / "a.mp4", [blotches(0), blotches(1)], chorus(2))
    write_sound(tmp_path / "card" / "b.wav", chorus(4, [(OWL, 1, 2)]))
    heard.add(tmp_path / "card", codes_only=codes_only)
    bundle = make_bundle("next", *towers)
    with Library(heard.folder, bundle) as moved, Library(tmp_path / "fresh", bundle, sound=tones.folder) as fresh:
        assert moved.add(reencode=True).reencoded == 8
        fresh.add(tmp_path / "card", codes_only=codes_only)
        assert moved.search("tawny owl", 20, every_frame=True) == fresh.search("tawny owl", 20, every_frame=True)
        assert {finding.status for finding in moved.check()} == {"ok"}


def test_another_tower_is_refused_until_asked_for_and_waits_for_offline_files(tiny, heard, other_tones, tmp_path):
    heard.add(first := write_sound(tmp_path / "a.wav", chorus(3, [(OWL, 1, 2)])))
    second = write_sound(tmp_path / "b.wav", chorus(3, [(HERON, 1, 2)]))
    with Library(heard.folder, tiny, sound=other_tones.folder) as moving:
        with pytest.raises(WildhashError, match="--reencode --sound"):
            moving.add(second)
        away = first.rename(tmp_path / "away.wav")
        with pytest.raises(WildhashError, match="offline"):
            moving.add(reencode=True)
        away.rename(first)
        assert moving.add(reencode=True).windows == 6
        assert (calls(moving), len(list(moving.folder.glob("sounds-*")))) == ([("a.wav", 1, 2)], 1)


def test_lost_embeddings_are_found_by_check_and_heard_again(heard, tmp_path):
    heard.add(path := write_sound(tmp_path / "a.wav", chorus(6, [(OWL, 4, 5)])))
    heard.close()
    os.truncate(next(heard.folder.glob("sounds-*")), 30)
    with pytest.raises(WildhashError, match="wildhash check"):
        calls(heard)
    assert [finding.part for finding in heard.check() if finding.status == "fault"] == ["vectors"]
    heard.add(path)
    assert (calls(heard), heard.info()["observations"]) == ([("a.wav", 4, 5)], 6)


def test_a_dry_run_counts_the_disk_that_windows_take(heard, tmp_path):
    short, long = (write_sound(tmp_path / f"{seconds}.wav", chorus(seconds)) for seconds in (10, 110))
    assert heard.estimate(long).bytes - heard.estimate(short).bytes == pytest.approx(100 * 160, rel=0.1)
