"""A stretch of a recording or video, as a file of its own.

It is decoded and written anew. That cuts at the very sample or frame, and leaves behind every tag of the original:
cameras also write positions into data tracks and into the video stream itself.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from wildhash.media.capture import Capture, Unreadable
from wildhash.media.container import open_container

_PCM = {"u8": "pcm_s16le", "s16": "pcm_s16le", "s32": "pcm_s24le"}  # by sample format; any other is kept as float
_RUN_UP_S = 0.5  # A lossy decoder needs some sound before the first sample that it gets right.
_VIDEO_TIME_BASE = Fraction(1, 90_000)


def write_sound(source: Path, target: Path, start_s: float, end_s: float, capture: Capture) -> None:
    """A WAV at the source's own rate and depth, with `capture` as its GUANO tags."""
    _write(source, target, "wav", start_s, end_s, {})
    fields = {"GUANO|Version": "1.0"}
    if capture.captured_at:
        fields["Timestamp"] = capture.captured_at + (capture.utc_offset or "")
    if capture.latitude is not None:
        fields["Loc Position"] = f"{capture.latitude:f} {capture.longitude:f}"
    guano = "".join(f"{key}: {value}\n" for key, value in fields.items()).encode()
    guano += b" " * (len(guano) % 2)
    with target.open("r+b") as file:
        size = file.seek(0, 2) + file.write(b"guan" + len(guano).to_bytes(4, "little") + guano)
        file.seek(4)
        file.write(min(size - 8, 2**32 - 1).to_bytes(4, "little"))


def write_video(source: Path, target: Path, start_s: float, end_s: float, capture: Capture) -> None:
    """An H.264 MP4, with `capture` as its tags."""
    tags = {}
    if capture.captured_at:
        tags["com.apple.quicktime.creationdate"] = capture.captured_at + (capture.utc_offset or "")
    if capture.latitude is not None:
        tags["com.apple.quicktime.location.ISO6709"] = f"{capture.latitude:+010.6f}{capture.longitude:+011.6f}/"
    _write(source, target, "mp4", start_s, end_s, tags)


def _write(source: Path, target: Path, form: str, start_s: float, end_s: float, tags: dict[str, str]) -> None:
    options = {"movflags": "use_metadata_tags"} if form == "mp4" else {}
    try:
        with source.open("rb") as file, target.open("wb") as out, open_container(file) as container:
            streams = [*container.streams.audio[:1], *(container.streams.video[:1] if form == "mp4" else ())]
            streams = [one for one in streams if one.codec_context]
            with av.open(out, "w", form, options=options) as output:
                output.metadata.update(tags)
                tracks: dict[str, Any] = {one.type: _add_track(output, one, form) for one in streams}
                written = 0
                for kind, frame in _frames(container, streams, start_s, end_s):
                    if kind == "video" and not tracks[kind].codec_context.is_open:
                        tracks[kind].set_display_rotation(frame.rotation)
                    output.mux(tracks[kind].encode(frame))
                    written += 1
                if not written:
                    raise Unreadable("that stretch of it holds nothing")
                for track in tracks.values():
                    output.mux(track.encode())
    except (av.FFmpegError, ValueError, Unreadable) as error:
        target.unlink()
        raise Unreadable(f"it cannot be cut ({getattr(error, 'strerror', None) or error})") from error


def _add_track(output: Any, stream: Any, form: str) -> Any:
    codec = stream.codec_context
    if stream.type == "video":
        size = {"width": codec.width // 2 * 2, "height": codec.height // 2 * 2}  # H.264 takes no odd side.
        track = output.add_stream("h264", stream.average_rate or 30, {"crf": "18", "preset": "veryfast"}, **size)
        track.codec_context.time_base = _VIDEO_TIME_BASE
        return track
    if form == "mp4":
        return output.add_stream("aac", 48_000, layout="mono" if codec.channels == 1 else "stereo")
    return output.add_stream(_PCM.get(codec.format.packed.name, "pcm_f32le"), codec.sample_rate, layout=codec.layout)


def _frames(container: Any, streams: list[Any], start_s: float, end_s: float) -> Iterator[tuple[str, Any]]:
    """The frames within the stretch, timed from its start, a video's first of all. Sound is trimmed to the sample."""
    origin = (container.start_time or 0) / av.time_base
    if start_s > _RUN_UP_S:
        container.seek(round((origin + start_s - _RUN_UP_S) * av.time_base))
    running = {stream.type for stream in streams}
    held: list[Any] | None = [] if "video" in running else None  # The turn must be known before anything is written.
    samples = 0
    for packet in container.demux(streams):
        try:
            frames = packet.decode()
        except av.InvalidDataError:  # as at the end of a file that was cut short
            continue
        for frame in frames:
            if (time := (frame.time or 0) - origin) >= end_s:
                running.discard(packet.stream.type)
            elif packet.stream.type == "video":
                if time + float((frame.duration or 0) * frame.time_base) > start_s + 1e-4:
                    frame.pts, frame.time_base = round(max(0, time - start_s) / _VIDEO_TIME_BASE), _VIDEO_TIME_BASE
                    frame.pict_type = av.video.frame.PictureType.NONE
                    yield "video", frame
                    yield from (("audio", one) for one in held or ())
                    held = None
            elif trimmed := _trimmed(frame, start_s - time, end_s - time):
                trimmed.pts, trimmed.time_base = samples, Fraction(1, frame.sample_rate)
                samples += trimmed.samples
                if held is None:
                    yield "audio", trimmed
                else:
                    held.append(trimmed)
        if not running:
            return


def _trimmed(frame: Any, start_s: float, end_s: float) -> Any:
    first = max(0, round(start_s * frame.sample_rate))
    last = frame.samples if math.isinf(end_s) else min(frame.samples, round(end_s * frame.sample_rate))
    if first >= last:
        return None
    if last - first == frame.samples:
        return frame
    step = 1 if frame.format.is_planar else frame.layout.nb_channels
    part = av.AudioFrame.from_ndarray(
        frame.to_ndarray()[:, first * step : last * step].copy(), frame.format.name, frame.layout
    )
    part.sample_rate = frame.sample_rate
    return part
