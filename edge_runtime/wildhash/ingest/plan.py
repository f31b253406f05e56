"""Which files an `add` has to open, decided from `stat` alone."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from wildhash.catalog import Catalog, Stamp
from wildhash.ingest.report import Reporter
from wildhash.ingest.walk import Found, walk
from wildhash.media.kinds import kind_by_name


class Job(NamedTuple):
    """A file that is new, moved or changed."""

    path: str
    # The `added_ns` of earlier runs whose files in this folder are mostly untouched: their card is still the one here.
    undisturbed: frozenset[int]


def plan(catalog: Catalog, roots: Sequence[str], reporter: Reporter) -> list[Job]:
    """The files under `roots` that need opening. The rest are counted in the report."""
    jobs: list[Job] = []
    report = reporter.report
    library = os.path.realpath(catalog.folder)
    for folder, files in walk(roots, library, reporter.problem):
        known = catalog.stamps_in(folder) if files else {}
        untouched: Counter[int] = Counter()
        to_open: Found = []
        for name, status in files:
            if (run := known.get((os.fsencode(name), *Stamp.of(status)))) is not None:
                untouched[run] += 1
            elif (kind := kind_by_name(name)) == "photo" or (kind == "other" and folder != library):
                to_open.append((name, status))
            elif kind != "other":
                report.not_indexed[kind] += 1
        report.unchanged += untouched.total()
        if to_open:
            names = {os.fsencode(name) for name, _ in to_open}
            touched = Counter(run for (name, *_), run in known.items() if name in names)
            undisturbed = frozenset(run for run, count in untouched.items() if count >= touched[run])
            jobs += [Job(os.path.join(folder, name), undisturbed) for name, _ in to_open]  # noqa: PTH118
        reporter.progress("Looking for photos", report.unchanged + len(jobs), 0)
    return jobs
