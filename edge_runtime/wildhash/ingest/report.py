"""What an `add` tells its caller, as it goes and at the end."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wildhash.model import Progress


class Problem(NamedTuple):
    """A file or folder that could not be read whole."""

    path: Path
    reason: str
    salvaged: bool = False  # part of it was indexed


@dataclass
class AddReport:
    """What became of each file."""

    added: int = 0
    unchanged: int = 0
    moved: int = 0
    edited: int = 0
    reencoded: int = 0
    waiting: Counter[str] = field(default_factory=Counter)  # by kind: files whose sound waits for a tower
    frames: int = 0  # of video, that were encoded
    windows: int = 0  # of sound
    ultrasonic: list[Path] = field(default_factory=list)  # recorded for sound above what the tower hears
    deafness: str | None = None  # what to tell the user of those
    not_media: int = 0
    described: int = 0  # a package's media that were found here
    remote: int = 0  # a package's media that are given only as a URL
    absent: int = 0  # a package's media that are not at their path
    without_site: int = 0  # in a folder whose site was given to another card
    problems: list[Problem] = field(default_factory=list)

    @property
    def failed(self) -> int:
        return sum(not problem.salvaged for problem in self.problems)


class Reporter:
    """Fills a report, and passes progress and problems on as they happen."""

    def __init__(self, progress: Progress | None = None, on_problem: Callable[[Problem], None] | None = None) -> None:
        self.report = AddReport()
        self.progress: Progress = progress or (lambda label, done, total: None)
        self._on_problem = on_problem
        self._named: set[str] = set()

    def has_named(self, path: str) -> bool:
        return path in self._named

    def problem(self, path: str, reason: str | Exception, salvaged: bool = False) -> None:
        problem = Problem(Path(path), getattr(reason, "strerror", None) or str(reason), salvaged)
        self.report.problems.append(problem)
        self._named.add(path)
        if self._on_problem:
            self._on_problem(problem)
