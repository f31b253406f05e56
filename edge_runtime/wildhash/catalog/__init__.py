"""What a library stores: a SQLite catalog, and one row of embedding and of code for each observation."""

from wildhash.catalog.bursts import BURST_GAP_S, group_bursts
from wildhash.catalog.catalog import Catalog, Extent, Observation
from wildhash.catalog.columns import Columns
from wildhash.catalog.deployments import Deployment
from wildhash.catalog.filters import EVERYTHING, Filter
from wildhash.catalog.records import Content, FileRecord, Listing, Notes, Pin, Stamp, digest_of, is_within
from wildhash.catalog.staging import Staging
from wildhash.catalog.tracks import SoundPin, Stretch, Track, Tracks
from wildhash.catalog.vectors import Vectors

__all__ = [
    "BURST_GAP_S",
    "EVERYTHING",
    "Catalog",
    "Columns",
    "Content",
    "Deployment",
    "Extent",
    "FileRecord",
    "Filter",
    "Listing",
    "Notes",
    "Observation",
    "Pin",
    "SoundPin",
    "Staging",
    "Stamp",
    "Stretch",
    "Track",
    "Tracks",
    "Vectors",
    "digest_of",
    "group_bursts",
    "is_within",
]
