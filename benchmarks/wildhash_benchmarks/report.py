"""`wildhash bench compare` and `report`: runs of `latency`, side by side and as plots."""

import html
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from wildhash.cli import output
from wildhash.errors import WildhashError
from wildhash_benchmarks import options, results
from wildhash_benchmarks.results import Run

_WORK = ("observations", "search", "bundle", "state", "k")
_STYLE = "body{font-family:sans-serif;margin:2em}td,th{padding:0 .6em;text-align:left}svg{max-width:100%;height:auto}"


@click.command()
@click.argument("first", type=options.FILE)
@click.argument("second", type=options.FILE)
def compare(first: Path, second: Path) -> None:
    """Set two runs of `latency` side by side."""
    one, other = results.load(first, "latency"), results.load(second, "latency")
    ours, theirs = ({tuple(row[name] for name in _WORK): row for row in run["rows"]} for run in (one, other))
    if not (shared := [work for work in ours if work in theirs]):
        raise WildhashError("the two runs have no row in common.")
    facts = ((name, one["machine"].get(name), other["machine"].get(name)) for name in one["machine"] | other["machine"])
    results.show("What differs.", ({"": name, "first": a, "second": b} for name, a, b in facts if a != b))
    rows = []
    for work in shared:
        a, b = ours[work], theirs[work]
        ratios = {f"{rank} ratio": a[rank] / b[rank] for rank in ("p50", "p95", "p99")}
        rows.append(dict(zip(_WORK, work, strict=True)) | {"first": a["p50"], "second": b["p50"]} | ratios)
    results.show("The p50 in ms. A ratio above 1 means that the second is faster.", rows)
    if lone := len(ours.keys() ^ theirs.keys()):
        output.note(f"Left out {output.counted(lone, 'row')} that only one run has.")


@click.command()
@click.argument("runs", type=options.FILE, nargs=-1, required=True, metavar="RUN.json...")
@click.option("--to", type=click.Path(dir_okay=False, path_type=Path), help="[default: beside the first run, as .html]")
def report(runs: tuple[Path, ...], to: Path | None) -> None:
    """Write runs of `latency` as one web page, with plots."""
    path = results.place_for("latency", to or runs[0].with_suffix(".html"))
    parts = [f'<!doctype html><meta charset="utf-8"><title>wildhash latency</title><style>{_STYLE}</style>']
    for name, run in ((one.name, results.load(one, "latency")) for one in runs):
        parts += [f"<h1>{html.escape(name)}</h1>", _table({"": k, "machine": v} for k, v in run["machine"].items())]
        if run["rows"]:
            parts += [_plots(run), _table({k: v for k, v in row.items() if k != "stages"} for row in run["rows"])]
        parts += [f"<p>Left out {html.escape(reason)}</p>" for reason in run["left_out"]]
    path.write_text("\n".join(parts), encoding="utf-8")
    output.note(f"Wrote {path}")


def _table(rows: Iterable[Mapping[str, Any]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        texts = ("-" if cell is None else html.escape(str(results.rounded(cell))) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts)

    rows = list(rows)
    return "\n".join(["<table>", line("th", rows[0]), *(line("td", row.values()) for row in rows), "</table>"])


def _plots(run: Run) -> str:
    from matplotlib.figure import Figure

    figure = Figure((13, 9), layout="constrained")
    (warm, cold), (stages, memory) = figure.subplots(2, 2)
    rows = [row for row in run["rows"] if row["k"] == run["rows"][0]["k"]]
    warm_rows = [row for row in rows if row["state"] == "warm"]
    _by_size(warm, warm_rows, "p50", "Warm, ms: p50, shaded to p99")
    _by_size(cold, [row for row in rows if row["state"] == "cold"], "p50", "Cold, ms: p50, shaded to p99")
    _by_size(memory, [row for row in warm_rows if row["peak_mb"]], "peak_mb", "Peak memory, MB")
    size = max(row["observations"] for row in rows)
    largest = [row for row in warm_rows if row["observations"] == size]
    left = [0.0] * len(largest)
    for stage in largest[0]["stages"]:
        widths = [row["stages"][stage]["p50"] for row in largest]
        stages.barh(list(map(_label, largest)), widths, left=left, label=stage)
        left = [a + b for a, b in zip(left, widths, strict=True)]
    stages.set(title=f"Stages of a warm query, at {size:,} observations", xlabel="ms")
    stages.legend()
    figure.savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def _by_size(axes: Any, rows: Sequence[Mapping[str, Any]], value: str, title: str) -> None:
    for label in dict.fromkeys(map(_label, rows)):
        sizes, values, tails = zip(
            *((r["observations"], r[value], r["p99"]) for r in rows if _label(r) == label), strict=True
        )
        [line] = axes.loglog(sizes, values, marker="o", label=label)
        if value == "p50":
            axes.fill_between(sizes, values, tails, color=line.get_color(), alpha=0.2)
        axes.legend()
    axes.set(title=title, xlabel="observations")


def _label(row: Mapping[str, Any]) -> str:
    return f"{row['search']}, {row['bundle']}"
