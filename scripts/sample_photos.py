"""Fetch the sample that `make run` searches: the animal photos among the Tux Paint stamps, from Debian.

Usage: python scripts/sample_photos.py FOLDER
"""

import hashlib
import http.client
import shutil
import sys
import tarfile
import urllib.request
from pathlib import Path, PurePosixPath
from typing import BinaryIO

URL = "https://deb.debian.org/debian/pool/main/t/tuxpaint-stamps/tuxpaint-stamps-default_2022.06.04-1_all.deb"
SHA256 = "11afaa1a8a5759a6e8ac010703e54ac57860ed8145092518eb0fe0d63cdbb93f"  # of the photos' names and bytes
ANIMALS = PurePosixPath("usr/share/tuxpaint/stamps/animals")
NOTICE = f"These photos are by the Tux Paint contributors, under the GNU GPL version 2. They come from\n{URL}\n"


def animal_photos(package: BinaryIO) -> dict[str, bytes]:
    """The photos by relative path. They come early in the package, so most of it is never downloaded."""
    # A .deb is an ar archive: 8 bytes, then members, each with a 60-byte header and padded to an even length.
    package.read(8)
    while not (header := package.read(60)).startswith(b"data.tar"):
        size = int(header[48:58])
        package.read(size + size % 2)
    photos: dict[str, bytes] = {}
    with tarfile.open(fileobj=package, mode="r|xz") as archive:
        for member in archive:
            path = PurePosixPath(member.name)
            is_animal = path.is_relative_to(ANIMALS)
            if photos and not is_animal:
                break
            is_photo = path.suffix == ".png" and not {"cartoon", "toys"} & set(path.parts)
            if is_animal and is_photo and (content := archive.extractfile(member)):
                photos[str(path.relative_to(ANIMALS))] = content.read()
    return photos


def checksum(photos: dict[str, bytes]) -> str:
    return hashlib.sha256(b"".join(name.encode() + b"\0" + photos[name] for name in sorted(photos))).hexdigest()


def fetch(folder: Path) -> None:
    """Fill `folder`, which appears only once it is complete."""
    with urllib.request.urlopen(URL, timeout=60) as package:
        photos = animal_photos(package)
    if checksum(photos) != SHA256:
        raise ValueError("it fails its checksum")
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    for name, content in {**photos, ".licence.txt": NOTICE.encode()}.items():
        (partial / name).parent.mkdir(parents=True, exist_ok=True)
        (partial / name).write_bytes(content)
    partial.rename(folder)


if __name__ == "__main__":
    if not (sample := Path(sys.argv[1])).is_dir():
        print("Downloading sample photos (Tux Paint stamps, GPL-2)", file=sys.stderr)
        try:
            fetch(sample)
        except (OSError, ValueError, http.client.HTTPException, tarfile.TarError) as error:
            sys.exit(f"Could not get the sample ({error}). Use your own photos: make run PHOTOS=folder QUERY=heron")
