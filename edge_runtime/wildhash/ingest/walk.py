"""The files under some paths: each once, by its real path, without system litter."""

# Plain strings, not Path objects: re-adding a large unchanged folder should cost little more than its `stat` calls.
# ruff: noqa: PTH110, PTH112, PTH116

import os
import stat
from collections.abc import Callable, Container, Iterator, Sequence
from operator import attrgetter

from wildhash.errors import WildhashError
from wildhash.media.kinds import kind_by_name

Found = list[tuple[str, os.stat_result]]  # names in one folder

_LITTER = {"$recycle.bin", "@eadir", "__macosx", "desktop.ini", "lost+found", "recycler", "system volume information"}


def real_paths(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    """The paths with links resolved. One that is not there is refused before any work starts."""
    for path in paths:
        if not os.path.exists(path):
            raise WildhashError(f"there is no file or folder at '{os.fspath(path)}'. Check the name, or plug it in.")
    return [os.path.realpath(path) for path in paths]


def walk(roots: Sequence[str], library: str, problem: Callable[[str, OSError], None]) -> Iterator[tuple[str, Found]]:
    """Each folder under `roots` with its files, in name order. The `library` folder is entered only if it is a root."""
    entered: set[str] = set()
    loose: dict[str, None] = {}  # files named directly or through a link, which a folder's listing may also give
    pending = list(reversed(roots))
    while pending:
        folder = pending.pop()
        if not os.path.isdir(folder):
            loose[folder] = None
        elif folder not in entered and (folder != library or folder in roots):
            entered.add(folder)
            files, more = _scan(folder, problem)
            yield folder, files
            pending += reversed(more)

    by_folder: dict[str, Found] = {}
    for path in loose:
        folder, name = os.path.split(path)
        if folder in entered and not _is_litter(name):
            continue
        try:
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                by_folder.setdefault(folder, []).append((name, status))
        except OSError as error:
            problem(path, error)
    yield from by_folder.items()


def files_under(path: str | os.PathLike[str], kinds: Container[str]) -> list[str]:
    """A file as it is named, or a folder's files of these kinds."""
    if not os.path.isdir(path):
        return [os.fspath(path)]

    def refuse(where: str, error: OSError) -> None:
        raise WildhashError(f"cannot read {where}: {error.strerror or error}.")

    found = walk(real_paths([path]), "", refuse)
    return [f"{folder}{os.sep}{name}" for folder, files in found for name, _ in files if kind_by_name(name) in kinds]


def _scan(folder: str, problem: Callable[[str, OSError], None]) -> tuple[Found, list[str]]:
    """A folder's regular files, and the real paths of its subfolders and of its links' targets."""
    files: Found = []
    more: list[str] = []
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=attrgetter("name"))
    except OSError as error:
        problem(folder, error)
        return files, more
    for entry in entries:
        if _is_litter(entry.name):
            continue
        try:
            if entry.is_file(follow_symlinks=False):
                files.append((entry.name, entry.stat()))
            elif entry.is_dir(follow_symlinks=False):
                more.append(entry.path)
            elif entry.is_symlink():
                target = os.path.realpath(entry.path, strict=True)
                # A link to a folder above would pull in everything beside the folder that was asked for.
                if os.path.commonpath([target, folder]) != target:
                    more.append(target)
        except OSError as error:
            problem(entry.path, OSError("the link leads nowhere") if entry.is_symlink() else error)
    return files, more


def _is_litter(name: str) -> bool:
    # A .thm file is the JPEG thumbnail that a camera writes beside a video.
    return name[0] == "." or (lower := name.lower()) in _LITTER or lower.endswith((".thm", "thumbs.db"))
