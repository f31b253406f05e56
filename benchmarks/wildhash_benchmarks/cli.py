"""`wildhash bench`. Each subcommand has a file of its own."""

import click

from wildhash_benchmarks.scan import scan
from wildhash_benchmarks.sound import sound
from wildhash_benchmarks.towers import towers


@click.group(commands=[scan, sound, towers])
def bench() -> None:
    """Measure speed beside other tools."""
