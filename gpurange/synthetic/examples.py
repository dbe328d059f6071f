"""Ten example parts, four strangers and a rule file for the ten, sized for the sensor of Hoffman's thesis."""

from pathlib import Path
from typing import Any

import numpy as np

import gpurange_examples
from gpurange.common.toml_fields import suggestion
from gpurange.errors import InputError
from gpurange.geometry.projections import Orthographic
from gpurange.geometry.solids import Solid
from gpurange.synthetic.rendering import Rendering, render
from gpurange.synthetic.views import random_view

PARTS = ("bottle", "cup", "dumbbell", "engine", "funnel", "mushroom", "nut", "plug", "tunnel", "wedge")
STRANGERS = ("cross", "pyramid", "spool", "tee")
_DATA = Path(gpurange_examples.__file__).parent
RULES = _DATA / "rules.toml"

CAMERA, SHAPE = Orthographic(1.27, 1.27), (128, 128)
GREY_LEVEL = 0.8128
"""Millimetres: the sensor's step in depth."""
NOISE = 1.5 * GREY_LEVEL


def solid(name: str) -> Solid:
    """One of `PARTS` or `STRANGERS`."""
    if name not in PARTS + STRANGERS:
        raise InputError(f"there is no example part {name!r}; {suggestion(name, PARTS + STRANGERS)}")
    return Solid.load(_DATA / "solids" / f"{name}.toml")


def scan(part: Solid, seed: Any, device: str = "auto") -> Rendering:
    """What that sensor sees of a solid from a random direction. `seed` is any seed that NumPy takes."""
    random = np.random.default_rng(seed)
    pose = random_view(part, CAMERA, SHAPE, random)
    return render(part, pose, CAMERA, SHAPE, noise=NOISE, step=GREY_LEVEL, seed=random, device=device)
