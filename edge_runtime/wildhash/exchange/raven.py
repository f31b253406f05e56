"""Hits as a Raven selection table."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from wildhash.tables import inert

_COLUMNS = (
    "Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)", "Begin Path",
    "Begin File", "File Offset (s)", "Annotation", "Scientific Name", "Score", "Confident", "Method", "Model",
    "Verdict",
)  # fmt: skip


def write_raven(
    hits: Sequence[Mapping[str, Any]], query: str, name: str | None, model: str, top_hz: float, file: TextIO
) -> list[str]:
    """Raven opens several files as one long sound, so times run on from file to file, in the table's order."""
    heard = sorted((hit for hit in hits if hit["heard"]), key=lambda hit: (str(hit["path"]), hit["start_s"]))
    # Raven knows no quoting, so a cell loses its tabs and line breaks.
    table = csv.writer(file, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_NONE, quotechar=None)
    table.writerow(_COLUMNS)
    offsets, elapsed_s = {}, 0.0
    for number, hit in enumerate(heard, 1):
        if (path := Path(hit["path"])) not in offsets:
            offsets[path], elapsed_s = elapsed_s, elapsed_s + (hit["duration_s"] or hit["end_s"])
        times = (round(offsets[path] + hit[edge], 3) for edge in ("start_s", "end_s"))
        band = (0, round(min(top_hz, hit["sample_rate"] / 2)))
        texts = (
            _cell(str(path)),
            _cell(path.name),
            hit["start_s"],
            _cell(query),
            _cell(((hit["verdict"] == "right" if hit["verdict"] else hit["confident"]) and name) or ""),
        )
        marks = (f"{hit['score']:.4f}", str(bool(hit["confident"])).lower(), "machine", _cell(model))
        table.writerow([number, "Spectrogram 1", 1, *times, *band, *texts, *marks, hit["verdict"]])
    others = len(hits) - len(heard)
    return [f"{others:,} of {len(hits):,} hits are pictures, which a selection table leaves out."] if others else []


def _cell(text: str) -> str:
    return inert(text.translate(dict.fromkeys(b"\t\r\n", " ")))
