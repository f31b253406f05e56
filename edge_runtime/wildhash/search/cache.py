"""Encoded text queries, kept between runs so that a repeated search never loads the text tower."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from wildhash.home import home

# A key has one slot, and takes it from whichever key held it: the cache is bounded with no bookkeeping.
_SLOTS = 4096
_SEAL_BYTES = 16


def load(key: bytes) -> np.ndarray | None:
    """The float32 values stored under `key`, if they are there and whole."""
    try:
        entry = _slot(key).read_bytes()
    except OSError:
        return None
    seal, values = entry[:_SEAL_BYTES], entry[_SEAL_BYTES:]
    return np.frombuffer(values, "<f4") if seal == _seal(key, values) else None


def store(key: bytes, values: np.ndarray) -> None:
    """Keep `values` under `key`. A full or read-only disk only costs the next search some time."""
    data = values.astype("<f4").tobytes()
    slot = _slot(key)
    with suppress(OSError):
        slot.parent.mkdir(parents=True, exist_ok=True)
        slot.write_bytes(_seal(key, data) + data)


def _slot(key: bytes) -> Path:
    return home() / "queries" / f"{xxhash.xxh3_64_intdigest(key) % _SLOTS:03x}"


def _seal(key: bytes, data: bytes) -> bytes:
    """Tells this key's entry from another's, and from one that a crash or a second writer left half written."""
    return xxhash.xxh3_128_digest(key + data)
