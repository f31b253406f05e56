"""Exact nearest-neighbour search over packed binary codes."""

import os
import zipfile
from pathlib import Path

import numpy as np

from wildhash.errors import WildhashError


class IndexFileError(WildhashError):
    """An index file is missing, cut short or damaged. Build the index again from its codes."""


class HammingIndex:
    """Codes, searchable by Hamming distance. A code's id is its position in the order of adding."""

    def __init__(self, codes: np.ndarray) -> None:
        self._codes = np.array(codes, np.uint8)
        self._live = np.ones(len(codes), bool)
        self.bits = 8 * codes.shape[1]
        self.tag = b""

    def __len__(self) -> int:
        return int(self._live.sum())

    @property
    def next_id(self) -> int:
        return len(self._codes)

    def add(self, codes: np.ndarray) -> None:
        self._codes = np.concatenate([self._codes, codes])
        self._live = np.concatenate([self._live, np.ones(len(codes), bool)])

    def remove(self, ids: np.ndarray) -> None:
        self._live[np.asarray(ids, np.int64)] = False

    def _candidates(self, allowed: np.ndarray | None) -> np.ndarray:
        if allowed is None:
            return np.flatnonzero(self._live)
        return np.flatnonzero(self._live & np.unpackbits(allowed, count=self.next_id, bitorder="little").view(bool))

    def search(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None = None, threads: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        ids = self._candidates(allowed)
        distances = np.bitwise_count(queries[:, None] ^ self._codes[ids]).sum(-1, dtype=np.int32)
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(distances, order, 1), ids[order]

    def shortlist(self, logits: np.ndarray, n: int, allowed: np.ndarray | None = None) -> np.ndarray:
        ids = self._candidates(allowed)
        return ids[np.argsort(-(np.unpackbits(self._codes[ids], axis=1) @ logits), kind="stable")[:n]]

    def save(self, path: str | os.PathLike[str], tag: bytes = b"") -> None:
        draft = Path(f"{path}.{os.getpid()}.tmp")
        with draft.open("wb") as file:
            np.savez(file, codes=self._codes, live=self._live, tag=np.frombuffer(tag, np.uint8))
        draft.replace(path)
        self.tag = tag

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "HammingIndex":
        try:
            with np.load(path) as saved:
                index = cls(saved["codes"])
                index._live, index.tag = saved["live"], saved["tag"].tobytes()
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
            raise IndexFileError(f"cannot open the index {path}: {error}. Build it again.") from error
        return index
