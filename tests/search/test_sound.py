import csv
import io
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sounds import BARN_OWL, HERON, OWL, TIT, chorus, tone, write_classifier, write_sound, write_video

from wildhash import Filter, Library, WildhashError
from wildhash.search.sound_ranking import rank_sounds


def moments(hits):
    return [(hit.path.name, hit.start_s, hit.end_s) for hit in hits]


@pytest.fixture
def card(zoo, tmp_path):
    folder = tmp_path / "card"
    write_sound(folder / "20240501_220000.wav", chorus(20, [(OWL, 3, 6), (TIT, 5, 7), (OWL, 15, 16)]))
    write_sound(folder / "20240502_050000.flac", chorus(8, [(HERON, 1, 2), (BARN_OWL, 6, 7)]), codec="flac")
    zoo.photo(folder / "owl.png", "tawny owl")
    zoo.photo(folder / "fox.png", "red fox")
    return folder


@pytest.fixture
def mixed(zoo, tones, card, private_home, tmp_path):
    with Library(tmp_path / "library", zoo.bundle, sound=tones.folder) as library:
        library.add(card)
        yield library


OWL_CALLS = [("20240501_220000.wav", 3, 6), ("20240501_220000.wav", 15, 16)]
SOUND = Filter(kind="sound")


@pytest.mark.parametrize("text", ["tawny owl", "Strix aluco", "Tawny-Owls", "tawny owl calling at night", "Strix"])
def test_neighbouring_windows_merge_into_one_hit_with_its_moment(mixed, text):
    assert sorted(moments(mixed.search(text, None, SOUND))) == OWL_CALLS


def test_every_frame_gives_each_window(mixed):
    assert sorted(hit.start_s for hit in mixed.search("tawny owl", None, SOUND, every_frame=True)) == [3, 4, 5, 15]


def test_a_group_finds_all_its_classes(mixed):
    assert sorted(moments(mixed.search("owls", None, SOUND))) == [*OWL_CALLS, ("20240502_050000.flac", 6, 7)]


def test_a_name_in_another_language_reaches_the_towers_class(mixed, tmp_path):
    (tmp_path / "names.csv").write_text("scientific_name,name_de,synonyms\nParus maximus,Kohlmeise,Parus major\n")
    mixed.import_names(tmp_path / "names.csv")
    assert moments(mixed.search("Kohlmeise", None, SOUND)) == [("20240501_220000.wav", 5, 7)]


def test_right_photos_and_calls_come_before_wrong_ones_of_either_kind(mixed):
    hits = mixed.search("tawny owl", 100)
    assert sorted(moments(hits[:3])) == [*OWL_CALLS, ("owl.png", None, None)]
    assert [hit.confident for hit in hits] == [True] * 3 + [False] * (len(hits) - 3)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert [hit for offset in range(0, len(hits), 2) for hit in mixed.search("tawny owl", 2, offset=offset)] == hits
    assert mixed.search("tawny owl", None) == hits[:3]


def test_a_query_outside_the_tower_says_so_and_finds_nothing(mixed):
    for text, remark in [("red fox", "none of the 4 sounds"), ("bat", "above the 8 kHz")]:
        assert remark in mixed.remarks(query := mixed.encode(text))[0]
        assert not mixed.search(query, None, SOUND)
    assert mixed.remarks(mixed.encode("red fox"), Filter(kind="photo")) == []


@pytest.mark.parametrize(("text", "nearest"), [("Strix uralensis", "Tawny Owl"), ("Herodias cinereus", "Gray Heron")])
def test_a_species_that_the_tower_lacks_is_never_found_in_its_relatives(mixed, text, nearest):
    assert not mixed.search(query := mixed.encode(text), None, SOUND)
    assert f"The nearest is {nearest}" in mixed.remarks(query)[0]


def test_filters_apply_to_the_moment_of_a_window(mixed):
    assert moments(mixed.search("tawny owl", None, Filter(after="2024-05-01T22:00:10"))) == OWL_CALLS[1:]
    assert moments(mixed.search("great tit", 1, Filter(taxon="tawny owl", kind="sound"))) == [(OWL_CALLS[0][0], 5, 6)]
    assert [file.path.name for file in mixed.list(Filter(taxon="grey heron"))] == ["20240502_050000.flac"]


def test_a_stretch_of_a_recording_finds_its_calls_and_its_photo(mixed, card):
    hits = mixed.search(like=card / "20240501_220000.wav", at="0:15-0:16", k=None)
    assert sorted(moments(hits)) == [("20240501_220000.wav", 3, 5), OWL_CALLS[1], ("owl.png", None, None)]


def test_a_whole_recording_stands_for_its_plainest_call(mixed, tmp_path):
    example = write_sound(tmp_path / "example.wav", chorus(9, [(HERON, 7, 8)], seed=1))
    assert moments(mixed.search(like=example, k=None, where=SOUND)) == [("20240502_050000.flac", 1, 2)]
    assert "most like Gray Heron" in mixed.remarks(mixed.encode(like=example))[0]


def test_a_photo_finds_its_species_calls(mixed, zoo, tmp_path):
    example = zoo.photo(tmp_path / "example.png", "tawny owl", seed=3)
    assert sorted(moments(mixed.search(like=example, k=None, where=SOUND))) == OWL_CALLS
    assert not mixed.search(like=zoo.photo(tmp_path / "tractor.png", "tractor"), k=None, where=SOUND)


def test_noise_as_an_example_is_sure_of_no_photo(mixed, tmp_path):
    assert not mixed.search(like=write_sound(tmp_path / "hiss.wav", chorus(3)), k=None, where=Filter(kind="photo"))


@pytest.mark.parametrize(
    ("name", "at", "message"),
    [
        ("20240501_220000.wav", "15-12", "not a stretch"),
        ("20240501_220000.wav", "noon", "not a stretch"),
        ("20240501_220000.wav", "100-103", "no sound from 100 to 103 s"),
        ("20240501_220000.wav", "0-9999", "up to 10 minutes"),
        ("owl.png", "1-2", "not a recording"),
    ],
)
def test_a_bad_stretch_is_refused(mixed, card, name, at, message):
    with pytest.raises(WildhashError, match=message):
        mixed.search(like=card / name, at=at)


def test_a_video_is_found_by_its_frames_and_its_sound_track(mixed, zoo, tmp_path):
    fox, owl = (
        Image.open(zoo.photo(tmp_path / "frame.png", name)).resize((128, 128), 0) for name in ("red fox", "tawny owl")
    )
    video = write_video(tmp_path / "trap" / "clip.mp4", [fox] * 2 + [owl] * 3, chorus(5, [(OWL, 0, 1)]))
    report = mixed.add(video)
    assert (report.frames, report.windows) == (2, 5)
    hits = mixed.search("tawny owl", None, Filter(kind="video"))
    assert sorted((hit.heard, hit.start_s, hit.end_s) for hit in hits) == [(False, 2, 5), (True, 0, 1)]
    assert mixed.search(like=video, at="0-1", k=1, where=Filter(kind="photo"))[0].path.name == "fox.png"
    assert next(mixed.identify(video, at="3-4")).answer.name == "Strix aluco"
    mixed.teach("Reynard", video, at="0-1")
    assert mixed.search("reynard", 1, Filter(kind="photo"))[0].path.name == "fox.png"


def test_identify_names_every_voice_and_none_in_noise(mixed, card, tmp_path):
    hiss = write_sound(tmp_path / "hiss.wav", chorus(3))
    both, nothing = mixed.identify(card / "20240502_050000.flac", hiss, k=2)
    assert {guess.name for guess in both.guesses if guess.probability > 0.9} == {"Ardea cinerea", "Tyto alba"}
    assert (nothing.answer, nothing.problem) == (None, None)
    [listed] = mixed.identify(card / "20240502_050000.flac", species=["barn owl", "tawny owl"])
    assert [guess.common_name.lower() for guess in listed.guesses] == ["barn owl", "tawny owl"]


def test_ultrasound_is_reported_when_added_or_given_as_an_example(mixed, tmp_path):
    bat = write_sound(tmp_path / "bats" / "a.wav", tone(45_000, 1, 192_000), 192_000)
    assert mixed.add(bat).ultrasonic == [bat]
    assert "only up to 8 kHz" in next(mixed.identify(bat)).note
    assert any("only up to 8 kHz" in remark for remark in mixed.remarks(mixed.encode(like=bat)))


def test_a_call_can_be_taught(mixed, other_tones, zoo, tmp_path):
    example = write_sound(tmp_path / "example.wav", chorus(9, [(HERON, 1, 2), (BARN_OWL, 7, 8)], seed=1))
    assert mixed.teach("Old Screecher", example, at="6-9").examples == 1
    assert moments(mixed.search("old screecher", None)) == [("20240502_050000.flac", 6, 7)]
    assert "Old Screecher" in [guess.name for guess in next(mixed.identify(example)).guesses if guess.probability > 0.9]
    assert ".wav,train,,Old Screecher" in mixed.export_taught(tmp_path / "taught").read_text()
    with Library(mixed.folder, zoo.bundle, sound=other_tones.folder) as moved:
        moved.add(reencode=True)
        assert moments(moved.search("old screecher", None)) == [("20240502_050000.flac", 6, 7)]


def test_summary_counts_minutes_with_a_call(mixed):
    counts = {(count.day, count.species): count.events for count in mixed.summary(where=SOUND)}
    assert counts["2024-05-01", "Strix aluco"] == counts["2024-05-02", "Tyto alba"] == 1
    assert counts["2024-05-02", "Strix aluco"] == 0


def test_a_library_of_codes_alone_still_finds_calls(zoo, tones, card, private_home, tmp_path):
    with Library(tmp_path / "codes", zoo.bundle, sound=tones.folder) as library:
        library.add(card, codes_only=True)
        assert not list(library.folder.glob("sounds-*"))
        assert sorted(moments(library.search("tawny owl", None, SOUND))) == OWL_CALLS


def test_without_its_tower_a_library_refuses_sound_but_searches_photos(zoo, tones, card, private_home, tmp_path):
    with Library(tmp_path / "library", zoo.bundle, sound=shutil.copytree(tones.folder, tmp_path / "tower")) as library:
        library.add(card)
    shutil.rmtree(tmp_path / "tower")
    with Library(tmp_path / "library", zoo.bundle) as library:
        assert library.search("tawny owl", 1, Filter(kind="photo"))[0].path.name == "owl.png"
        with pytest.raises(WildhashError, match="needs the tower tones"):
            library.search("tawny owl")


def test_raven_times_run_on_from_file_to_file(mixed, card):
    warnings = mixed.export(
        mixed.search("owls", None, SOUND) + mixed.search("red fox", 1), "raven", out := io.StringIO(), query="=owls\t"
    )
    rows = list(csv.DictReader(io.StringIO(out.getvalue()), delimiter="\t"))
    times = [[float(row[name]) for name in ("Begin Time (s)", "End Time (s)", "File Offset (s)")] for row in rows]
    assert times == [[3, 6, 3], [15, 16, 15], [26, 27, 6]]
    assert [row["Selection"] for row in rows] == ["1", "2", "3"]
    assert (rows[2]["Begin Path"], rows[2]["High Freq (Hz)"]) == (str(card / "20240502_050000.flac"), "8000")
    assert rows[0]["Annotation"] == "'=owls "
    assert "1 of 4 hits are pictures" in warnings[0]


def test_the_command_line_from_no_tower_to_a_selection_table(run_wildhash, zoo, card, tmp_path):
    place = ("--library", tmp_path / "library", "--model", zoo.bundle.folder)
    assert "2 recordings waits for a sound tower" in run_wildhash("add", card, *place).stderr
    assert "'tones' is ready" in run_wildhash("model", "install", "--sound", write_classifier(tmp_path / "mine")).stderr
    assert "Encoded 28 sound windows" in run_wildhash("add", card, *place).stderr
    like = ("--like", card / "20240501_220000.wav", "--at", "15-16", "--kind", "photo")
    assert json.loads(run_wildhash("search", *like, "--format", "json", *place).stdout)[0]["path"].endswith("owl.png")
    table = run_wildhash("search", "Strix aluco", "--all", "--format", "raven", *place).stdout
    assert [line.split("\t")[3:5] for line in table.splitlines()[1:]] == [["3.0", "6.0"], ["15.0", "16.0"]]


def test_a_shortlist_gives_the_same_hits_as_scoring_every_window(mixed, monkeypatch):
    exact = mixed.search("tawny owl", 2, SOUND)
    monkeypatch.setattr("wildhash.search.sound_ranking.shortlist_size", lambda k, count: 6)
    assert mixed.search("tawny owl", 2, SOUND) == exact


@given(st.lists(st.tuples(st.sampled_from([0.01, 0.1, 0.3, 0.9, 0.95]), st.booleans()), min_size=1, max_size=40))
def test_runs_never_overlap_or_cross_a_gap_and_hold_every_confident_window(windows):
    chances, follows = map(np.array, zip(*windows, strict=True))
    allowed = np.packbits(np.ones(len(windows), bool), bitorder="little")
    runs = rank_sounds(np.zeros((1, 256)), chances.__getitem__, 100, None, allowed, follows)
    covered = [id for first, last in zip(runs.first, runs.last, strict=True) for id in range(first, last + 1)]
    assert len(covered) == len(set(covered))
    assert set(np.flatnonzero(chances > 0.8)) <= set(covered)
    assert list(runs.probability) == sorted(runs.probability, reverse=True)
    for best, first, last, probability in zip(*runs, strict=True):
        assert follows[first + 1 : last + 1].all()
        assert probability == chances[best] == chances[first : last + 1].max()
