"""The tuned constants of teaching, each with its unit and its reason."""

import math

from gpurange_kernels.icp import Schedule

# Models

SPOILT_BY_SIMPLIFYING = 0.001
"""The share of a mesh's pixels that simplifying may move beyond the model's error. More would lose small features."""
LEAST_FACING = 0.3
"""The cosine to the line of sight below which a view gives no samples. Another view sees that surface better."""
TOPPLING = 0.002
"""Of a part's size: how far beyond its hull the point under its centre may lie, since that centre is estimated."""
ONE_SIDE, SAME_WAY = math.cos(math.radians(1)), math.cos(math.radians(12))
"""Cosines: between facets of one side of a hull; and between two ways of lying, or of looking, that ICP can bridge."""
ASYMMETRY = 3e-4
"""The share of a part's pixels that may differ after a turn, which is then a symmetry. A small hole has more."""

# Sample scans

LEAST_CELLS = 200
"""Of a sample's object. Fewer make no model that anything could be told from."""
LONGEST_EDGE = 6.0
"""Cells. A longer edge of a scan's mesh spans a jump."""
LOST_RIM = 2
"""Cells of a silhouette that a sensor may lose where the surface turns away."""
FREE_TO_SLIDE = 0.03
"""The least eigenvalue of the mean of n n', below which a surface could slide. Normals that stray by 10° give it."""
SCAN_ERROR = 0.75
"""Tolerances of the scans: how far their smoothed surface may lie from the part's."""
TOO_LARGE, TOO_SMALL = 1.25, 0.65
"""Of the usual size of the samples. Another side of the same part differs by less."""
MOST_VARIATION = 0.025
"""Of the diameter: the most that good copies are taken to differ. With more, a model would fit other things."""

# Joining sample scans

JOINING_ICP = Schedule(points=1024, steps=12, first_reach=0.04, shrink=0.6, slack=0.8)
"""Longer than recognition's, since only a little of the scan may overlap the model."""
LEAST_OVERLAP = 0.15
"""Of a scan's points. A smaller patch would fit in many places."""
MOST_CONTRADICTED = 0.04
"""Of the points of the scan or the model, in the other's empty space. Rims and flying pixels account for so many."""
CONTRADICTION_COST = 5.0
"""Overlapping points that one in empty space outweighs."""
CLEARLY_BEST = 1.4
"""Times the merit of any other pose. A wrong join spoils the model, and a missed one only adds a second."""
OTHER_POSE = 0.1
"""Radii that the points move on average, between two poses that ICP would not bring together."""
WORTH_ADDING = 0.08
"""Of a scan's surface that the model lacks. Less is its rim, which would add more noise than surface."""
TOO_MUCH_TO_LOSE = 0.2
"""Likewise. With no certain pose, such a scan needs a model of its own."""

# Rules, which only guide the search

PROPOSING_FACES = 4
"""The largest faces of a view, from which rules are proposed. Smaller ones come and go with the view."""
LENGTH_RANGE, AREA_RANGE, ANGLE_RANGE = 0.07, 0.3, 10.0
"""How far a measurement may differ in another view: two shares, and degrees."""
FADING = 0.35
"""Of a view's need for proposals: what is left after one more covers it, so that each view gets several."""
LEAST_GAIN = 0.05
"""Of the best rule's value. A rule that adds less is not worth testing."""
TOO_LONG = 1.2
"""Diameters. A longer span is evidence against a part."""
