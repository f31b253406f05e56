"""The race, on a clock that only the contenders move."""

import pytest

from wildhash_benchmarks import timing


@pytest.fixture
def taking(monkeypatch):
    """Makes a contender whose calls take these times in turn, and a log of who was called."""
    now, log = [0.0], []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(timing, "_others_are_busy", lambda: False)

    def contender(name, *seconds):
        def call(value):
            now[0] += seconds[log.count(name) % len(seconds)]
            log.append(name)
            return name, value

        return call

    return contender, log


def test_contenders_take_turns(taking):
    contender, log = taking
    timings = timing.race({"a": contender("a", 1), "b": contender("b", 2)}, ["x"], seconds=6)
    assert "".join(log) == "aab" * 3
    assert (timings["a"].seconds, timings["b"].seconds) == (1, 2)


def test_one_slow_call_does_not_count_but_a_slow_input_does(taking):
    contender, _ = taking
    timings = timing.race({"a": contender("a", 100, 3, 1, 3, 1, 3)}, ["x", "y"], seconds=0, thorough=["a"])
    assert timings["a"] == (2, [("a", "x"), ("a", "y")])


def test_a_slow_contender_is_called_once(taking):
    contender, log = taking
    assert timing.race({"a": contender("a", 50)}, ["x", "y"], seconds=1)["a"] == (50, [("a", "x")])
    assert log == ["a"]
