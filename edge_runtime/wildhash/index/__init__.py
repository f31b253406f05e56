"""Codes to nearest ids."""

from wildhash.index.checks import ArgumentError
from wildhash.index.hamming import HammingIndex
from wildhash.index.native import IndexFileError, kernel, kernels, use_kernel
from wildhash.index.ranking import rerank, shortlist_size

__all__ = [
    "ArgumentError",
    "HammingIndex",
    "IndexFileError",
    "kernel",
    "kernels",
    "rerank",
    "shortlist_size",
    "use_kernel",
]
