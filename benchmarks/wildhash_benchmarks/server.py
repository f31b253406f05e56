"""`wildhash bench server`: what HTTP adds to a search, and how long a new text takes from end to end."""

import http.client
import os
import secrets
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from urllib.parse import urlencode, urlsplit

import click

from wildhash.errors import WildhashError
from wildhash.library import Library
from wildhash_benchmarks.material import FREE_TEXTS

_HITS = 50
_ROUNDS = 5


@click.command()
@click.option("--library", "folder", required=True, metavar="DIR", help="The library to serve.")
def server(folder: str) -> None:
    """Time searches through `wildhash serve`, beside the same ones in this process."""
    command = [sys.executable, "-m", "wildhash", "serve", "--port", "0", "--library", folder]
    with Library(folder) as library, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            library.warm()
            if not (link := process.stdout and process.stdout.readline().strip()):
                raise WildhashError("the server did not start.")
            with closing(http.client.HTTPConnection(urlsplit(link).netloc)) as connection:
                times = _race(partial(library.search, k=_HITS), partial(_fetch, connection))
        finally:
            process.terminate()
        click.echo(f"{library.info()['observations']:,} observations, top {_HITS}, {os.cpu_count()} cores")
    for name, seconds in times.items():
        median, high = 1000 * statistics.median(seconds), 1000 * statistics.quantiles(seconds, n=10)[-1]
        click.echo(f"{name:24}median {median:6.2f} ms   90th percentile {high:6.2f} ms")


def _race(direct: Callable[[str], object], served: Callable[[str], object]) -> dict[str, list[float]]:
    def timed(call: Callable[[str], object], text: str) -> float:
        time.sleep(0.002)  # The other process's threads come to rest.
        began = time.perf_counter()
        call(text)
        return time.perf_counter() - began

    texts = FREE_TEXTS[:24]  # few enough for each process to remember, encoded
    pairs = [(timed(direct, text), timed(served, text)) for text in texts * (1 + _ROUNDS)][len(texts) :]
    new = [(timed(direct, _unseen(text)), timed(served, _unseen(text))) for text in FREE_TEXTS]
    return {
        "Library.search": [one for one, _ in pairs],
        "HTTP": [one for _, one in pairs],
        "HTTP adds": [after - before for before, after in pairs],
        "new text, Library": [one for one, _ in new],
        "new text, HTTP": [one for _, one in new],
    }


def _unseen(text: str) -> str:
    """No cache has it, even from an earlier run."""
    return f"{text} {secrets.randbelow(10**6)}"


def _fetch(connection: http.client.HTTPConnection, text: str) -> bytes:
    connection.request("GET", f"/api/search?{urlencode({'q': text, 'k': _HITS})}")
    body = (response := connection.getresponse()).read()
    if response.status != 200:
        raise WildhashError(f"the server answered {body.decode()}")
    return body
