"""`HammingIndex` beside its peers, on random and on synthetic codes."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from wildhash.cli.output import Row
from wildhash.errors import WildhashError
from wildhash.index import HammingIndex, kernels
from wildhash.model import pack
from wildhash_benchmarks import hardware, peers, synthetic
from wildhash_benchmarks.floats import float_scan
from wildhash_benchmarks.material import Material
from wildhash_benchmarks.timing import Timing, race

KS = (50, 1000)
BATCH = 64
OTHERS = ("read", "usearch", "sqlite-vec", "float32")

Queries = Mapping[str, Sequence[np.ndarray]]  # batches, by kind


@dataclass
class CodeBenchmark:
    """Gathers a row for each search, with times in ms a query, and a row for each index built.

    `floats` stands in for the codes' embeddings. The slowest peers run only up to its size.
    """

    floats: np.ndarray
    kernels: Sequence[str]
    seconds: float
    announce: Callable[[str], None]

    def run(self, material: Material, largest: int, kinds: Collection[str]) -> tuple[list[Row], list[Row]]:
        random = synthetic.random_codes(2 * BATCH, seed=1)
        one, many = {"one": list(random[:32, None])}, {f"batch of {BATCH}": np.split(random, 2)}
        texts = {  # A group's name has a row of logits for each part of the group.
            kind: pack(np.stack([np.atleast_2d(query.logits)[0] for query in some]))
            for kind, some in material.queries.items()
        }
        each = {kind: list(codes[:, None]) for kind, codes in texts.items()}
        together = np.concatenate(list(texts.values()))
        mixed = {f"batch of {BATCH}": [np.resize(together, (BATCH, together.shape[1]))]}
        codes = cache(partial(synthetic.codes, material, largest))
        works: list[tuple[str, Callable[[], np.ndarray], Queries]] = [
            ("random", partial(synthetic.random_codes, largest // 100), one),
            ("random", partial(synthetic.random_codes, largest // 10), many),
            ("random", partial(synthetic.random_codes, largest), one),
            ("synthetic", lambda: codes()[: largest // 10], each | mixed),
            ("synthetic", codes, each),
        ]
        works = [work for work in works if work[0] in kinds]
        builds: list[Row] = []
        searches = [row for kind, make, queries in works for row in self._measure(kind, make(), queries, builds)]
        return searches, builds

    def _measure(self, kind: str, codes: np.ndarray, queries: Queries, builds: list[Row]) -> Iterator[Row]:
        name = f"{len(codes):,} {kind}"
        self.announce(f"Searching {name} codes")
        began = time.perf_counter()
        index = HammingIndex(codes)
        seconds, size = time.perf_counter() - began, index.nbytes / len(codes)
        builds.append({"codes": name, "clusters": index.clusters, "seconds": seconds, "bytes_a_code": size})

        faiss = peers.Faiss(codes)
        # The slowest peers take the same time whatever the codes, so they meet only the random ones.
        sqlite = peers.SqliteVec(codes) if kind == "random" and len(codes) <= len(self.floats) else None
        for kernel, label, k, threads in product(self.kernels, queries, KS, sorted({1, hardware.cores()})):
            batches = queries[label]
            # FAISS can be slower on all its threads than on one, and is not made to use them.
            settings = {
                f"FAISS (threads={used}, use_heap={heap})": partial(faiss.search, k=k, threads=used, heap=heap)
                for used, heap in product({1, threads}, (True, False))
            }
            contenders = {"wildhash": partial(_distances, index, k=k, threads=threads), **settings}
            if kind == "random" and kernel == kernels()[0]:
                contenders |= self._others(codes, sqlite, len(batches[0]), k, threads)
            with peers.same_instructions(kernel):
                timings = race(contenders, batches, self.seconds, thorough=["wildhash"])
            _check_distances(timings, f"{name} codes, k = {k}")
            times = {who: 1000 * timing.seconds / len(timing.results[0]) for who, timing in timings.items()}
            work = {"codes": name, "queries": label, "k": k, "threads": threads, "kernel": kernel}
            faiss_time = min(times[setting] for setting in settings)
            main = {"wildhash": times["wildhash"], "FAISS": faiss_time, "ratio": faiss_time / times["wildhash"]}
            yield work | main | {other: times.get(other) for other in OTHERS}

    def _others(
        self, codes: np.ndarray, sqlite: peers.SqliteVec | None, batch: int, k: int, threads: int
    ) -> dict[str, Any]:
        """Each runs only in the rows whose thread count it has."""
        # usearch holds every distance of a batch at once, which for a whole batch is a gigabyte.
        others: dict[str, Any] = {"usearch": lambda queries: peers.usearch_exact(codes, queries[:8], k, threads)}
        if threads == 1 and batch == 1:
            others["read"] = lambda _: [peers.read_bytes(codes)]
        if threads == 1 and sqlite:  # It has no batches, so one query's time stands for all.
            others["sqlite-vec"] = lambda queries: sqlite.search(queries[:1], k)
        if threads == hardware.cores() and len(codes) <= len(self.floats):
            others["float32"] = lambda _: float_scan(self.floats[: len(codes)], self.floats[:batch], k)
        return others


def _distances(index: HammingIndex, queries: np.ndarray, k: int, threads: int) -> np.ndarray:
    return index.search(queries, k, threads=threads)[0]


def _check_distances(timings: dict[str, Timing], work: str) -> None:
    for peer in timings.keys() - {"read", "float32"}:
        for ours, theirs in zip(timings["wildhash"].results, timings[peer].results, strict=False):
            if not np.array_equal(ours[: len(theirs)], theirs):
                raise WildhashError(f"wildhash and {peer} found different distances in {work}.")
