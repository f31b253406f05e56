"""The embeddings and queries that synthetic observations are grown from: a library's, or made-up ones."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wildhash.catalog import Catalog, Pin
from wildhash.errors import WildhashError
from wildhash.library import Library, Query
from wildhash.model import Bundle, find_bundle
from wildhash.search.rivals import Rivals
from wildhash.tables import column_key, read_table

NAMES = 32  # species to search for
FEWEST_PHOTOS = 2  # of a species, for them to differ from their mean
FREE_TEXTS = (
    "a bird in flight",
    "an animal drinking at a waterhole",
    "a mother with her young",
    "an animal in the snow",
    "a predator carrying its prey",
    "a camouflaged animal on tree bark",
    "two animals fighting",
    "a nest with eggs",
    "an animal swimming",
    "a herd crossing a river",
    "an animal asleep",
    "eyes shining at night",
    "an insect on a flower",
    "a bird singing from a branch",
    "an animal behind a fence",
    "a person holding an animal",
    "an animal crossing a road",
    "a close-up of an open mouth",
    "an animal at sunset",
    "a courtship display",
    "an animal climbing a tree",
    "something hiding in tall grass",
    "an animal with a tag or collar",
    "a flock on a beach",
    "an animal eating fruit",
    "an unusually pale animal",
    "an animal in the rain",
    "a burrow in dry ground",
    "an animal leaping",
    "a blurred animal running",
    "an animal basking on a rock",
    "a dead animal",
)
_NAME_COLUMNS = ("common_name", "scientific_name", "label")


@dataclass(frozen=True)
class Material:
    description: str
    embeddings: np.ndarray  # float32 [photos, dimensions]
    species: np.ndarray  # of each photo, numbered from 0 without gaps
    head: Callable[[np.ndarray], np.ndarray]  # photos' embeddings to their logits
    queries: dict[str, list[Query]]  # by kind
    pin: Pin  # for a library of them


def from_library(folder: Path, model: str | None, manifest: Path | None) -> Material:
    """A library's photos. A photo's species is named by the manifest, or else by the folder that it is in."""
    with Catalog(folder) as catalog:
        observations = catalog.observations_where("true")
        paths = [observation.file.path for observation in observations]
        names = _names_in(manifest, paths) if manifest else [Path(path).parent.name.replace("_", " ") for path in paths]
        sizes = Counter(filter(None, names))
        usable = sorted(name for name, size in sizes.items() if size >= FEWEST_PHOTOS)
        if len(usable) < 2:
            raise WildhashError(
                f"the library {folder} needs two or more species with {FEWEST_PHOTOS} photos each. "
                "Keep each species in a folder named after it, or name them with --manifest."
            )
        numbers = {name: number for number, name in enumerate(usable)}
        ids, species = np.array(
            [(o.id, numbers[n]) for o, n in zip(observations, names, strict=True) if n in numbers]
        ).T
        embeddings, pin = catalog.vectors.read(ids), catalog.vectors.pin
    bundle = find_bundle(model or (pin.folder if Path(pin.folder).is_dir() else None), code_id=pin.code_id)
    with Library(folder, bundle) as library:
        chosen = np.random.default_rng(0).permutation(usable)[:NAMES].tolist()
        texts = {"species names": chosen, "free text": FREE_TEXTS}
        queries = {kind: [library.encode(text) for text in some] for kind, some in texts.items()}
    bundle.close()
    description = f"synthetic, from {len(ids):,} photos of {len(usable):,} species, with the bundle {bundle.name}"
    return Material(description, embeddings, species, bundle.photo_logits, queries, Pin.of(bundle))


def made_up(dimensions: int = 768, bits: int = 256, species_count: int = 300, photos: int = 6000) -> Material:
    """Gaussian clouds under a random head, for a machine with no photos. Real codes cluster differently."""
    random = np.random.default_rng(0)
    spectrum = np.arange(4, 4 + dimensions, dtype=np.float32) ** -0.5

    def directions(count: int) -> np.ndarray:
        return unit(random.standard_normal((count, dimensions), np.float32) * spectrum)

    means, species = directions(species_count), np.arange(photos) % species_count
    projection = random.standard_normal((dimensions, bits), np.float32)
    texts = {"species names": unit(means[:NAMES] + 0.5 * directions(NAMES)), "free text": directions(NAMES)}
    queries = {kind: [Query(text, text @ projection) for text in some] for kind, some in texts.items()}
    embeddings = unit(means[species] + 0.6 * directions(photos))
    pin = Pin("made-up", "", "made-up", "made-up", bits, embeddings.mean(axis=0))
    return Material(
        "made up (--library grows them from photos)", embeddings, species, lambda x: x @ projection, queries, pin
    )


def from_bundle(bundle: Bundle, photos: int = 3000) -> Material:
    """Clouds in a bundle's space, round the mean photos of its species if it has them. It has no queries."""
    random = np.random.default_rng(0)
    means = Rivals(bundle).prototypes if Rivals.are_in(bundle) else np.zeros(0)
    if len(means) < 2:
        means = unit(bundle.centre + unit(random.standard_normal((100, bundle.dimensions), np.float32)))
    species = np.arange(photos) % len(means)
    # Photos of one species differ along the directions that species do, and along others.
    noise = unit(random.standard_normal((photos, len(means)), np.float32) @ (means - means.mean(axis=0)))
    noise += unit(random.standard_normal((photos, bundle.dimensions), np.float32))
    head = bundle.photo_logits if "photo" in bundle.manifest["towers"] else bundle.text_logits
    description = f"made up, with the bundle {bundle.name}"
    return Material(description, unit(means[species] + 0.3 * noise), species, head, {}, Pin.of(bundle))


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def _names_in(manifest: Path, paths: list[str]) -> list[str]:
    """The species at each path, or "" where the manifest does not say."""
    names = {}
    for _, row in read_table(manifest, ["path"], _NAME_COLUMNS):
        name = next(filter(None, (row.get(column_key(column)) for column in _NAME_COLUMNS)), "")
        names[os.path.realpath(manifest.parent / row["path"])] = name
    return [names.get(path, "") for path in paths]
