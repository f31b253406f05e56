"""Which words are ordinary ones, so that a species that happens to be called "drill" or "star" takes no query over.

`words.bin` is sorted uint32s: a word's hash, with a code for its uses in the low bits.
scripts/ordinary_words.py writes it.
"""

from enum import IntFlag
from functools import cache
from pathlib import Path

import numpy as np
import xxhash

FILE = Path(__file__).with_name("words.bin")
_USE_BITS = 0xF


class Use(IntFlag):
    ENGLISH = 1
    ORDINARY = 2  # in English, it mostly means something other than a creature
    NO_CREATURE = 4  # in English, no creature's name ends in it, unless by also being an adjective
    FOREIGN = 8  # frequent in some other language
    BASIC = 16  # among the few hundred most frequent there, as "das" is, which is also Dutch for a badger


# Each flag implies the one before it, so four bits hold every combination.
CODES = [Use(english | foreign) for foreign in (0, 8, 24) for english in (0, 1, 3, 7)]


def hash_of(key: str) -> int:
    return xxhash.xxh32_intdigest(key.encode()) & ~_USE_BITS


def uses_of(key: str) -> Use:
    table, wanted = _table(), hash_of(key)
    found = int(table[min(int(table.searchsorted(np.uint32(wanted))), len(table) - 1)])
    return CODES[found & _USE_BITS if found & ~_USE_BITS == wanted else 0]


@cache
def _table() -> np.ndarray:
    return np.frombuffer(FILE.read_bytes(), "<u4")
