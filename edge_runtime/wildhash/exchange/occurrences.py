"""Occurrences with media: a Darwin Core archive, a flat Darwin Core table, or an iNaturalist export."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

from wildhash.errors import WildhashError
from wildhash.exchange.archive import file_inside, read_descriptor
from wildhash.exchange.items import Item, NotAPackage, Package, is_url
from wildhash.places import read_place
from wildhash.tables import NoSuchHeader, at_line, cell, column_key, name_in, read_rows, read_table
from wildhash.times import Time, device_time, is_day_first, offset_between, read_time, read_zone

DESCRIPTOR = "meta.xml"

_LABELS = ("scientific_name", "common_name", "vernacularName", "species_guess")
_MEDIA = ("image_url", "sound_url", "associatedMedia", "path", "file", "filename", "file_path")
_DATES = ("timeobservedat", "observedon", "eventdate")
_MOST_TITLE_ROWS = 30
_NO_COLUMN = -1
_MEDIA_ROW_TYPES = ("Multimedia", "Image")
_LABEL_KEYS, _MEDIA_KEYS = ([column_key(name) for name in names] for names in (_LABELS, _MEDIA))
_READ = {*_LABEL_KEYS, *_MEDIA_KEYS, *_DATES, "eventtime", "year", "month", "day", "id", "occurrenceid"}
_READ |= {"decimallatitude", "decimallongitude", "identifier", "accessuri"}

Row = dict[str, str]


def read_occurrence_table(path: Path) -> Package:
    try:
        day_first = _is_day_first(read_table(path, _LABELS, _MEDIA))
    except NoSuchHeader as error:
        raise NotAPackage(f"{error} So it is not an iNaturalist or Darwin Core table.") from None
    return Package(list(_items(path, read_table(path, _LABELS, _MEDIA), {}, day_first)))


def read_darwin_core(descriptor: Path) -> Package:
    from dwca.descriptors import ArchiveDescriptor

    content = read_descriptor(descriptor)
    if b"rs.tdwg.org/dwc/text" not in content:
        raise NotAPackage(f"{descriptor} does not describe a Darwin Core archive.")
    try:
        archive = ArchiveDescriptor(with_defaults(content))
        media = defaultdict(list)
        for extension in archive.extensions:
            if (extension.type or "").endswith(_MEDIA_ROW_TYPES):
                for _, row in described_rows(descriptor, extension):
                    media[row["id"]].append(cell(row, "accessuri", "identifier"))
        day_first = _is_day_first(described_rows(descriptor, archive.core))
        core = file_inside(descriptor, archive.core.file_location)
        return Package(list(_items(core, described_rows(descriptor, archive.core), media, day_first)))
    except (ElementTree.ParseError, ValueError, TypeError, AttributeError, LookupError, OSError) as error:
        raise WildhashError(f"cannot read the Darwin Core archive of {descriptor}: {error}.") from error


def with_defaults(meta_xml: bytes) -> str:
    """The descriptor with the standard's defaults spelled out, since the reader's own differ."""
    root = ElementTree.fromstring(meta_xml.strip())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    for table in root:
        table.attrib.setdefault("encoding", "UTF-8")
        if table.attrib.setdefault("fieldsTerminatedBy", ",") == ",":
            table.attrib.setdefault("fieldsEnclosedBy", '"')
        if table.tag == "core" and table.find("id") is None:  # Only an archive with extensions needs one.
            ElementTree.SubElement(table, "id", index=str(_NO_COLUMN))
    return ElementTree.tostring(root, "unicode")


def described_rows(descriptor: Path, table: Any, keys: Collection[str] = _READ) -> Iterator[tuple[int, Row]]:
    """Like `read_table`, for these column keys of a table that `meta.xml` describes. "id" is that of the core row."""
    path = file_inside(descriptor, table.file_location)
    # The reader's own rows would stop at an empty line, and pass over bad bytes in silence.
    fields = {column_key(field["term"].rpartition("/")[2]): field for field in table.fields}
    id_index = table.id_index if table.represents_corefile else table.coreid_index
    fields["id"] = {"index": None if id_index == _NO_COLUMN else id_index, "default": None}
    width = max(field["index"] or 0 for field in fields.values()) + 1
    wanted = [(key, field["index"], field["default"] or "") for key, field in fields.items() if key in keys]
    rows = read_rows(path, table.file_encoding, table.fields_terminated_by, table.fields_enclosed_by, width)
    top = list(islice(rows, _MOST_TITLE_ROWS))
    start = table.lines_to_ignore
    for number, (line, cells) in enumerate(top, 1):
        headings = list(map(column_key, cells))
        found = [(key, index) for key, index, _ in wanted if key != "id" and index is not None and key in headings]
        if moved := [cells[headings.index(key)] for key, index in found if headings[index : index + 1] != [key]]:
            raise WildhashError(f"{path}, line {line}: the column '{moved[0]}' is not where {descriptor.name} says.")
        if found:  # the header, perhaps under a title
            start = max(start, number)
            break
    for line, cells in chain(top[start:], rows):
        if len(cells) < width:
            raise WildhashError(
                f"{path}, line {line}: {descriptor.name} says there are {width} cells, "
                f"parted by {table.fields_terminated_by!r}, and this row has {len(cells)}."
            )
        yield line, {key: (index is not None and cells[index]) or default for key, index, default in wanted}


def _is_day_first(rows: Iterable[tuple[int, Row]]) -> bool | None:
    return is_day_first(row[key] for _, row in rows for key in _DATES if key in row)


def _items(
    path: Path, rows: Iterable[tuple[int, Row]], media: dict[str, list[str]], day_first: bool | None
) -> Iterator[Item]:
    for line, row in rows:
        listed = [one for key in _MEDIA_KEYS for one in re.split(r"\||[;,]\s*(?=https?://)", cell(row, key))]
        references = dict.fromkeys(filter(None, map(str.strip, [*media.get(row.get("id", ""), ()), *listed])))
        if not references:
            continue
        with at_line(path, line):
            time = _time(row, day_first)
            place = read_place(cell(row, "latitude", "decimallatitude"), cell(row, "longitude", "decimallongitude"))
        id = cell(row, "occurrenceid", "id", "gbifid") or f"{path.name}:{line}"
        for number, reference in enumerate(references):
            names = (*_names_in_url(reference), "" if number else cell(row, "id", "gbifid"))
            yield Item(reference, id, names, time, name_in(row, *_LABEL_KEYS), place)


def _names_in_url(reference: str) -> tuple[str, ...]:
    """iNaturalist calls every photo medium.jpg or original.jpg, in a folder named by the photo's id."""
    if not is_url(reference):
        return ()
    path = PurePosixPath(reference.partition("?")[0])
    return (path.parent.name,) if path.parent.parent.name == "photos" and path.parent.name.isdigit() else (path.name,)


def _time(row: Row, day_first: bool | None) -> Time | None:
    if observed := cell(row, "timeobservedat"):
        return _on_the_observers_clock(read_time(observed, day_first), row, day_first)
    day = cell(row, "observedon", "eventdate") or "-".join(
        filter(None, (cell(row, x) for x in ("year", "month", "day")))
    )
    # A year, a month or a range of days is valid Darwin Core, and is not a time of capture.
    if re.fullmatch(r"|\d{1,4}(-\d\d?)?(/\d{4}(-\d\d)?)?", day):
        return None
    if span := re.fullmatch(r"(\d{4}-\d\d-\d\d)([^/]*)/(.+)", day):
        if not (span[3].startswith(span[1]) or (span[2] and re.match(r"\d\d:", span[3]))):
            return None
        day = span[1] + span[2]
    time = read_time(day, day_first)
    # Portals pad a bare date with midnight.
    if time.wall.endswith("T00:00:00") and time.offset in (None, "+00:00"):
        time = Time(time.wall[:10])
    if not time.has_clock and (clock := cell(row, "eventtime").partition("/")[0]):
        with suppress(WildhashError):  # The field often holds words, such as "dusk".
            return read_time(f"{time.wall} {clock}")
    return time


def _on_the_observers_clock(time: Time, row: Row, day_first: bool | None) -> Time:
    """iNaturalist gives the time in UTC, and its zones by names of its own. The typed time shows the offset."""
    if time.offset != "+00:00":
        return time
    clock = re.search(r"(?i)(\d\d?):(\d\d)(?::(\d\d))?\s*([ap]m)?", cell(row, "observedonstring"))
    if clock and (day := cell(row, "observedon")):
        hour = int(clock[1]) % 12 + 12 * (clock[4].lower() == "pm") if clock[4] else clock[1]
        local = device_time(f"{read_time(day, day_first).wall[:10]} {hour}:{clock[2]}:{clock[3] or 0}")
        if local and (offset := offset_between(local, time)):
            return time.in_zone(offset)
    with suppress(WildhashError):
        return time.in_zone(read_zone(cell(row, "timezone")))
    return time
