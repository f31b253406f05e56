"""Which reader a package's file calls for."""

from pathlib import Path

from wildhash.exchange import camtrap_dp, occurrences
from wildhash.exchange.items import Package

DESCRIPTORS = (camtrap_dp.DESCRIPTOR, occurrences.DESCRIPTOR)
_SUFFIXES = (".zip", ".csv", ".tsv", ".txt", ".csv.gz", ".json")


def may_be_package(path: str) -> bool:
    return path.lower().endswith((*_SUFFIXES, *DESCRIPTORS))


def read_package(path: Path) -> Package:
    """A descriptor or a table. A table of a package that lies beside its descriptor stands for the whole package."""
    if path.suffix.lower() == ".json":
        return camtrap_dp.read_camtrap_dp(path)
    if path.suffix.lower() == ".xml":
        return occurrences.read_darwin_core(path)
    if path.stem.lower() in ("deployments", "media", "observations") and path.with_name(DESCRIPTORS[0]).is_file():
        return read_package(path.with_name(DESCRIPTORS[0]))
    if path.stem.lower() in ("occurrence", "multimedia") and path.with_name(DESCRIPTORS[1]).is_file():
        return read_package(path.with_name(DESCRIPTORS[1]))
    return occurrences.read_occurrence_table(path)
