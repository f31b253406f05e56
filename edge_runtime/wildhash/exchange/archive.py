"""Zip files and package folders, neither of which may reach outside itself."""

import lzma
import os
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath

import xxhash

from wildhash.errors import WildhashError
from wildhash.exchange.items import NotAPackage, is_url
from wildhash.tables import HARMLESS_BYTES, MAX_EXPANSION

MAX_UNPACKED_BYTES = 200 * 10**9
MAX_DESCRIPTOR_BYTES = 20 * 10**6
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def read_descriptor(path: Path) -> bytes:
    if path.stat().st_size > MAX_DESCRIPTOR_BYTES:
        raise WildhashError(
            f"{path} is over the limit of {MAX_DESCRIPTOR_BYTES // 10**6} MB for a package's descriptor."
        )
    return path.read_bytes()


def file_inside(descriptor: Path, name: str) -> Path:
    """The table that a descriptor names."""
    if is_url(name) or _leaves_its_folder(name):
        raise WildhashError(f"{descriptor} names '{name}', which is outside its folder. Put the table beside it.")
    return descriptor.parent / name


def _leaves_its_folder(name: str) -> bool:
    path = PureWindowsPath(name)  # which splits at either slash
    return bool(path.anchor) or ".." in path.parts or "\0" in name


def unpack(archive: Path, parent: Path, descriptors: tuple[str, ...]) -> Path:
    """Unpack a zip under `parent`, unless that was done before, and return the path of the descriptor in it."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = [one for one in zipped.infolist() if not one.filename.startswith("__MACOSX/")]
            found = [one.filename for one in members if PurePosixPath(one.filename).name in descriptors]
            if not found:
                raise NotAPackage(
                    f"{archive} is not a Camtrap DP or Darwin Core archive. Unzip it, and add the folder."
                )
            _check(archive, members)
            listing = repr([(one.filename, one.CRC, one.file_size) for one in members])
            folder = parent / xxhash.xxh3_64_hexdigest(listing.encode())
            if not folder.exists():
                _extract(archive, zipped, members, folder)
            return folder / min(found, key=lambda name: name.count("/"))
    except _DAMAGE as error:
        raise WildhashError(f"{archive} is damaged or encrypted ({error}). Download it again.") from error


def _check(archive: Path, members: list[zipfile.ZipInfo]) -> None:
    """`zipfile` never writes more of a member than its header declares, so the headers can be trusted for size."""
    if outside := [one.filename for one in members if _leaves_its_folder(one.filename)]:
        raise WildhashError(f"{archive} holds '{outside[0]}', which points outside the archive. Nothing was unpacked.")
    size = sum(one.file_size for one in members)
    if size > min(MAX_UNPACKED_BYTES, max(HARMLESS_BYTES, MAX_EXPANSION * archive.stat().st_size)):
        raise WildhashError(
            f"{archive} would unpack to {size / 1e9:,.1f} GB, over the limit of {MAX_UNPACKED_BYTES // 10**9} GB or "
            f"{MAX_EXPANSION} times its own size. If you trust it, unzip it and add the folder."
        )


def _extract(archive: Path, zipped: zipfile.ZipFile, members: list[zipfile.ZipInfo], folder: Path) -> None:
    partial = folder.with_name(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        if (size := sum(one.file_size for one in members)) > shutil.disk_usage(partial).free:
            raise WildhashError(f"{archive} needs {size / 1e9:,.1f} GB in {folder.parent}. Unzip it on another disk.")
        zipped.extractall(partial, members)
        if hasattr(os, "sync"):
            os.sync()  # A folder with its final name is taken to be whole, even after a power cut.
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
