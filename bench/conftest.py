"""The generated inputs, each made once, and the `timed` fixture, whose figures are printed after the tests."""

import functools
from collections import defaultdict

import pytest

from gpurange.benchmark.tables import Table, three_digits
from gpurange.benchmark.timing import time_alone
from gpurange.synthetic import belts

HEIGHT_MAP = "3200x8000"
SECONDS = 0.5
_timings = defaultdict(dict)  # by group, then by test


@functools.cache
def _frame_set(size):
    return belts.height_map() if size == HEIGHT_MAP else belts.depth_frames(belts.CAMERA_SHAPES[size])


@pytest.fixture(scope="session", params=[*belts.CAMERA_SHAPES, HEIGHT_MAP])
def inputs(request):
    return _frame_set(request.param)


@pytest.fixture(scope="session", params=belts.CAMERA_SHAPES)
def depths(request):
    """Without the height map, for what needs a camera."""
    return _frame_set(request.param)


@pytest.fixture(scope="session")
def vga():
    return _frame_set("640x480")


def _timer(request, **schedule):
    def time(group, function, /, *arguments, **options):
        timing = time_alone(functools.partial(function, *arguments, **options), **schedule)
        _timings[group][request.node.name] = timing._replace(result=None)
        return timing.result

    return time


@pytest.fixture
def timed(request):
    """Time a call in a group of like ones, after one call that compiles. Returns what it returns."""
    return _timer(request, seconds=SECONDS, min_rounds=2)


@pytest.fixture
def timed_once(request):
    """The same, for a call that is too slow to repeat, or that must be the first."""
    return _timer(request, min_rounds=1, warm_up=False)


def pytest_terminal_summary(terminalreporter):
    for group, timings in _timings.items():
        fastest = min(timing.median for timing in timings.values())
        rows = []
        for name, timing in sorted(timings.items(), key=lambda item: item[1].median):
            numbers = timing.best, timing.median, timing.median / fastest
            rows.append((name, *map(three_digits, numbers), str(len(timing.ms))))
        headings = ("test", ">best ms", ">median ms", ">over the fastest", ">rounds")
        terminalreporter.write_line("\n" + Table(group, headings, rows).markdown())
