"""When and where a photo was taken, from its standard EXIF tags."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

# The plain DateTime tag is left out: editors rewrite it.
_TIME_TAGS = [(Base.DateTimeOriginal, Base.OffsetTimeOriginal), (Base.DateTimeDigitized, Base.OffsetTimeDigitized)]
_TIME = re.compile(r"\s*(\d{4})[:/.-](\d\d?)[:/.-](\d\d?)[ T:]+(\d\d?):(\d\d?)(?::(\d\d?))?")
_OFFSET = re.compile(r"\s*([+-])(0\d|1[0-4]):?([0-5]\d)")


class Capture(NamedTuple):
    """What the file says of its capture. None means that it does not say."""

    captured_at: str | None = None  # the device's wall time, ISO 8601, with no offset
    utc_offset: str | None = None  # such as "-05:00"
    latitude: float | None = None
    longitude: float | None = None


def read_capture(exif: Image.Exif) -> Capture:
    """The time and place in `exif`. A broken part is unknown and does not spoil the other."""
    # Some cameras put the time in the first directory rather than the Exif one.
    tags = _directory(exif, IFD.Exif) | {tag: exif[tag] for tag, _ in _TIME_TAGS if tag in exif}
    return Capture(*_time(tags), *_place(_directory(exif, IFD.GPSInfo)))


def _directory(exif: Image.Exif, tag: int) -> dict[int, Any]:
    try:
        return exif.get_ifd(tag)
    except Exception:  # Pillow's tag parser raises a dozen types on damaged input.
        return {}


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _time(tags: Mapping[int, Any]) -> tuple[str | None, str | None]:
    for time_tag, offset_tag in _TIME_TAGS:
        if not (match := _TIME.match(_text(tags.get(time_tag)))):
            continue
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups())
        try:
            moment = datetime(year, month, day, hour, minute, second)
        except ValueError:  # An unset clock writes zeros.
            continue
        offset = _OFFSET.match(_text(tags.get(offset_tag)))
        return moment.isoformat(), "{}{}:{}".format(*offset.groups()) if offset else None
    return None, None


def _place(gps: Mapping[int, Any]) -> tuple[float | None, float | None]:
    try:
        latitude = _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef], "NS")
        longitude = _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef], "EW")
    except (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError):
        return None, None
    # A receiver with no fix writes 0, 0 or marks the reading void. NaN fails the range check.
    no_fix = latitude == longitude == 0 or _text(gps.get(GPS.GPSStatus)).startswith("V")
    if no_fix or not (abs(latitude) <= 90 and abs(longitude) <= 180):
        return None, None
    return latitude, longitude


def _degrees(parts: Any, reference: object, hemispheres: str) -> float:
    sign = dict(zip(hemispheres, (1, -1), strict=True))[_text(reference).strip()[:1].upper()]
    parts = parts if isinstance(parts, tuple) else (parts,)
    # Cameras that give decimal minutes write 0/0 for the seconds.
    known = [0 if place == 2 and not part.denominator else float(part) for place, part in enumerate(parts[:3])]
    return round(sign * abs(sum(part / 60**place for place, part in enumerate(known))), 7)
