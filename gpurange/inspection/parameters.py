"""The tuned constants that decide verdicts or that several stages share, each with its unit and its reason.

Those that only one fit or one kernel uses are at the top of its module.
"""

from gpurange_kernels.alignment import Schedule

# Verdicts
LEAST_COVERAGE = 0.5
"""The share of its surface that must be compared before a part can pass."""
LEAST_MATCH = 0.55
"""The share of a refused object that must fit a part for it to be that part, damaged: clearly most of it."""
RIVAL_MATCH = 0.85
"""Another part that fits this share as much of it fits nearly as well, and the object stays unknown."""
LARGEST_FRAGMENT = 1 / 3
"""Of a part's pixels. A smaller unknown object that touches only that part is taken as a piece of it."""

# Defects
DEFECT_EDGE = 0.5
"""The anomaly down to which a defect reaches out from its pixels above 1."""
DEFECT_REACH = 3
"""Pixels: how far it may reach, which is the radius of the noise filter."""

# Against CAD
DEFAULT_SIGMAS = 6.0
"""Standard deviations of the filtered noise that make the default tolerance. Of a part's thousand or so independent
values, the greatest is about 3.5; the rest is for the error of the noise's estimate, and for a sensor's slight warp."""
LEAST_SIGMAS = 4.5
"""No tolerance can be held that is below this many, or noise alone would fail one good part in a hundred."""
SUPPORT_SIGMAS = 3.0
"""Standard deviations above the support, up to which a return beside the part may be of the support itself."""
WINDOW_ROOM = 6
"""Pixels round a part and its model, in which alignment looks for the rim."""
ALIGNMENT = (Schedule(starts=1, steps=4, first_reach=6.0), Schedule(starts=5, steps=4, first_reach=1.0))
"""With the simplified mesh: from a pose that is some pixels out, and then away from any large defect."""
FINAL_ALIGNMENT = (Schedule(starts=1, steps=4, first_reach=0.25),)
"""With the exact mesh."""
SETTLED = 0.25
"""Pixels. If the final alignment moves a failing part farther, it is compared once more from there."""
OTHER_POSES = 2
"""The most near symmetries in which a failing part is inspected again."""
BETTER_POSE = 1.0
"""Pixels of misfit by which such a pose must be the better for it to be tried."""
FINER_SCREEN = 2.0
"""Under a projection that the rasteriser cannot draw, its screen has this many pixels for each of the scan's."""
PADDING = 1.5
"""Windows are stacked for one launch while padding enlarges the stack by less than this factor."""
SMOOTH_BEND = 31.0
"""Degrees. Triangles that meet at less may be of one curved surface: a circle is drawn with at least 12 sides."""

# Gauging
LEAST_FACING = 0.22
"""The least cosine between a face's normal and the line of sight at which it is measured. Few sensors see steeper."""
FEWEST_POINTS = 20
"""Returns on a face, below which it is not seen."""
LEAST_SEEN = 0.3
"""The share of a feature that must be seen for it to be measured."""
OUTLIER_SIGMAS = 3.5
"""Standard deviations from a fit beyond which a return is left out."""
EXTREME_SIGMAS = 3.5
"""Standard deviations of the difference between a face's peak and valley that make the 95% interval of its flatness.
It is more than 1.96, because the two are picked where the noise favours them, and neighbouring cells share noise."""
LEAST_UNCERTAINTY = 0.02
"""Pixels, added in squares to the uncertainty of any length: no fit averages out the facets of a mesh or the rounding
of a sensor altogether."""
