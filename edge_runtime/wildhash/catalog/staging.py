"""A second set of vectors, filled beside the current one and swapped in by a single commit."""

from collections.abc import Iterator

import numpy as np

from wildhash.catalog.catalog import Catalog, Observation
from wildhash.catalog.database import storage_errors
from wildhash.catalog.records import Pin

_PAGE = 2048
_UNSTAGED = "NOT EXISTS (SELECT 1 FROM staged WHERE observation_id = observations.id)"


class Staging:
    """Vectors from another bundle, under the same observation ids. It resumes earlier work for that bundle."""

    def __init__(self, catalog: Catalog, pin: Pin) -> None:
        self._catalog = catalog
        self._database = catalog.database
        earlier = catalog.pinned("next")
        if earlier is None or (earlier.pin.code_id, earlier.pin.codes_only) != (pin.code_id, pin.codes_only):
            self.abandon(catalog)
            catalog.pin(pin, "next")
        vectors = catalog.pinned("next")
        assert vectors is not None
        self.vectors = vectors

    @staticmethod
    def abandon(catalog: Catalog) -> None:
        """Throw away a re-encoding that was begun, if any."""
        _delete_old(catalog)
        with catalog.database.transaction(write=True) as connection:
            connection.execute("UPDATE pins SET role = 'old' WHERE role = 'next'")
            connection.execute("DELETE FROM staged")
        _delete_old(catalog)

    def count_remaining(self) -> int:
        return int(self._database.rows(f"SELECT count(*) FROM observations WHERE {_UNSTAGED}")[0][0])

    def remaining(self) -> Iterator[list[Observation]]:
        """Pages of the observations that have no new vectors yet."""
        after = -1
        condition = f"observations.id > ? AND {_UNSTAGED} ORDER BY observations.id LIMIT {_PAGE}"
        while page := self._catalog.observations_where(condition, after):
            yield page
            after = page[-1].id

    def put(self, ids: np.ndarray, embeddings: np.ndarray | None, codes: np.ndarray) -> None:
        """Store new vectors durably."""
        with self._database.transaction(write=True) as connection:
            self.vectors.write(ids, embeddings, codes)
            connection.executemany("INSERT INTO staged VALUES (?)", ids[:, None].tolist())

    def switch(self) -> None:
        """Make the new vectors current. Files with none stay in the catalog, and wait to be encoded."""
        _delete_old(self._catalog)
        with self._database.transaction(write=True) as connection:
            for file in self.vectors.row_files:
                file.extend_to(self._catalog.extent().rows)
            connection.execute(f"DELETE FROM observations WHERE {_UNSTAGED}")
            connection.execute("DELETE FROM staged")
            if self.vectors.pin.codes_only:
                connection.execute("DELETE FROM thumbnails")
            connection.execute("UPDATE pins SET role = 'old' WHERE role = 'current'")
            connection.execute("UPDATE pins SET role = 'current' WHERE role = 'next'")
        _delete_old(self._catalog)


def _delete_old(catalog: Catalog) -> None:
    if old := catalog.pinned("old"):
        with storage_errors(catalog.folder):
            old.delete()
        with catalog.database.transaction(write=True) as connection:
            connection.execute("DELETE FROM pins WHERE role = 'old'")
