"""The tuned constants of grouping, by stage. The limits of the S-curves are in the network files instead."""

import math

# Beliefs (Liscano, section 6.3.4)

CONNECTED = 0.7
"""The belief from which two faces are connected."""
UNKNOWN = 0.2
"""The belief below which they are unconnected. Between the two, the scan does not say."""

# The plane of a face

SAMPLES_PER_FACE = 200
"""Points aimed at. They fix a covariance to about a tenth, and make a large face cost no more than a small one."""
MAX_SAMPLES_PER_FACE = 600
"""Points. The sampling stride is random and rounded down, so a face can give more than were aimed at."""
REFIT_ABOVE_NOISE = 1.3
"""A face's rms over the noise. A rougher one may include a strip of its neighbour, and is fitted again robustly."""
MIN_REFIT_PIXELS = 2000
"""Pixels. Only large faces are extended far enough for a slight tilt to matter."""
MIN_INLIER_SHARE = 0.7
"""The share of a face that must lie on the robust plane. With less, the face is rough rather than contaminated."""
ROBUST_ITERATIONS = 16
"""Rounds of reweighting. They start from the plain fit, which the outliers have pulled away."""
TUKEY_CUTOFF = 3.0
"""Sigmas at which a point's weight reaches 0: nearly all noise is within it."""
MIN_VIEW_COSINE = 0.1
"""Of the angle at which a plane is seen. Errors are divided by it, so it must not reach 0 for an edge-on plane."""
WARP_SHARE = 0.1
"""The share of the correlated variance that no number of pixels averages away."""
MAX_FLAT_RMS = 2.0
"""Tolerances. A face that is farther from its plane is curved, and its plane is not extended."""
MAX_LEVERAGE = 30.0
"""A squared Mahalanobis distance. Uncapped, the plane of a sliver would be so uncertain as to fit anything far off."""
MAX_BEND = math.radians(2)
"""Radians by which a depth camera may bend one large plane."""

# Rays along the normals of a face's polygon

RAY_SPACING = 4
"""Pixels of outline for each ray. The sums over a border need no more."""
RAY_RANGE = 4.0
"""Square roots of the pixels that a face would cover head on: a face's plane says little beyond a few widths."""
MIN_RANGE_COSINE = 0.25
"""The least cosine of the view in that, so that an edge-on face does not cast rays across the whole image."""
STRIDE_GROWTH = 16
"""Pixels after which a ray's stride grows by one, so that wide empty areas are crossed quickly."""
BORDER_SLACK = 2
"""Pixels by which a face's border may be misplaced."""
STEP_SIGMAS = 3.0
"""Sigmas of depth noise within which two planes are not a step apart."""
EXTRAPOLATION_GROWTH = 4
"""Tolerances that are added over a ray's whole range, since a plane grows less certain away from its face."""
MAX_CURVED_SLOPE = 2.0
"""Depth over sideways distance that is allowed for beside a curved face, which has no plane to extend."""
PARALLEL_COSINE = math.cos(math.radians(10))
"""Planes that are nearer to parallel have no line of intersection that can be trusted."""

# Following rays behind occluders

LOOK_BEHIND_EVERY = 2
"""One ray in this many goes on behind an occluder: these rays are long, and cost the most."""
LOOK_BEHIND_STRIDE = 4
"""Pixels between the labels that such a ray reads. A narrower face is too small to continue a plane."""
SAME_PLANE_COSINE = math.cos(math.radians(25))
"""Normals within this may be of one plane. It is generous, since the network judges the pair afterwards."""
SAME_PLANE_STEP = 3
"""Tolerances between two such planes, generous for the same reason."""
FREE_SPACE_DEPTH = 2
"""Tolerances. A return this far behind a plane shows that the plane is not there, and stops the ray."""

# Groups

MAX_JOIN_OFFSET = 4.0
"""Tolerances between the planes of two groups. It keeps many small steps from adding up to one surface."""

# The model

MAX_FREE_SPACE_SAMPLES = 100_000
"""Pixels that are tested against each plane, which bounds the cost of a surface in a large scan."""
OFF_PLANE_SIGMAS = 4.0
"""Sigmas beyond which a return is not on a plane. Noise gives fewer than one such pixel in ten thousand."""
FREE_SPACE_MARGIN = 4
"""Samples kept round a surface's bounds, so that the simplified border of the free space lies outside them."""
DEPTH_OVERSHOOT = 0.25
"""The share of a region's range of depths by which its outline may leave that range, on a nearly edge-on plane."""
MAX_SPECK_PIXELS = 2
"""Pixels. A hole or an island that is no larger is a dropout, and is overlooked."""
MIN_CORNER_SINE = 0.17
"""The sine of ten degrees. Planes that are nearer to parallel are not extended to their line."""
OUTLINE_ERROR = 8.0
"""Multiples of a surface's resolution by which its outline may miss its true place at a corner."""
MAX_TRIMMED_SHARE = 0.2
"""Of a surface's area. With more past a corner's line, the surface goes on past the corner and is left whole."""
MAX_CROSSING_SHARE = 0.01
"""The same, for the area that is past the line by more than `OUTLINE_ERROR`."""
REGROWTH = 1.5
"""Erosions' widths by which an opening dilates again: a little over 1, so that it leaves no sliver along a border."""
MESH_STRIDE = 3
"""Pixels between the vertices of a curved face's mesh, which then has a ninth of the triangles."""
MAX_BRIDGE_STRIDES = 3.0
"""Strides that a triangle may span to reach the next face. A longer one would bridge a jump."""
