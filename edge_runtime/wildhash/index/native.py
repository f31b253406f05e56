"""The C library in `csrc/`: pointers, statuses and the choice of kernel. cffi releases the GIL around each call."""

import os
from typing import Any

import numpy as np

from wildhash.errors import WildhashError
from wildhash.index._scan import ffi, lib
from wildhash.index.checks import ArgumentError

LANES = 16  # codes in a block
# Parsed once, since a search of a small index takes only microseconds.
_ARRAY_OF = {
    element: ffi.typeof(f"{element}[]")
    for element in ("uint8_t", "uint16_t", "uint32_t", "int32_t", "int64_t", "float")
}


class IndexFileError(WildhashError):
    """An index file is missing, cut short or damaged. Build the index again from its codes."""


def pointer(element: str, array: np.ndarray | None) -> Any:
    """A C pointer into a contiguous array, which it keeps alive."""
    return ffi.NULL if array is None else ffi.from_buffer(_ARRAY_OF[element], array)


def check(status: int, path: str | None = None) -> None:
    """Raises the error that a status stands for. `path` names the index file, if there is one."""
    if status == lib.WILDHASH_OK:
        return
    cause = os.strerror(ffi.errno) if status == lib.WILDHASH_UNREADABLE else _text(lib.wildhash_message(status))
    if status == lib.WILDHASH_NO_MEMORY:
        raise MemoryError(cause)
    if status == lib.WILDHASH_BAD_ARGUMENT:
        raise ArgumentError(cause)
    raise IndexFileError(f"cannot use the index {path!r}: {cause}. Build it again from its codes.")


def empty_blocks(count: int, code_size: int) -> np.ndarray:
    """Zeroed blocks with room for `count` codes."""
    return aligned_zeros(-(-count // LANES) * LANES * -(-code_size // 4) * 4)


def aligned_zeros(size: int) -> np.ndarray:
    """Bytes that start on a cache line, so that no vector load straddles two."""
    memory = np.zeros(size + 63, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


def store(blocks: np.ndarray, codes: np.ndarray, first: int = 0) -> np.ndarray:
    """Writes codes into blocks from slot `first` on, and returns the blocks."""
    lib.wh_store(pointer("uint32_t", blocks), first, pointer("uint8_t", codes), codes.shape[1], len(codes))
    return blocks


def load(blocks: np.ndarray, code_size: int) -> np.ndarray:
    """The code in every slot of some blocks."""
    words = -(-code_size // 4)
    rows = np.ascontiguousarray(blocks.view(np.uint32).reshape(-1, words, LANES).transpose(0, 2, 1))
    return rows.view(np.uint8).reshape(-1, 4 * words)[:, :code_size]


def kernel() -> str:
    """The name of the kernel in use."""
    return _text(lib.wildhash_kernel())


def kernels() -> list[str]:
    """The kernels that this processor can run, fastest first."""
    names: list[str] = []
    while (name := lib.wildhash_kernels(len(names))) != ffi.NULL:
        names.append(_text(name))
    return names


def use_kernel(name: str) -> None:
    """Switches kernel for the whole process. Every kernel finds the same codes, so this is for tests and benchmarks."""
    if name not in kernels():
        raise ArgumentError(f"this processor has no kernel {name!r}. Choose from: {', '.join(kernels())}.")
    check(lib.wildhash_use_kernel(name.encode()))


def _text(string: Any) -> str:
    return str(ffi.string(string), "ascii")
