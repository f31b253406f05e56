"""Filters applied to columns of facts: those of all observations for a search, a page of files for a listing."""

import json
import os
from collections.abc import Callable, Container, Iterator, Sequence

import numpy as np

from wildhash.catalog.database import Database
from wildhash.catalog.deployments import names_camera
from wildhash.catalog.file_rows import FILES
from wildhash.catalog.filters import Filter
from wildhash.catalog.records import is_within
from wildhash.errors import WildhashError
from wildhash.places import EARTH_RADIUS_KM

FACTS = "moment, length(local_time) > 10, settled_latitude, settled_longitude, origin_id, kind = 'photo'"
FACT_TYPES = {
    "day": "<i4",  # local, from the start of 1970; NO_DAY if unknown
    "second": "<i4",  # of that day; -1 if unknown
    "month": "u1",  # 0 if unknown
    "latitude": "<f4",  # NaN if unknown
    "longitude": "<f4",
    "origin": "<i4",
    "can_burst": "?",
}
NO_DAY = -(2**31)
DAY_S = 86_400

_PAGE = 2000
_FEW_ENDS = 12
_ORIGINS = "origins JOIN folders ON folders.id = origins.folder_id"


def facts_of(rows: np.ndarray, start_s: np.ndarray | float = 0) -> dict[str, np.ndarray]:
    """Columns from float rows of `FACTS`, in which NULL is NaN. A window's moment is `start_s` into its file."""
    moment, has_clock, latitude, longitude, origin, is_photo = rows.T
    dated, has_clock = ~np.isnan(moment), has_clock == 1
    day, second = np.divmod(np.nan_to_num(moment + has_clock * start_s).astype(np.int64), DAY_S)
    month = day.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    columns = [np.where(dated, day, NO_DAY), np.where(has_clock, second, -1), month * dated, latitude, longitude]
    columns += [origin, has_clock & (is_photo == 1)]
    return {name: column.astype(dtype) for (name, dtype), column in zip(FACT_TYPES.items(), columns, strict=True)}


def passing(where: Filter, origins: np.ndarray | None, fact: Callable[[str], np.ndarray], count: int) -> np.ndarray:
    """Which of `count` rows pass. `origins` is from `passing_origins`. What is unknown passes no test of it."""
    mask = np.ones(count, bool)
    if origins is not None:
        mask &= _among(origins, fact("origin"))
    if where.after is not None:
        mask &= _from(where.after, fact)
    if where.before is not None:
        mask &= ~_from(where.before, fact) & (fact("day") != NO_DAY)
    if where.hours:
        (start, end), second = where.hours, fact("second")
        mask &= (
            (second >= start) & (second < end) if start < end else (second >= start) | (second >= 0) & (second < end)
        )
    if where.months:
        month = fact("month")
        mask &= np.logical_or.reduce([month == wanted for wanted in where.months])
    if where.near:
        mask &= _is_near(*where.near, fact("latitude"), fact("longitude"))
    return mask


def _among(passed: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """`passed[ids]`. Comparing with the ends of a few runs of ids is several times quicker than looking each up."""
    ends = np.flatnonzero(np.diff(passed, prepend=False)).tolist()
    if len(ends) > _FEW_ENDS:
        return passed.take(ids, mode="clip")
    mask = np.zeros(len(ids), bool)
    for end in ends:
        mask ^= ids >= end
    return mask


def _from(moment: int, fact: Callable[[str], np.ndarray]) -> np.ndarray:
    day, second = divmod(moment, DAY_S)
    return (fact("day") > day) | (fact("day") == day) & (fact("second") >= second) if second else fact("day") >= day


def _is_near(latitude: float, longitude: float, km: float, latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """By the haversine, in single precision, which is good to a few metres."""
    angle, radians = min(np.pi, km / EARTH_RADIUS_KM), np.pi / 180
    mask = (latitudes >= latitude - angle / radians) & (latitudes <= latitude + angle / radians)
    band = slice(None) if 4 * np.count_nonzero(mask) > len(mask) else np.flatnonzero(mask)
    latitudes, longitudes = latitudes[band], longitudes[band]
    north, east = np.sin((latitudes - latitude) * (radians / 2)), np.sin((longitudes - longitude) * (radians / 2))
    cosines = np.cos(latitudes * radians) * np.float32(np.cos(latitude * radians))
    mask[band] = north * north + cosines * east * east <= np.float32(np.sin(angle / 2) ** 2)
    return mask


def passing_origins(database: Database, where: Filter) -> np.ndarray | None:
    """By origin id, whether it passes the tests that go by origin. None if the filter has no such test."""
    if not (where.kind or where.site or where.under or where.camera or where.card):
        return None
    rows = database.rows(f"SELECT origins.id, kind, site, path, camera, card FROM {_ORIGINS}")
    ids, kinds, sites, folders, cameras, cards = zip(*rows, strict=True) if rows else [()] * 6
    known_sites = {*sites, *(site for (site,) in database.rows("SELECT DISTINCT site FROM deployments"))}
    tests = [
        (where.kind, kinds, set(where.kind)),
        (where.card, cards, set(where.card)),
        (where.site, sites, _named("site", where.site, known_sites, lambda a, b: a.casefold() == b.casefold())),
        (where.camera, cameras, _named("camera", where.camera, set(cameras), names_camera)),
        (where.under, folders, {f for f in set(folders) for top in where.under if is_within(os.fsdecode(f), top)}),
    ]
    passed = np.zeros(max(ids, default=0) + 2, bool)  # The last stands for any id that is not known.
    passed[list(ids)] = np.all([[value in good for value in values] for asked, values, good in tests if asked], axis=0)
    return passed


def _named(noun: str, names: Sequence[str], known: set[str], matches: Callable[[str, str], bool]) -> set[str]:
    """Which of `known` the names stand for. A mistyped name must not pass for a survey that saw nothing."""
    found: set[str] = set()
    for name in names:
        if not (matching := {one for one in known if one and matches(name.strip(), one)}):
            listed = sorted(known - {""})
            choice = ", ".join(listed[:10]) + (", ..." if listed[10:] else "") or "none"
            raise WildhashError(f"the library has no {noun} '{name}'. Its {noun}s are: {choice}.")
        found |= matching
    return found


def select(
    database: Database, columns: str, where: Filter, within: Sequence[str] = (), in_taxon: Container[int] | None = None
) -> Iterator[tuple]:
    """`columns` of each file that passes and, if any are given, is one of `within` or under one. By folder and name.

    `in_taxon` has the ids of the files that pass the filter's taxon.
    """
    if where.taxon and in_taxon is None:
        raise WildhashError("a taxon is only the model's guess, so it cannot choose files to change. Name their paths.")
    origins = passing_origins(database, where)  # outside the generator, so that a bad filter is refused at once
    tops = [os.fsencode(path) for path in within]

    def rows() -> Iterator[tuple]:
        folders = database.rows(f"SELECT path, folder_id, origins.id FROM {_ORIGINS}")
        for path, id in sorted({(path, id) for path, id, origin in folders if origins is None or origins[origin]}):
            is_whole = not within or any(is_within(os.fsdecode(path), top) for top in within)
            names = set() if is_whole else {name for folder, name in map(os.path.split, tops) if folder == path}
            after = (b"", 0)
            while (is_whole or names) and (page := database.rows(first_pass, id, *after)):
                after = page[-1][:2]
                page = page if is_whole else [row for row in page if row[0] in names]
                page = page if in_taxon is None else [row for row in page if row[1] in in_taxon]
                if where and page:
                    facts = facts_of(np.array([row[2:] for row in page], float))
                    ids = [page[at][1] for at in np.flatnonzero(passing(where, origins, facts.__getitem__, len(page)))]
                    yield from database.rows(second_pass, json.dumps(ids))
                else:
                    yield from (row[2:] for row in page)

    # With a filter, only the files that pass it are read in full.
    first_pass = f"""SELECT name, files.id, {FACTS if where else columns} FROM {FILES}
                     WHERE folder_id = ? AND (name, files.id) > (?, ?) ORDER BY name, files.id LIMIT {_PAGE}"""
    second_pass = f"""SELECT {columns} FROM {FILES}
                      WHERE files.id IN (SELECT value FROM json_each(?)) ORDER BY name, files.id"""
    return rows()
