"""`add`, `search`, `list` and `info`."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

import click

import wildhash
from wildhash.cli import output
from wildhash.cli.output import counted, note
from wildhash.cli.progress import ProgressDisplay
from wildhash.errors import WildhashError

if TYPE_CHECKING:
    from wildhash.library import AddReport, Listing, Problem

_library = click.option("--library", metavar="DIR", help="The library's folder. [env: WILDHASH_LIBRARY]")
_model = click.option("--model", metavar="BUNDLE", help="A bundle's name or folder. [env: WILDHASH_MODEL]")
_row_format = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "paths", "paths0"], case_sensitive=False),
    default="table",
    help="paths0 ends each path with a NUL, for xargs -0.",
)
table_or_json = click.option(
    "--format", "form", type=click.Choice(["table", "json"], case_sensitive=False), default="table"
)

_NOT_INDEXED = {
    "video": ("video", "only photos are searched"),
    "sound": ("recording", "only photos are searched"),
    "raw": ("RAW file", "export them as JPEG to search them"),
    "other": ("other file", "not photos"),
}


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option("--reencode", is_flag=True, help="First move the library to --model, or to the default bundle.")
@click.option(
    "--without-missing",
    is_flag=True,
    help="With --reencode: don't wait for offline photos. They stay listed, and are searched again once added.",
)
@_library
@_model
def add(paths: tuple[str, ...], reencode: bool, without_missing: bool, library: str | None, model: str | None) -> None:
    """Index the photos in folders or files.

    Stop it at any time: the next run carries on. Originals are never changed.
    """
    if without_missing and not reencode:
        raise click.UsageError("--without-missing goes with --reencode.")
    with ProgressDisplay() as display, wildhash.Library(library, model, display) as opened:

        def tell(problem: "Problem") -> None:
            display.note(f"{'Indexed part of' if problem.salvaged else 'Skipped'} {problem.path}: {problem.reason}")

        report = opened.add(*paths, reencode=reencode, without_missing=without_missing, on_problem=tell)
    _summarise(report)
    if report.failed and not (report.added or report.unchanged or report.moved or report.edited or report.reencoded):
        raise WildhashError("no photo could be read. The reasons are above.")


def _summarise(report: "AddReport") -> None:
    others = {
        "re-encoded": report.reencoded,
        "already indexed": report.unchanged,
        "moved": report.moved,
        "edited": report.edited,
        "unreadable": report.failed,
    }
    parts = [f"{number:,} {outcome}" for outcome, number in others.items() if number]
    note(", ".join([f"Added {counted(report.added, 'photo')}", *parts]) + ".")
    for kind, (noun, reason) in _NOT_INDEXED.items():
        if number := report.not_indexed[kind]:
            note(f"Not indexed: {counted(number, noun)} ({reason}).")


@click.command()
@click.argument("words", nargs=-1, metavar="[TEXT]")
@click.option("--like", metavar="FILE", help="Search with an example photo instead of text.")
@click.option("-k", type=click.IntRange(min=1), default=10, show_default=True, metavar="N", help="How many hits.")
@_row_format
@_library
@_model
def search(words: tuple[str, ...], like: str | None, k: int, form: str, library: str | None, model: str | None) -> None:
    """Find the photos closest to a text or to an example."""
    with ProgressDisplay() as display, wildhash.Library(library, model, display) as opened:
        hits = opened.search(" ".join(words) if words else None, k, like=like)
    _write(hits, wildhash.Hit, form, ["score", "captured_at", "available", "path"])
    if not hits:
        note("The library holds no photos yet.")


@click.command("list")
@_row_format
@_library
@_model
def list_files(form: str, library: str | None, model: str | None) -> None:
    """List every file in the library."""
    columns = ["captured_at", "latitude", "longitude", "width", "height", "available", "path"]
    with wildhash.Library(library, model) as opened:
        _write(opened.list(), wildhash.Listing, form, columns)


@click.command()
@table_or_json
@_library
@_model
def info(form: str, library: str | None, model: str | None) -> None:
    """Show what the library holds, and its bundle."""
    with wildhash.Library(library, model) as opened:
        facts = opened.info()
    if form == "json":
        print(json.dumps(facts, default=str, indent=2))
    else:
        output.write_fields(facts)


def _write(items: Iterable["Listing"], kind: type["Listing"], form: str, table_columns: Sequence[str]) -> None:
    names = [field.name for field in fields(kind)]
    rows = ({name: getattr(item, name) for name in names} for item in items)
    if form == "table":
        output.write_table(rows, table_columns)
    elif form == "json":
        output.write_json(rows)
    elif form == "csv":
        output.write_csv(rows, names)
    else:
        output.write_paths(rows, "\n" if form == "paths" else "\0")


COMMANDS = (add, search, list_files, info)
