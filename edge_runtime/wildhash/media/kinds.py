"""What a file's name says it holds. Content has the last word; the name only decides what is worth opening."""

import re
from typing import Literal

Kind = Literal["photo", "raw", "video", "sound", "other"]

_SUFFIXES: dict[Kind, str] = {
    "photo": "avif bmp gif heic heif hif jfif jp2 jpe jpeg jpg jxl mpo png tif tiff webp",
    "raw": "3fr arw cr2 cr3 crw dng gpr iiq nef nrw orf pef raf rw2 srw x3f",
    "video": "3gp asf avi m2ts m4v mkv mov mp4 mpeg mpg mts webm wmv",
    "sound": "aac aif aiff amr flac m4a mp3 oga ogg opus w4v wac wav wma",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_CLIP_START = rb"RIFF....(?:WAVE|AVI )|....ftyp|fLaC|OggS|ID3"


def kind_by_name(name: str) -> Kind:
    """The kind of file that the name's suffix announces."""
    return _KINDS.get(name.rpartition(".")[2].lower(), "other")


def may_be_clip(path: str, head: bytes) -> bool:
    """Whether a file that is no photo is worth opening as a video or recording, by its name or its first 12 bytes."""
    return kind_by_name(path) in ("video", "sound") or bool(re.match(_CLIP_START, head, re.DOTALL))
