"""Names that a text only just misses."""

import string
from collections.abc import Iterable
from difflib import SequenceMatcher

from wildhash.names.lexicon import SCIENTIFIC, Lexicon, Name
from wildhash.names.spelling import is_unspaced, key_of, tokens_of
from wildhash.names.words import uses_of

_LEAST_LIKENESS = 0.8
_NEIGHBOURS = 12
_MOST_WORDS, _MOST_PHRASES, _LONGEST_KEY = 3, 5, 40


def suggest(text: str, lexicon: Lexicon, taught: Iterable[str], limit: int = 3) -> list[Name]:
    """The names closest to the text, or to a phrase in it, if it has a word that no language uses much."""
    words = [token.key for token in tokens_of(text)]
    odd = [at for at, word in enumerate(words) if not uses_of(word)]
    phrases = ["".join(words)] if len(words) <= _MOST_WORDS or is_unspaced(text) else []
    if not odd and not is_unspaced(text):  # It may still be a name, passed over for being an ordinary word too.
        return lexicon.named(*phrases)[:1]
    for at in odd:
        phrases += ["".join(words[first:end]) for first, end in ((max(at - 1, 0), at + 1), (at, at + 2), (at, at + 1))]
    own = [(key_of(name), Name(name, "taught", name)) for name in taught]
    scored = []
    for phrase in [phrase for phrase in dict.fromkeys(phrases) if len(phrase) <= _LONGEST_KEY][:_MOST_PHRASES]:
        edited = [(key_of(name.name), name) for name in lexicon.named(*_one_edit_from(phrase))]
        matcher = SequenceMatcher(None, b=phrase)
        for key, name in [*own, *edited, *lexicon.around(phrase, _NEIGHBOURS)]:
            matcher.set_seq1(key)
            if matcher.quick_ratio() >= _LEAST_LIKENESS and (likeness := matcher.ratio()) >= _LEAST_LIKENESS:
                scored.append((-likeness, name.language not in ("taught", "en", SCIENTIFIC), name))
    best: dict[str, Name] = {}
    for *_, name in sorted(scored):
        best.setdefault(name.taxon, name)
    return list(best.values())[:limit]


def _one_edit_from(key: str) -> set[str]:
    letters = {*key, *(string.ascii_lowercase if key.isascii() else "")}
    splits = [(key[:at], key[at:]) for at in range(len(key) + 1)]
    edits = {left + right[1:] for left, right in splits} | {left + right[1::-1] + right[2:] for left, right in splits}
    return edits | {left + letter + right[cut:] for left, right in splits for letter in letters for cut in (0, 1)}
