"""Scores of ranked lists and of codes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

HITS = 1000


def average_precisions(ranked_relevance: ArrayLike, relevant_counts: ArrayLike) -> NDArray[np.float64]:
    """AP@1000 of each query, in percent, from whether each of its hits is relevant.

    It is divided by all the relevant items, up to 1,000. Dividing by those retrieved would reward a short list.
    """
    relevant = np.asarray(ranked_relevance, bool)[:, :HITS]
    precisions = relevant.cumsum(axis=1) / np.arange(1, relevant.shape[1] + 1)
    return 100 * (precisions * relevant).sum(axis=1) / np.clip(relevant_counts, 1, HITS)


def mean_average_precision(ranked_relevance: ArrayLike, relevant_counts: ArrayLike) -> float:
    return float(average_precisions(ranked_relevance, relevant_counts).mean())


def top_scores(scores: NDArray[np.floating], k: int) -> NDArray[np.intp]:
    """The columns of each row's k highest scores, best first, with ties in a random order.

    Data sets are sorted by species, so ties broken by position would flatter a model that scores all alike.
    """
    shuffle = np.random.default_rng(0).permutation(scores.shape[1])
    return shuffle[np.argsort(-scores[:, shuffle], axis=1, kind="stable")[:, :k]]


def shared_hits(ours: NDArray[np.integer], theirs: NDArray[np.integer]) -> float:
    """The share of their hits that are among ours, in percent, averaged over queries."""
    return float(100 * (theirs[:, :, None] == ours[:, None, :]).any(axis=2).mean())


def bit_balance(logits: NDArray[np.floating]) -> dict[str, float]:
    """How well a set of codes uses its bits. `independent_bits` is 0 for one distinct code, and 1 for two."""
    signs = np.where(logits > 0, 1.0, -1.0).astype(np.float32)
    ones = (signs.mean(axis=0) + 1) / 2
    covariance = np.atleast_2d(np.cov(signs, rowvar=False, bias=True))
    variance = np.trace(covariance)
    participation = variance**2 / max((covariance**2).sum(), 1e-9)
    return {
        "mean_ones": float(100 * ones.mean()),
        "mean_distance_from_half": float(100 * np.abs(ones - 0.5).mean()),
        "stuck_bits": float((np.abs(ones - 0.5) > 0.45).sum()),
        "independent_bits": float(participation * variance / signs.shape[1]),
    }
