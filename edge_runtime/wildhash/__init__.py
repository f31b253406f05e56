"""Offline search for wildlife photos, by text or by example."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wildhash.errors import WildhashError

if TYPE_CHECKING:
    from wildhash.index import HammingIndex
    from wildhash.library import AddReport, Filter, Hit, Library, Listing, Query

__all__ = ["AddReport", "Filter", "HammingIndex", "Hit", "Library", "Listing", "Query", "WildhashError"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `wildhash --help` does not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("wildhash.index" if name == "HammingIndex" else "wildhash.library"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
