"""The text tower's token vectors, kept outside its graph: a query reads a dozen rows out of 256,000.

A row is int8 values, their float32 scale, and the CRC-32 of both. Checking each row as it is read
finds damage without reading 200 MB from a Pi's card at every start.
"""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from wildhash.model.arrays import Floats, quantise_rows
from wildhash.model.manifest import damaged

TOKEN_TABLE = "tokens.bin"
_CHECKSUM_BYTES = 4


def _row_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("values", "i1", (width,)), ("scale", "<f4"), ("checksum", "<u4")])


def write_token_table(folder: Path, chunks: Iterable[Floats]) -> None:
    """Write the table from consecutive runs of its rows."""
    with (folder / TOKEN_TABLE).open("wb") as file:
        for chunk in chunks:
            rows = np.zeros(len(chunk), _row_type(chunk.shape[1]))
            rows["values"], rows["scale"] = quantise_rows(chunk)
            rows["checksum"] = [zlib.crc32(row[:-_CHECKSUM_BYTES]) for row in rows.view("u1").reshape(len(rows), -1)]
            file.write(rows.data)


def read_token_vectors(folder: Path, width: int, ids: Sequence[int]) -> Floats:
    """The vectors of these tokens, as float32 [len(ids), width]."""
    row_type = _row_type(width)
    found = {}
    with (folder / TOKEN_TABLE).open("rb", buffering=0) as file:
        for token in set(ids):
            file.seek(token * row_type.itemsize)
            row = found[token] = file.read(row_type.itemsize)
            checksum = zlib.crc32(row[:-_CHECKSUM_BYTES]).to_bytes(_CHECKSUM_BYTES, "little")
            if len(row) < row_type.itemsize or row[-_CHECKSUM_BYTES:] != checksum:
                raise damaged(folder, TOKEN_TABLE)
    rows = np.frombuffer(b"".join(found[token] for token in ids), row_type)
    return rows["values"] * rows["scale"][:, None]
