import numpy as np

import gpurange as gr
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.rule_detections import representations


def test_stray_pixels_do_not_set_a_span():
    heights = np.full((60, 70), np.nan)
    heights[10:41, 10:51] = 0
    scene = gr.segment(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    heights[10, 10:51:7] = heights[40, 20:23] = -200
    scene.image = gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)
    ((_, seen),) = representations(Foreground(scene))
    np.testing.assert_allclose(seen.patch.span, [50], atol=1)
