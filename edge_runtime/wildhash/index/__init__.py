"""Codes to nearest ids."""

from wildhash.index.hamming import HammingIndex, IndexFileError
from wildhash.index.ranking import rerank, shortlist_size

__all__ = ["HammingIndex", "IndexFileError", "rerank", "shortlist_size"]
