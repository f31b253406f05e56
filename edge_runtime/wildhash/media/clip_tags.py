"""The capture of a video or recording, from the tags that recorders, cameras and phones write."""

import re
from collections.abc import Mapping
from contextlib import suppress

from wildhash.errors import WildhashError
from wildhash.media.capture import Capture, camera_name
from wildhash.media.riff import Riff
from wildhash.places import NOWHERE, Place, device_place, read_place
from wildhash.times import Time, device_offset, device_time

_DECIMAL_PAIR = r"([+-]?\d+(?:\.\d+)?)(?:[\s,]+|(?=[+-]))([+-]?\d+(?:\.\d+)?)"


def clip_capture(tags: Mapping[str, str], riff: Riff) -> Capture:
    """`tags` are the container's, as FFmpeg names them, in lower case."""
    comment = " ".join(value for key, value in tags.items() if key.startswith(("comm", "description", "artist")))
    return _recorder("GUANO", riff.guano).completed(
        _recorder("Wildlife Acoustics tags", riff.wamd), _audiomoth(comment), _xeno_canto(comment), _container(tags)
    )


def _recorder(source: str, fields: Mapping[str, str]) -> Capture:
    place = _decimal_place(fields.get("Loc Position", ""))
    if len(parts := fields.get("Position", "").strip("\0").split(",")[1:]) >= 2:  # after the datum
        latitude, longitude = (parts[0] + parts[1], parts[2] + parts[3]) if len(parts) >= 4 else parts[:2]
        with suppress(WildhashError):
            place = read_place(latitude, longitude)
    make, model, serial = (fields.get(key, "") for key in ("Make", "Model", "Serial"))
    # One name for an AudioMoth, whether or not its firmware writes GUANO.
    camera = camera_name("" if model == "AudioMoth" else make, model, serial)
    return Capture.of(source, device_time(fields.get("Timestamp", "")), place, camera)


def _audiomoth(comment: str) -> Capture:
    """The wording changes with the firmware, so each field is looked for alone. The day always comes first."""
    if not (serial := re.search(r"AudioMoth(?: ([0-9A-F]{16}))?", comment)) and "Recorded at" not in comment:
        return Capture()
    clock, day = re.search(r"\d\d:\d\d:\d\d", comment), re.search(r"(\d\d)/(\d\d)/(\d{4})", comment)
    zone = re.search(r"\((UTC[^)]*)\)", comment)
    time = device_time(f"{day[3]}-{day[2]}-{day[1]} {clock[0]}{zone[1] if zone else ''}") if clock and day else None
    return Capture.of("AudioMoth comment", time, camera=serial and camera_name("", "AudioMoth", serial[1] or ""))


def _xeno_canto(comment: str) -> Capture:
    time = re.search(r"// (\d\d?:\d\d)h, (\d{4}-\d\d-\d\d) //", comment)
    place = re.search(r"// [^/]*\((-?\d+\.\d+, -?\d+\.\d+)\)", comment)
    when = device_time(f"{time[2]} {time[1]}") if time else None
    return Capture.of("xeno-canto comment", when, _decimal_place(place[1]) if place else NOWHERE)


def _container(tags: Mapping[str, str]) -> Capture:
    def tag(name: str) -> str:
        keys = (f"com.apple.quicktime.{name}", f"com.android.{name}", name)
        return next(filter(None, map(tags.get, keys)), "")

    source, time = _container_time(tags)
    camera = camera_name(tag("make") or tag("manufacturer"), tag("model"))
    return Capture.of(source, time, _decimal_place(tag("location.iso6709") or tag("location")), camera)


def _container_time(tags: Mapping[str, str]) -> tuple[str, Time | None]:
    created, day = tags.get("creation_time", ""), tags.get("date", "")
    if time := device_time(tags.get("com.apple.quicktime.creationdate", "")):
        return "container", time
    if "time_reference" in tags:  # Broadcast WAV, whose date and clock come apart
        return "broadcast WAV tags", device_time(f"{day} {re.sub(r'[-_. ]', ':', created)}")
    if not (time := device_time(created)) or time.wall < "1970-01-02":
        return "container", device_time(day)
    # The field is meant to hold UTC. Phones keep to that, but trail cameras know no zone and write their wall time.
    if offset := device_offset(tags.get("com.samsung.android.utc_offset", "")):
        return "container", Time(time.wall, "+00:00").in_zone(offset)
    if "com.android.version" in tags:
        return "container, taken as UTC", Time(time.wall, "+00:00")
    return "container, taken as local time", Time(time.wall)


def _decimal_place(text: str) -> Place:
    match = re.match(_DECIMAL_PAIR, text.strip())
    return device_place(float(match[1]), float(match[2])) if match else NOWHERE
