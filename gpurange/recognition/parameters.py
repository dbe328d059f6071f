"""The tuned constants of recognition, by stage, each with its unit and its reason.

Those of stage 1 are in foreground/parameters.py. None is a length. Lengths follow from the scan or from the model:

cell       a pixel of a region image, which is the scan resampled as finely as its noise supports
tolerance  how far a true point may seem to lie from its surface
radius     of a model's bounding sphere
blur       the share of a match that lies within a tolerance of its outline; a part that is all rim could be anything
"""

import math

from gpurange_kernels.hypotheses import FreeSpaceRule, Pruning
from gpurange_kernels.icp import Schedule

# Used by several stages

OVERSIZE = 1.1
"""Diameters. Anything longer is not one copy of a part, even with noise and flying pixels at its ends."""
POSE_ERROR = 0.12
"""Radii: how far off a pose may be before fine ICP. So it is how near a footprint, a sample point or a turned copy of
the model must come to count, and two poses that differ by less are the same. A turn by as many radians moves the
model's rim that far."""
SCRAP = 0.05
"""The share of an object's cells that come and go at its rim. So few make no further object and no seed."""
TIE_MARGIN = 0.05
"""The share by which a score, a match or a visible share must be higher than another to be better."""
FEWEST_CELLS = 40
"""Of an object, or of a spacer under one."""
FACING = 0.5
"""The foreshortening, as a cosine to the line of sight, below which a surface or a whole part is seen edge on. A
surface that ends there curves away, and one that ends before has a sharp edge."""
LEVEL = math.radians(4)
"""Radians between two flat sides that are parallel, or between a part and the resting pose that it lies in."""

# Region images

NOISE_SIGMAS = 4.0
"""Standard deviations of the noise in the tolerance, so that hardly a true point of a large part is outside it."""
CELLS_A_PART = (400, 24_000)
"""Cells on one part. Noise makes cells no coarser than the first; more than the second cost time and show no more."""
CELL_A_TOLERANCE = 0.8
"""A cell's width over NOISE_SIGMAS standard deviations of the noise. Finer cells would show only more noise."""
IMAGE_MARGIN = 0.1
"""Of a region's size or, if that is less, the largest part's, on every side. A model that is too large shows there."""
SAMPLE_POINTS = 640
"""Of one part: as many as the finest ICP takes, after a fifth are lost at edges and specks."""
CELLS_A_SAMPLE_POINT = 8
"""In a region of many parts. The smallest part that can be named then still has about a hundred points."""
OUTLINE_RATE = 4.0
"""How much more densely the outline is sampled than the surface. It alone fixes a flat part."""
WIDEST_SHADOW = 24
"""Cells. So far across a gap in the returns is searched for what lies beyond. If that is nearer, it is no outline."""

# Evidence

WEIGHED_FACES = 12
"""The largest faces of an object, on which learnt rules are tested. Smaller ones come and go with the noise."""
FACES_IN_A_CROWD = 80
"""The same for a region of many parts, where they only shortlist. The cost grows with their square."""
SHORTLIST = 16
"""Parts that a seed votes on. In a larger library, the evidence chooses them."""
LEFT_BY_RULES = 0.1
"""Of the area of an object that a rule file names. Less than this left over is no further object."""

# Hypotheses

RESTING_POSES = 96
"""For one region: enough for every yaw of three round parts."""
PAIR_STEP = 0.6
"""Of the spacing of a model's voting points: the step in a pair's distance. A finer one would split the true votes."""
LEAST_PAIR_AREA = 0.3
"""Of the square of that spacing. A reference point seldom falls on a smaller piece of surface."""
PAIRS_A_FEATURE = 256
"""The most pairs of a model that one feature keeps. A feature that more share says little, and costs time."""
REFERENCE_POINTS = 6
"""For one seed. About one in three votes for the right pose."""
FOREIGN_WEIGHTS = (0.4, 0.02)
"""Of a point whose face no convex edge joins to the seed's; tries use them in turn. An intricate part needs such
points, and a plain one is misled by them."""
NEARLY_SYMMETRIC = 0.5
"""The share of a model that must still fit itself after a turn, for that turn to be tried."""
MOST_IN_A_LAYER = 150
"""Parts that are tried as one packed layer. If they fail, selection takes a time that grows with their square."""
MOST_ROUNDS = 12
"""A bound on the time. Heaps of 40 parts stop gaining after about six."""

# ICP: coarse on every row, then on the best of each search, then fine on those that are verified

CONTRADICTION_COST = 3.0
"""How much of a match one contradicting cell or point outweighs, in scoring hypotheses and in comparing fits."""
COARSE_ICP = Schedule(points=64, steps=3, first_reach=0.25, shrink=0.5, slack=2.0, coarse=True)
MIDDLE_ICP = Schedule(points=256, steps=3, first_reach=0.08, shrink=0.35, slack=1.5)
FINE_ICP = Schedule(points=512, steps=4, first_reach=0.04, shrink=0.4, slack=1.2)
COARSE_FREE_SPACE = FreeSpaceRule(
    slack=0.03, penalty=CONTRADICTION_COST, most_violations=0.3, least_seen=0.1, own_occlusion=False
)
MIDDLE_FREE_SPACE = FreeSpaceRule(
    slack=0.0, penalty=CONTRADICTION_COST, most_violations=0.15, least_seen=0.28, own_occlusion=True
)
"""Loose enough that a damaged part keeps its pose, for inspection."""
COARSE_PRUNING = Pruning(keep=16, most_of_a_model=12, same_pose=POSE_ERROR, least_share=0.6)
MIDDLE_PRUNING = Pruning(keep=8, most_of_a_model=4, same_pose=0.08, least_share=0.3)
"""Some places always go to other models, which may be rivals."""

# Verification

PARTIAL_VIEW_MARGIN = 0.5
"""Radii round the image of a model from sample scans that are compared, for the sides that those scans missed."""
BASE_MISMATCH, GREATEST_MISMATCH = 0.005, 0.08
"""Shares of an object's cells that may disagree with its model: in a perfect scan, and in any."""
SPOILT_RIM = {0.55: 0.12, 0.7: 0.375, 0.85: 0.5}
"""By the noise's correlation: the share of the cells within a tolerance of the outline that a sensor may spoil."""
SHARP_BLUR, CLEAR_BLUR, MOST_BLURRED = 0.14, 0.19, 0.65
"""Blurs. Up to the first, a flat patch's outline alone can name a part, and no neighbour may share more of a match.
Beyond the second, the limit on the mismatch falls. Beyond the third, nothing is named."""
SEEN_THROUGH = 0.6
"""Of the limit: the most that may be free-space violations. Sensors fatten objects, but seldom see through them."""
EMPTY_GAP = 0.75
"""With no background, the chance that a gap in the returns is empty space and not a dropout."""
LOST_IN_A_SAMPLE = 0.25
"""The weight of surface that a model from sample scans lacks: those scans lost the part's steep sides too."""
OWN_FACE = 0.3
"""Of a model's match. A face that gives so much of it is the model's own, however far the face goes on."""
HEAP = 4.0
"""Times a fit's area. A larger region holds several other objects, so scraps round the fit are not its own."""
ATTACHED = 0.35
"""Of an unexplained piece's border. A boss has this much on the part, and a neighbour that touches it has less."""

# Selection

ROUGH_WORTH, HIDING_COST = 0.3, 0.1
"""In matching cells: the worth of one that only just matches, and the cost of a hidden one, so that no model wins by
hiding."""
LEAST_SEEN, WELL_SEEN = 0.3, 2 / 3
"""Shares of a model's image. With a smaller match than the first, it is not named. With less than the second, other
accounts of the object are still sought, and a flat patch may as well be the whole of a smaller face."""
LEAST_VISIBLE, WHOLE_VIEW = 0.5, 0.9
"""Shares of a model's image that nothing hides: to be named, and to count as wholly in view."""
CLEAR_MARGIN = 3.0
"""A factor. A mismatch this far below its limit needs no better fit, and one this far above it is no near miss."""
LEAST_MARGIN = 10
"""Contradicting cells. A smaller difference between two fits may be chance."""

# Geometric checks

ALONE = 0.75
"""Of a region's cells. A model that explains so many has the region to itself, outline and all. Likewise a few faces
that make up so much of a match are all of it."""
SIZE_ERROR = 0.02
"""The error of scale that a sensor's calibration or a moulding's shrinkage can explain."""
FEWEST_WITNESSES = 5
"""Sample points that another size must explain. Fewer may be flying pixels."""
LEAST_HOLD = 2.0
"""Sample points that must resist a slide in any direction. A single one may be a flying pixel."""
FLAT = 0.2
"""Thickness over width, below which a match is a mere flat patch."""
ROUND = 1.1
"""A footprint's greatest width over its least, below which it is round. A hexagon has 1.15."""

# Detections

GRAZING = 0.25
"""Of an object's width or height. If the edge of the view meets it along no more, or no higher, it is not cut off."""
MOST_PIECES = 12
"""Unknown regions of a scan with no background that are tried as one part. More are a scene, and not one object."""
