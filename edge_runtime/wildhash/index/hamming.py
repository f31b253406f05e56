"""Exact nearest-neighbour search over packed binary codes."""

import os
import threading
from pathlib import Path
from typing import Any, Self

import numpy as np

from wildhash.errors import WildhashError
from wildhash.index import checks
from wildhash.index._scan import ffi, lib
from wildhash.index.checks import ArgumentError
from wildhash.index.file import TAG_SIZE, IndexFile
from wildhash.index.native import aligned_zeros, check, pointer
from wildhash.index.snapshot import Snapshot


class HammingIndex:
    """Binary codes, searchable by Hamming distance.

    `codes` is a uint8 array of shape [n, bits / 8], and is copied. A code's id is its place in the order of adding.
    Threads may search while another adds or removes: each search sees the index as it was when the search began.
    """

    def __init__(self, codes: np.ndarray) -> None:
        self._start(Snapshot.of_codes(checks.codes("codes", codes)), b"")

    def _start(self, snapshot: Snapshot, tag: bytes) -> None:
        self._snapshot = snapshot
        self._tag = tag
        self._changing = threading.Lock()

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Maps a saved index. Raises `IndexFileError` if it is missing, cut short or damaged.

        A file over 64 MiB has its codes checked as they are first read, so a later call can raise that error too.
        """
        file = IndexFile.open(path)
        index = cls.__new__(cls)
        index._start(Snapshot.of_file(file), file.tag)
        return index

    def save(self, path: str | os.PathLike[str], tag: bytes = b"") -> None:
        """Writes the index to a file, atomically. `tag` is up to 32 bytes of the caller's, which `open` gives back."""
        if not isinstance(tag, bytes) or len(tag) > TAG_SIZE:
            raise ArgumentError(f"tag must be at most {TAG_SIZE} bytes, not {tag!r}.")
        with self._changing:
            self._snapshot = self._snapshot.merged()
            try:
                self._snapshot.file.save(Path(path), tag)
            except OSError as error:
                raise SaveError(f"cannot save the index {os.fsdecode(path)!r}: {error.strerror}.") from error
            self._tag = tag

    def verify(self) -> None:
        """Checks all of an opened file now, and raises `IndexFileError` if it is damaged."""
        self._snapshot.file.verify()

    def __getstate__(self) -> tuple[bytes, bytes]:
        file = self._snapshot.merged().file
        return file.view().tobytes(), self._tag

    def __setstate__(self, state: tuple[bytes, bytes]) -> None:
        memory = aligned_zeros(len(state[0]))
        memory[:] = np.frombuffer(state[0], np.uint8)
        self._start(Snapshot.of_file(IndexFile.from_memory(memory)), state[1])

    def __len__(self) -> int:
        return self._snapshot.count

    def __repr__(self) -> str:
        return f"<HammingIndex of {len(self):,} codes of {self.bits} bits>"

    @property
    def bits(self) -> int:
        """The length of a code."""
        return 8 * self._snapshot.file.code_size

    @property
    def next_id(self) -> int:
        """The id that the next added code will get."""
        return self._snapshot.next_id

    @property
    def tag(self) -> bytes:
        """The tag that the index was last opened or saved with."""
        return self._tag

    @property
    def clusters(self) -> int:
        """How many clusters the codes are in: 0 if they are too few, or do not cluster."""
        return self._snapshot.file.cluster_count

    @property
    def nbytes(self) -> int:
        """The memory that the index holds or maps."""
        return self._snapshot.size

    def add(self, codes: np.ndarray) -> None:
        """Adds codes, with ids from `next_id` on."""
        codes = checks.codes("codes", codes, self.bits // 8)
        with self._changing:
            self._snapshot = self._snapshot.adding(codes)

    def remove(self, ids: Any) -> None:
        """Removes the codes with these ids, if they are still there. An id is never given out again."""
        with self._changing:
            self._snapshot = self._snapshot.removing(checks.ids(ids, self.next_id))

    def search(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None = None, threads: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances (int32) and ids (int64) of the k nearest codes to each query, nearest first, ties by id.

        Both are [len(queries), k], or narrower when there are fewer than k codes to return.
        `allowed` limits the search to the ids set in a bitmap, `np.packbits(mask, bitorder="little")`.
        `threads` is the most to use. By default, all cores are used when that pays.
        """
        snapshot = self._snapshot
        file = snapshot.file
        queries = checks.codes("queries", queries, file.code_size)
        shape = len(queries), min(checks.count("k", k), snapshot.count)
        distances, ids, found = np.empty(shape, np.int32), np.empty(shape, np.int64), ffi.new("size_t *")
        options, _bitmap = _options(snapshot, allowed, threads)
        results = pointer("int32_t", distances), pointer("int64_t", ids), found
        status = lib.wh_search(file.handle, snapshot.additions, pointer("uint8_t", queries), *shape, options, *results)
        check(status, file.path)
        if len(queries) and found[0] < shape[1]:
            return distances[:, : found[0]].copy(), ids[:, : found[0]].copy()
        return distances, ids

    def shortlist(
        self, logits: np.ndarray, n: int, allowed: np.ndarray | None = None, threads: int | None = None
    ) -> np.ndarray:
        """The ids of the n codes that agree best with a query's logits, best first.

        A code loses |logit|, rounded to 16 levels, for each bit that differs from `np.packbits(logits > 0)`.
        A clustered index is searched in its nearest clusters only, but gives n ids whenever n are allowed.
        """
        snapshot = self._snapshot
        file = snapshot.file
        query = pointer("float", checks.vector("logits", logits, self.bits))
        ids, found = np.empty(min(checks.count("n", n), snapshot.count), np.int64), ffi.new("size_t *")
        options, _bitmap = _options(snapshot, allowed, threads)
        status = lib.wh_shortlist(
            file.handle, snapshot.additions, query, len(ids), options, pointer("int64_t", ids), found
        )
        check(status, file.path)
        return ids[: found[0]]


class SaveError(WildhashError, OSError):
    """An index could not be written. The file that was there is untouched."""


def _options(snapshot: Snapshot, allowed: np.ndarray | None, threads: int | None) -> tuple[Any, Any]:
    """A search's options, and the bitmap that they point into, which the caller must keep alive."""
    if allowed is None:
        allowed = snapshot.live
    else:
        allowed = checks.bitmap(allowed)
        if snapshot.live is not None:
            allowed = allowed[: len(snapshot.live)] & snapshot.live[: len(allowed)]
    if allowed is None and threads is None:
        return ffi.NULL, None
    bitmap = pointer("uint8_t", allowed)
    size = 0 if allowed is None else len(allowed)
    return ffi.new("wildhash_options *", (bitmap, size, checks.threads(threads))), bitmap
