"""Times several contenders at the same work, in turns, so that a machine's slow spell falls on all of them."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

ROUNDS = 3


class Timing(NamedTuple):
    seconds: float  # a call, by the wall clock: the mean over inputs of each one's median
    results: list[Any]  # for the first inputs, as many as there was time for


def race(
    contenders: Mapping[str, Callable[[Any], Any]],
    inputs: Sequence[Any],
    seconds: float,
    thorough: Collection[str] = (),
) -> dict[str, Timing]:
    """Each contender cycles through the inputs for about `seconds` in all, and for at least one call.

    Those whose time depends on the input should be named in `thorough`, and then meet every input in every round.
    """
    runs = {name: _Run(call, inputs) for name, call in contenders.items()}
    for rounds in range(1, ROUNDS + 1):
        for name, run in runs.items():
            # Idle OpenMP and BLAS threads spin for a while, on the cores that the next contender needs.
            time.sleep(min(seconds / 2, 0.15) if run.spent < seconds and _others_are_busy() else 0)
            run.until(seconds * rounds / ROUNDS, rounds * len(inputs) if name in thorough else 1)
    return {name: run.timing() for name, run in runs.items()}


def _others_are_busy() -> bool:
    """Whether another thread of this process is running."""
    before = time.process_time()
    time.sleep(0.005)
    return time.process_time() - before > 0.001


class _Run:
    def __init__(self, call: Callable[[Any], Any], inputs: Sequence[Any]) -> None:
        self._call, self._inputs = call, inputs
        self._times: dict[int, list[float]] = defaultdict(list)
        self._results: list[Any] = []
        self._calls = 0
        self.spent = 0.0

    def until(self, seconds: float, calls: int) -> None:
        while self.spent < seconds or self._calls < calls:
            number = self._calls % len(self._inputs)
            began = time.perf_counter()
            result = self._call(self._inputs[number])
            elapsed = time.perf_counter() - began
            if number == self._calls:
                self._results.append(result)
            self._times[number].append(elapsed)
            self._calls += 1
            self.spent += elapsed

    def timing(self) -> Timing:
        return Timing(statistics.fmean(map(statistics.median, self._times.values())), self._results)
