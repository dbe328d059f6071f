"""The tuned constants of the segmenter's host stages. Its kernels' are in gpurange_kernels/segment_parameters.py.

None is a length. "Variances" are the noise's, at that place in the scan, and "pitches" are widths of a pixel there.
"""

import math

from gpurange_kernels.region_seeds import SeedLimits

# The noise model
USUAL_LAW_MARGIN, USUAL_LAW_SHARE = 8.0, 0.01
"""Histogram bins, and a share of the dispersion, by which a law must win for each step away from the usual one."""
PLATEAU_GROWTH = 3.0
"""Noise levels off with distance: from one lag to twice that, its variance grows by less. Shape grows by up to 64."""
USUAL_LAG = 8
"""Pixels. A longer lag counts only if it is the first to level off, or is level and far higher: as after filtering."""
STEEP_GROWTH, SLOWED_GROWTH = 4.0, 6.0
"""The variance of a stereo camera's waves grows by more than the first ratio at one doubling of the lag, and by less
than the second at the next."""
STRONGEST_WAVES = 200.0
"""Of the finest noise's variance. A sensor stores little detail below its own waves, so stronger waves are shape."""
LEAST_INLIERS = 0.6
"""Share of a lag's differences that look like noise. With fewer, that lag spans the scene's edges."""
STEEPEST_NOISE, SMOOTH_GROWTH = 0.2, 70.0
"""Ripples that are steeper than this slope, and so many times the finest noise's variance, are shape."""
ONE_AXIS_GROWTH, PRECISE_SENSOR = 16.0, 0.2
"""A plateau along one axis alone is likely to be shape beyond so many times the finest noise's variance. The limit
rises for sensors whose finest noise is over so many pitches."""
WHITE_SCATTER = 1.25
"""Between two estimates of the same white noise, up to this ratio is chance."""
POSITION_ERROR = 0.02
"""Pitches. A scan with no noise, such as a rendered mesh, is given this much on slopes of 30° or more."""
ARITHMETIC_ERROR = 0.001
"""Pitches, likewise, for any scan. The float32 covariance of 8 x 8 sloping points hides a smaller noise."""
REAL_NOISE = 2.0
"""A scan has noise of its own if the variance levels off at so many times what storing its depths explains."""
NARROW_TERRACE, HIGHEST_CAMERA_STEP = 12.0, 16.0
"""Pixels, and pitches. Equal steps are quantisation if they are narrower or, from a camera, lower; else stairs."""

# The working resolution
LEAST_FILL = 0.6
"""Share of a tile that must have returns, as a rule, for tiles to be fitted."""
FEWEST_COPY_SAMPLES, LEAST_COPY_SHARE = 24, 0.8
"""A scan was enlarged if so many samples lie in runs of equal lines, and this share of those runs have one length."""
LEAST_ENLARGEMENT = 1.3
"""Lines that are equal by chance, as quantised ones are, pass that test with factors of up to about 1.2."""
UNEVEN_COPIES = 0.1
"""A factor of enlargement that is this near to a whole number is taken for it."""
LONGEST_PIXEL = 3.0
"""The greatest ratio of a pixel's sides that is left as it is."""
SHARED_NOISE_A_PIXEL = 0.25
"""Pitches. Noise that neighbours share hides detail: each so much of it widens a working pixel by one."""
SHARED_NOISE_REACH = 2.2
"""Pixels. Noise that is shared this far doubles a working pixel, and eight times as far doubles it again."""
LEAST_WORKING_SIDE = 64
"""Pixels. A scan is not coarsened for its noise to less."""

# Oversegmentation
BROAD_SEEDS = SeedLimits(fewest=7.0, variances=6.0, bend=0.005)
"""The first pass takes only clean tiles, which curve no more than a sphere with a radius of ten pixels."""
SLIVER_SEEDS = SeedLimits(fewest=4.0, variances=48.0, bend=0.1)
"""The second takes narrow faces, rough ones, and the flanks of thin pipes, however precise the sensor is."""
FIRST_LABELS, SECOND_LABELS, FINAL_LABELS = 2.5**2, 5.0**2, 10.0**2
"""Variances from a patch's plane within which a pixel may get its label, in each pass."""
STAY_IN_TILE, FINAL_STAY_IN_TILE = 0.3, 0.25
"""Variances by which a pixel prefers its own tile's patch. Early on, ragged borders on one plane only cost time."""

# Merging. Each cost is scaled so that a merge is due below 1.
FEWEST_CONTACTS, FEWEST_PIXELS = 3, 12
"""Pixels. A shorter border or a smaller group has too little to say about a bend or an edge."""
ARC_FLATNESS = 27.0
"""Not tuned: a strip of width w and curvature k leaves its plane by k w² / 27 rms, as 27 is about √720."""
WIDEST_TILT = 0.7
"""The cosine of 45°. A piece that is tilted more against a patch or a bend is no part of it."""
BEND_SAMPLES, ABSORB_SAMPLES = 9, 8
"""How many of a group's samples are tested against a bend, and against a neighbour's shape."""
WAVINESS, MOST_WAVINESS = 0.27, math.radians(20)
"""Radians by which a sensor bends a plane, for each pitch of noise that pixels share; and at most."""
BEND_TOLERANCE, BEND_SHARE = (0.1, 0.7, 130.0), 0.2
"""`fit_tolerance` of one quadratic against two planes, and the share of it allowed, since a crease is like a bend."""
BEND_STEP = 2.8
"""Standard deviations. Two planar patches of one curved surface have a lower step at their border."""
BROAD_GROUP, UNLIKE_CURVATURE = 10.0, 3.0
"""Pitches, and a ratio. A group so wide is merged by a bend with no neighbour that curves so many times more."""
WORST_KINK = 3.0
"""The most that one stretch of a border costs, so that a border is smooth if about two thirds of it are."""
SHAPE_TOLERANCE = (1.1, 0.6, 30.0)
"""`fit_tolerance` between two shapes."""
NARROW_REACH, SMALL_REACH, SPECK_REACH = 160.0, 300.0, 50.0
"""Variances by which a group may lie off a neighbour's shape and still join it: over its squared width, over its
pixels, and if it is too small for a face. Such groups are rounded edges and blemishes."""
STRAY = 12.0
"""Variances off its face's shape, beyond which a group is labelled with the face but left out of the fit."""
ROUGHEST_FACE = STRAY / 3
"""Variances. A face that is farther off its shape is better described by its patches' planes."""
NARROW_STRIP = 24.0
"""Pitches. A narrower plane may be a facet of a thin cylinder."""
FACET_COST, FACET_TILT = 0.8, 0.8
"""Joining two such strips costs this much before any misfit. And the cosine within which a group must be parallel to a
curved neighbour's shape, for a joint fit to be worth its time."""
SHORTEST_JOINT = 0.5
"""Of the root of the smaller group's pixels. Two pieces of one primitive have a longer border."""
NULL_STEP = 1.6
"""Standard deviations. A lower step between two patches' planes is no edge."""
LOW_STEP, LOW_STEP_TURN = 1.3, math.radians(3.5)
"""Standard deviations, and radians. So low a step parts two faces, curved or not, where they turn by less at it."""
LOW_STEP_LENGTH, LOW_STEP_SHARE = 20, 0.25
"""Pixels, and a share of the border. It must show along so much; elsewhere narrow patches may straddle it."""
LOW_STEP_CONTRAST = 4.0
"""It must also be so many times the mean step between the scan's patches, as one groove among many is not."""
NULL_TURN = math.radians(2.5)
"""A smaller turn at a border, beyond that between the patches on either side, is no crease."""
NULL_BEND = math.radians(10)
"""A change of curvature is clear if it turns the normal by more, across the smaller face."""
SURE_CREASE = math.radians(30)
"""A larger turn at a border is a crease, however much the patches on either side turn."""
CLEAR_CURVE = 6.0
"""Variances. A group that leaves its plane by less counts as flat, whatever shape fits it best."""
CLEAR_PRIMITIVE = 16.0
"""A primitive is clear if a plane's misfit is so many times its own. Any small piece of a curve fits some primitive."""
DOMINANT_PRIMITIVE = 4.0
"""A primitive with so many times the pixels of a free-form neighbour keeps its own face, as a mug's wall does."""
LEAST_CREASE = math.radians(8)
"""A boundary that turns by less, or by less than the sensor's waviness, is reported as smooth."""

# Shapes
FLAT_ARC = math.radians(8)
"""A face is planar if its normals vary no more than those of this arc, which is 4° to either side."""
FORM_ERROR = 0.01
"""Of a face's extent. Real parts leave their primitive by this much, whatever the sensor's noise."""
MOST_FORM_SHARE = 0.02
"""Of a plane's misfit: the most that is put down to a primitive's form error, so that it must explain the curve."""
PASSABLE_PLANE, BOWED_PLANE = 4.0, 20.0
"""A plane's misfit, in `SHAPE_TOLERANCE`. Below the first it gives way only to a primitive that is clearly better, and
below the second only if the face's normals also turn by more than `FLAT_ARC`."""
CONE_MARGIN = 0.3
"""Of `SHAPE_TOLERANCE`. A cone has a parameter more than a cylinder, so it must fit better by this much."""
FEWEST_SAMPLES, FEWEST_CURVED_PIXELS = 7, 70
"""Fewer cannot show a curve."""
FEWEST_FOR_A_PLANE = 16
"""Pixels. Fewer may lie in a line."""
CURVED_PATCH = 4.0
"""Variances off its plane, beyond which the parts of a patch get their own normals."""
PRIMITIVE_MISFIT = 2.0
"""Of `SHAPE_TOLERANCE` plus the form error. A group that is farther off its best primitive is free form."""
HOPELESS_MISFIT = 6.0
"""In the same unit. A primitive that leaves more of a few samples is not refined on them all."""
MOSTLY_EXPLAINED = 0.3
"""Of a plane's misfit. A primitive that leaves less may fail only because of strays, and is fitted again without."""
NEW_KIND_GROWTH, FREE_FORM_GROWTH = 1.3, 3.3
"""A group's kind of shape is chosen again once it has so many times the pixels; while merging, a free-form one's."""
MOST_SAG = 0.01
"""Pixel areas. Up to this, scatter within a tile is put down to its curvature rather than to bad returns."""
FIT_SAMPLES = 32
"""How many samples choose a shape. All of them then refine and judge it."""
STRAY_SHARE = 0.1
"""Of a primitive's pixels, which may be facets of a neighbour that it runs into."""

# Faces
EDGE_ON, ROUGH = 0.35, 1.5
"""A group counts for less than its pixels below this cosine of its slant, and above so many variances of scatter:
it is then most often stray returns."""
LARGE_PATCH = 1000
"""Pixels. So large a patch's own plane follows the sensor's warp better than its face's shape does."""
