"""A table that gives folders a site, a position, a time zone and dates."""

from pathlib import Path
from typing import NamedTuple

from wildhash.errors import WildhashError
from wildhash.places import Place, read_place
from wildhash.tables import at_line, cell, column_key, name_in, read_table
from wildhash.times import is_day_first, read_time, read_zone

_HEADINGS = {
    "site": ("site", "site_name", "station", "locationName", "location", "site_id", "name"),
    "folder": ("folder", "path", "directory"),
    "latitude": ("latitude", "lat", "decimalLatitude"),
    "longitude": ("longitude", "lon", "long", "lng", "decimalLongitude"),
    "zone": ("time_zone", "tz", "zone", "utc_offset"),
    "start": ("start", "start_date", "from", "deploymentStart", "setup_date"),
    "end": ("end", "end_date", "to", "until", "deploymentEnd", "retrieval_date"),
    "camera": ("camera_serial", "serial", "serial_number"),
    "card": ("card",),
    "deployment": ("deployment", "deploymentID"),
}
_KEYS = {field: [column_key(heading) for heading in headings] for field, headings in _HEADINGS.items()}


class SiteRow(NamedTuple):
    line: int
    site: str
    code: str
    folder: str  # as written
    place: Place
    zone: str | None
    start: str | None  # the site's wall time, like `end`
    end: str | None
    camera: str | None
    card: int | None


def read_sites(path: Path) -> tuple[list[SiteRow], list[str]]:
    """The rows, and the keys of the columns that mean nothing here."""
    # A title may well be "Site", so the header needs a second heading.
    others = [heading for field, headings in _HEADINGS.items() if field != "site" for heading in headings]
    table = list(read_table(path, _HEADINGS["site"], others))
    if not table:
        raise WildhashError(f"{path} has no rows under its header.")
    rows = [(line, {field: cell(row, *keys) for field, keys in _KEYS.items()}) for line, row in table]
    day_first = is_day_first(row[field] for _, row in rows for field in ("start", "end"))
    found = []
    for line, row in rows:
        with at_line(path, line):
            found.append(_site_row(line, row, day_first))
    return found, [key for key in table[0][1] if key and not any(key in keys for keys in _KEYS.values())]


def _site_row(line: int, row: dict[str, str], day_first: bool | None) -> SiteRow:
    if not (site := name_in(row, "site")):
        raise WildhashError("the site has no name.")
    if row["card"] and not (row["card"].isdecimal() and len(row["card"]) < 10):
        raise WildhashError(f"the card '{row['card']}' is not one of the numbers that `wildhash list` shows.")
    zone = read_zone(row["zone"]) if row["zone"] else None
    times = [read_time(row[field], day_first) if row[field] else None for field in ("start", "end")]
    # A spreadsheet adds midnight to a bare date.
    start, end = (time and (time.in_zone(zone) if zone else time).wall.removesuffix("T00:00:00") for time in times)
    if start and end and start[: len(end)] > end:
        raise WildhashError(f"it ends ({end}) before it starts ({start}).")
    code = row["deployment"] or (f"{site} {start[:10]}" if start else site)
    place, card = read_place(row["latitude"], row["longitude"]), int(row["card"]) if row["card"] else None
    return SiteRow(line, site, code, row["folder"] or site, place, zone, start, end, row["camera"] or None, card)
