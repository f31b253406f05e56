"""Pictures and sound in one list, ordered by how likely each hit is to be right."""

import heapq
from typing import NamedTuple

import numpy as np

from wildhash.search.confidence import PLAUSIBLE

LOOK_AHEAD = 16  # more pictures than are shown, which `interleaved` needs so that pages agree


class Found(NamedTuple):
    """A hit, before it is described."""

    id: int
    score: float
    probability: float | None
    burst: int
    frames: int
    heard: bool = False


def interleaved(seen: list[Found], heard: list[Found]) -> list[Found]:
    """Each kind keeps its own order, and every score becomes a probability.

    Pictures are ranked by a cosine, down which their probabilities fall only roughly. Each takes the best of the next
    few, so that one doubtful picture doesn't sink those below it, and never more than the one before.
    """
    chances = [PLAUSIBLE if one.probability is None else one.probability for one in seen]
    levels = np.minimum.accumulate([max(chances[at : at + LOOK_AHEAD + 1]) for at in range(len(seen))])
    seen = [one._replace(score=level) for one, level in zip(seen, levels.tolist(), strict=True)]
    return list(heapq.merge(seen, heard, key=lambda one: -one.score))
