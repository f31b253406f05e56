"""An observation in a form that any browser shows: a JPEG, a spectrogram or a short clip."""

import io
import threading
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageOps

from wildhash.errors import WildhashError
from wildhash.library import Frame
from wildhash.media.capture import Capture
from wildhash.media.excerpt import write_sound, write_video
from wildhash.media.photo import read_photo
from wildhash.media.sound import SoundTrack
from wildhash.media.video import PictureTrack

Span = tuple[float, float]

LONGEST_S = 60
_AUDIBLE_RATE = 24_000
_BAT_RATES = (96_001, 384_000)
_BINS = 256
_RANGE_DB = 45
_CLIPS_KEPT = 16


def span_of(frame: Frame, start_s: float | None, end_s: float | None) -> Span:
    if frame.start_s is None or frame.end_s is None:
        raise WildhashError(f"{frame.path.name} is a photo, so it has no stretch of time.")
    start_s = frame.start_s if start_s is None else start_s
    end_s = start_s + min(LONGEST_S, max(1, frame.end_s - frame.start_s)) if end_s is None else end_s
    if not 0 < round(end_s - start_s, 3) <= LONGEST_S:
        raise WildhashError(f"a stretch must end after it starts, and within {LONGEST_S} seconds.")
    return start_s, end_s


def picture(frame: Frame, side: int) -> bytes:
    """At most `side` pixels on its longer side."""
    if frame.kind == "sound":
        raise WildhashError(f"{frame.path.name} is a recording. Ask for its spectrogram.")
    shorter = max(1, side * min(frame.width or 1, frame.height or 1) // max(frame.width or 1, frame.height or 1))
    if frame.start_s is None:
        image = read_photo(frame.path, shorter).image
    else:
        with frame.path.open("rb") as file:
            first = next(PictureTrack(file, shorter).frames(frame.start_s, frame.start_s + 0.5), None)
        if first is None:
            raise WildhashError(f"{frame.path.name} has no picture at {frame.start_s:g} s.")
        image = first.image
    image.thumbnail((side, side))
    return _jpeg(image)


def spectrogram(frame: Frame, span: Span, width: int) -> bytes:
    """Dark on white, which reads best in sunlight. Time past the end of the sound is blank."""
    rate = frame.sample_rate or _AUDIBLE_RATE
    rate = min(rate, _BAT_RATES[1]) if rate >= _BAT_RATES[0] else _AUDIBLE_RATE
    with frame.path.open("rb") as file:
        samples = SoundTrack(file, rate).samples(*span)
    length, size = max(len(samples), round((span[1] - span[0]) * rate)), 2 * _BINS
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (_BINS, length - len(samples) + _BINS)), size)
    # A column takes the loudest of all its windows, so that a click between two of them still shows.
    each = max(1, length // (width * size) + 1)
    starts = np.linspace(0, length, width * each).astype(int).reshape(width, each).T
    power = np.zeros((width, _BINS))
    for at in starts:
        power = np.maximum(power, np.abs(np.fft.rfft(windows[at] * np.hanning(size))[:, 1:]) ** 2)
    levels = 10 * np.log10(power + 1e-12)
    floor = max(np.median(levels), levels.max() - _RANGE_DB - 15)
    shades = ((levels - floor) / max(min(levels.max() - floor, _RANGE_DB), 20)).clip(0, 1)
    grey = Image.fromarray(np.rint(255 * shades.T[::-1]).astype(np.uint8))
    return _jpeg(ImageOps.colorize(grey, "#ffffff", "#04130c", "#2f7d5b"))


class Clips:
    """The latest few are kept, because a player asks for one clip in several ranges."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="wildhash-clips-")
        self._kept: deque[Path] = deque()
        self._turn = threading.Lock()

    def close(self) -> None:
        self._folder.cleanup()

    def cut(self, frame: Frame, span: Span) -> Path:
        path = Path(self._folder.name, f"{frame.id}-{span[0]}-{span[1]}")
        with self._turn:
            if path in self._kept and path.exists():
                self._kept.remove(path)
            else:
                path.parent.mkdir(mode=0o700, exist_ok=True)  # The system clears old temporary folders.
                (write_sound if frame.kind == "sound" else write_video)(frame.path, path, *span, Capture())
            self._kept.append(path)
            if len(self._kept) > _CLIPS_KEPT:
                self._kept.popleft().unlink(missing_ok=True)
        return path


def _jpeg(image: Image.Image) -> bytes:
    image.info.clear()
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()
