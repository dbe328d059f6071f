"""Like parts that lie squarely on one another.

From above, a stack is just like one thicker object with the same top. On a belt or a table it is therefore unknown.
In a bin, parts are expected to lie on each other, so there a stack is taken for its top part.
"""

import numpy as np

from gpurange.recognition.region_image import RegionImage
from gpurange_kernels.foreground import SUPPORT


def is_walled_in(image: RegionImage, height: float) -> bool:
    """Whether the support rises above this height on all four sides of the region: a bin does, guide rails do not.

    The row and the column of the scan that cross the region's middle are searched.
    """
    if (support := image.support) is None:
        return False
    foreground, up = image.foreground, image.turn.T @ support.normal
    row, col = ((side.start + side.stop) // 2 for side in image.region.window)
    for half_line in (np.s_[row, :col], np.s_[row, col:], np.s_[:row, col], np.s_[row:, col]):
        heights = up @ foreground.points(half_line) - support.offset
        if not (heights[foreground.classes[half_line] == SUPPORT] > height + image.tolerance).any():
            return False
    return True
