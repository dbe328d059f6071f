"""The tuned constants of teaching, each with its unit and its reason."""

import math

from gpurange_kernels.icp import Schedule

# Models

SPOILT_BY_SIMPLIFYING = 0.001
"""The share of a mesh's pixels that simplifying may move beyond the model's error. More would lose small features."""
ASYMMETRY = 3e-4
"""The share of a part's pixels that may differ after a turn, which is then a symmetry. A small hole has more."""
LEAST_FACING = 0.3
"""The cosine to the line of sight below which a view gives no samples. Another view sees that surface better."""
ONE_SIDE = math.cos(math.radians(1))
"""The least cosine between two facets of one side of a convex hull."""
SAME_WAY = math.cos(math.radians(12))
"""The least cosine between two directions that count as one: resting poses or lines of sight that ICP can bridge, and
the normals of a face in two views."""
STEEPEST_SLOPE = math.tan(math.radians(80))
"""Of a surface that a sensor measures. A steeper one gives no returns, so a steeper step between two is a jump."""

# Sample scans

LEAST_CELLS = 200
"""Of a sample's object. Fewer make no model that anything could be told from."""
LOST_RIM = 2
"""Cells of a silhouette that a sensor may lose where the surface turns away."""
FREE_TO_SLIDE = 0.03
"""The least eigenvalue of the mean of n n', below which a surface could slide. Normals that stray by 10° give it."""
SCAN_ERROR = 0.75
"""Tolerances of the scans: how far their smoothed surface may lie from the part's."""
SIZE_RATIO = 1.3
"""Between a sample's size and the usual one, either way. Another side of the same part differs by less."""
MOST_VARIATION = 0.025
"""Of the diameter: the most that good copies are taken to differ. With more, a model would fit other things."""

# Joining sample scans

JOINING_ICP = Schedule(points=1024, steps=12, first_reach=0.04, shrink=0.6, slack=0.8)
"""Longer than recognition's, since only a little of the scan may overlap the model."""
SUBSTANTIAL = 0.15
"""Of a scan's surface. A smaller overlap would fit in many places, and a model must not leave out more."""
MOST_CONTRADICTED = 0.04
"""Of the points of the scan or the model, in the other's empty space. Rims and flying pixels account for so many."""
CLEARLY_BEST = 1.4
"""Times the merit of any other pose. A wrong join spoils the model, and a missed one only adds a second."""
WORTH_ADDING = 0.08
"""Of a scan's surface that the model lacks. Less is its rim, which would add more noise than surface."""

# Rules, which only guide the search

PROPOSING_FACES = 4
"""The largest faces of a view, from which rules are proposed. Smaller ones come and go with the view."""
LENGTH_RANGE, AREA_RANGE = 0.07, 0.3
"""The shares by which a length, and a face's area, may differ in another view. Shadows take much of an area."""
