"""Text -> the token ids that a text tower takes. Training uses this too."""

import string
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

# Phone keyboards type curly quotes, and towers were trained on straight ones.
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_NO_PUNCTUATION = str.maketrans("_", " ", string.punctuation.replace("_", ""))


class TextInput(NamedTuple):
    """How a tower wants its text."""

    tokenizer: str  # "tokenizer.model" for SentencePiece, "tokenizer.json" for Hugging Face tokenizers
    context: int  # the most tokens, with start and end
    start: list[int]
    end: list[int]
    pad: int | None  # None for a causal tower, which never looks past the end
    lower_case: bool
    strip_punctuation: bool

    def clean(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text).translate(_STRAIGHT_QUOTES)
        if self.strip_punctuation:
            text = text.translate(_NO_PUNCTUATION)
        return " ".join((text.lower() if self.lower_case else text).split())


class Tokenizer:
    """A tokenizer file's content, with the rules of its tower."""

    def __init__(self, rules: TextInput, content: bytes) -> None:
        self.rules = rules
        self.content = content
        self._split = (_sentencepiece if rules.tokenizer.endswith(".model") else _tokenizers)(content)

    def __call__(self, text: str) -> list[int]:
        rules = self.rules
        room = rules.context - len(rules.start) - len(rules.end)
        ids = rules.start + self._split(rules.clean(text))[:room] + rules.end
        return ids if rules.pad is None else ids + [rules.pad] * (rules.context - len(ids))


def _sentencepiece(content: bytes) -> Callable[[str], list[int]]:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=content).encode


def _tokenizers(content: bytes) -> Callable[[str], list[int]]:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_buffer(content)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # a typed "</s>" is text, not an order to stop
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids
