"""The array form of a frame's faces and boundaries, which every clustering strategy ends in."""

import numpy as np

from gpurange_kernels.shapes import CONE as CONE
from gpurange_kernels.shapes import CYLINDER as CYLINDER
from gpurange_kernels.shapes import FREE_FORM as FREE_FORM
from gpurange_kernels.shapes import PLANE as PLANE
from gpurange_kernels.shapes import SPHERE as SPHERE

SENSES = ("planar", "convex", "concave")
PLANAR, CONVEX, CONCAVE = range(3)
KINDS = ("jump", "crease", "smooth")
JUMP, CREASE, SMOOTH = range(3)

FACE = np.dtype(
    [
        ("label", np.int32),  # the row's index + 1
        ("sense", np.int32),
        ("surface", np.int32),
        ("pixels", np.int32),
        ("area", float),
        ("rms", float),  # distance to the surface; for a free-form face, to its local planes
        ("centroid", float, 3),
        ("normal", float, 3),  # the mean, toward the sensor
        ("anchor", float, 3),  # the surface's point, centre or apex
        ("axis", float, 3),  # a plane's normal, or a cylinder's or cone's axis
        ("size", float),  # radius, or a cone's half angle
        ("form", float),  # peak to valley about the surface, without the noise
    ]
)

# Two faces that meet along part of their border and are a jump apart along the rest have a row for each.
BOUNDARY = np.dtype(
    [
        ("faces", np.int32, 2),  # labels, the lower first
        ("kind", np.int32),
        ("pixels", np.int32),  # length, in pairs of facing pixels
        ("angle", float),  # mean angle between the normals across it: convex positive, concave negative; NaN at a jump
        ("gap", float),  # greatest step in depth across a jump, otherwise 0
    ]
)
