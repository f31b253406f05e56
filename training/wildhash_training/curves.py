"""A run's record: one row an epoch, as CSV and as a plot."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from wildhash_training.recipe import Loss

SOUND_TERMS = ("sound_text", "photo_text", "sound_photo")


def write_curves(history: Sequence[Mapping[str, float]], folder: Path, plot: bool = True) -> None:
    columns = list(dict.fromkeys(name for record in history for name in record))
    with (folder / "curves.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(history)
    if not plot:
        return
    from matplotlib.figure import Figure

    figure = Figure((11, 4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    losses.set(title="Weighted loss terms", xlabel="epoch")
    scores.set(title="Validation (%), and independent bits", xlabel="epoch")
    for name in columns[1:]:
        points = [(record["epoch"], record[name]) for record in history if name in record]
        axes = losses if name == "loss" or name in Loss.model_fields or name in SOUND_TERMS else scores
        axes.plot(*zip(*points, strict=True), ".-", label=name)
        axes.legend(fontsize="small")
    figure.savefig(folder / "curves.png")
