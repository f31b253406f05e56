"""Frames that one camera took in quick succession."""

import numpy as np

BURST_GAP_S = 30.0
# A time-lapse never pauses, and would be one burst for a whole season.
_LONGEST_S = 600
_LONGEST_IN_GAPS = 20


def group_bursts(cameras: np.ndarray, seconds: np.ndarray, gap_s: float) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, the position of the first frame of its burst, and how many frames that burst has."""
    order = np.lexsort((seconds, cameras))
    cameras, seconds = cameras[order], seconds[order]
    begins = np.ones(len(order), bool)
    begins[1:] = (cameras[1:] != cameras[:-1]) | (np.diff(seconds) > gap_s)
    stretch = (seconds - seconds[begins][np.cumsum(begins) - 1]) // int(max(_LONGEST_S, _LONGEST_IN_GAPS * gap_s))
    begins[1:] |= stretch[1:] != stretch[:-1]
    burst = np.cumsum(begins) - 1
    firsts, sizes = np.empty_like(order), np.empty_like(order)
    firsts[order], sizes[order] = order[begins][burst], np.bincount(burst)[burst]
    return firsts, sizes
