"""Which bundle a library uses: the one that made its vectors, since codes from any other would be noise."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from wildhash.catalog import Pin
from wildhash.errors import WildhashError
from wildhash.model import Bundle, Progress, find_bundle


class Bundles:
    """Finds bundles for one library, and keeps the last one loaded so that its towers stay warm."""

    def __init__(self, model: str | os.PathLike[str] | Bundle | None, progress: Progress | None) -> None:
        self.model = model
        self._progress = progress
        self._turn = threading.Lock()
        self._bundle: Bundle | None = None

    def close(self) -> None:
        """Free the towers. A bundle that was passed in as an object is left to its owner."""
        with self._turn:
            if self._bundle and self._bundle is not self.model:
                self._bundle.close()
            self._bundle = None

    def chosen(self) -> Bundle:
        """The one that was named, or else the default."""
        return self._use(self._named())

    def pinned(self, pin: Pin) -> Bundle:
        if (bundle := self._bundle) and bundle.code_id == pin.code_id:
            return bundle
        if not self.model:
            with suppress(WildhashError):
                if (bundle := Bundle(Path(pin.folder))).code_id == pin.code_id:
                    return self._use(bundle)
        pinned = f"this library is pinned to the bundle '{pin.name}' ({pin.code_id[:8]})"
        try:
            bundle = self._named(pin.code_id)
        except WildhashError as error:
            raise WildhashError(str(error) if self.model else f"{pinned}: {error}") from error
        if bundle.code_id != pin.code_id:
            raise WildhashError(
                f"{pinned}, not '{bundle.name}' ({bundle.code_id[:8]}). "
                f"Leave out --model, or move the library with: wildhash add --reencode --model {bundle.folder}"
            )
        return self._use(bundle)

    def _use(self, bundle: Bundle) -> Bundle:
        with self._turn:
            if self._bundle is None or self._bundle.code_id != bundle.code_id:
                self._bundle = bundle
            return self._bundle

    def _named(self, code_id: str | None = None) -> Bundle:
        if isinstance(self.model, Bundle):
            return self.model
        return find_bundle(self.model, code_id=code_id, progress=self._progress)
