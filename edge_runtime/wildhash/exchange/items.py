"""What every package comes down to: media, each with a time, a place and a label."""

from typing import NamedTuple

from wildhash.errors import WildhashError
from wildhash.places import NOWHERE, Place
from wildhash.times import Time


class NotAPackage(WildhashError):
    """The file is of none of the kinds that are read. Any other fault means that it is one, and is broken."""


class Stay(NamedTuple):
    """A camera's deployment."""

    site: str
    code: str
    place: Place
    start: Time | None
    end: Time | None


class Item(NamedTuple):
    """One media file, as a package describes it."""

    reference: str  # a path from the package's folder, or a URL
    id: str
    names: tuple[str, ...]  # what a downloaded copy may be called, with or without a suffix
    time: Time | None
    label: str
    place: Place = NOWHERE
    stay: Stay | None = None


class Package(NamedTuple):
    items: list[Item]
    stays: tuple[Stay, ...] = ()


def is_url(reference: str) -> bool:
    return "://" in reference
