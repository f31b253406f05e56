"""Bring a catalog up to date with the files under some paths."""

import time
from collections.abc import Sequence
from itertools import count

import numpy as np

from wildhash.catalog import Catalog, FileRecord
from wildhash.ingest.encode import Encoded, codes_for, encode_file
from wildhash.ingest.identity import Matcher, Relation
from wildhash.ingest.plan import Job, plan
from wildhash.ingest.report import Reporter
from wildhash.ingest.workers import run_and_commit
from wildhash.media.kinds import kind_by_name
from wildhash.media.photo import UnreadablePhoto
from wildhash.model import Bundle

_LABEL = "Indexing"


def add(catalog: Catalog, bundle: Bundle, roots: Sequence[str], reporter: Reporter) -> None:
    """Index what is new under `roots`, and follow what has moved or been edited. Nothing is removed."""
    jobs = plan(catalog, roots, reporter)
    if not jobs:
        return
    done = count(reporter.report.unchanged)
    total = reporter.report.unchanged + len(jobs)

    def advance() -> None:
        reporter.progress(_LABEL, next(done), total)

    advance()
    committer = _Committer(catalog, bundle, reporter)
    run_and_commit(lambda job: encode_file(job.path, bundle, catalog.recall), jobs, committer.commit, advance)


class _Committer:
    """Writes one run's results to the catalog."""

    def __init__(self, catalog: Catalog, bundle: Bundle, reporter: Reporter) -> None:
        self._catalog = catalog
        self._bundle = bundle
        self._reporter = reporter
        self._matcher = Matcher(catalog)
        self._began_ns = time.time_ns()

    def commit(self, batch: Sequence[tuple[Job, Encoded | OSError | UnreadablePhoto]]) -> None:
        relinked: list[FileRecord] = []
        appended: list[FileRecord] = []
        embeddings: list[np.ndarray] = []
        report = self._reporter.report
        for job, result in batch:
            if not isinstance(result, Encoded):
                self._note_fault(job.path, result)
                continue
            if result.damage:
                self._reporter.problem(job.path, result.damage, salvaged=True)
            relation, old = self._matcher.match(job, result.content)
            record = FileRecord(job.path, result.stamp, result.content, self._began_ns)
            if old:
                record = record._replace(id=old.id, added_ns=old.added_ns)
            if old and relation is not Relation.EDITED and self._catalog.is_encoded(old):
                relinked.append(record)
                report.moved += relation is Relation.MOVED
                report.unchanged += relation is Relation.TOUCHED
            else:
                appended.append(record)
                embeddings.append(result.embedding)
                report.edited += relation is Relation.EDITED
                report.added += relation is not Relation.EDITED
        self._catalog.relink(relinked)
        if appended:
            stacked = np.stack(embeddings)
            self._catalog.append(appended, stacked, codes_for(stacked, self._bundle, self._catalog.vectors))

    def _note_fault(self, path: str, fault: OSError | UnreadablePhoto) -> None:
        # A file with no photo's name was only opened on the chance that it is one.
        if kind_by_name(path) == "other":
            self._reporter.report.not_indexed["other"] += 1
        else:
            self._reporter.problem(path, fault)
