"""The file that stands for a hit outside the library: a copy, or a clip of its window."""

import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wildhash.media.capture import Capture
from wildhash.times import later

_SHORTEST_CLIP_S = 1.0


def write_copy(hit: Mapping[str, Any], folder: Path, stem: str, scrub: bool) -> str:
    """Write it, and return its name. With `scrub`, its tags say nothing but the hit's own time and place."""
    source, start_s, end_s = Path(hit["path"]), hit["start_s"], hit["end_s"]
    if not scrub and start_s is None:
        shutil.copyfile(source, folder / (name := stem + source.suffix))
    elif hit["kind"] == "photo":
        from wildhash.media.scrub import scrubbed_jpeg

        content = scrubbed_jpeg(source, hit["captured_at"], hit["latitude"], hit["longitude"])
        (folder / (name := f"{stem}.jpg")).write_bytes(content)
    else:
        from wildhash.media.excerpt import write_sound, write_video

        start_s, end_s = (0, math.inf) if start_s is None else (start_s, max(end_s, start_s + _SHORTEST_CLIP_S))
        time = later(hit["captured_at"], start_s) or ""
        capture = Capture(time[:19] or None, time[19:] or None, hit["latitude"], hit["longitude"])
        write, suffix = (write_sound, ".wav") if hit["kind"] == "sound" else (write_video, ".mp4")
        write(source, folder / (name := stem + suffix), start_s, end_s, capture)
    return name
