"""The values that go into and come out of a catalog."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import xxhash


class Pin(NamedTuple):
    """The bundle that a library's vectors come from."""

    name: str
    folder: str
    photo_id: str  # hash of the photo tower, on which embeddings depend
    code_id: str  # hash of the tower and its head, on which codes depend
    bits: int
    centre: np.ndarray  # float32 [dimensions], subtracted from embeddings before rounding

    @classmethod
    def of(cls, bundle: Any) -> Self:
        """The pin for a `wildhash.model.Bundle`."""
        folder = os.path.realpath(bundle.folder)
        return cls(bundle.name, folder, bundle.photo_id, bundle.code_id, bundle.bits, np.asarray(bundle.centre, "<f4"))


class Stamp(NamedTuple):
    """What `stat` says of a file. While it is the same, so is the content.

    The change time is part of it because two cards can hold files of one name, size and modification time.
    """

    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        # A card's broken clock can give a time past the 64 bits that SQLite holds.
        return cls(status.st_size, status.st_mtime_ns % 2**63, status.st_ctime_ns % 2**63)


class Content(NamedTuple):
    """What is known of a file from its bytes alone, wherever it lies."""

    digest: bytes
    kind: str = "photo"
    sketch: bytes = b""
    width: int | None = None
    height: int | None = None
    duration_s: float | None = None
    captured_at: str | None = None
    utc_offset: str | None = None
    latitude: float | None = None
    longitude: float | None = None


class FileRecord(NamedTuple):
    """A file as the catalog last saw it. Several can share a path: every card mounts in the same place."""

    path: str
    stamp: Stamp
    content: Content
    added_ns: int = 0  # when the `add` that first met the file began
    id: int | None = None

    def is_available(self) -> bool:
        """Whether the path holds this very content now."""
        try:
            stamp = Stamp.of(os.stat(self.path))  # noqa: PTH116
            if stamp == self.stamp or stamp.size != self.stamp.size:
                return stamp == self.stamp
            with open(self.path, "rb") as file:  # noqa: PTH123
                return digest_of(file) == self.content.digest
        except OSError:
            return False


@dataclass(slots=True)
class Listing:
    """A file as users see it. None means that the file does not say."""

    path: Path
    available: bool
    kind: str
    captured_at: str | None
    latitude: float | None
    longitude: float | None
    width: int | None
    height: int | None
    duration_s: float | None

    @classmethod
    def of(cls, file: FileRecord, *more: Any) -> Self:
        """Describe a record. `more` fills the fields that a subclass adds."""
        c = file.content
        when = c.captured_at and c.captured_at + (c.utc_offset or "")
        facts = (c.kind, when, c.latitude, c.longitude, c.width, c.height, c.duration_s)
        return cls(Path(file.path), file.is_available(), *facts, *more)


def digest_of(file: BinaryIO) -> bytes:
    """The 128-bit hash by which a file's content is known."""
    file.seek(0)
    hasher = xxhash.xxh3_128()
    while block := file.read(1 << 20):
        hasher.update(block)
    return hasher.digest()
