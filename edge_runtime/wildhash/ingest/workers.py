"""Work spread over every core, handed back in order and in batches worth committing."""

import ctypes
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Commit = Callable[[list[tuple[Any, Any]]], None]  # takes items with their results
Advance = Callable[[], None]

_COMMIT_EVERY_S = 2.0  # the most work that a power cut costs
_COMMIT_EVERY_ITEMS = 2048
_QUEUED_PER_THREAD = 16  # enough to keep the cores busy through a commit on a slow card
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def thread_count() -> int:
    """One thread a core, which both decodes and infers, and one more to cover for whichever waits on the disk."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores + 1


def return_freed_memory() -> None:
    """Left to itself, glibc has each thread keep as much memory as the largest picture that it has decoded."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 1 << 19)
        mallopt(_M_TRIM_THRESHOLD, 1 << 22)


def run_and_commit(work: Callable[[Item], Result], items: Iterable[Item], commit: Commit, advance: Advance) -> None:
    """Run `work` on each item in threads, and commit the results."""
    commit_in_batches(in_threads(work, items), commit, advance)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[tuple[Item, Result], None, None]:
    return_freed_memory()
    threads = thread_count()
    pool = ThreadPoolExecutor(threads, "wildhash-add")
    try:
        for item, future in started(lambda one: pool.submit(work, one), items, lambda: threads * _QUEUED_PER_THREAD):
            yield item, future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def started(
    start: Callable[[Item], Result], items: Iterable[Item], ahead: Callable[[], int]
) -> Iterator[tuple[Item, Result]]:
    """Each item with its future, in order. `ahead` says how many to keep started."""
    source = iter(items)
    running: deque[tuple[Item, Result]] = deque()
    while True:
        running += [(item, start(item)) for item in islice(source, max(0, ahead() - len(running)))]
        if not running:
            return
        yield running.popleft()


def commit_in_batches(results: Generator[Any, None, None], commit: Commit, advance: Advance) -> None:
    """`commit` gets the results in order, those before an interruption too."""
    finished: list[Any] = []
    deadline = time.monotonic() + _COMMIT_EVERY_S
    try:
        for result in results:
            finished.append(result)
            advance()
            if time.monotonic() > deadline or len(finished) >= _COMMIT_EVERY_ITEMS:
                batch, finished = finished, []
                commit(batch)
                deadline = time.monotonic() + _COMMIT_EVERY_S
    finally:
        results.close()
        if finished:
            commit(finished)
