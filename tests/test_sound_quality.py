"""Sound at full size, through `Library`: accuracy on the labelled recordings, and a ten-hour file."""

import subprocess
import sys
import wave

import numpy as np
import pytest
from sounds import OWL, RATE, chorus

from wildhash import Library
from wildhash_training.sound.soundscapes import score_soundscapes
from wildhash_training.sound.study import SoundStudy, gallery_recordings

pytestmark = pytest.mark.slow


def by_species(library, data, direction, photos=()):
    study = SoundStudy(library, gallery_recordings(data / "sounds" / "manifest.csv"), photos)
    return {score.subset: score for score in study.scores(direction) if score.level == "species"}


def test_birdnet_finds_calls_by_name_and_by_photo(gallery, gallery_photos, bundle, birdnet, data):
    with Library(gallery.folder, bundle, sound=birdnet.folder) as library:
        scores = by_species(library, data, "text to sound")
        for name in ("common name", "scientific name"):
            assert scores[f"seen, {name}"].map >= 88
            assert scores[f"unseen, {name}"].map >= 93
        for direction in ("photo to sound", "sound to photo"):
            assert by_species(library, data, direction, gallery_photos)["all"].top_5 >= 70


def test_whisper_finds_the_species_that_it_was_trained_on(make_sound_tower, bundle, data, private_home, tmp_path):
    with Library(tmp_path / "library", bundle, sound=make_sound_tower("whisper").folder) as library:
        assert by_species(library, data, "text to sound")["seen, common name"].map >= 60


def test_soundscapes_are_searched_as_well_as_birdnet_scores_them(bundle, birdnet, data, private_home, tmp_path):
    with Library(tmp_path / "library", bundle, sound=birdnet.folder) as library:
        scores = score_soundscapes(library, birdnet, data / "soundscapes" / "annotations.csv")
        maps = {score.subset: score.map for score in scores}
    assert maps["search, the tower's species"] >= maps["the tower's own scores"] - 0.5


def test_ten_hours_take_no_more_memory_than_one_minute(tiny, tones, private_home, tmp_path):
    def peak_mb(minutes):
        quiet, calling = (np.rint(32_767 * chorus(60, calls)).astype("<i2") for calls in ([], [(OWL, 7, 9)]))
        with wave.open(str(path := tmp_path / f"{minutes}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            for minute in range(minutes):
                file.writeframesraw(calling if minute in (0, minutes - 1) else quiet)
        script = (
            "import sys, wildhash; wildhash.Library(sys.argv[1], sys.argv[2], sound=sys.argv[3]).add(sys.argv[4]);"
            "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
        )
        arguments = [tmp_path / f"library{minutes}", tiny.folder, tones.folder, path]
        peak = int(subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True).stdout)
        path.unlink()
        return peak / 1024

    assert peak_mb(600) < peak_mb(1) + 50
    with Library(tmp_path / "library600", tiny) as library:
        for k in (2, None):
            assert sorted((hit.start_s, hit.end_s) for hit in library.search("tawny owl", k)) == [
                (7, 9),
                (35_947, 35_949),
            ]
