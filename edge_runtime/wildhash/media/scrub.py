"""A copy of a photo that says no more of its place than it is told to.

A position can hide in EXIF, XMP, IPTC, a maker note, a comment, or a second picture after the first. So nothing is
edited: every tag is dropped, and a few are written anew.
"""

import io
import re
from pathlib import Path

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from wildhash.media.photo import read_photo

_FULL_SIZE = 1 << 16
_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")  # not an escaped byte, a restart or padding
_END, _COMMENT = 0xD9, 0xFE
_COLOUR_SEGMENTS = (b"ICC_PROFILE\0", b"Adobe")


def scrubbed_jpeg(path: Path, captured_at: str | None, latitude: float | None, longitude: float | None) -> bytes:
    """The photo as a JPEG whose tags give this time and place. One that was a JPEG keeps its exact pixels."""
    exif = Image.Exif()
    if captured_at and "T" in captured_at:
        tags = exif.get_ifd(IFD.Exif)
        tags[Base.DateTimeOriginal] = captured_at[:19].replace("-", ":").replace("T", " ")
        if offset := captured_at[19:]:
            tags[Base.OffsetTimeOriginal] = offset
    if latitude is not None and longitude is not None:
        gps = exif.get_ifd(IFD.GPSInfo)
        gps[GPS.GPSLatitudeRef], gps[GPS.GPSLatitude] = "NS"[latitude < 0], (abs(latitude), 0.0, 0.0)
        gps[GPS.GPSLongitudeRef], gps[GPS.GPSLongitude] = "EW"[longitude < 0], (abs(longitude), 0.0, 0.0)
    if (content := path.read_bytes()).startswith(b"\xff\xd8\xff"):
        exif[Base.Orientation] = read_photo(path, 1).orientation
    else:
        read_photo(path, _FULL_SIZE).image.save(converted := io.BytesIO(), "JPEG", quality=95)
        content = converted.getvalue()
    written = exif.tobytes()
    return b"\xff\xd8\xff\xe1" + (len(written) + 2).to_bytes(2) + written + _picture_only(content) + b"\xff\xd9"


def _picture_only(jpeg: bytes) -> bytes:
    """What lies between a JPEG's start and its first end, without the segments that hold tags."""
    kept, position, in_scan = [], 2, False
    while True:
        found = _MARKER.search(jpeg, position)
        start = found.start() if found else len(jpeg)
        if in_scan:
            kept.append(jpeg[position:start])
        if not found or (marker := found[0][1]) == _END:
            return b"".join(kept)
        position = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        holds_tags = marker >> 4 == 0xE or marker == _COMMENT
        if not holds_tags or (marker != _COMMENT and jpeg.startswith(_COLOUR_SEGMENTS, start + 4)):
            kept.append(jpeg[start:position])
        in_scan = marker == 0xDA
