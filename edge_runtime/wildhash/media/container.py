"""Opening a video or recording, and decoding what can be saved of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import av

from wildhash.media.capture import Unreadable
from wildhash.media.riff import read_riff

# Named, because some of FFmpeg's other readers follow a playlist to other files or onto the network.
_CONTAINERS = "aac,aiff,amr,asf,avi,flac,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav"
_WAV_PACKET_BYTES = 1 << 17  # Each packet costs a turn of Python.
_SEEK_MARGIN_S = 1.0  # Some codecs need earlier packets before their output is right.


@contextmanager
def open_container(file: BinaryIO) -> Iterator[Any]:
    """FFmpeg's view of a file. A WAV whose header gives the wrong length is read to its end."""
    options = {"format_whitelist": _CONTAINERS}
    file.seek(0)
    if (head := file.read(12)).startswith(b"RIFF") and head.endswith(b"WAVE"):
        options |= {"max_size": str(_WAV_PACKET_BYTES), "ignore_length": "1" if read_riff(file).damage else "0"}
        options["max_probe_packets"] = "1"  # FFmpeg would search 32 of them for a codec disguised as PCM.
    file.seek(0)
    try:
        with av.open(file, "r", container_options=options) as container:
            yield container
    except (av.FFmpegError, ValueError) as error:
        raise Unreadable(
            "damaged, or not WAV, FLAC, MP3, Ogg, M4A, MP4, MOV, AVI or Matroska; convert it to one of these"
        ) from error


def picture_stream(container: Any) -> Any:
    """The first video stream that is not cover art, or None."""
    return next((s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic), None)


class Decoder:
    """One stream's frames, each with its time from the start of the file. Packets that fail are passed over."""

    def __init__(self, container: Any, stream: Any) -> None:
        self._container, self._stream = container, stream
        self._origin_s = (container.start_time or 0) / av.time_base
        self._is_damaged = False
        self.reached_s = 0.0

    def frames(self, from_s: float = 0) -> Iterator[tuple[float, Any]]:
        """The frames from somewhat before `from_s` on."""
        stream = self._stream
        if from_s > _SEEK_MARGIN_S:
            self._container.seek(int((from_s - _SEEK_MARGIN_S + self._origin_s) / stream.time_base), stream=stream)
        try:
            for packet in self._container.demux(stream):
                for frame in self._decode(packet):
                    time_s = self.reached_s if frame.pts is None else frame.time - self._origin_s
                    is_sound = stream.type == "audio"
                    length_s = frame.samples / frame.sample_rate if is_sound else 1 / (stream.guessed_rate or 25)
                    self.reached_s = time_s + float(length_s)
                    yield time_s, frame
        except av.FFmpegError:
            self._is_damaged = True

    @property
    def damage(self) -> str | None:
        """What went wrong, once the frames have run out."""
        stream, noun = self._stream, "sound" if self._stream.type == "audio" else "picture"
        stated_s = float((stream.duration or 0) * stream.time_base)
        if self.reached_s < 0.95 * stated_s - 1:
            return f"its {noun} is cut short at {self.reached_s:.1f} s of {stated_s:.1f} s"
        return f"part of its {noun} cannot be decoded" if self._is_damaged else None

    def _decode(self, packet: Any) -> list[Any]:
        try:
            return list(packet.decode())
        except av.FFmpegError:
            self._is_damaged = True
            return []
