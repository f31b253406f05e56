import wave

import av
import numpy as np
import pytest

from wildhash import WildhashError
from wildhash.media.clip import read_clip
from wildhash.media.copies import write_copy

HIT = {"captured_at": "2024-05-01T23:59:59+02:00", "latitude": -33.5, "longitude": 25.8, "start_s": 2, "end_s": 5}


def copied(source, kind, scrub=False, **changes):
    name = write_copy(HIT | {"path": source, "kind": kind} | changes, source.parent, "clip", scrub)
    with (source.parent / name).open("rb") as file:
        return source.parent / name, read_clip(file)


@pytest.mark.parametrize(("suffix", "codec"), [("wav", "pcm_s16le"), ("flac", "flac")])
@pytest.mark.parametrize("layout", ["mono", "stereo"])
def test_sound_is_cut_at_the_very_sample(tmp_path, suffix, codec, layout):
    channels = 1 + (layout == "stereo")
    samples = np.random.default_rng(0).integers(-999, 999, (1, 8 * 22_000 * channels), np.int16)
    with av.open(source := tmp_path / f"a.{suffix}", "w") as container:
        container.metadata["comment"] = "nest at -33.4534"
        stream, frame = (
            container.add_stream(codec, 22_000, layout=layout),
            av.AudioFrame.from_ndarray(samples, "s16", layout),
        )
        frame.sample_rate = 22_000
        container.mux(stream.encode(frame) + stream.encode())
    path, clip = copied(source, "sound")
    with wave.open(str(path)) as cut:
        assert cut.readframes(10**6) == samples[0, 2 * 22_000 * channels : 5 * 22_000 * channels].tobytes()
    assert clip.capture[:4] == ("2024-05-02T00:00:01", "+02:00", -33.5, 25.8)
    assert b"33.45" in source.read_bytes() and b"33.45" not in path.read_bytes()
    with pytest.raises(WildhashError, match="cannot be cut"):
        copied(source, "sound", start_s=20, end_s=23)
    assert not path.exists()


def test_video_keeps_its_turn_and_loses_its_exact_place(make_video, tmp_path):
    source = make_video(tmp_path / "a.mov", 90, location="-33.4534+025.7646/")
    path, clip = copied(source, "video", scrub=True, start_s=None, end_s=None)
    assert (clip.width, clip.height, clip.duration_s) == (48, 64, 1)
    assert clip.capture[:4] == ("2024-05-01T23:59:59", "+02:00", -33.5, 25.8)
    assert b"33.45" not in path.read_bytes()
    assert copied(source, "video", start_s=0.4, end_s=0.4)[1].duration_s == pytest.approx(0.6)


def test_every_field_clip_can_be_cut(data, tmp_path):
    for kind, folder in {"sound": "audio", "video": "video"}.items():
        for original in (data / "field-files" / folder).iterdir():
            (source := tmp_path / original.name).symlink_to(original)
            with source.open("rb") as file:
                whole = read_clip(file)
            start_s = 1 if whole.duration_s > 2 else 0
            _, clip = copied(source, kind, start_s=start_s, end_s=start_s + 1)
            assert (clip.kind, clip.width, clip.damage) == (kind, whole.width, None)
            assert clip.duration_s == pytest.approx(min(1, whole.duration_s), abs=0.15), original.name
