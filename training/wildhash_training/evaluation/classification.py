"""Naming photos: from the species' names alone, or from a few examples of each, as BioCLIP is scored."""

import numpy as np
from numpy.typing import NDArray

from wildhash.model.arrays import Floats, unit
from wildhash_training.evaluation.gallery import MODES, Gallery, Queries
from wildhash_training.metrics import top_scores

SEEDS = 5
_RERANKED_SPECIES = 10
Labels = NDArray[np.intp]


def zero_shot(gallery: Gallery, stored: Floats, names: Queries, labels: Labels) -> dict[str, NDArray[np.bool_]]:
    """Whether each photo's nearest name is its own. `labels` are rows of `names`."""
    scores = gallery.embeddings @ names.embeddings.T, gallery.code_scores(names.logits).T, stored @ names.embeddings.T
    return {mode: guesses == labels for mode, guesses in _guesses(*scores).items()}


def few_shot(gallery: Gallery, stored: Floats, labels: Labels, shots: int) -> dict[str, list[float]]:
    """Nearest-centroid accuracy in percent, for each seed, among the species with more than `shots` photos."""
    members = [rows for label in np.unique(labels[labels >= 0]) if len(rows := np.flatnonzero(labels == label)) > shots]
    accuracies: dict[str, list[float]] = {mode: [] for mode in MODES}
    for seed in range(SEEDS if len(members) > 1 else 0):
        rng = np.random.default_rng(seed)
        drawn = [rng.permutation(rows) for rows in members]
        examples, others = np.stack([rows[:shots] for rows in drawn]), np.concatenate([rows[shots:] for rows in drawn])
        right = np.repeat(np.arange(len(drawn)), [len(rows) - shots for rows in drawn])
        scores = (
            _centroid_scores(vectors, examples, others) for vectors in (gallery.embeddings, gallery.signs, stored)
        )
        for mode, guesses in _guesses(*scores).items():
            accuracies[mode].append(float(100 * (guesses == right).mean()))
    return accuracies


def _centroid_scores(vectors: Floats, examples: Labels, others: Labels) -> Floats:
    centred = unit(vectors - vectors[examples.ravel()].mean(axis=0) + 1e-9)
    centroids = centred[examples].mean(axis=1)
    return centred[others] @ centroids.T - (centroids**2).sum(axis=1) / 2  # highest where the distance is least


def _guesses(continuous: Floats, codes: Floats, stored: Floats) -> dict[str, Labels]:
    """The best column of each row of scores. Reranking chooses among the columns that the codes put first."""
    shortlist = top_scores(codes, _RERANKED_SPECIES)
    best = top_scores(np.take_along_axis(stored, shortlist, 1), 1)
    return {
        "continuous": top_scores(continuous, 1)[:, 0],
        "codes": shortlist[:, 0],
        "reranked": np.take_along_axis(shortlist, best, 1)[:, 0],
    }
