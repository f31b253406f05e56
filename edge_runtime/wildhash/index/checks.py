"""Checks on what callers pass. The C code trusts these shapes."""

import operator
from typing import Any

import numpy as np

from wildhash.errors import WildhashError

MAX_CODE_SIZE = 8000


class ArgumentError(WildhashError, ValueError):
    """An argument has the wrong type, shape or range."""


def refuse(name: str, wanted: str, value: Any, hint: str = "") -> ArgumentError:
    """The error for an argument that is not what is `wanted`."""
    got = f"{value.dtype} of shape {list(value.shape)}" if isinstance(value, np.ndarray) else type(value).__name__
    return ArgumentError(f"{name} must be {wanted}, not {got}. {hint}".rstrip())


def is_bytes(value: Any, axes: int) -> bool:
    """Whether a value is a uint8 array with that many axes."""
    return isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == axes


def codes(name: str, value: Any, size: int | None = None) -> np.ndarray:
    """Packed codes as contiguous rows, of `size` bytes if that is given."""
    if not is_bytes(value, 2) or (size and value.shape[1] != size):
        hint = "Pass a single code as code[None]." if is_bytes(value, 1) else "np.packbits(bits, axis=1) packs codes."
        raise refuse(name, f"a uint8 array of shape [n, {size or 'bits / 8'}]", value, hint)
    if not 1 <= value.shape[1] <= MAX_CODE_SIZE:
        raise ArgumentError(f"a code must have 1 to {MAX_CODE_SIZE} bytes, not {value.shape[1]}.")
    return np.ascontiguousarray(value)


def bitmap(value: Any) -> np.ndarray:
    """A filter as contiguous bytes."""
    if not is_bytes(value, 1):
        raise refuse(
            "allowed", "a packed uint8 bitmap", value, 'Pack a mask with np.packbits(mask, bitorder="little").'
        )
    return np.ascontiguousarray(value)


def vector(name: str, value: Any, size: int) -> np.ndarray:
    """`size` finite numbers as contiguous float32."""
    array = np.asarray(value)
    if array.dtype.kind not in "fi" or array.shape != (size,):
        raise refuse(name, f"a float array of shape [{size}]", array)
    array = np.require(array, np.float32, ["C", "A"])
    if not np.isfinite(array).all():
        raise ArgumentError(f"{name} must be finite, but holds NaN or infinity.")
    return array


def ids(value: Any, end: int) -> np.ndarray:
    """Ids below `end` as contiguous int64."""
    array = np.asarray(value)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise refuse("ids", "a one-dimensional array of integers", array)
    if array.size and (array.min() < 0 or array.max() >= end):
        raise ArgumentError(f"ids must be at least 0 and below {end}, but run from {array.min()} to {array.max()}.")
    return np.require(array, np.int64, ["C", "A"])


def count(name: str, value: Any, least: int = 0) -> int:
    """A whole number that is at least `least`."""
    try:
        number = operator.index(value)
    except TypeError:
        raise refuse(name, "an integer", value) from None
    if number < least:
        raise ArgumentError(f"{name} must be at least {least}, not {number}.")
    return number


def threads(value: Any) -> int:
    """The most threads to use, where the C code's 0 stands for None: one for each core."""
    return 0 if value is None else min(count("threads", value, 1), 1024)
