"""The parts of a WAV file that FFmpeg passes over: recorders' own chunks, and a length that is wrong."""

import os
import struct
from typing import BinaryIO, NamedTuple

_MOST_CHUNKS = 64
_MOST_BYTES = 1 << 20
_WAMD_FIELDS = {0x01: "Model", 0x02: "Serial", 0x05: "Timestamp", 0x06: "Position", 0x14: "Position"}


class Riff(NamedTuple):
    guano: dict[str, str]
    wamd: dict[str, str]  # Wildlife Acoustics' own
    damage: str | None = None


def read_riff(file: BinaryIO) -> Riff:
    """Empty for a file that is not WAV."""
    riff, end, position = Riff({}, {}), file.seek(0, os.SEEK_END), 12
    file.seek(0)
    if (head := file.read(12))[:4] != b"RIFF" or head[8:] != b"WAVE":
        return riff
    for _ in range(_MOST_CHUNKS):
        file.seek(position)
        if len(header := file.read(8)) < 8:
            break
        name, size = struct.unpack("<4sI", header)
        position += 8
        if name == b"data" and (position + size > end or (not size and position < end)):
            return riff._replace(damage="the WAV header gives the wrong length, as when a battery dies")
        if name == b"guan":
            lines = file.read(min(size, _MOST_BYTES)).decode(errors="replace").splitlines()
            riff.guano.update((key.strip(), value.strip(" \0")) for key, _, value in (x.partition(":") for x in lines))
        elif name == b"wamd":
            riff.wamd.update(_wamd(file.read(min(size, _MOST_BYTES))))
        position += size
        file.seek(position)
        position += size % 2 and file.read(1) == b"\0"  # Some recorders leave out the padding.
    return riff


def _wamd(content: bytes) -> dict[str, str]:
    fields, position = {}, 0
    while position + 6 <= len(content):
        field, size = struct.unpack_from("<HI", content, position)
        position += 6 + size
        if field in _WAMD_FIELDS:
            fields[_WAMD_FIELDS[field]] = content[position - size : position].decode(errors="replace")
    return fields
