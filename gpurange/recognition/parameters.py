"""The tuned constants of recognition, by stage, each with its unit and its reason.

Those of stage 1 are in foreground/parameters.py.
None is a length. Lengths follow from the scan (its cell and tolerance) or from the model (its radius).
"""

import math

from gpurange_kernels.hypotheses import FreeSpaceRule, Pruning
from gpurange_kernels.icp import Schedule

# Region images

NOISE_SIGMAS = 4.0
"""Standard deviations of the noise in the tolerance, so that hardly a true point of a large part is outside it."""
CELLS_A_PART = (400, 24_000)
"""Cells on one part. Noise makes cells no coarser than the first; more than the second cost time and show no more."""
CELL_A_TOLERANCE = 0.8
"""A cell's width over NOISE_SIGMAS standard deviations of the noise. Finer cells would show only more noise."""
PART_AREA = 0.4
"""Of its diameter squared: what a typical part shows. In a heap, CELLS_A_PART applies to that much."""
IMAGE_MARGIN, CROWD_MARGIN = 0.1, 0.03
"""Of a region's size, on every side, for one part and for many. A model that is too large shows there."""
SAMPLE_POINTS = 640
"""Of one part: as many as the finest ICP takes, after a fifth are lost at edges and specks."""
OUTLINE_RATE = 4.0
"""How much more densely the outline is sampled than the surface. It alone fixes a flat part."""
FACING = 0.5
"""The cosine to the line of sight above which a surface ends in a sharp edge, and does not curve away."""
WIDEST_SHADOW = 24
"""Cells. So far across a gap in the returns is searched for what lies beyond. If that is nearer, it is no outline."""
CELLS_A_SAMPLE_POINT = 8
"""In a region of many parts. The smallest part that can be named then still has about a hundred points."""

# Evidence

WEIGHED_FACES = 12
"""The largest faces of an object, on which learnt rules are tested. Smaller ones come and go with the noise."""
FACES_IN_A_CROWD = 80
"""The same for a region of many parts, where they only shortlist. The cost grows with their square."""
SHORTLIST = 16
"""Parts that a seed votes on. In a larger library, the evidence chooses them."""
LEFT_BY_RULES = 0.1
"""Of the area of an object that a rule file names. Less than this left over is no further object."""
DIAMETER_SLACK = 1.1
"""Diameters between two faces of such an object, for noise and for pixels on the wrong side of a border."""
OVERSIZE = 1.15
"""Diameters. Anything longer is not one copy of a part, even with flying pixels at its ends."""

# Hypotheses

RESTING_POSES = 96
"""For one region: enough for every yaw of three round parts."""
FOOTPRINT_ERROR = 0.15
"""Radii, on top of two tolerances. A slanted view and shadows hide so much of a footprint."""
PAIR_STEP = 0.6
"""Of the spacing of a model's voting points: the step in a pair's distance. A finer one would split the true votes."""
LEAST_PAIR_AREA = 0.3
"""Of the square of that spacing. A reference point seldom falls on a smaller piece of surface."""
PAIRS_A_FEATURE = 256
"""The most pairs of a model that one feature keeps. A feature that more share says little, and costs time."""
REFERENCE_POINTS = 6
"""For one seed. About one in three votes for the right pose."""
TRIES_A_FACE = 3
"""Seeds on one face before it is given up."""
SMALLEST_SEED = 0.06
"""Of the smallest part's mean projected area. A smaller group of faces is the tip of something buried."""
LEAST_SEED_REACH = 0.5
"""Of a typical part's diameter. A seed on a small face draws its points from this far, to reach the part's others."""
FOREIGN_WEIGHTS = (0.4, 0.02)
"""Of a point whose face no convex edge joins to the seed's; tries use them in turn. An intricate part needs such
points, and a plain one is misled by them."""
NEARLY_SYMMETRIC = 0.5
"""The share of a model that must still fit itself after a turn, for that turn to be tried."""
SELF_FIT = 0.08
"""Radii: how near to itself it must then come, since the axes of those turns are only estimated."""
SAME_PLACE = 0.3
"""Radii between two fits of one object. The turns of a nearly symmetric part move its centre less."""
SAME_AXIS = 0.99
"""The cosine between the axes of two fits of a nearly round part that differ only in their spin."""
BEHIND = 0.1
"""Of its cells. No turn of a fit gains so much, so one that is this far behind another is not looked at again."""
MOST_ROUNDS = 12
"""A bound on the time. Heaps of 40 parts stop gaining after about six."""

# ICP: coarse on every row, then on the best of each search, then fine on those that are verified

COARSE_ICP = Schedule(points=64, steps=3, first_reach=0.25, shrink=0.5, slack=2.0, coarse=True)
MIDDLE_ICP = Schedule(points=256, steps=3, first_reach=0.08, shrink=0.35, slack=1.5)
FINE_ICP = Schedule(points=512, steps=4, first_reach=0.04, shrink=0.4, slack=1.2)
COARSE_FREE_SPACE = FreeSpaceRule(slack=0.03, penalty=3.0, most_violations=0.3, least_seen=0.1, own_occlusion=False)
MIDDLE_FREE_SPACE = FreeSpaceRule(slack=0.0, penalty=3.0, most_violations=0.15, least_seen=0.28, own_occlusion=True)
"""Loose enough that a damaged part keeps its pose, for inspection."""
COARSE_PRUNING = Pruning(keep=16, most_of_a_model=12, same_pose=0.12, least_share=0.6)
MIDDLE_PRUNING = Pruning(keep=8, most_of_a_model=5, same_pose=0.08, least_share=0.3)
"""Some places always go to other models, which may be rivals."""
CLOSE_SCORE = 0.93
"""Of a search's best score. A few hundred points cannot tell poses this close apart, so each is verified."""
VERIFIED_A_SEARCH = 4
"""The most of those."""
RIVAL_SCORE = 0.65
"""Under a sensor that smooths its depths, scores say less. There each model that comes this near is verified too."""

# Verification

NEAR_A_MODEL = 0.1
"""Radii, on top of two tolerances: the sample points that a candidate may still move onto."""
VIEW_MARGIN, PARTIAL_VIEW_MARGIN = 0.05, 0.5
"""Radii round a model's image that are compared: for its last moves, and for the sides that sample scans missed."""
BASE_MISMATCH, GREATEST_MISMATCH = 0.005, 0.08
"""Shares of an object's cells that may disagree with its model: in a perfect scan, and in any."""
COARSE_MISMATCH = 0.016
"""The most for mismatch times blur (see MOST_BLURRED). The coarser a match, the more other things would give it."""
CLEAR_IN_A_CROWD = 0.19
"""A blur. Among other things, which offer many chance matches, the limit falls with the cube of a greater one."""
TOO_BLURRED_TO_EXCUSE = 0.3
"""A blur. A coarser match is too weak to pass off anything that touches it as a neighbour."""
SEEN_THROUGH = 0.6
"""Of the limit: the most that may be free-space violations. Sensors fatten objects, but seldom see through them."""
SPOILT_RIM = {0.55: 0.12, 0.7: 0.375, 0.85: 0.5}
"""By the noise's correlation: the share of the cells within a tolerance of the outline that a sensor may spoil."""
EMPTY_GAP = 0.75
"""With no background, the chance that a gap in the returns is empty space and not a dropout."""
LOST_IN_A_SAMPLE = 0.25
"""The weight of surface that a model from sample scans lacks: those scans lost the part's steep sides too."""
OWN_FACE = 0.3
"""Of a face, or half as much of the model's match. So much matching makes the whole face the model's to explain."""
HEAP = 4.0
"""Times a fit's area. A larger region holds several other objects, so scraps round the fit are not its own."""
ATTACHED = 0.35
"""Of an unexplained piece's border. A boss has this much on the part, and a neighbour that touches it has less."""

# Selection

ROUGH_WORTH, HIDING_COST = 0.3, 0.1
"""In matching cells: the worth of one that only just matches, and the cost of a hidden one, so that no model wins by
hiding."""
CONTRADICTION_COST = 3.0
"""Matching cells that one contradicting cell outweighs."""
WELL_SEEN = 0.6
"""Of a model's image. If less matches, other accounts of the object are still sought."""
LEAST_SEEN, LEAST_VISIBLE = 0.3, 0.5
"""Shares of a model's image: that must match, and that must not be hidden. Shadows make the difference."""
WHOLE_VIEW = 0.9
"""Of a model's image. With more in view, nothing is taken to hide it."""
MOST_BLURRED, MOST_BLURRED_WHOLE = 0.45, 0.65
"""The share of a match that lies within a tolerance of its outline; and the same for a part that is wholly in view,
whose size and outline are then evidence too. A part that is all rim could be anything."""
FEWEST_CELLS = 40
"""Of an object."""
SHARED = 0.15
"""Of a fit's matching cells: the most that another object may match too."""
RIVALLED = 0.6
"""Of a fit's matching cells. Another fit that matches so many of them is an account of the same object."""
CLEAN, SURE, NEARLY = 0.15, 0.4, 3.0
"""Mismatch over its limit, below which a fit: needs no better pose; needs no rival sought; may pass when turned."""
NARROWLY = 1.3
"""Mismatch over its limit, up to which a larger part still casts doubt on a partly hidden one."""
PARTLY_RIGHT = 0.45
"""The greatest mismatch of a fit that may be the right part turned the wrong way."""
LEAST_MARGIN = 10
"""Contradicting cells. A smaller difference between two fits may be chance."""
AS_VISIBLE = 0.04
"""Parts whose visible shares differ by less are equally good to pick, since that is the error of the share."""
EDGE_ON = 0.5
"""A part whose image is under this share of its mean projected area offers a gripper little, so it comes later."""

# Doubts

ALONE = 0.8
"""Of its region. A fit that explains so much has the region's outline for its own."""
LEVEL = math.radians(4)
"""Radians from a resting pose, within which a part is taken to lie on the support."""
OFF_THE_SUPPORT = 1.25
"""Tolerances by which a part that lies on the support may seem to be above or below it: both are fitted to noise."""
FEWEST_WITNESSES = 5
"""Sample points that another size must explain. Fewer may be flying pixels."""
FEWEST_BENEATH = 20
"""Cells that must show of a spacer under a raised part. Fewer may be flying pixels."""
SLENDER, NARROW = 8.0, 6.0
"""A strip's length over its width, and its width in tolerances. A match that is as thin by both leaves a part's roll
open."""
LEAST_HOLD = 2.0
"""Sample points that must resist a slide in any direction. A single one may be a flying pixel."""
FLAT = 0.2
"""Thickness over width, below which a match is a mere flat patch."""
FLAT_PATCH_BLURRED = 0.14
"""Among other things, a flat patch names a part only if it is as sharp as this (see MOST_BLURRED), or spans WELL_SEEN
of the part's length. Otherwise too many things have one like it."""
FLAT_PATCH_VISIBLE = 0.66
"""Of the model. With less in view, the patch may as well be the whole of a smaller face."""
ROUND = 1.1
"""A footprint's greatest width over its least, below which it is round. A hexagon has 1.15."""
FOOT = 0.25
"""Of an object's height. If the edge of the view cuts it no higher, it is cut where it meets the support."""
SIZE_ERROR = 0.02
"""The error of scale that a sensor's calibration or a moulding's shrinkage can explain."""

# Detections

CRUMBS = 0.05
"""Of an object's cells. So many come and go at its rim: they make no further object, and no pose a better one."""
ON_A_PART = 0.7
"""Of an unknown region's cells. With so many on a named part's model it is a piece of it, as a foot beyond a shadow."""
MOST_PIECES = 12
"""Unknown regions of a scan with no background that are tried as one part. More are a scene, and not one object."""
GRAZING = 0.25
"""Of an object's size. If no more of it lies along the edge of the view, it only touches the edge."""
OTHER_POSE = 0.12
"""Radians, or radii. ICP leaves poses of one fit this far apart, so only one that differs more is an alternative."""
VERIFIED_BONUS = 0.02
"""Of an unknown object's sample points. A verified pose is more exact, so it is preferred to one this much better."""
