"""A smaller vocabulary for chosen languages. SigLIP 2's token vectors are twice the size of its int8 text tower."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import sentencepiece
import wordfreq
from sentencepiece import sentencepiece_model_pb2 as schema

from wildhash.errors import WildhashError
from wildhash.model.text_input import Tokenizer

_Piece = schema.ModelProto.SentencePiece  # type: ignore[attr-defined]
_WORDS_A_LANGUAGE = 100_000
_FIRST_WORD_SHARE = 0.25  # a word has other tokens at the start of a query, where no space comes before it


def prune_vocabulary(
    tokenizer: Tokenizer, languages: Sequence[str], texts: Iterable[str], size: int
) -> tuple[Tokenizer, list[int]]:
    """A tokenizer of about `size` tokens, and the id that each had before.

    It keeps the tokens most used by the languages' words and by `texts`. A text made of kept tokens is split exactly
    as before, and any other into smaller pieces, down to bytes.
    """
    rules = tokenizer.rules
    if not rules.tokenizer.endswith(".model"):
        raise WildhashError("only a SentencePiece vocabulary, like SigLIP 2's, can be pruned. Leave out --languages.")
    model = schema.ModelProto.FromString(tokenizer.content)  # type: ignore[attr-defined]
    pieces = list(model.pieces)
    always = [
        place for place, piece in enumerate(pieces) if piece.type in (_Piece.CONTROL, _Piece.UNKNOWN, _Piece.BYTE)
    ]
    # The marks keep their ids, and digits and punctuation are in no word list.
    always += range(max(*rules.start, *rules.end, rules.pad or 0) + 1)
    always += [place for place, piece in enumerate(pieces) if len(piece.piece) == 1 and piece.piece.isascii()]
    kept = sorted(
        {*always, *(place for place, _ in _uses(tokenizer, languages, texts).most_common(size - len(always)))}
    )

    # Tokens are built by merging smaller ones, so those stay too. As "unused" they are never output, nor embedded.
    spellings = {pieces[place].piece for place in kept}
    parts = {
        text[start:end] for text in spellings for start in range(len(text)) for end in range(start + 2, len(text) + 1)
    }
    steps = [
        piece
        for piece in pieces
        if piece.type == _Piece.NORMAL and piece.piece in parts and piece.piece not in spellings
    ]
    letters = set("".join(spellings)) - spellings
    kept += [place for place, piece in enumerate(pieces) if piece.piece in letters]
    pruned = schema.ModelProto(trainer_spec=model.trainer_spec, normalizer_spec=model.normalizer_spec)  # type: ignore[attr-defined]
    pruned.pieces.extend(pieces[place] for place in kept)
    pruned.pieces.extend(_Piece(piece=step.piece, score=step.score, type=_Piece.UNUSED) for step in steps)
    return Tokenizer(rules, pruned.SerializeToString()), kept


def _uses(tokenizer: Tokenizer, languages: Sequence[str], texts: Iterable[str]) -> Counter[int]:
    """How much each token is used. Every language weighs the same, and so do the `texts` together."""
    if unknown := [language for language in languages if language not in wordfreq.available_languages()]:
        known = ", ".join(sorted(wordfreq.available_languages()))
        raise WildhashError(f"there is no word list for '{unknown[0]}'. Choose from: {known}.")
    split = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.content).encode
    uses: dict[int, float] = defaultdict(float)
    for language in languages:
        frequencies = wordfreq.get_frequency_dict(language)
        for word in wordfreq.top_n_list(language, _WORDS_A_LANGUAGE):
            for spelling, share in ((f" {word}", 1), (word, _FIRST_WORD_SHARE)):
                for token in split(spelling):
                    uses[token] += share * frequencies[word]
    sentences = split([tokenizer.rules.clean(text) for text in texts])
    for tokens in sentences:
        for token in tokens:
            uses[token] += 1 / len(sentences)
    return Counter(uses)
