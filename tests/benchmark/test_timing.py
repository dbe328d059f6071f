"""The timing harness, against a clock that the tests move."""

import types

import pytest

from gpurange.benchmark import timing


@pytest.fixture
def clock(monkeypatch):
    """`clock.spend(name, ms)` is a job that takes so long."""
    clock = types.SimpleNamespace(now=0.0, calls=[])

    def spend(name, ms):
        clock.now += ms / 1000
        clock.calls.append(name)
        return len(clock.calls)

    clock.spend, clock.perf_counter = spend, lambda: clock.now
    monkeypatch.setattr(timing, "time", clock)
    return clock


def test_jobs_take_turns_and_the_first_round_is_not_timed(clock):
    ours = iter([9000, 2, 7, 3])
    jobs = {"ours": lambda: clock.spend("ours", next(ours)), "theirs": lambda: clock.spend("theirs", 5)}
    timings = timing.time_in_turns(jobs)
    assert clock.calls == ["ours", "theirs"] * 4
    assert timings["ours"].ms == pytest.approx([2, 7, 3])
    assert (timings["ours"].best, timings["ours"].median, timings["theirs"].median) == pytest.approx((2, 3, 5))
    assert timings["theirs"].result == 8


@pytest.mark.parametrize(("seconds", "rounds"), [(0, 3), (0.095, 10)])
def test_rounds_last_for_the_seconds_and_are_at_least_three(clock, seconds, rounds):
    assert len(timing.time_alone(lambda: clock.spend("job", 10), seconds=seconds).ms) == rounds


def test_throughput_includes_making_the_items(clock):
    assert timing.throughput(clock.spend("frame", 4) for _ in range(7)) == pytest.approx(250)
