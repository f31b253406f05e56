"""Whether a file just read is one the catalog already has: touched, moved, edited, or none of these."""

from enum import Enum, auto

from wildhash.catalog import Catalog, Content, FileRecord
from wildhash.ingest.plan import Job
from wildhash.media.sketch import look_alike


class Relation(Enum):
    NEW = auto()
    TOUCHED = auto()  # the same bytes at the same path
    MOVED = auto()  # the same bytes, and no longer at their old path
    EDITED = auto()  # other bytes at the same path, of the same capture


class Matcher:
    """Matches the files of one run with records, each record at most once."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._matched: set[int | None] = set()
        self._missing: dict[bytes, list[FileRecord]] = {}

    def match(self, job: Job, content: Content) -> tuple[Relation, FileRecord | None]:
        relation, record = self._find(job, content)
        if record:
            self._matched.add(record.id)
        return relation, record

    def _find(self, job: Job, content: Content) -> tuple[Relation, FileRecord | None]:
        here = [record for record in self._catalog.files_at(job.path) if record.id not in self._matched]
        for record in here:
            if record.content.digest == content.digest:
                return Relation.TOUCHED, record
        if moved := self._take_missing(content.digest):
            return Relation.MOVED, moved
        for record in here:
            if _is_same_capture(record.content, content, record.card in job.undisturbed):
                return Relation.EDITED, record
        return Relation.NEW, None

    def _take_missing(self, digest: bytes) -> FileRecord | None:
        """A record of this content whose file is gone. While the original is there, the newcomer is a copy."""
        missing = self._missing.get(digest)
        if missing is None:
            records = self._catalog.files_with(digest)
            missing = [record for record in reversed(records) if not record.is_available()]
            if len(records) > 1:  # Looking at every copy again for each copy would be quadratic.
                self._missing[digest] = missing
        while missing:
            if (record := missing.pop()).id not in self._matched:
                return record
        return None


def _is_same_capture(old: Content, new: Content, same_card: bool) -> bool:
    """Tell a retouched photo from the next card's photo of the same name.

    Taking the second for the first would erase an observation, so it takes two signs out of three. Each can mislead
    alone: two cameras fire in one second, a fixed camera's frames look alike, a copy overwrites part of a folder.
    """
    if old.captured_at and new.captured_at and old.captured_at != new.captured_at:
        return False
    if old.kind != new.kind or (old.camera and new.camera and old.camera != new.camera):
        return False
    same_time = old.captured_at is not None and old.captured_at == new.captured_at
    return same_time + (bool(old.sketch and new.sketch) and look_alike(old.sketch, new.sketch)) + same_card >= 2
