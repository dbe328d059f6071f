"""The timing harness, which `gpurange bench` and every script in bench/ use. Times are in milliseconds."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

Name = TypeVar("Name")
MIN_ROUNDS = 3


class Timing(NamedTuple):
    """Repeated calls of one function."""

    ms: list[float]
    """What each call took."""
    result: Any
    """What the last call returned."""

    @property
    def best(self) -> float:
        return min(self.ms)

    @property
    def median(self) -> float:
        return self.percentile(50)

    def percentile(self, percent: float) -> float:
        return float(np.percentile(self.ms, percent))


def time_once(work: Callable[[], Any]) -> tuple[Any, float]:
    """What a call returns, and its milliseconds by the wall clock."""
    started = time.perf_counter()
    result = work()
    return result, 1000 * (time.perf_counter() - started)


def rounds(seconds: float, min_rounds: int = MIN_ROUNDS) -> Iterator[int]:
    """0, 1, 2 and so on, until `seconds` have passed and there have been `min_rounds`."""
    end = time.perf_counter() + seconds
    return itertools.takewhile(lambda done: done < min_rounds or time.perf_counter() < end, itertools.count())


def time_in_turns(
    jobs: Mapping[Name, Callable[[], Any]], *, seconds: float = 0.0, min_rounds: int = MIN_ROUNDS, warm_up: bool = True
) -> dict[Name, Timing]:
    """Time several functions side by side. Each round calls each once, so a slow spell falls on all alike.

    Parameters
    ----------
    jobs : mapping
        Functions without arguments, by name.
    seconds, min_rounds : float, int
        Rounds go on until both are reached.
    warm_up : bool
        Whether an untimed round comes first, in which the functions compile.

    >>> timings = time_in_turns({"sum": lambda: sum(range(9)), "max": lambda: max(range(9))}, min_rounds=5)
    >>> [(name, timing.result, len(timing.ms)) for name, timing in timings.items()]
    [('sum', 36, 5), ('max', 8, 5)]
    """
    if warm_up:
        for job in jobs.values():
            job()
    times: dict[Name, list[float]] = {name: [] for name in jobs}
    results = {}
    for _ in rounds(seconds, min_rounds):
        for name, job in jobs.items():
            results[name], ms = time_once(job)
            times[name].append(ms)
    return {name: Timing(times[name], results[name]) for name in jobs}


def time_alone(
    work: Callable[[], Any], *, seconds: float = 0.0, min_rounds: int = MIN_ROUNDS, warm_up: bool = True
) -> Timing:
    """`time_in_turns` for one function, which therefore keeps the caches to itself."""
    return time_in_turns({"work": work}, seconds=seconds, min_rounds=min_rounds, warm_up=warm_up)["work"]


def throughput(results: Iterable[Any]) -> float:
    """Items a second, from drawing every item of a lazy iterable."""
    count, ms = time_once(lambda: sum(1 for _ in results))
    return 1000 * count / ms
