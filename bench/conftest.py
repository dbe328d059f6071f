"""The generated inputs, each made once."""

import functools

import pytest

from gpurange.benchmark import scenes

HEIGHT_MAP = "3200x8000"


@functools.cache
def _stream(size):
    return scenes.height_map() if size == HEIGHT_MAP else scenes.depth_frames(scenes.SIZES[size])


@pytest.fixture(scope="session", params=[*scenes.SIZES, HEIGHT_MAP])
def stream(request):
    return _stream(request.param)


@pytest.fixture(scope="session", params=scenes.SIZES)
def depths(request):
    """Without the height map, for what needs a camera."""
    return _stream(request.param)


@pytest.fixture(scope="session")
def vga():
    return _stream("640x480")


@pytest.fixture
def timed(benchmark):
    """Time a call in a group of like ones, after one call that compiles. Returns what it returns."""

    def time(group, function, *arguments, **options):
        benchmark.group = group
        function(*arguments, **options)
        return benchmark(function, *arguments, **options)

    return time
