"""The tuned constants of the segmenter's kernels. Those of its host stages are in gpurange/segmentation/parameters.py.

"Variances" are the noise's, at that place in the scan.
"""

# Filters
SPIKE = 6.0
"""Standard deviations by which a spike stands out from its neighbours."""
OUTLIER = 10.0**2
"""Variances. A second difference, which has six, is not smoothed beyond this."""
STEEPEST_BIN = 50.0
"""Variances plus pixel areas, a pixel of distance. Pixels farther apart in depth lie across a jump: a slant of 82°."""

# Seeds
LATERAL_ERROR = 0.2
"""Pixel areas of sideways error, which a slope turns into error in depth."""
NARROWEST_TILE = 0.15
"""The least determinant of a tile's covariance, in pixels. Two rows of four have 0.31, and one row has 0."""
SQUARE_TOLERANCE = 0.65
"""Of the merge tolerance. Squares of tiles join unopposed, so they must fit more clearly than regions."""

# The rise in mean squared error that is no evidence, in variances: a constant, a multiple of the noise's squared
# correlated share (which does not average out), and a number over the pixels (a few fit by chance).
PLANE_TOLERANCE, PLANE_TOLERANCE_SHARED, PLANE_TOLERANCE_CHANCE = 0.6, 1.6, 20.0
OWN_ERROR_TOLERANCE = 0.25
"""Of a region's own error: what fits no plane well says little against another."""
SENSOR_WARP, LARGEST_WARP = 1.5e-4, 15.0
"""Variances a pixel, and in all: sensors bend a large plane by more than their noise."""

# Labelling and borders
SMALL_PATCH_PENALTY, SMALL_PATCH_PIXELS = 50.0, 30.0
"""A patch of n pixels costs 50 / (n + 30) variances more, because it has fitted its own noise."""
LEAST_JUMP = 4.0**2
"""Variances between two planes at their border."""
CREASE_REACH = 1.5
"""Pixels. Planes that cross this near to their border meet in a crease."""
FORM_DEVIATIONS = 2.5
"""Standard errors by which a tile's mean must leave its surface to count toward the form."""
LARGE_PIECE = 12.0
"""Pixels. On a broad face of a dense scan, a smaller part of a tile is the very rim, or a stray."""
SMALL_PIECE_DEVIATIONS = 4.0
"""`FORM_DEVIATIONS` of smaller pieces, which average little noise: the worst of 10,000 returns is this far off."""
