"""A library of synthetic observations, each with a time and a place, and filters to search it with."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from wildhash.catalog import Catalog, Content, FileRecord, Filter, Stamp
from wildhash.model import pack
from wildhash.places import EARTH_RADIUS_KM
from wildhash_benchmarks.material import Material

CAMERAS = 200  # in a line from south to north
_SPACING = 0.1  # degrees of latitude between two
_RANGE = 40  # neighbouring cameras that see one pseudo-species
_START, _SECONDS = np.datetime64("2022-01-01T00:00:00"), 2 * 365 * 86_400
_CHUNK = 50_000


@dataclass(frozen=True)
class Survey:
    """When and where each observation was made.

    A pseudo-species keeps to a range, so a filter by place may shut out a query's nearest clusters, as in real data.
    """

    times: np.ndarray
    cameras: np.ndarray

    @classmethod
    def of(cls, kinds: np.ndarray) -> Self:
        random = np.random.default_rng(2)
        cameras = (kinds + random.integers(_RANGE, size=len(kinds))) % CAMERAS
        return cls(_START + random.integers(_SECONDS, size=len(kinds)), cameras)

    def write(self, folder: Path, material: Material, embeddings: np.ndarray) -> None:
        """Makes the library, through the catalog as `add` does. Its files do not exist."""
        with Catalog(folder, create=True) as catalog:
            catalog.pin(material.pin)
            for first in range(0, len(embeddings), _CHUNK):
                some = slice(first, first + _CHUNK)
                files = list(self._files(folder, some))
                catalog.append(files, embeddings[some], pack(material.head(embeddings[some])))

    def filters(self, count: int) -> dict[str, list[tuple[Filter, np.ndarray | None]]]:
        """For each sort of filter, `count` of them, each with the mask of what passes. They differ from one another."""
        hours = self.times.astype("datetime64[h]").astype(np.int64) % 24
        days = self.times.astype("datetime64[D]")
        reach = 10  # cameras on each side
        km = np.radians((reach + 0.5) * _SPACING) * EARTH_RADIUS_KM
        cameras = np.linspace(reach, CAMERAS - 1 - reach, count).astype(int).tolist()
        firsts = days.min() + 5 * np.arange(count)
        nights = [(Filter(hours=f"{h}-{(h + 6) % 24}"), (hours - h) % 24 < 6) for h in range(24)]
        return {
            "none": [(Filter(), None)] * count,
            "a year": [(Filter(after=str(d), before=str(d + 365)), (days >= d) & (days < d + 365)) for d in firsts],
            "six hours": [nights[number % 24] for number in range(count)],
            "a region": [(Filter(near=(c * _SPACING, 20, km)), abs(self.cameras - c) <= reach) for c in cameras],
            "a camera": [(Filter(camera=_camera(c)), self.cameras == c) for c in cameras],
        }

    def _files(self, folder: Path, some: slice) -> Iterator[FileRecord]:
        times, cameras = self.times[some].astype(str).tolist(), self.cameras[some].tolist()
        for id, (time, camera) in enumerate(zip(times, cameras, strict=True), some.start):
            name, place = _camera(camera), {"latitude": camera * _SPACING, "longitude": 20}
            content = Content(id.to_bytes(16, "big"), captured_at=time, camera=name, **place)  # type: ignore[arg-type]
            yield FileRecord(f"{folder}/{name}/{id:09}.jpg", Stamp(0, 0, 0), content)


def _camera(number: int) -> str:
    return f"trap{number:03}"
