"""One file to its facts and its embedding, and embeddings to codes."""

import os
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

import numpy as np

from wildhash.catalog import Content, Stamp, Vectors, digest_of
from wildhash.media.capture import FROM_NAME, Unreadable, time_in_name
from wildhash.media.kinds import may_be_clip
from wildhash.media.photo import NotAPhoto, PhotoFile
from wildhash.media.sketch import sketch, thumbnail
from wildhash.model import Bundle, pack

Recall = Callable[[bytes], tuple[Content, np.ndarray | None, np.ndarray] | None]


class Encoded(NamedTuple):
    """With neither `embedding` nor `code`, the file is a video or recording, whose tracks are encoded later."""

    stamp: Stamp
    content: Content
    embedding: np.ndarray | None = None
    code: np.ndarray | None = None  # only where the library has it already
    damage: str | None = None
    thumbnail: bytes | None = None


def encode_file(path: str, bundle: Bundle, recall: Recall | None = None) -> Encoded | OSError | Unreadable:
    """Read a file and embed it, unless `recall` knows its digest. The file's own fault is returned, not raised."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            # Stamped first: if the file is still being written, the next run sees it as changed.
            stamp, head = Stamp.of(os.fstat(file.fileno())), file.read(12)
            try:
                source = PhotoFile(file)
            except NotAPhoto:
                if not may_be_clip(path, head):
                    raise
                return _with_time_in_name(_read_clip(file, stamp), path)
            digest = digest_of(file)
            if recall and (known := recall(digest)):
                return _with_time_in_name(Encoded(stamp, *known), path)
            photo = source.decode(bundle.photo_side)
    except (OSError, Unreadable) as fault:
        fault.__cause__ = fault.__context__ = None  # A batch of faults must not keep their pictures alive.
        return fault.with_traceback(None)
    content = Content(digest, "photo", sketch(photo.image), photo.width, photo.height, **photo.capture._asdict())
    encoded = Encoded(stamp, content, bundle.embed_photo(photo.image), None, photo.damage, thumbnail(photo.image))
    return _with_time_in_name(encoded, path)


def _read_clip(file: BinaryIO, stamp: Stamp) -> Encoded:
    from wildhash.media.clip import read_clip  # FFmpeg costs a card of photos memory for nothing.

    clip = read_clip(file)
    look = sketch(clip.frame) if clip.frame else b""
    facts = (clip.kind, look, clip.width, clip.height, clip.duration_s, clip.sample_rate)
    content = Content(digest_of(file), *facts, *clip.capture)
    return Encoded(stamp, content, damage=clip.damage, thumbnail=thumbnail(clip.frame) if clip.frame else None)


def _with_time_in_name(encoded: Encoded, path: str) -> Encoded:
    content = encoded.content
    if content.time_source in (None, FROM_NAME) and (time := time_in_name(os.path.basename(path))):  # noqa: PTH119
        content = content._replace(captured_at=time.wall, utc_offset=time.offset, time_source=FROM_NAME)
    return encoded._replace(content=content)


def codes_for(embeddings: np.ndarray, bundle: Bundle, vectors: Vectors) -> np.ndarray:
    """Codes of the embeddings as stored, so that they come out the same when made again without the media."""
    return pack(bundle.photo_logits(vectors.rounded(embeddings)))
