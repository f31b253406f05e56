"""Write wildhash/names/words.bin, from WordNet (Debian's wordnet-base) and wordfreq's frequencies.

python scripts/ordinary_words.py /usr/share/wordnet
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import wordfreq
from wordnet import ANIMAL, PLANT, first_sense, read_index, read_nouns

from wildhash.names.spelling import key_of
from wildhash.names.words import CODES, FILE, Use, hash_of

ENGLISH_WORDS, FOREIGN_WORDS, BASIC_WORDS, ALWAYS_ORDINARY = 60_000, 4000, 400, 3000
LIVING = (ANIMAL, PLANT)

folder = Path(sys.argv[1])
nouns, index = read_nouns(folder), read_index(folder, "noun")
adjectives = read_index(folder, "adj")
others = {*adjectives, *read_index(folder, "verb"), *read_index(folder, "adv")}


def stems(word: str) -> Iterator[str]:
    yield word
    for ending, restored in (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ing", ""), ("ing", "e"), ("ed", "")):
        if word.endswith(ending):
            yield word.removesuffix(ending) + restored


def english_uses(word: str, rank: int) -> Use:
    for stem in stems(word):
        senses = [offset for offset in index.get(stem, ()) if stem in nouns[offset].words]
        if senses or stem in others:
            can_live = stem not in adjectives and any(nouns[offset].field in LIVING for offset in senses)
            if not can_live or (stem != word and not word.endswith("s")):
                return Use.ENGLISH | Use.ORDINARY | Use.NO_CREATURE
            mostly_lives = nouns[first_sense(stem, index, nouns, with_people=True)].field in LIVING
            return Use.ENGLISH if mostly_lives else Use.ENGLISH | Use.ORDINARY
    # WordNet leaves out words such as "the" and "with".
    return Use.ENGLISH | Use.ORDINARY | Use.NO_CREATURE if rank < ALWAYS_ORDINARY else Use(0)


uses: dict[int, Use] = defaultdict(lambda: Use(0))
for rank, word in enumerate(wordfreq.top_n_list("en", ENGLISH_WORDS)):
    if word.isascii() and word.isalpha() and (use := english_uses(word, rank)):
        uses[hash_of(key_of(word))] |= use
for language in sorted(wordfreq.available_languages("small").keys() - {"en"}):
    for rank, word in enumerate(wordfreq.top_n_list(language, FOREIGN_WORDS, "small")):
        uses[hash_of(key_of(word))] |= Use.FOREIGN | Use.BASIC if rank < BASIC_WORDS else Use.FOREIGN
FILE.write_bytes(np.array(sorted(hashed | CODES.index(use) for hashed, use in uses.items()), "<u4").tobytes())
