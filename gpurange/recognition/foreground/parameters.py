"""The tuned constants of the foreground stage, each with its unit and its reason.

A roughness is the standard deviation of the support's returns about its fitted surface.
"""

# Any support

SUPPORT_SAMPLES = 56
"""Along each side of a scan. The support is smooth, so some 3,000 of its pixels describe it at any resolution."""
FEWEST_SAMPLES = 16
"""To fit a plane to, or to believe in a surface."""
ON_SUPPORT = 3.0
"""Roughnesses within which a return lies on the support."""
PIXEL_CLEARANCE = 4.5
"""Roughnesses above the support at which a single pixel is an object's. Gaussian noise gets there once a frame."""
FACE_CLEARANCE = 2.2
"""Roughnesses above the support at which a whole face is an object's: its mean is far steadier than a pixel."""
LEAST_SUPPORT_SHARE = 1 / 8
"""Of a row, a column or the view. A level that fewer returns share is a part, or the bottom of a hole."""
STRAY_SHARE = 0.03
"""Of the samples: what spikes and dropouts may spoil."""
MOST_ROUNDS = 3
"""Of choosing the samples near a surface and fitting it to them again."""
SETTLED = 0.01
"""A fit is done when its samples, or its spread, change by a smaller share. 0.3% lie beyond ON_SUPPORT by chance."""
MOST_BOW = 0.02
"""Of a support's extent: how far it departs from a plane, by its shape or its bounce. What is farther is an object."""
GENTLE_SLOPE = 0.15
"""A slope from column to column, or a change of slope from sample to sample, that is surely no edge."""
LEVEL_COSINE = 0.9
"""Of the angle to the floor, 26°. What is steeper is a wall."""
BLANK_RIM = 0.08
"""Of the frame. Many sensors return nothing from a rim this wide, so a support need not reach into it."""
RELIEF_RADIUS = 2
"""Samples, about which the support's height and roughness are averaged."""

# Under a camera

MOST_SEEDS = 8
"""Faces that are tried as the floor. It bounds the time."""
FITTED_SAMPLES = 300
"""The most in one least-squares fit, whose error is then a tenth of the noise."""
MOST_FARTHER = 3.0
"""Times a seed's depth. The noise is taken to grow no more beyond, or the horizon would swallow everything."""
GRAZING_COSINE = 0.2
"""Of the angle of view, 78°. A surface seen more steeply is a bin's wall from above, and no floor."""

# Under a profiler

SAMPLED_ROWS = 96
"""For each column's height. They are closer than other samples, to meet the belt between parts that follow closely."""
FINEST_NOISE = 0.02
"""Of the pitch. A scan without noise still needs a tolerance."""
STILLNESS = 2.5
"""A column that moves so many times less than the belt is the machine's frame."""
JOLT_PROFILES = 6
"""How long the crest of a jolt, or a groove across the belt, may last. A jolt swings on within as many."""
LONGEST_SHADOW = 3.0
"""Of a part's height: the shadow that it casts under a profiler whose camera is 70° from its laser."""
EDGE_BLUR = 2
"""Pixels, by which the edge of a rail or a cleat flickers and blurs. Pixels twice as far apart share no noise."""
EDGE_DRIFT = 0.03
"""Of the scan's width: how far the edge of a belt that tracks badly moves sideways."""
SIGHTINGS = 3
"""In a stream: windows of a rail, or cleats. What goes on for longer is the conveyor's, and is no longer reported."""

# Bins, tables and guide rails

LEAST_FIXTURE_SHARE = 1 / 3
"""Of the view; half as much for one that runs out of it. Anything smaller may be a stranger, and is reported."""
LEAST_SURROUNDED = 0.75
"""Of the directions from the middle of a bin, in which its walls show. Its contents may hide one of the four."""
WALL_ZONE = 0.2
"""Of a bin's width: how far in from its outline a sloping wall lies. What the bin holds fits between these zones."""
NARROW = 0.08
"""Of a bin's width, or of the view: the breadth of a rim, or of a guide rail."""
THICKEST_BOTTOM = 0.2
"""Of a bin's height. A higher level in it is its contents."""
LOWEST_CONVEYOR = 0.2
"""Of its breadth: its height above the floor. What is lower may be a board that lies there."""
RAIL_OFFSET = 0.2
"""Of the view: how far from its middle a guide rail lies at least. Parts pass between two of them."""

# Regions

GAP_REACH = 0.08
"""Of an object's size: how far it reaches across missing returns, as at a steep wall, to its other pieces."""
WIRE_LENGTH = 8
"""Times `min_face_pixels`. A line of so many pixels is a wire or a pin, and no fringe of flying pixels."""
