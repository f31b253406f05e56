"""When a query's events happen: by date and by hour of the day."""

from typing import NamedTuple

import numpy as np

from wildhash.catalog.selection import NO_DAY


class Slot(NamedTuple):
    day: str | None  # local, like the hour. None where it is unknown
    hour: int | None
    events: int


def count_slots(days: np.ndarray, seconds: np.ndarray) -> list[Slot]:
    """From the day and second of each event, in order of time. Only slots with an event are given."""
    slots, counts = np.unique(np.stack([days, seconds // 3600], axis=1), axis=0, return_counts=True)
    return [
        Slot(None if day == NO_DAY else str(np.datetime64(day, "D")), None if hour < 0 else hour, count)
        for (day, hour), count in zip(slots.tolist(), counts.tolist(), strict=True)
    ]
