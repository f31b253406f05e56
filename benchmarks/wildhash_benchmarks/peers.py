"""Other tools' exact searches. Each `search` takes a batch of queries and gives the k best distances for each."""

from collections.abc import Iterator
from contextlib import contextmanager

import apsw
import faiss
import numpy as np
import sqlite_vec
import usearch.index

import wildhash.index

PACKAGES = ("faiss-cpu", "usearch", "sqlite-vec", "numpy")
_FAISS_LEVELS = {"avx2": faiss.SIMDLevel_AVX2, "portable": faiss.SIMDLevel_NONE}


@contextmanager
def same_instructions(kernel: str) -> Iterator[None]:
    """Uses a kernel. Unless that is the processor's best, FAISS is held to the same instruction set."""
    ours, theirs = wildhash.index.kernel(), faiss.SIMDConfig.get_level()
    wildhash.index.use_kernel(kernel)
    if kernel != wildhash.index.kernels()[0]:
        faiss.SIMDConfig.set_level(_FAISS_LEVELS[kernel])
    try:
        yield
    finally:
        wildhash.index.use_kernel(ours)
        faiss.SIMDConfig.set_level(theirs)


class Faiss:
    """`IndexBinaryFlat`, which selects with a heap or by counting. Either can be the faster."""

    def __init__(self, codes: np.ndarray) -> None:
        self._index = faiss.IndexBinaryFlat(8 * codes.shape[1])
        self._index.add(codes)

    def search(self, queries: np.ndarray, k: int, threads: int, heap: bool) -> np.ndarray:
        faiss.omp_set_num_threads(threads)
        self._index.use_heap = heap  # type: ignore[attr-defined]
        return self._index.search(queries, k)[0]


def usearch_exact(codes: np.ndarray, queries: np.ndarray, k: int, threads: int) -> np.ndarray:
    found = usearch.index.search(codes, queries, k, usearch.index.MetricKind.Hamming, exact=True, threads=threads)
    return found.distances.reshape(len(queries), -1)


class SqliteVec:
    """A `vec0` table of bit vectors, in memory. It searches on one thread."""

    def __init__(self, codes: np.ndarray) -> None:
        self._database = apsw.Connection(":memory:")  # many builds of Python's own sqlite3 cannot load extensions
        self._database.enable_load_extension(True)
        self._database.load_extension(sqlite_vec.loadable_path())
        self._database.execute(f"CREATE VIRTUAL TABLE codes USING vec0(code bit[{8 * codes.shape[1]}])")
        with self._database:
            self._database.executemany("INSERT INTO codes (code) VALUES (vec_bit(?))", zip(map(bytes, codes)))

    def search(self, queries: np.ndarray, k: int) -> np.ndarray:
        sql = "SELECT distance FROM codes WHERE code MATCH vec_bit(?) AND k = ? ORDER BY distance"
        return np.array([self._database.execute(sql, (bytes(query), k)).fetchall() for query in queries])[..., 0]


def read_bytes(codes: np.ndarray) -> np.uint64:
    """Only reads the codes, on one thread: the limit of any scan that reads them all."""
    return np.bitwise_or.reduce(codes.reshape(-1).view(np.uint64))
