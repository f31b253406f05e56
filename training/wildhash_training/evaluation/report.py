"""A study's results, as a table, JSON and a plot."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table

from wildhash_training.evaluation.gallery import MODES
from wildhash_training.evaluation.study import Row


class Report(NamedTuple):
    model: str
    data: str
    photos: int
    scoring: str  # of codes alone
    rows: list[Row]
    bit_balance: dict[str, float]

    def json(self) -> str:
        return json.dumps(self._asdict() | {"rows": [row._asdict() for row in self.rows]}, indent=2)

    def show(self) -> None:
        table = Table("measure", "subset", title=self._title(), box=None, title_justify="left")
        for column in ("cases", *MODES):
            table.add_column(column, justify="right")
        for row in self.rows:
            table.add_row(row.measure, row.subset, str(row.cases), *(f"{getattr(row, mode):.1f}" for mode in MODES))
        console = Console(markup=False, highlight=False)
        console.width = max(console.width, 110)
        console.print(table)
        console.print(
            "Bits: " + ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in self.bit_balance.items())
        )

    def save(self, folder: Path) -> None:
        from matplotlib.figure import Figure

        folder.mkdir(parents=True, exist_ok=True)
        (folder / "evaluation.json").write_text(self.json() + "\n", "utf-8")
        figure = Figure((9, 1.2 + 0.32 * len(self.rows)), layout="constrained")
        axes, places = figure.subplots(), np.arange(len(self.rows))
        for shift, mode in enumerate(MODES, -1):
            axes.barh(places + 0.27 * shift, [getattr(row, mode) for row in self.rows], 0.27, label=mode)
        axes.set_yticks(places, [f"{row.measure}: {row.subset}" for row in self.rows], parse_math=False)
        axes.set(xlim=(0, 100), ylim=(len(places) - 0.5, -0.5), xlabel="percent")
        figure.suptitle(self._title(), parse_math=False)
        figure.legend(loc="outside lower center", ncols=len(MODES))
        figure.savefig(folder / "evaluation.png")

    def _title(self) -> str:
        return f"{self.model} on {self.photos:,} photos, with {self.scoring} scoring of codes"
