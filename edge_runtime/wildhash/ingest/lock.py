"""One writer to a library at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wildhash.catalog.database import storage_errors
from wildhash.model import Progress


@contextmanager
def sole_writer(folder: Path, progress: Progress) -> Iterator[None]:
    """Create the library's folder and wait for any other writer. The system frees the lock of one that dies."""
    lock = FileLock(folder / "add.lock")
    with storage_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress("Waiting for another add to finish", 0, 0)
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
