"""Any number of synthetic observations, grown from a few thousand photos.

Pairs of species' means are blended into pseudo-species. An observation is one of those plus two photos' residuals from
their own species' means, each scaled so that the sum varies as much as one photo does.
"""

from collections.abc import Iterator

import numpy as np

from wildhash_benchmarks.material import Material, unit

PSEUDO_SPECIES = 10_000
_CHUNK = 4096  # rows that stay in cache between steps


def random_codes(count: int, size: int = 32, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 2**64, (count, size // 8), np.uint64).view(np.uint8)


def embeddings(material: Material, count: int) -> np.ndarray:
    """Unit embeddings."""
    rows = np.empty((count, material.embeddings.shape[1]), np.float32)
    for where, chunk in chunks(material, count):
        rows[where] = chunk
    return rows


def chunks(material: Material, count: int) -> Iterator[tuple[slice, np.ndarray]]:
    """The same, a few at a time."""
    return ((where, unit(chunk)) for where, chunk in _blends(*_parts(material.embeddings, material.species), count))


def kinds(material: Material, count: int) -> np.ndarray:
    """The pseudo-species of each."""
    return np.concatenate([some for _, some, _ in _draws(len(material.embeddings), count)])


def codes(material: Material, count: int) -> np.ndarray:
    """Codes. The photos' logits are blended in place of their embeddings, which is far quicker.

    Under a linear head that is the same as hashing the blend.
    """
    centres, residuals = _parts(material.head(material.embeddings), material.species)
    scale = np.iinfo(np.int16).max / (np.abs(centres).max() + 2 * np.abs(residuals).max())
    centres, residuals = ((scale * part).astype(np.int16) for part in (centres, residuals))
    rows = np.empty((count, centres.shape[1] // 8), np.uint8)
    for where, chunk in _blends(centres, residuals, count):
        rows[where] = np.packbits(chunk > 0, axis=1)
    return rows


def _parts(vectors: np.ndarray, species: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pseudo-species' centres, and the scaled residuals."""
    random = np.random.default_rng(0)
    means = np.stack([vectors[species == number].mean(axis=0) for number in range(species.max() + 1)])
    first, second = random.integers(len(means), size=(2, PSEUDO_SPECIES))
    share = random.random((PSEUDO_SPECIES, 1), np.float32)
    return share * means[first] + (1 - share) * means[second], (vectors - means[species]) * 0.5**0.5


def _blends(centres: np.ndarray, residuals: np.ndarray, count: int) -> Iterator[tuple[slice, np.ndarray]]:
    for where, some, pair in _draws(len(residuals), count):
        chunk = centres.take(some, axis=0)
        for photos in pair:
            chunk += residuals.take(photos, axis=0)
        yield where, chunk


def _draws(photos: int, count: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each observation, a pseudo-species and two photos."""
    random = np.random.default_rng(1)
    for start in range(0, count, _CHUNK):
        size = min(_CHUNK, count - start)
        some = random.integers(PSEUDO_SPECIES, size=size)
        yield slice(start, start + size), some, random.integers(photos, size=(2, size))
