"""Tables as people save them: any common separator or letter case, empty rows, a title above the header."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from wildhash.errors import WildhashError

SEPARATORS = (",", ";", "\t", "|")
_MOST_ROWS_ABOVE_HEADER = 30


def column_key(heading: str) -> str:
    """One spelling for "scientific_name", "Scientific name" and "scientificName"."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def read_table(path: Path, *required: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that has content: its line number, and its trimmed cells under their `column_key`.

    The header is the first row with a column out of each of the `required` sets.
    """
    text = _read_text(path)
    separator, line, header = _find_header(path, text, required)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t")
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if reader.line_num <= line or not any(cells) or _is_header_again(cells, header):
                continue
            if any(cells[len(header) :]):
                raise WildhashError(
                    f"{path}, line {reader.line_num}: {len(cells)} cells under {len(header)} headings. "
                    f"Put quotes round a value that contains '{separator}'."
                )
            yield reader.line_num, dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise WildhashError(f"{path}, line {reader.line_num}: {error}. Look for a quote that is not closed.") from error


def _is_header_again(cells: list[str], header: list[str]) -> bool:
    """As when two files were joined."""
    return all(column_key(cell) == key for cell, key in zip(cells, header, strict=False))


def _read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
            return file.read()
    except UnicodeDecodeError as error:
        raise WildhashError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise WildhashError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _find_header(path: Path, text: str, required: tuple[Collection[str], ...]) -> tuple[str, int, list[str]]:
    wanted = [set(map(column_key, names)) for names in required]
    for line, content in enumerate(islice(io.StringIO(text, newline=""), _MOST_ROWS_ABOVE_HEADER), 1):
        splits = {separator: next(csv.reader([content[:10_000]], delimiter=separator), []) for separator in SEPARATORS}
        for separator, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            header = list(map(column_key, cells))
            if all(keys.intersection(header) for keys in wanted):
                if twice := [key for keys in wanted for key in keys if header.count(key) > 1]:
                    raise WildhashError(f"{path}, line {line}: two columns are named '{twice[0]}'. Rename one.")
                return separator, line, header
    needs = " and ".join(" or ".join(f"'{name}'" for name in names) for names in required)
    raise WildhashError(f"{path} has no header row with {needs}.")
