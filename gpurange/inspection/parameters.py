"""The tuned constants of inspection, each with its unit and its reason. Those of the kernels are at their tops."""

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
WINDOW_ROOM = 6
"""Pixels round a part and its model, in which alignment looks for the rim."""
ALIGNMENT = ((5, 6.0), (4, 1.5))
"""Rounds of alignment with the simplified mesh: each one's steps, and its first reach in pixels."""
FINAL_ALIGNMENT = (3, 0.5)
"""The same for the last round, with the exact mesh."""
FINER_SCREEN = 2.0
"""Under a projection that the rasteriser cannot draw, its screen has this many pixels for each of the scan's."""
PADDING = 1.5
"""Windows are stacked for one launch while padding enlarges the stack by less than this factor."""
SMOOTH_BEND = 31.0
"""Degrees. Triangles that meet at less may be of one curved surface: a circle is drawn with at least 12 sides."""
SIMPLIFIED_FROM = 1500
"""Triangles. A library that lacks the exact mesh has a simplified one only if that has more than these."""
