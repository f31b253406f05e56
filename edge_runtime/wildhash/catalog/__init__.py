"""What a library stores: a SQLite catalog, and one row of embedding and of code for each observation."""

from wildhash.catalog.catalog import Catalog, Extent, Observation
from wildhash.catalog.records import Content, FileRecord, Listing, Pin, Stamp, digest_of
from wildhash.catalog.staging import Staging
from wildhash.catalog.vectors import Vectors

__all__ = [
    "Catalog",
    "Content",
    "Extent",
    "FileRecord",
    "Listing",
    "Observation",
    "Pin",
    "Staging",
    "Stamp",
    "Vectors",
    "digest_of",
]
