import numpy as np
import pytest

import gpurange as gr
from gpurange.geometry.solids import Primitive

CAMERA, SHAPE = gr.Pinhole(500, 500, 119.5, 89.5), (180, 240)


@pytest.fixture
def scan():
    """Renders primitives 500 mm away, where a pixel is 1 mm wide."""

    def render(*primitives, turn=(30, -25, 10), noise=0.2, camera=CAMERA, shape=SHAPE, **options):
        solid = gr.Solid("part", tuple(Primitive(*p) if isinstance(p, tuple) else p for p in primitives))
        return gr.render(
            solid, gr.view(solid, camera, shape, turn, distance=500), camera, shape, noise=noise, **options
        )

    return render


@pytest.fixture
def matched():
    """Pairs each true face of some size with the face that covers 90% of it and lies 90% within it."""

    def match(rendering, scene, least=150):
        pairs = []
        for truth in (face for face in rendering.faces if face.pixels >= least):
            votes = np.bincount(scene.labels[rendering.labels == truth.label], minlength=2)
            face = scene.faces[votes[1:].argmax()]
            assert votes[face.label] >= 0.9 * max(truth.pixels, face.pixels), truth
            pairs.append((truth, face))
        return pairs

    return match
