"""`wildhash bench scan`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from wildhash.cli import output
from wildhash.cli.options import table_or_json
from wildhash.index import kernels

FULL_SIZE = 10_000_000
_MEMORY_FOR_FULL_SIZE = 7e9


@click.command()
@click.option(
    "--library",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Grow synthetic observations from this library's photos. It is only read. Without it they are made up.",
)
@click.option(
    "--manifest",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="CSV",
    help="Each photo's path and common_name, scientific_name or label. Without it, a photo's folder names its species.",
)
@click.option("--model", metavar="BUNDLE", help="The library's bundle, if it has moved.")
@click.option(
    "--largest",
    type=click.IntRange(100_000, 100_000_000),
    metavar="N",
    help="The most codes. Other rows have a tenth and a hundredth. [default: 10 million, or 1 million under 8 GB]",
)
@click.option(
    "--kernel",
    "chosen",
    type=click.Choice(kernels(), case_sensitive=False),
    multiple=True,
    help="Hold wildhash and FAISS to an instruction set. May be repeated. [default: the best, and also avx2]",
)
@click.option("--only", type=click.Choice(["codes", "library"], case_sensitive=False), help="Run one half.")
@click.option(
    "--seconds", type=click.FloatRange(0, 60), default=0.3, show_default=True, help="For each contender in each row."
)
@table_or_json
def scan(
    library: Path | None,
    manifest: Path | None,
    model: str | None,
    largest: int | None,
    chosen: tuple[str, ...],
    only: str | None,
    seconds: float,
    form: str,
) -> None:
    """Time the exact Hamming search beside FAISS, usearch and sqlite-vec, and a whole search beside a float32 scan."""
    if (manifest or model) and not library:
        raise click.UsageError("--manifest and --model go with --library.")
    # Imported here, so that the other benchmarks run without FAISS.
    from wildhash_benchmarks import hardware, material, peers, scan_codes, scan_library, synthetic

    largest = largest or (FULL_SIZE if hardware.memory_bytes() > _MEMORY_FOR_FULL_SIZE else FULL_SIZE // 10)
    source = material.from_library(library, model, manifest) if library else material.made_up()
    output.note(f"Making {largest // 10:,} observations")
    embeddings, kinds = synthetic.embeddings(source, largest // 10)

    tables: dict[str, Sequence[output.Row]] = {}
    if only != "library":
        chosen = chosen or tuple(name for name in kernels() if name in (kernels()[0], "avx2"))
        benchmark = scan_codes.CodeBenchmark(embeddings, chosen, seconds, output.note)
        tables["searches"], tables["builds"] = benchmark.run(source, largest)
    if only != "codes":
        output.note(f"Searching a library of {len(embeddings):,} observations")
        tables["library"] = scan_library.run(source, embeddings, kinds, seconds)

    machine = hardware.describe(*peers.PACKAGES) | {"observations": source.description}
    if form == "json":
        print(json.dumps({"machine": machine, **tables}, indent=1))
        return
    output.write_fields(machine)
    for name, rows in tables.items():
        print(f"\n{_HEADINGS[name]}")
        output.write_table(map(_rounded, rows), list(rows[0]))


_HEADINGS = {
    "searches": "Exact search, ms a query. The ratio is FAISS, at its fastest setting, over wildhash.",
    "builds": "Building an index.",
    "library": "Library.search for the top 10, ms a query. Recall is against the float32 scan.",
}


def _rounded(row: output.Row) -> output.Row:
    """Three significant digits, since times run from microseconds to seconds."""
    return {name: f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else value for name, value in row.items()}
