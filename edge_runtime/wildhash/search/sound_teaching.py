"""Example recordings: into the library, and on to a new tower."""

import io
import wave
from contextlib import suppress

import numpy as np
import xxhash

from wildhash.errors import WildhashError
from wildhash.media.sound import SoundTrack
from wildhash.model.sound import SoundTower
from wildhash.search.clip_examples import ClipExample
from wildhash.search.taught import Example, Taught

_FULL_SCALE = 32_767


def sound_example(clip: ClipExample, is_counter: bool, tower: SoundTower) -> Example:
    """The loudest window, since what is taught may be none of the tower's classes. Differences leave out the wind."""
    samples = max(clip.windows(tower), key=lambda window: float(np.square(np.diff(window)).sum()), default=None)
    if samples is None:
        raise clip.emptiness("sound")
    with wave.open(kept := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, tower.input.rate, 0, "NONE", ""))
        file.writeframes(np.rint(samples * (_FULL_SCALE / max(1, np.abs(samples).max()))).astype("<i2").tobytes())
    media = kept.getvalue()
    return Example(xxhash.xxh3_128_digest(media), "sound", is_counter, tower.sound_id, tower.embed(samples), media)


def encoded_again(taught: Taught, key: str, name: str, tower: SoundTower) -> list[Example]:
    """A name's recordings, on this tower."""
    examples = [
        example._replace(
            tower=tower.sound_id,
            embedding=tower.embed(
                SoundTrack(io.BytesIO(example.media), tower.input.rate).samples(0, tower.input.seconds)
            ),
        )
        for example in taught.examples(key, "sound", with_media=True)
    ]
    with suppress(WildhashError):  # A library on a read-only disk can still be searched.
        taught.put(key, name, examples)
    return examples
