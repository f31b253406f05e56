"""One key for all the ways that people type a name."""

import re
import unicodedata
from typing import NamedTuple

# Scripts that put no space between words: Thai, kana and Han. Hangul has spaces, but joins particles to a noun.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0980-\u0dff\u200c\u200d"
_APOSTROPHES = "'`\u00b4\u2018\u2019\u02bb\u02bc"
_TOKEN = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+(?:['\u2019]s\b)?")
_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "æ": "ae", "œ": "oe", "\u0131": "i", "ς": "\u03c3"}
_FOLDED = str.maketrans(_LETTERS | dict.fromkeys(_APOSTROPHES))
# Accents and vowel points go. The marks of Indic scripts, Thai and kana tell words apart, and stay.
_DROPPED = re.compile(r"[^\w\u0900-\u0963\u0980-\u0e7f\u3099\u309a]|_")


class Token(NamedTuple):
    """A word of a text, or one character of a script that has no spaces."""

    key: str
    start: int
    end: int


def key_of(text: str) -> str:
    """The text without case, accents, spaces or punctuation."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text.translate(_FOLDED)).casefold().translate(_FOLDED)
    return _DROPPED.sub("", text.lower()).replace("grey", "gray")


def keys_of(name: str) -> set[str]:
    """Its key, and the one it has when umlauts are typed as two letters."""
    if name.isascii():
        return {key_of(name)}
    return {key_of(name), key_of(name.lower().replace("ä", "ae").replace("ö", "oe").replace("ü", "ue"))}


def tokens_of(text: str) -> list[Token]:
    return [Token(key, *match.span()) for match in _TOKEN.finditer(text) if (key := key_of(match[0]))]


def is_unspaced(text: str) -> bool:
    return bool(re.match(f"[{_UNSPACED}]", text))
