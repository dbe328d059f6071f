"""The tuned constants of the foreground stage, each with its unit and its reason.

A roughness is the standard deviation of the support's returns about its fitted surface.
"""

# Any support

SUPPORT_SAMPLES = 56
"""Along each side of a scan. The support is smooth, so some 3,000 of its pixels describe it at any resolution."""
FEWEST_SAMPLES = 16
"""To fit a plane to, or to believe in a surface."""
ON_SUPPORT = 3.0
"""Roughnesses within which a sample lies on the support."""
PIXEL_CLEARANCE = 4.5
"""Roughnesses above the support at which a single pixel is an object's. Gaussian noise gets there once a frame."""
FACE_CLEARANCE = 2.2
"""Roughnesses above the support at which a whole face is an object's: its mean is far steadier than a pixel."""
ON_A_STANDING_FACE = -1.0
"""Roughnesses. The foot of such a face, and the troughs of its noise, are the object's too."""
MOST_ROUNDS = 3
"""Of choosing the samples near a surface and fitting it to them again."""
SETTLED = 0.01
"""Of a support's samples. A fit is done when fewer join or leave it; 0.3% lie beyond ON_SUPPORT by chance."""
MOST_BOW = 0.02
"""Of a surface's extent: its root mean square distance from a plane. What is more curved is an object."""
BLANK_RIM = 0.08
"""Of the frame. Many sensors return nothing from a rim this wide, so a support need not reach into it."""
WAVE_RADIUS, ROUGHNESS_RADIUS = 2, 4
"""Samples, about which the support's height and roughness are averaged. A variance needs more of them than a mean."""
PRIOR_SAMPLES = 2.0
"""Samples' worth of belief that there is no wave, and that the roughness is the usual one. It decides under objects."""
GENTLE_SLOPE, GENTLE_BEND = 0.1, 0.15
"""A slope from column to column, and a change of slope from sample to sample, that are surely no edge."""
LEVEL_COSINE = 0.9
"""Of the angle to the floor, 26°. What is steeper is a wall."""

# Under a camera

MOST_SEEDS, SMALLEST_SEED = 8, 0.02
"""Faces that are tried as the floor, and the least share of the returns for one. They bound the time."""
SHEDDING_ROUNDS = 2
"""Of leaving out a seed's outliers. They are few, since each also trims the edges of a curved surface."""
SEED_TILES = 3
"""Along each side. Samples on no face, as a dark table gives, are seeds by tiles."""
FITTED_SAMPLES = 300
"""The most in one least-squares fit, whose error is then a tenth of the noise."""
MOST_FARTHER = 3.0
"""Times a seed's depth. The noise is taken to grow no more beyond, or the horizon would swallow everything."""
GRAZING_COSINE = 0.2
"""Of the angle of view, 78°. A surface seen more steeply is a bin's wall from above, and no floor."""
LEAST_FLOOR_SHARE = 0.1
"""Of the view, for a floor that does not cross it. Less may be a few parts that touch, on a black belt."""
MOST_SEEN_THROUGH = 0.1
"""Returns beneath a floor, as a share of those on it. The rim of a bin has more."""

# Under a profiler

SAMPLED_COLUMNS, SAMPLED_ROWS = 64, 96
"""For each profile's offset, and for each column's height. An eighth of them is still enough for a mean."""
LEAST_SUPPORT_SHARE = 1 / 8
"""Of a row or column. A level that fewer returns share is strays, or the bottom of a hole."""
STRAY_SHARE = 0.03
"""Of a column's samples: what spikes and dropouts may spoil."""
FINEST_NOISE = 0.02
"""Of the pitch. A scan without noise still needs a tolerance."""
STILLNESS = 2.5
"""A column that moves so many times less than the belt is the machine's frame."""
LARGEST_BOUNCE = 0.02
"""Of the scan's width. Profiles that are higher than that above the belt are something on it."""
JOLT_PROFILES = 6
"""How long the crest of a jolt may last, and a groove across the belt."""
RESTING_PROFILES = 4
"""On either side of a strip, in which the belt must be at rest. A jolt swings on within so many."""
LONGEST_SHADOW = 3.0
"""Of a part's height: the shadow that it casts under a profiler whose camera is 70° from its laser."""
EDGE_BLUR = 2
"""Columns, by which the edge of a rail flickers and blurs. Columns twice as far apart have independent noise."""
EDGE_DRIFT = 0.03
"""Of the scan's width: how far the edge of a belt that tracks badly moves sideways."""
SIGHTINGS = 3
"""In a stream: windows of a rail, or cleats. What goes on for longer is the conveyor's, and is no longer reported."""

# Bins, tables and guide rails

LEAST_FIXTURE_SHARE = 1 / 3
"""Of the view; half as much for one that runs out of it. Anything smaller may be a stranger, and is reported."""
LEAST_SURROUNDED = 0.75
"""Of the directions from the middle of a bin, in which its walls show. Its contents may hide one of the four."""
WALL_ZONE, RIM_ZONE = 0.2, 0.08
"""Of a bin's width: how far in from its outline a sloping wall, and its rim, lie."""
THICKEST_BOTTOM = 0.2
"""Of a bin's height. A higher level in it is its contents."""
LOWEST_CONVEYOR = 0.2
"""Of its breadth: its height above the floor. What is lower may be a board that lies there."""
RAIL_OFFSET, WIDEST_RAIL = 0.2, 0.1
"""Of the view: how far from its middle a guide rail lies at least, and its width. Parts pass between two of them."""
LONGEST_IN_A_BIN = 0.5
"""Of a bin's width. It stands in for the size of the parts where a rule file gives none."""

# Regions

GAP_REACH = 0.08
"""Of an object's size: how far it reaches across missing returns, as at a steep wall, to its other pieces."""
WIRE_LENGTH = 8
"""Times `min_face_pixels`. A line of so many pixels is a wire or a pin, and no fringe of flying pixels."""
BOX_TEST_POINTS = 4000
"""The most of a region's returns that are tested against the box. They bound the time."""
