"""A photo's capture, from its EXIF tags, its maker note and its XMP."""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from wildhash.media.capture import Capture, camera_name
from wildhash.places import NOWHERE, Place, device_place
from wildhash.times import Time, device_offset, device_time

# The plain DateTime tag and XMP's ModifyDate are left out: editors rewrite them.
_TIME_TAGS = [(Base.DateTimeOriginal, Base.OffsetTimeOriginal), (Base.DateTimeDigitized, Base.OffsetTimeDigitized)]
_XMP_TIME = re.compile(r"""exif:DateTimeOriginal(?:=["']|>)([^"'<]+)""")
_XMP_DEGREES = r"""exif:GPS{}(?:=["']|>)(\d+),(\d+(?:\.\d+)?)(?:,(\d+(?:\.\d+)?))?([NSEW])"""

# Reconyx notes by their first bytes: where the time is, its layout and the order of its parts, and the serial number.
_RECONYX = {
    b"\x01\xf1": (0x16, "<6H", "{5}-{3}-{4} {2}:{1}:{0}", slice(0x2A, 0x48), "utf-16-le"),
    b"RECONYXUF": (0x3B, "<5BH", "{5}-{4}-{3} {2}:{1}:{0}", slice(0x4B, 0x5A), "latin-1"),
    # HyperFire 2 firmware varies in the order of day and month, but always fills the standard tag.
    b"RECONYXH2": (0, "", "", slice(0x7E, 0x9C), "utf-16-le"),
}


def read_capture(exif: Image.Exif, xmp: bytes | str = b"") -> Capture:
    """The time, place and camera in a photo's tags. A broken part is unknown and does not spoil the others."""
    # Some cameras put the time in the first directory rather than the Exif one.
    tags = _directory(exif, IFD.Exif) | {tag: exif[tag] for tag, _ in _TIME_TAGS if tag in exif}
    note_time, note_serial = _reconyx(tags.get(Base.MakerNote))
    make, model = _text(exif.get(Base.Make)), _text(exif.get(Base.Model))
    camera = camera_name(
        make or (note_serial and "RECONYX"), model, _text(tags.get(Base.BodySerialNumber)) or note_serial
    )
    capture = Capture.of("EXIF", _time(tags), _place(_directory(exif, IFD.GPSInfo)), camera)
    return capture.completed(Capture.of("maker note", note_time), _from_xmp(_text(xmp)))


def _directory(exif: Image.Exif, tag: int) -> dict[int, Any]:
    try:
        return exif.get_ifd(tag)
    except Exception:  # Pillow's tag parser raises a dozen types on damaged input.
        return {}


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value or "")


def _time(tags: Mapping[int, Any]) -> Time | None:
    for time_tag, offset_tag in _TIME_TAGS:
        if time := device_time(_text(tags.get(time_tag))):
            return Time(time.wall, device_offset(_text(tags.get(offset_tag))) or time.offset)
    return None


def _reconyx(note: object) -> tuple[Time | None, str]:
    for mark, (start, layout, order, serial, encoding) in _RECONYX.items():
        if isinstance(note, bytes) and note.startswith(mark) and len(note) >= serial.stop:
            time = device_time(order.format(*struct.unpack_from(layout, note, start)))
            return time, note[serial].decode(encoding, "ignore")
    return None, ""


def _from_xmp(xmp: str) -> Capture:
    if "exif:" not in xmp:
        return Capture()
    time = _XMP_TIME.search(xmp)
    axes = [re.search(_XMP_DEGREES.format(axis), xmp) for axis in ("Latitude", "Longitude")]
    degrees = [_degrees([float(part or 0) for part in axis.groups()[:3]], axis[4]) for axis in axes if axis]
    # Adobe's programs add the offset of the computer that they run on, so it says nothing of the camera.
    wall = time and device_time(time[1])
    return Capture.of("XMP", Time(wall.wall) if wall else None, device_place(*degrees) if all(axes) else NOWHERE)


def _place(gps: Mapping[int, Any]) -> Place:
    if not _text(gps.get(GPS.GPSStatus)).startswith("V"):  # void
        with suppress(AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError):
            return device_place(
                _degrees(_rationals(gps[GPS.GPSLatitude]), _text(gps[GPS.GPSLatitudeRef])),
                _degrees(_rationals(gps[GPS.GPSLongitude]), _text(gps[GPS.GPSLongitudeRef])),
            )
    return NOWHERE


def _rationals(parts: Any) -> list[float]:
    parts = parts if isinstance(parts, tuple) else (parts,)
    # Cameras that give decimal minutes write 0/0 for the seconds.
    return [0 if place == 2 and not part.denominator else float(part) for place, part in enumerate(parts[:3])]


def _degrees(parts: list[float], hemisphere: str) -> float:
    sign = {"N": 1, "E": 1, "S": -1, "W": -1}[hemisphere.strip()[:1].upper()]
    return sign * abs(sum(part / 60**place for place, part in enumerate(parts)))
