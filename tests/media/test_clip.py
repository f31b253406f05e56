import io
import struct

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wildhash.media.capture import Unreadable
from wildhash.media.clip import read_clip

SERIAL = "240435055C7B17DB"


def read(path):
    with path.open("rb") as file:
        return read_clip(file)


@pytest.mark.parametrize(
    ("comment", "offset"),
    [
        (f"Recorded at 23:32:00 01/05/2021 (UTC) by AudioMoth {SERIAL} at medium gain", "+00:00"),
        (f"Recorded at 23:32:00 01/05/2021 (UTC-3:30) by AudioMoth {SERIAL}", "-03:30"),
        (f"Recorded at 23:32:00 01/05/2021 (UTC+1) during deployment 12 by AudioMoth {SERIAL}", "+01:00"),
        (f"Recorded at 23:32:00 01/05/2021 by AudioMoth {SERIAL} at gain setting 2", None),
        (f"AudioMoth {SERIAL} woke on 01/05/2021, 23:32:00 (UTC+??)", None),
    ],
)
def test_audiomoth_is_day_first_and_one_odd_field_loses_no_others(make_wav, tmp_path, comment, offset):
    capture = read(make_wav(tmp_path / "a.wav", comment=comment)).capture
    assert (*capture[:2], capture.camera) == ("2021-05-01T23:32:00", offset, f"AudioMoth #{SERIAL}")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            "Timestamp: 2024-05-31T22:39:11.5-4:00\nLoc Position: -49.5 -5.25",
            ("2024-05-31T22:39:11", "-04:00", -49.5, -5.25),
        ),
        ("Timestamp:2024-05-31 22:39:11\nLoc Position: 0 0", ("2024-05-31T22:39:11", None, None, None)),
        ("Timestamp: never\nLoc Position: 51.48 0.0", (None, None, 51.48, 0)),
    ],
)
def test_guano_after_the_sound(make_wav, tmp_path, fields, expected):
    chunks = [(b"odd ", b"x"), (b"guan", f"GUANO|Version: 1.0\n{fields}".encode())]
    assert read(make_wav(tmp_path / "a.wav", after=chunks)).capture[:4] == expected


def test_wildlife_acoustics_tags(make_wav, tmp_path):
    fields = {0: b"\1\0", 1: b"SM4", 2: b"S4A1", 5: b"2019-05-22 06:15:00-04:00", 0x14: b"WGS84,42.5,N,71.25,W"}
    wamd = b"".join(struct.pack("<HI", id, len(value)) + value for id, value in fields.items())
    capture = read(make_wav(tmp_path / "a.wav", after=[(b"wamd", wamd)])).capture
    assert (*capture[:4], capture.camera) == ("2019-05-22T06:15:00", "-04:00", 42.5, -71.25, "SM4 #S4A1")


def test_broadcast_wav_tags(make_wav, tmp_path):
    bext = (bytes(320) + b"2019-05-2206-15-00").ljust(602, b"\0")
    assert read(make_wav(tmp_path / "a.wav", after=[(b"bext", bext)])).capture[:2] == ("2019-05-22T06:15:00", None)


@pytest.mark.parametrize("declared", [0, 10**9])
def test_wav_with_a_wrong_length_is_salvaged(make_wav, tmp_path, declared):
    content = make_wav(tmp_path / "a.wav").read_bytes()
    clip = read_clip(io.BytesIO(content[:40] + struct.pack("<I", declared) + content[44:]))
    assert (clip.duration_s, "wrong length" in clip.damage) == (0.1, True)


@pytest.mark.parametrize(
    ("form", "codec"), [("ipod", "aac"), ("ogg", "flac"), ("wav", "pcm_f32le"), ("wav", "pcm_s24le")]
)
def test_sound_is_read_by_content(tmp_path, form, codec):
    with av.open(str(tmp_path / "a.mp3"), "w", form) as container:
        stream = container.add_stream(codec, rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.int16), "s16", "mono")
        frame.sample_rate, frame.pts = 16_000, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    clip = read(tmp_path / "a.mp3")
    assert (clip.kind, clip.sample_rate, clip.duration_s) == ("sound", 16_000, pytest.approx(1, abs=0.1))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, ("2025-11-12T02:03:13", None, "container, taken as local time")),
        ({"com.samsung.android.utc_offset": "-0330"}, ("2025-11-11T22:33:13", "-03:30", "container")),
        ({"com.android.version": "15"}, ("2025-11-12T02:03:13", "+00:00", "container, taken as UTC")),
        (
            {"com.apple.quicktime.creationdate": "2025-11-12T10:03:12+0800"},
            ("2025-11-12T10:03:12", "+08:00", "container"),
        ),
    ],
)
def test_video_clock_uses_a_recorded_offset_or_states_its_assumption(make_video, tmp_path, tags, expected):
    capture = read(make_video(tmp_path / "a.mp4", creation_time="2025-11-12T02:03:13Z", **tags)).capture
    assert (*capture[:2], capture.time_source) == expected


def test_video_is_measured_upright_and_has_its_place(make_video, tmp_path):
    clip = read(make_video(tmp_path / "a.mov", rotation=90, location="-33.4534-025.7646+100.0/"))
    assert (clip.width, clip.height, clip.frame.size, clip.duration_s) == (48, 64, (48, 64), 1)
    assert clip.capture[:4] == (None, None, -33.4534, -25.7646)


def test_a_changed_or_cut_clip_gives_facts_or_a_reason(make_wav, make_video, tmp_path):
    wav = make_wav(tmp_path / "a.wav", comment="Recorded at 23:32:00 01/05/2021", after=[(b"guan", b"Make: x")])
    contents = [path.read_bytes() for path in (wav, make_video(tmp_path / "a.mp4"), make_video(tmp_path / "a.avi"))]

    @settings(max_examples=150)
    @given(st.sampled_from(range(3)), st.integers(-900, 300), st.integers(0, 255), st.booleans())
    def check(which, position, value, cut):
        content = bytearray(contents[which])
        content[position] = value
        try:
            assert read_clip(io.BytesIO(content[:position] if cut else content)).kind in ("sound", "video")
        except Unreadable as error:
            assert str(error)

    check()
