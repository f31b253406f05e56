"""A camera's RAW file: the preview that the camera stored in it, and its tags."""

import io
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from PIL import Image

from wildhash.media.capture import Capture
from wildhash.media.exif import read_capture
from wildhash.times import Time

_TAG_BYTES = 1 << 20
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, by LibRaw's "flip"


class Preview(NamedTuple):
    """`image` is not yet decoded or turned, and `size` is that of the whole picture before turning."""

    image: Image.Image
    size: tuple[int, int]
    orientation: int
    capture: Capture


def read_preview(file: BinaryIO, side: int) -> Preview | None:
    """The stored preview, or the picture developed at half size if that is under `side`. None if it is not RAW."""
    import rawpy

    # Where the standard tags can be read they have the last word, since LibRaw falls back on the time of editing.
    capture = (tags := read_tags(file)) or Capture()
    file.seek(0)
    try:
        with rawpy.imread(file) as raw:
            sizes, image = raw.sizes, None
            # The preview must come first. All else unpacks the sensor's data, after which rawpy frees the file's bytes.
            with suppress(rawpy.LibRawError, OSError):
                data = raw.extract_thumb().data
                image = (
                    Image.open(io.BytesIO(data), formats=["JPEG"]) if isinstance(data, bytes) else Image.fromarray(data)
                )
                capture = tags or read_capture(image.getexif())
            # LibRaw reads the time in this machine's zone, and rawpy turns it back.
            if not (tags or capture.captured_at) and (taken := raw.other.timestamp).year > 1970:
                capture = capture.completed(Capture.of("RAW tags", Time.of(taken)))
            if image is None or min(image.size) < side:
                image = Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0))
    except rawpy.LibRawFileUnsupportedError:
        return None
    return Preview(image, (sizes.width, sizes.height), _ORIENTATIONS[sizes.flip % 8], capture)


def read_tags(file: BinaryIO) -> Capture | None:
    """The capture, from a RAW format that is laid out as TIFF. Most are, some under another magic number."""
    file.seek(0)
    head = file.read(4)
    if not (magic := {b"II": b"II*\0", b"MM": b"MM\0*"}.get(head[:2])):
        return None
    exif = Image.Exif()
    try:
        file.seek(0 if head == magic else 4)
        exif.load_from_fp(file if head == magic else io.BytesIO(magic + file.read(_TAG_BYTES)))
        return read_capture(exif) if exif else None
    except Exception:  # Damaged tags are no reason to lose the picture.
        return None
