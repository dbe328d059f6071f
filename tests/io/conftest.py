import re
from pathlib import Path

import numpy as np
import pytest

import gpurange as gr


@pytest.fixture
def camera():
    return gr.Pinhole(60, 62, 15.5, 11.25)


@pytest.fixture
def depth():
    """Millimetres: a ball before a slanted wall, and a hole."""
    row, col = np.mgrid[:24, :32]
    ball = np.sqrt(np.maximum(64 - (row - 11) ** 2 - (col - 18) ** 2, 0))
    depth = (900 + 3 * row + col - 13 * ball).astype("u2")
    depth[2:4, 5:8] = 0
    return depth


@pytest.fixture
def points(depth, camera):
    """What `depth` shows, in millimetres."""
    row, col = np.mgrid[:24, :32]
    z = np.where(depth > 0, depth, np.nan)
    return np.dstack([(col - camera.cx) / camera.fx * z, (row - camera.cy) / camera.fy * z, z])


@pytest.fixture
def metres(points):
    return (points / 1000).astype("f4")


@pytest.fixture
def same():
    def check(image, expected, tolerance=2e-3):
        np.testing.assert_allclose(image.points, expected, rtol=0, atol=tolerance)

    return check


@pytest.fixture
def refused():
    """Reading fails with an error that names the file, this cause and, after a semicolon, a remedy."""

    def check(path, cause, *arguments, **options):
        with pytest.raises(gr.InputError) as caught:
            gr.read(path, *arguments, **options)
        assert str(caught.value).startswith(f"{path}: ")
        # The path holds the test's name, in which the cause would often be found whatever the message said.
        message = str(caught.value).replace(str(Path(path).parent), "").removeprefix(f"/{Path(path).name}: ")
        assert re.search(cause, message), message
        assert "; " in message

    return check
