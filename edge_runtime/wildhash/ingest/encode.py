"""One file to its facts and its embedding, and embeddings to codes."""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wildhash.catalog import Content, Stamp, Vectors, digest_of
from wildhash.media.photo import PhotoFile, UnreadablePhoto
from wildhash.media.sketch import sketch
from wildhash.model import Bundle, pack

Recall = Callable[[bytes], tuple[Content, np.ndarray] | None]


class Encoded(NamedTuple):
    stamp: Stamp
    content: Content
    embedding: np.ndarray
    damage: str | None = None


def encode_file(path: str, bundle: Bundle, recall: Recall | None = None) -> Encoded | OSError | UnreadablePhoto:
    """Read and embed a photo, unless `recall` knows its digest. The file's own fault is returned, not raised."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            # Stamped first: if the file is still being written, the next run sees it as changed.
            stamp = Stamp.of(os.fstat(file.fileno()))
            source = PhotoFile(file)
            digest = digest_of(file)
            if recall and (known := recall(digest)):
                return Encoded(stamp, *known)
            photo = source.decode(bundle.photo_side)
    except (OSError, UnreadablePhoto) as fault:
        return fault.with_traceback(None)
    capture = photo.capture._asdict()
    content = Content(digest, "photo", sketch(photo.image), photo.width, photo.height, **capture)
    return Encoded(stamp, content, bundle.embed_photo(photo.image), photo.damage)


def codes_for(embeddings: np.ndarray, bundle: Bundle, vectors: Vectors) -> np.ndarray:
    """Codes of the embeddings as stored, so that they come out the same when made again without the media."""
    return pack(bundle.photo_logits(vectors.rounded(embeddings)))
