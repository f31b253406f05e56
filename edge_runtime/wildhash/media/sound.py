"""A recording, or a video's sound track, as windows of mono samples. Memory does not depend on its length."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from wildhash.media.capture import Unreadable
from wildhash.media.container import Decoder, open_container

Samples = NDArray[np.float32]

_GAP_S = 0.1  # Timestamps jitter by less. More than this is sound that was lost.
_SHORTEST_TAIL_S = 0.25
_LOUDEST = 1e6  # Float files may go past 1, but a tower's arithmetic must not overflow.
_PIECE_S = 0.5
_RATES = range(1000, 2_000_001)
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class Window(NamedTuple):
    start_s: float
    end_s: float
    samples: Samples

    @property
    def is_silent(self) -> bool:
        return bool(self.samples.min() == self.samples.max())


class SoundTrack:
    """The sound of an open file, mixed to mono at `rate`. `damage` is known once it has been read."""

    def __init__(self, file: BinaryIO, rate: int) -> None:
        self._file, self._rate = file, rate
        self.damage: str | None = None

    def windows(self, seconds: float, from_s: float = 0, to_s: float = math.inf) -> Iterator[Window]:
        """Windows end to end. The last reaches back into the one before, so only a short stretch gives a short one."""
        size, rate = round(seconds * self._rate), self._rate
        before = held = np.zeros(0, np.float32)  # the last window of this run, and the one being filled
        start = filled = 0

        def window(first: int, samples: Samples) -> Window:
            return Window(round(first / rate, 3), round((first + len(samples)) / rate, 3), samples)

        def tail() -> Iterator[Window]:
            if filled > (_SHORTEST_TAIL_S * rate if len(before) else 0):
                yield window(start - len(before[filled:]), np.concatenate([before[filled:], held[:filled]]))

        for position, piece in self._pieces(from_s, to_s):
            if position != start + filled:
                yield from tail()
                before, start, filled = before[:0], position, 0
            while len(piece):
                held = held if filled else np.empty(size, np.float32)
                taken, piece = piece[: size - filled], piece[size - filled :]
                held[filled : filled + len(taken)] = taken
                if (filled := filled + len(taken)) == size:
                    yield window(start, held)
                    before, start, filled = held, start + size, 0
        yield from tail()

    def samples(self, from_s: float = 0, to_s: float = math.inf) -> Samples:
        """A whole stretch at once."""
        return np.concatenate([np.zeros(0, np.float32), *(piece for _, piece in self._pieces(from_s, to_s))])

    def _pieces(self, from_s: float, to_s: float) -> Iterator[tuple[int, Samples]]:
        """Runs of samples, each with its position."""
        first = round(from_s * self._rate)
        last = round(to_s * self._rate) if math.isfinite(to_s) else 2**62
        with open_container(self._file) as container:
            if not container.streams.audio or not container.streams.audio[0].codec_context:
                raise Unreadable("it has no sound that can be decoded")
            decoder = Decoder(container, container.streams.audio[0])
            for position, piece in self._resampled(decoder.frames(from_s)):
                if position >= last:
                    return
                if len(piece := piece[max(0, first - position) : last - position]):
                    yield max(position, first), _tamed(piece)
            self.damage = decoder.damage

    def _resampled(self, frames: Iterator[tuple[float, Any]]) -> Iterator[tuple[int, Samples]]:
        resampler, form, position, expected_s = None, None, 0, -math.inf

        def convert(frame: Any) -> Iterator[tuple[int, Samples]]:
            nonlocal position
            for out in resampler.resample(frame) if resampler else list[Any]():
                yield position, np.frombuffer(out.planes[0], np.float32, out.samples)
                position += out.samples

        for time_s, frame in frames:
            if frame.sample_rate not in _RATES:  # Resampling it would take any amount of memory.
                raise Unreadable(f"its sample rate of {frame.sample_rate:,} Hz is outside 1 kHz to 2 MHz")
            if frame.layout.nb_channels > 2:
                frame = _mixed(frame)
            # Time never runs back: files that were joined end to end start their clocks again.
            after_gap = time_s > expected_s + _GAP_S
            if after_gap or form != (frame.sample_rate, frame.format.name, frame.layout.nb_channels):
                yield from convert(None)
                resampler = av.AudioResampler("flt", "mono", self._rate, int(_PIECE_S * self._rate))
                form = frame.sample_rate, frame.format.name, frame.layout.nb_channels
            if after_gap:
                position, expected_s = round(time_s * self._rate), time_s
            expected_s += frame.samples / frame.sample_rate
            yield from convert(frame)
        yield from convert(None)


def _tamed(samples: Samples) -> Samples:
    return samples if np.abs(samples).max() <= _LOUDEST else np.nan_to_num(samples).clip(-_LOUDEST, _LOUDEST)


def _mixed(frame: Any) -> Any:
    """The mean of the channels. FFmpeg would take an array's microphones for a cinema's speakers, and drop one."""
    dtype, channels = _SAMPLE_TYPES[frame.format.packed.name], frame.layout.nb_channels
    if frame.format.is_planar:
        mean = np.mean([np.frombuffer(plane, dtype, frame.samples) for plane in frame.planes], axis=0)
    else:
        mean = np.frombuffer(frame.planes[0], dtype, frame.samples * channels).reshape(-1, channels).mean(axis=1)
    mono = av.AudioFrame.from_ndarray(mean.astype(dtype)[None], frame.format.packed.name, "mono")
    mono.sample_rate = frame.sample_rate
    return mono
