"""From timed phases and a trace of energy, to joules for each piece of work and to days of battery."""

import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wildhash.errors import WildhashError
from wildhash_benchmarks.sensors import Trace

IDLE, QUERY, FLOAT_QUERY, PHOTO = "idle", "a query, codes", "a query, float32", "a photo indexed"
# The start of each phase is left out: a gauge lags, a log's clock is a little off, and idle threads spin for a while.
_SETTLING = 0.25
_STUDENT = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)  # for 95%, by degrees of freedom


class Phase(NamedTuple):
    """A stretch of one kind of work, between two of idling."""

    work: str
    start: float
    end: float
    done: int
    cpu_s: float


class Duty(NamedTuple):
    battery_wh: float
    hours_on: float  # a day
    queries: int
    photos: int


def costs(phases: Sequence[Phase], trace: Trace | None) -> list[dict[str, Any]]:
    """For each kind of work, what one piece takes. With no trace, a row has only times."""
    rows = []
    for work in dict.fromkeys(phase.work for phase in phases if phase.work != IDLE):
        own = [(at, phase) for at, phase in enumerate(phases) if phase.work == work]
        done = sum(phase.done for _, phase in own)
        seconds, cpu_s = sum(phase.end - phase.start for _, phase in own), sum(phase.cpu_s for _, phase in own)
        rows.append({"work": work, "done": done, "ms": 1000 * seconds / done, "cpu_ms": 1000 * cpu_s / done})
        if trace:
            each = [_above_idle(trace, *phases[at - 1 : at + 2]) for at, _ in own]
            margin = _STUDENT[min(len(each) - 2, len(_STUDENT) - 1)] * statistics.stdev(each) / len(each) ** 0.5
            rows[-1] |= {"joules": (mean := statistics.fmean(each)), "low": mean - margin, "high": mean + margin}
    return rows


def idle_watts(phases: Sequence[Phase], trace: Trace) -> float:
    return statistics.fmean(_watts(trace, phase) for phase in phases if phase.work == IDLE)


def battery_days(rows: Sequence[dict[str, Any]], idle: float, duty: Duty) -> dict[str, float]:
    """For each kind of query. Empty where the day's work was not measured, or does not fit in its hours."""
    by_work = {row["work"]: row for row in rows}
    days = {}
    for query in (QUERY, FLOAT_QUERY):
        work = {name: count for name, count in ((query, duty.queries), (PHOTO, duty.photos)) if count}
        if query in by_work and work.keys() <= by_work.keys():
            busy_s = sum(count * by_work[name]["ms"] / 1000 for name, count in work.items())
            used = 3600 * duty.hours_on * idle + sum(count * by_work[name]["joules"] for name, count in work.items())
            if busy_s <= 3600 * duty.hours_on and used > 0:
                days[query] = 3600 * duty.battery_wh / used
    return days


def check_trace(phases: Sequence[Phase], trace: Trace) -> None:
    """Refuse readings that cannot tell work from rest."""
    for phase in phases:
        inside = np.count_nonzero((trace.times >= phase.start) & (trace.times <= phase.end))
        if inside < 2 or trace.times[0] > _settled(phase) or trace.times[-1] < phase.end - _SETTLING:
            raise WildhashError(
                f"the readings do not cover the run: they start {trace.times[0] - phases[0].start:+.0f} s from its "
                f"start, end {trace.times[-1] - phases[-1].end:+.0f} s from its end, and must have two in each phase. "
                "Check the logger's clock and time zone, or raise --seconds."
            )
    if np.ptp(watts := [_watts(trace, phase) for phase in phases]) <= 1e-6 * max(watts):
        raise WildhashError("the readings never changed between work and rest. Raise --seconds, or use another sensor.")


def _above_idle(trace: Trace, before: Phase, phase: Phase, after: Phase) -> float:
    watts = _watts(trace, phase) - (_watts(trace, before) + _watts(trace, after)) / 2
    return watts * (phase.end - phase.start) / phase.done


def _watts(trace: Trace, phase: Phase) -> float:
    return trace.between(start := _settled(phase), phase.end) / (phase.end - start)


def _settled(phase: Phase) -> float:
    return phase.start + _SETTLING * (phase.end - phase.start)
