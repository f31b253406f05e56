"""Samples -> what a sound tower takes. Training uses this too."""

from typing import NamedTuple

import numpy as np

from wildhash.model.arrays import Floats

_QUIETEST = 1e-10


class SoundInput(NamedTuple):
    """How a tower wants its sound: as samples or, given an `fft` size, as a log-mel spectrogram."""

    rate: int
    seconds: float
    top_hz: float  # the highest sound that it hears
    fill: str = "zeros"  # after a sound that is shorter than a window: "zeros", or "repeat" it
    fft: int = 0
    hop: int = 0

    @property
    def size(self) -> int:
        return round(self.rate * self.seconds)

    def window(self, samples: Floats, filters: Floats | None = None) -> Floats:
        """The tower's input for at most one window of samples."""
        if len(samples) < self.size:
            repeats = self.size // len(samples) if self.fill == "repeat" else 1
            samples = np.pad(np.tile(samples, repeats), (0, self.size - repeats * len(samples)))
        return samples if filters is None else self.spectrogram(samples, filters)

    def spectrogram(self, samples: Floats, filters: Floats) -> Floats:
        """log10 of the power in each band, as [frames, bands]. `filters` is [fft / 2 + 1, bands]."""
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, self.fft // 2, "reflect"), self.fft)
        spectra = np.fft.rfft(frames[:: self.hop] * np.hanning(self.fft + 1)[:-1].astype(np.float32))
        return np.log10(np.maximum((spectra.real**2 + spectra.imag**2) @ filters, _QUIETEST), dtype=np.float32)
