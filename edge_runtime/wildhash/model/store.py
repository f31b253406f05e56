"""The bundles on this machine: finding the right one, and installing the default."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wildhash.errors import WildhashError
from wildhash.home import home
from wildhash.model.bundle import Bundle
from wildhash.model.manifest import MANIFEST

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much is done, and the total."""

DEFAULT_TEMPLATE = Path(__file__).with_name("default")


def bundles_folder() -> Path:
    return home() / "bundles"


def installed() -> list[Bundle]:
    """The readable bundles in the bundles folder, newest first."""
    manifests = sorted(bundles_folder().glob(f"[!.]*/{MANIFEST}"), key=lambda path: -path.stat().st_mtime)
    bundles = []
    for manifest in manifests:
        with suppress(WildhashError):
            bundles.append(Bundle(manifest.parent))
    return bundles


def install_default(to: str | os.PathLike[str] | None = None, progress: Progress | None = None) -> Bundle:
    """The default bundle, checked in full. It is downloaded and assembled only if it is absent or damaged."""
    from wildhash.model.assemble import assemble

    folder = _default_folder() if to is None else Path(to)
    return assemble(DEFAULT_TEMPLATE, folder, _default()["edition"], progress or (lambda *_: None))


def find_bundle(
    name_or_folder: str | os.PathLike[str] | None = None, code_id: str | None = None, progress: Progress | None = None
) -> Bundle:
    """The bundle that was named; else one that makes the codes `code_id` stands for; else the default."""
    default = _default()
    if name_or_folder is not None:
        if os.path.isfile(Path(name_or_folder, MANIFEST)):  # noqa: PTH113 (Path.is_file raises on an overlong name)
            return Bundle(name_or_folder)
        if name_or_folder != default["name"]:
            return _named(os.fspath(name_or_folder), code_id)
    if code_id not in (None, default["code_id"]):
        matching = [bundle for bundle in installed() if bundle.code_id == code_id]
        if name_or_folder is None and matching:
            return max(matching, key=lambda bundle: len(bundle.manifest["towers"]))
        if name_or_folder is None:
            raise WildhashError("no installed bundle makes this library's codes. Name its folder with --model.")
    if (_default_folder() / MANIFEST).exists():
        return Bundle(_default_folder())
    return _copy_of_default() or install_default(progress=progress)


def _named(name: str, code_id: str | None) -> Bundle:
    matching = [bundle for bundle in installed() if name in (bundle.name, bundle.folder.name)]
    if not matching:
        raise WildhashError(f"'{name}' is neither a bundle's folder nor an installed bundle. See: wildhash model list")
    return max(matching, key=lambda bundle: bundle.code_id == code_id)


def _copy_of_default() -> Bundle | None:
    """The default bundle under any folder name, as when it was copied to a Pi that has no network."""
    edition = _default()["edition"]
    return next((bundle for bundle in installed() if bundle.manifest["edition"] == edition), None)


def _default() -> dict[str, str]:
    return json.loads((DEFAULT_TEMPLATE / "manifest.json").read_bytes())


def _default_folder() -> Path:
    """Named by edition, so that an upgrade installs beside the bundle that older libraries still use."""
    default = _default()
    return bundles_folder() / f"{default['name']}-{default['edition'][:8]}"
