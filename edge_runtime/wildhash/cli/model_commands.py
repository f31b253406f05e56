"""`model install` and `model list`."""

from pathlib import Path

import click

from wildhash.cli import output
from wildhash.cli.lazy import LazyGroup
from wildhash.cli.options import table_or_json
from wildhash.cli.progress import ProgressDisplay


@click.group(cls=LazyGroup, entry_points="wildhash.model_commands")
def model() -> None:
    """Install, list or build bundles."""


@model.command()
@click.option("--to", type=click.Path(path_type=Path), metavar="DIR", help="Write the bundle here, to copy elsewhere.")
def install(to: Path | None) -> None:
    """Download and assemble the default bundle, ahead of going offline."""
    from wildhash.model import install_default

    with ProgressDisplay() as display:
        bundle = install_default(to, display)
    output.note(f"The bundle '{bundle.name}' is ready in:")
    print(bundle.folder)


@model.command("list")
@table_or_json
def list_bundles(form: str) -> None:
    """Show the bundles that are installed."""
    from wildhash.model import installed

    rows = [bundle.describe() for bundle in installed()]
    if form == "json":
        output.write_json(rows)
    elif rows:
        output.write_table(rows, [*(name for name in rows[0] if name != "folder"), "folder"])
    else:
        output.note("No bundle is installed. Get the default with: wildhash model install")
