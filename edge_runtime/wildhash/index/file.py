"""The bytes of an index file, mapped from disk or held in memory. `docs/index.md` describes the format."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from wildhash.index import clusters
from wildhash.index._scan import ffi, lib
from wildhash.index.checks import ArgumentError
from wildhash.index.native import LANES, aligned_zeros, check, load, pointer, store

EMPTY_SLOT = 0xFFFF_FFFF
TAG_SIZE = 32


@dataclass(frozen=True)
class Contents:
    """What a file holds, as plain arrays with a row for each code."""

    codes: np.ndarray
    next_id: int
    ids: np.ndarray | None = None  # None if a code's row is its id
    centres: np.ndarray | None = None  # None if the index is flat
    clusters: np.ndarray | None = None
    clustered_at: int = 0  # how many codes there were when the centres were trained


class IndexFile:
    """An index as the C library searches it. It never changes."""

    def __init__(self, handle: Any, path: str | None = None, memory: np.ndarray | None = None) -> None:
        self.handle = ffi.gc(handle, lib.wildhash_close)
        self.path = path
        self._memory = memory
        self._header = header = lib.wh_header_of(handle)
        self.code_size: int = header.code_size
        self.count: int = header.count
        self.next_id: int = header.next_id
        self.cluster_count: int = header.clusters
        self.tag = bytes(header.tag)[: header.tag_size]
        self.size: int = lib.wh_layout_of(header).size

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Maps a file."""
        handle, name = ffi.new("wildhash_index **"), os.fsdecode(path)
        if "\0" in name:
            raise ArgumentError(f"the path {name!r} holds a null character.")
        check(lib.wildhash_open(os.fsencode(path), handle), name)
        return cls(handle[0], name)

    @classmethod
    def from_memory(cls, memory: np.ndarray) -> Self:
        """Reads a file's bytes in place."""
        handle = ffi.new("wildhash_index **")
        check(lib.wildhash_open_memory(pointer("uint8_t", memory), len(memory), handle))
        return cls(handle[0], memory=memory)

    @classmethod
    def build(cls, contents: Contents) -> Self:
        """Lays out a file in memory."""
        codes, centres = contents.codes, contents.centres
        header = ffi.new("wh_header *")
        header.count, header.code_size = codes.shape
        header.next_id, header.clustered_at = contents.next_id, contents.clustered_at
        header.has_ids = centres is not None or contents.ids is not None
        header.blocks = lib.wh_slabs_of(header).blocks
        rows = None
        if centres is not None:
            rows, starts, radii = _arrange(contents, centres)
            header.clusters, header.blocks = len(centres), len(radii)

        layout = lib.wh_layout_of(header)
        memory = aligned_zeros(layout.size)
        ids = memory[layout.ids : layout.codes].view(np.uint32)
        ids[:] = EMPTY_SLOT
        if centres is not None and rows is not None:
            columns, source = pointer("uint32_t", memory[layout.codes :]), pointer("uint8_t", codes)
            lib.wh_store_columns(columns, source, header.code_size, pointer("uint32_t", rows), len(rows))
            store(memory[layout.centres :], centres)
            memory[layout.starts :].view(np.uint32)[: len(starts)] = starts
            memory[layout.radii :].view(np.uint16)[: len(radii)] = radii
            ids[:] = rows if contents.ids is None else np.append(contents.ids, ids[:1]).take(rows, mode="clip")
        else:
            lib.wh_store_planes(header, pointer("uint8_t", memory[layout.codes :]), pointer("uint8_t", codes))
            if contents.ids is not None:
                ids[: len(codes)] = contents.ids
        lib.wh_seal(pointer("uint8_t", memory), header)
        return cls.from_memory(memory)

    def view(self) -> np.ndarray:
        """The whole file, valid while this object lives."""
        return np.frombuffer(ffi.buffer(lib.wh_bytes_of(self.handle), self.size), np.uint8)

    def verify(self) -> None:
        """Tests the checksums that no search has tested yet."""
        check(lib.wildhash_verify(self.handle), self.path)

    def slot_ids(self) -> np.ndarray:
        """The id in each slot. Those of empty slots are not below `next_id`."""
        self.verify()
        if not self._header.has_ids:
            return np.arange(self._header.blocks * LANES, dtype=np.uint32)
        layout = lib.wh_layout_of(self._header)
        return self.view()[layout.ids : layout.codes].view(np.uint32)

    def contents(self, wanted: np.ndarray) -> Contents:
        """A copy of the codes whose ids are set in a mask of `next_id` booleans."""
        file, layout, ids = self.view(), lib.wh_layout_of(self._header), self.slot_ids()
        slots = np.flatnonzero(np.append(wanted, False).take(ids, mode="clip"))
        if not self.cluster_count:
            codes = np.zeros((len(ids), self.code_size), np.uint8)
            lib.wh_load_planes(self._header, pointer("uint8_t", file[layout.codes :]), pointer("uint8_t", codes))
            return Contents(codes.take(slots, axis=0), self.next_id, ids[slots])
        columns = file[layout.codes :].view(np.uint32).reshape(-(-self.code_size // 4), -1)
        codes = np.ascontiguousarray(np.ascontiguousarray(columns.T[slots]).view(np.uint8)[:, : self.code_size])
        centres = load(file[layout.centres : layout.starts], self.code_size).copy()
        starts = file[layout.starts :].view(np.uint32)[: self.cluster_count + 1]
        of_blocks = np.repeat(np.arange(self.cluster_count, dtype=np.uint16), np.diff(starts))
        return Contents(codes, self.next_id, ids[slots], centres, of_blocks[slots // LANES], self._header.clustered_at)

    def save(self, path: Path, tag: bytes) -> None:
        """Writes the file under a tag. A reader, or a power cut, finds the old file or the new one."""
        import tempfile  # slow to import, and a search never gets here

        header = ffi.new("wh_header *", self._header[0])
        header.tag, header.tag_size = tag.ljust(TAG_SIZE, b"\0"), len(tag)
        lib.wh_seal_header(header)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.write(ffi.buffer(header))
                file.write(self.view()[ffi.sizeof("wh_header") :].data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)


def _arrange(contents: Contents, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row for each slot, the first block of each cluster, and each block's radius.

    A cluster starts on a block and lists its farthest codes first, so the part that a search must read is a prefix.
    """
    assert contents.clusters is not None
    radii = clusters.radii(centres, contents.codes, contents.clusters)
    sizes = np.bincount(contents.clusters, minlength=len(centres))
    spare = -sizes % LANES
    # One sort of packed keys (cluster, nearness, row) places the codes, and the empty slots after them.
    keys = np.full(len(radii) + spare.sum(), np.iinfo(np.uint64).max, np.uint64)
    cluster, nearness, row = keys.view(np.uint16)[3::4], keys.view(np.uint16)[2::4], keys.view(np.uint32)[::2]
    cluster[:] = np.concatenate([contents.clusters, np.repeat(np.arange(len(centres), dtype=np.uint16), spare)])
    nearness[: len(radii)] = ~radii
    row[: len(radii)] = np.arange(len(radii), dtype=np.uint32)
    keys.sort()
    return row.copy(), np.append(0, np.cumsum(sizes + spare) // LANES), ~nearness[::LANES]
