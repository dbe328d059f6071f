"""Example parts and a rule file for them, sized for the sensor of Hoffman's thesis.

`RULES` is the path of a rule file for the ten `PARTS`. It does not know the four `STRANGERS`. The sensor is
orthographic, with 128 x 128 pixels of 1.27 mm.

>>> import gpurange as gr
>>> image = scan(solid("cup"), seed=1, device="cpu").image
>>> [found.name for found in gr.recognize(image, gr.Library.load(RULES), device="cpu")]
['cup']
"""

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
    """Load an example solid, in millimetres.

    Parameters
    ----------
    name : str
        One of `PARTS` or `STRANGERS`.

    Examples
    --------
    >>> solid("wedge").name
    'wedge'
    """
    if name not in PARTS + STRANGERS:
        raise InputError(f"there is no example part {name!r}; {suggestion(name, PARTS + STRANGERS)}")
    return Solid.load(_DATA / "solids" / f"{name}.toml")


def scan(part: Solid, seed: Any, device: str = "auto") -> Rendering:
    """Render a solid from a random direction, as Hoffman's sensor would see it.

    Parameters
    ----------
    part : Solid
        It fits the image if it is under about 160 mm across.
    seed : any seed that NumPy takes
        Of the direction and of the noise, whose standard deviation is `NOISE` millimetres.
    device : str
        "auto", "cpu", "cuda" or "cuda:1".

    Examples
    --------
    >>> scan(solid("nut"), seed=0, device="cpu").image.shape
    (128, 128)
    """
    random = np.random.default_rng(seed)
    pose = random_view(part, CAMERA, SHAPE, random)
    return render(part, pose, CAMERA, SHAPE, noise=NOISE, step=GREY_LEVEL, seed=random, device=device)
