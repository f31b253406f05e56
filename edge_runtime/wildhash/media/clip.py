"""What a video or recording holds, and when and where it was captured."""

import os
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import av
from PIL import Image

from wildhash.media.capture import Capture, Unreadable
from wildhash.media.clip_tags import clip_capture
from wildhash.media.container import open_container, picture_stream
from wildhash.media.riff import read_riff

_MOST_PIXELS = 8192 * 8192
_FRAME_SIDE = 320


class Clip(NamedTuple):
    """`width`, `height` and `frame`, a small copy of the first, are upright. A recording has none of them."""

    kind: str
    duration_s: float | None
    sample_rate: int | None
    capture: Capture
    damage: str | None
    width: int | None = None
    height: int | None = None
    frame: Image.Image | None = None


def read_clip(file: BinaryIO) -> Clip:
    """Read the headers of an open video or recording, and a video's first frame."""
    if not file.seek(0, os.SEEK_END):
        raise Unreadable("the file is empty")
    riff = read_riff(file)
    with open_container(file) as container:
        video, sound = picture_stream(container), next(iter(container.streams.audio), None)
        sample_rate = sound.codec_context.sample_rate if sound and sound.codec_context else None
        if not video and not sample_rate:
            raise Unreadable("it holds no picture or sound that can be read")
        # Ogg keeps its tags with the stream.
        tags = {**(sound.metadata if sound and not video else {}), **container.metadata}
        capture = clip_capture({key.lower(): _valid(value) for key, value in tags.items()}, riff)
        duration = round(container.duration / av.time_base, 3) if container.duration else None
        clip = Clip("video" if video else "sound", duration, sample_rate, capture, riff.damage)
        return _with_picture(clip, container, video) if video else clip


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()


def _with_picture(clip: Clip, container: Any, stream: Any) -> Clip:
    if not (codec := stream.codec_context):
        return clip._replace(damage="its video codec is not known; convert it to H.264")
    width, height = codec.width, codec.height
    if width * height > _MOST_PIXELS:
        raise Unreadable(f"its frames are over the limit of {_MOST_PIXELS // 10**6} megapixels; shrink a copy")
    with suppress(av.FFmpegError, StopIteration):
        frame = next(container.decode(stream))
        scale = min(1, _FRAME_SIDE / max(frame.width, frame.height))
        image = frame.to_image(width=round(frame.width * scale) or 1, height=round(frame.height * scale) or 1)
        if frame.rotation % 180 == 90:
            width, height = height, width
        return clip._replace(width=width, height=height, frame=image.rotate(frame.rotation, expand=True))
    return clip._replace(width=width or None, height=height or None, damage="its first frame cannot be decoded")
