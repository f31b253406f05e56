"""Whether words that spell a name were meant as it. In doubt they stay words, which the text tower can still read."""

from collections.abc import Sequence
from typing import NamedTuple

from wildhash.names.lexicon import SCIENTIFIC, Lexicon, Name
from wildhash.names.spelling import Token, is_unspaced, key_of, tokens_of
from wildhash.names.words import Use, uses_of

_PARTICLES = "的在和与有是只头匹群条张のがとはをに"  # and measure words, which part a name from its neighbours
_AFTER_A_NOUN = {"", "among", "at", "by", "from", "in", "near", "on", "over", "under", "with"}
_BEFORE_A_NOUN = _AFTER_A_NOUN | {"a", "an", "and", "of", "or", "the", "two"}


class Phrase(NamedTuple):
    """The tokens of a text from `start` to `end`."""

    text: str
    tokens: Sequence[Token]
    start: int
    end: int

    def is_meant_as(self, name: Name, lexicon: Lexicon) -> bool:
        words, is_whole = self.tokens[self.start : self.end], self.end - self.start == len(self.tokens)
        typed, key = self.text[words[0].start : words[-1].end], "".join(word.key for word in words)
        edges = self.text[: words[0].start][-1:] + self.text[words[-1].end :][:1]
        uses, is_exact = uses_of(key), key_of(name.name) == key
        is_stressed = typed.istitle() and self.start > 0 and not self.text.istitle()
        if name.language == "en" and self._is_qualified_otherwise(name, lexicon):
            return False
        if is_unspaced(typed):
            # One character is mostly part of a longer word, as the leopard is of the seal.
            if len(words) == 1 and any(is_unspaced(edge) and edge not in _PARTICLES for edge in edges):
                return False
        elif len(words) > 1:
            if not typed.isascii() or not all(Use.ENGLISH in uses_of(word.key) for word in words):
                return is_whole or len(tokens_of(name.name)) > 1
            if len(tokens_of(name.name)) == 1:
                return False  # "red wing" is no redwing
            if is_whole or is_stressed or name.language == SCIENTIFIC:
                return True
            if name.language != "en":
                return all(Use.FOREIGN in uses_of(word.key) for word in words) and typed[0].isupper()
            return not is_ordinary(words) or self._is_a_subject()
        elif Use.ENGLISH in uses and typed.isascii():
            if not is_whole and ("-" in edges or lexicon.tagged({self._word(-1) + key, key + self._word(1)} - {key})):
                return False  # "peach-faced", "prairie dog"
            if name.language == "en":
                if is_exact and (is_whole or is_stressed):
                    return True
                # A plant's one-word name is also that of its fruit, spice or wood.
                return Use.ORDINARY not in uses and (is_whole or lexicon.taxa([name.taxon])[0].lineage[0] != "Plantae")
            # "Star" is a starling in German, and Idea is a genus of butterflies.
            return name.language == SCIENTIFIC and is_exact and Use.ORDINARY not in uses and typed[0].isupper()
        if (is_whole and is_exact) or Use.FOREIGN not in uses:
            return True
        # A frequent word that names a well-known species is frequent for that reason.
        return Use.BASIC not in uses and any(taxon.row is not None for taxon in lexicon.taxa([name.taxon]))

    def _is_qualified_otherwise(self, name: Name, lexicon: Lexicon) -> bool:
        """ "Kingbird" may be short for Eastern Kingbird, but not in "tropical kingbird"."""
        if self._word(-1) in _BEFORE_A_NOUN:
            return False
        short, fuller = key_of(name.name), [key_of(taxon.text) for taxon in lexicon.taxa([name.taxon])]
        return any(full != short and full.endswith(short) for full in fuller)

    def _is_a_subject(self) -> bool:
        """As in "a small white on a flower", and not in "a small white bird" or "a tail with an orange tip"."""
        following = self._word(1)
        has_no_owner = "with" not in (self._word(-1), self._word(-2))
        return has_no_owner and (following in _AFTER_A_NOUN or following.endswith("ing"))

    def _word(self, step: int) -> str:
        """The key of a word so many places before or after the phrase, if there is one."""
        at = self.start + step if step < 0 else self.end + step - 1
        return self.tokens[at].key if 0 <= at < len(self.tokens) else ""


def is_ordinary(words: Sequence[Token]) -> bool:
    """Whether they are English that mostly means something other than a creature."""
    last = Use.NO_CREATURE if len(words) > 1 else Use.ORDINARY
    return last in uses_of(words[-1].key) and all(Use.ENGLISH in uses_of(word.key) for word in words)
