"""`Library`: the one door to adding and searching, for Python code and front ends alike."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from wildhash.catalog import Catalog, Listing, Pin
from wildhash.errors import WildhashError
from wildhash.home import home
from wildhash.ingest.report import AddReport, Problem, Reporter
from wildhash.model import Bundle, Progress, find_bundle
from wildhash.search import Hit, Query, Searcher, clean_text, encode_photo, encode_text

__all__ = ["AddReport", "Hit", "Library", "Listing", "Problem", "Query"]

PathLike = str | os.PathLike[str]


class Library:
    """A folder of indexed observations, which the first `add` creates. Threads may share one.

    `folder` defaults to `WILDHASH_LIBRARY`, then to the user's data folder. `model` is a bundle, or its name or
    folder; it defaults to `WILDHASH_MODEL`, then to the one that the library is pinned to. `progress` is called with
    a label, the work done and the work in all (0 while unknown) during anything long.
    """

    def __init__(
        self, folder: PathLike | None = None, model: PathLike | Bundle | None = None, progress: Progress | None = None
    ) -> None:
        self.folder = Path(folder or os.environ.get("WILDHASH_LIBRARY") or home() / "library").expanduser().absolute()
        self._model = model or os.environ.get("WILDHASH_MODEL") or None
        self._progress = progress
        self._opening = threading.Lock()
        self._bundle: Bundle | None = None
        self._reader: tuple[Catalog, Searcher] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the catalog and the towers. A bundle passed in as an object is left to its owner."""
        with self._opening:
            if self._reader:
                self._reader[0].close()
            if self._bundle and self._bundle is not self._model:
                self._bundle.close()
            self._reader = self._bundle = None

    def add(
        self,
        *paths: PathLike | Iterable[PathLike],
        reencode: bool = False,
        without_missing: bool = False,
        on_problem: Callable[[Problem], None] | None = None,
    ) -> AddReport:
        """Index the photos in these files and folders. It commits as it goes, and skips what the library has.

        `reencode` first moves the library to `model`, or to the default bundle. That waits for offline photos
        unless `without_missing`. `on_problem` hears of each unreadable file at once; the report lists them too.
        """
        # Imported here, since they bring in Pillow and a search should not wait for it.
        from wildhash.ingest.add import add
        from wildhash.ingest.lock import sole_writer
        from wildhash.ingest.reencode import reencode as reencode_catalog
        from wildhash.ingest.walk import real_paths

        roots = real_paths([one for path in paths for one in ([path] if isinstance(path, str | os.PathLike) else path)])
        if not roots:
            if not reencode:
                raise WildhashError("there is nothing to add. Name a folder or a file.")
            self._open()  # Re-encoding alone never creates a library.
        reporter = Reporter(self._progress, on_problem)
        with sole_writer(self.folder, reporter.progress), Catalog(self.folder, create=True) as catalog:
            if catalog.pinned() is None:
                catalog.pin(Pin.of(self._use(self._named_bundle())))
            elif reencode or (self._model and not catalog.extent().rows):  # An empty library can change freely.
                begun = catalog.pinned("next")
                target = self._bundle_for(begun.pin) if begun and not self._model else self._use(self._named_bundle())
                reencode_catalog(catalog, target, roots, reporter, without_missing)
            add(catalog, self._bundle_for(catalog.vectors.pin), roots, reporter)
            Searcher(catalog).save_index()
        return reporter.report

    def search(self, query: str | Query | None = None, k: int = 10, *, like: PathLike | None = None) -> list[Hit]:
        """The k observations closest to a text, to the photo `like`, or to a query from `encode`. Best first."""
        if k < 1:
            raise WildhashError(f"k is {k}. Ask for one hit or more.")
        if not isinstance(query, Query):
            query = self.encode(query, like=like)
        return self._open()[1].search(query, k)

    def encode(self, text: str | None = None, *, like: PathLike | None = None) -> Query:
        """Encode a text, or the photo `like`, with this library's bundle."""
        if like is None:
            text = clean_text(text or "")
            return encode_text(self._bundle_for(self._open()[0].vectors.pin), text)
        if text is not None:
            raise WildhashError("the query is both a text and an example photo. Give one of them.")
        return encode_photo(self._bundle_for(self._open()[0].vectors.pin), like)

    def list(self) -> Iterator[Listing]:
        """Every file, by path, whether or not it is there now."""
        return map(Listing.of, self._open()[0].files())

    def info(self) -> dict[str, Any]:
        """What the library holds, and which bundle it is pinned to. It needs no bundle to be installed."""
        catalog = self._open()[0]
        with catalog.database.transaction():
            pin, extent, begun = catalog.vectors.pin, catalog.extent(), catalog.pinned("next")
            files, waiting = catalog.count_files()
            return {
                "library": self.folder,
                "files": files,
                "observations": extent.rows - extent.removals,
                "waiting": waiting,
                "bytes": catalog.bytes_on_disk(),
                "model": pin.name,
                "code_id": pin.code_id,
                "bits": pin.bits,
                "dimensions": len(pin.centre),
                "reencoding_to": begun.pin.name if begun else None,
            }

    def _open(self) -> tuple[Catalog, Searcher]:
        with self._opening:
            if self._reader is None:
                catalog = Catalog(self.folder)
                self._reader = catalog, Searcher(catalog)
            return self._reader

    def _use(self, bundle: Bundle) -> Bundle:
        """Keep one bundle loaded, so that its towers stay warm."""
        with self._opening:
            if self._bundle is None or self._bundle.code_id != bundle.code_id:
                self._bundle = bundle
            return self._bundle

    def _named_bundle(self, code_id: str | None = None) -> Bundle:
        if isinstance(self._model, Bundle):
            return self._model
        return find_bundle(self._model, code_id=code_id, progress=self._progress)

    def _bundle_for(self, pin: Pin) -> Bundle:
        """The bundle that made the library's vectors. Codes from any other would be noise."""
        if self._bundle and self._bundle.code_id == pin.code_id:
            return self._bundle
        if not self._model:
            with suppress(WildhashError):
                if (bundle := Bundle(Path(pin.folder))).code_id == pin.code_id:
                    return self._use(bundle)
        pinned = f"this library is pinned to the bundle '{pin.name}' ({pin.code_id[:8]})"
        try:
            bundle = self._named_bundle(pin.code_id)
        except WildhashError as error:
            raise WildhashError(str(error) if self._model else f"{pinned}: {error}") from error
        if bundle.code_id != pin.code_id:
            raise WildhashError(
                f"{pinned}, not '{bundle.name}' ({bundle.code_id[:8]}). "
                f"Leave out --model, or move the library with: wildhash add --reencode --model {bundle.folder}"
            )
        return self._use(bundle)
