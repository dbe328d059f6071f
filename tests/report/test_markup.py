import base64
import io

import numpy as np
import pytest
from PIL import Image

from gpurange.report.markup import picture_url


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((30, 40), (30, 40)), ((480, 640), (90, 120)), ((3, 20000), (1, 120)), ((20000, 1), (120, 1))],
)
def test_a_picture_shrinks_to_fit_and_stays_a_pixel_across(shape, expected):
    url = picture_url(np.full((*shape, 3), 200, np.uint8), side=120)
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))
    np.testing.assert_array_equal(shown, np.full((*expected, 3), 200))
