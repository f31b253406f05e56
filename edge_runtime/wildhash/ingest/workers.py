"""Work spread over every core, handed back in order and in batches worth committing."""

import ctypes
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_COMMIT_EVERY_S = 2.0  # the most work that a power cut costs
_COMMIT_EVERY_ITEMS = 2048
_QUEUED_PER_THREAD = 16  # enough to keep the cores busy through a commit on a slow card
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def thread_count() -> int:
    """One thread a core, which both decodes and infers, and one more to cover for whichever waits on the disk."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores + 1


def _return_freed_memory() -> None:
    """Left to itself, glibc has each thread keep as much memory as the largest picture that it has decoded."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 1 << 19)
        mallopt(_M_TRIM_THRESHOLD, 1 << 22)


def run_and_commit(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    commit: Callable[[list[tuple[Item, Result]]], None],
    advance: Callable[[], None],
) -> None:
    """Run `work` on each item in threads. `commit` gets the results in order, those before an interruption too."""
    _return_freed_memory()
    threads = thread_count()
    source = iter(items)
    running: deque[tuple[Item, Future[Result]]] = deque()
    finished: list[tuple[Item, Result]] = []
    deadline = time.monotonic() + _COMMIT_EVERY_S
    pool = ThreadPoolExecutor(threads, "wildhash-add")
    try:
        while True:
            room = threads * _QUEUED_PER_THREAD - len(running)
            running += [(item, pool.submit(work, item)) for item in islice(source, room)]
            if not running:
                return
            item, future = running.popleft()
            finished.append((item, future.result()))
            advance()
            if time.monotonic() > deadline or len(finished) >= _COMMIT_EVERY_ITEMS:
                batch, finished = finished, []
                commit(batch)
                deadline = time.monotonic() + _COMMIT_EVERY_S
    finally:
        pool.shutdown(cancel_futures=True)
        if finished:
            commit(finished)
