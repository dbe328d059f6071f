"""Choosing the good scans that show a part as it lies now, and aligning it with each.

There are two ways to start. The part's pose in its model puts every feature of every good scan in the same place.
But a part that is nearly round fits its model in many poses, and may be better compared with the scans that look
most like it, which polar images of the heights find. Teaching tries both.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from gpurange.variation.good_scans import GoodScans
from gpurange.variation.part_scan import PartScan, Placement
from gpurange_kernels.height_maps import FEWEST_REFERENCES, REFERENCES, HeightMaps, surface_at
from gpurange_kernels.poses import turned
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.vectors import cross, dot

_CANDIDATES = 28  # starts that are refined, from which the references are chosen

# Polar images
_RINGS, _SECTORS = 12, 64
_TURNS = 256  # at which two polar images are compared
_POLAR_POINTS = 6000  # of a part, at the most

# ICP
_SURFACE_POINTS, _RIM_POINTS = 288, 320  # a small notch must have several of the second
_RIM_WEIGHT = 0.3  # of a rim point, since shadows move a rim
_NORMAL_BASE = 3  # pixels to each side, between which a normal is taken
_TOLERANCE_PITCHES, _TOLERANCE_NOISES, _TOLERANCE_RADII = 1.7, 8.0, 0.012  # a point fits within the greatest of these
_FIRST_REACH = 0.15  # of the part's radius: how much farther a point may be in the first step
_REACHES = (1.0, 0.5, 0.25, 0.12, 0.06, 0.02, 0.0, 0.0)  # the share of that in each step
_DAMPING = 0.3  # the weight, in points, that holds a pose which the points leave free

# Choosing among the candidates. A misfit is a share of the points.
_MISFIT_PER_RADIAN = 0.3  # the penalty for the angle between the lines of sight: other sides have other shadows
_WIDEST_ANGLE = 0.7  # radians between the lines of sight; from farther round, too little is seen in both
_WORST_MISFIT = 0.45
_WORSE_BY = 0.2  # the most by which a reference's misfit may exceed that of the third best


class References(NamedTuple):
    """The good scans that a part is compared with, the most alike first."""

    scans: Array
    motions: Array
    """(n, 3, 4), from the sensor's frame to each height map's, which is in cells."""
    misfit: float
    """The mean of the first `FEWEST_REFERENCES`; infinite if there are fewer."""


class _Samples(NamedTuple):
    """In cells, in the frame of `PartScan.centring`. The surface's points come first, and then the rim's."""

    points: Array
    normals: Array
    """Of the surface's points."""


class _Candidates(NamedTuple):
    """Each is a map, and a motion to it from the frame of `PartScan.centring`."""

    maps: Array
    rotations: Array
    shifts: Array
    """In cells."""


def choose_references(
    scan: PartScan,
    good: GoodScans,
    placement: Placement | None = None,
    without: int | None = None,
    hidden: Array | None = None,
) -> References:
    """Up to `REFERENCES` of them, never the one numbered `without`.

    `hidden` are (n, 3) points, as dense as the scan's and in its frame, that stand in for what is out of sight.
    """
    if placement is not None:
        # Where the pose is open, the good scans' finer detail chooses one. References from several poses at once would
        # each show a feature in another place, and so hide that it is absent.
        motions = placement.motion, *placement.alternatives
        by_pose = [_best_of(_by_pose(scan, good, placement.model, motion, without), scan, good) for motion in motions]
        references = min(by_pose, key=lambda some: some.misfit)
        if len(references.scans) >= FEWEST_REFERENCES:
            return references
    return _best_of(_by_appearance(scan, good, without, hidden), scan, good)


def _by_pose(scan: PartScan, good: GoodScans, model: int, to_model: Array, without: int | None) -> _Candidates:
    """The scans of the same model that were seen most nearly from the same side."""
    maps = np.flatnonzero((good.models == model) & (np.arange(len(good)) != without))
    motions = good.from_models[maps] @ to_model @ np.linalg.inv(scan.centring)
    nearest = np.argsort(-motions[:, 2, 2], kind="stable")[:_CANDIDATES]  # by the cosine between lines of sight
    return _Candidates(maps[nearest], motions[nearest, :3, :3], motions[nearest, :3, 3] / good.cell)


def _best_of(candidates: _Candidates, scan: PartScan, good: GoodScans) -> References:
    """Refine them, and keep those that fit well and were seen from nearly the same side."""
    if not len(candidates.maps):
        return References(candidates.maps, np.zeros((0, 3, 4)), np.inf)
    (maps, rotations, shifts), misfits = _refine(candidates, _samples(scan, good.cell), good)
    between_sights = np.arccos(rotations[:, 2, 2].clip(-1, 1))
    order = np.argsort(misfits + _MISFIT_PER_RADIAN * between_sights, kind="stable")
    order = order[between_sights[order] <= _WIDEST_ANGLE]
    order = order[np.sort(np.unique(maps[order], return_index=True)[1])]  # each scan's best
    worst = min(misfits[order[:FEWEST_REFERENCES]].max(initial=0) + _WORSE_BY, _WORST_MISFIT)
    order = order[misfits[order] <= worst][:REFERENCES]
    motions = rotations[order] @ scan.centring[:3] / good.cell
    motions[:, :, 3] += shifts[order] - good.corner / good.cell
    misfit = float(misfits[order[:FEWEST_REFERENCES]].mean()) if len(order) >= FEWEST_REFERENCES else np.inf
    return References(maps[order], motions, misfit)


def _radius(good: GoodScans) -> float:
    return float(np.abs(good.corner[:2]).max())


def _polar_spectrum(points: Array, radius: float) -> Array:
    """The Fourier transform, round each ring, of the mean height in each ring and sector. Off the part it is 0."""
    x, y, z = points[:: len(points) // _POLAR_POINTS + 1].T
    rings = np.minimum(np.hypot(x, y) * (_RINGS / radius), _RINGS - 1).astype(int)
    bins = rings * _SECTORS + np.floor(np.arctan2(y, x) * (_SECTORS / (2 * np.pi))).astype(int) % _SECTORS
    counts, sums = (np.bincount(bins, weights, _RINGS * _SECTORS) for weights in (None, radius / 2 - z))
    heights = (sums / np.maximum(counts, 1)).reshape(_RINGS, _SECTORS)
    return np.fft.rfft(heights * np.sqrt(np.arange(_RINGS) + 0.5)[:, None])  # outer rings have more area


def _by_appearance(scan: PartScan, good: GoodScans, without: int | None, hidden: Array | None) -> _Candidates:
    """The maps, and the turns about the line of sight, at which the polar images differ least.

    The squared difference of images a and b at a turn is |a|² + |b|² - 2 a · b. The last term is a circular
    cross-correlation, which one inverse FFT gives for all turns. The scan's own |b|² is the same for all, and left out.
    The images must have the same centre, which is the centroid of the whole part and not of the piece that shows.
    """
    if _polar_spectrum not in good.derived:
        spectra = np.array([_polar_spectrum(good.points(index), _radius(good)) for index in range(len(good))])
        good.derived[_polar_spectrum] = spectra, np.fft.irfft((np.abs(spectra) ** 2).sum(1), _TURNS)[:, :1]
    spectra, energies = good.derived[_polar_spectrum]
    points, centre = scan.centred(scan.points), np.zeros(3)
    if hidden is not None:
        points = np.vstack([points, scan.centred(hidden)])
        centre = points.mean(0)
    spectrum = _polar_spectrum(points - centre, _radius(good))
    distances = energies - 2 * np.fft.irfft((spectra * spectrum.conj()).sum(1), _TURNS)
    is_minimum = (distances <= np.roll(distances, 1, 1)) & (distances <= np.roll(distances, -1, 1))
    if without is not None:
        is_minimum[without] = False
    maps, turns = np.nonzero(is_minimum)
    # A round part has many equal turns. Every map's best comes before any map's others, as far as they are needed.
    is_best = turns == distances.argmin(1)[maps]
    first = np.isin(maps, np.argsort(distances.min(1), kind="stable")[: REFERENCES + 1]) & is_best
    chosen = np.lexsort((distances[maps, turns], ~first))[:_CANDIDATES]
    rotations = Rotation.from_rotvec(np.outer(turns[chosen], (0, 0, 2 * np.pi / _TURNS))).as_matrix()
    return _Candidates(maps[chosen], rotations, -rotations @ centre / good.cell)


def _samples(scan: PartScan, cell: float) -> _Samples:
    """Random points of the part's surface and of its rim, the same every time."""

    def surrounded(reach: int) -> Array:
        """The part's pixels that have others of it this far above, below, left and right."""
        on = np.pad(scan.inside, reach)
        far, middle = 2 * reach, slice(reach, -reach)
        return scan.inside & on[far:, middle] & on[:-far, middle] & on[middle, far:] & on[middle, :-far]

    def some(mask: Array, count: int) -> Array:
        pixels = np.flatnonzero(mask)
        chosen = np.random.default_rng(0).choice(pixels, min(count, len(pixels)), replace=False)
        return np.array(np.divmod(np.sort(chosen), mask.shape[1]))

    rows, cols = surface = some(surrounded(_NORMAL_BASE), _SURFACE_POINTS)
    down = scan.points_at(rows + _NORMAL_BASE, cols) - scan.points_at(rows - _NORMAL_BASE, cols)
    across = scan.points_at(rows, cols + _NORMAL_BASE) - scan.points_at(rows, cols - _NORMAL_BASE)
    normals = np.cross(down, across) @ scan.centring[:3, :3].T
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    pixels = np.hstack([surface, some(scan.inside & ~surrounded(1), _RIM_POINTS)])
    return _Samples(scan.centred(scan.points_at(*pixels)) / cell, normals)


def _refine(candidates: _Candidates, samples: _Samples, good: GoodScans) -> tuple[_Candidates, Array]:
    """ICP on all of them at once. Also the share of the points that then misfit in each."""
    maps, rotations, shifts = (np.ascontiguousarray(column) for column in candidates)
    radius = _radius(good) / good.cell
    resolution = max(_TOLERANCE_PITCHES * good.pitch, _TOLERANCE_NOISES * good.noise) / good.cell
    tolerance = max(resolution, _TOLERANCE_RADII * radius)
    damping = _DAMPING * np.diag([(radius / 3) ** 2] * 3 + [1] * 3)  # a typical point's lever is a third of the radius
    surfaces = _Surfaces(good.depths, good.outside, good.corner / good.cell)
    for share in _REACHES:
        reach = tolerance + share * _FIRST_REACH * radius
        terms, misfits = _equations(samples, surfaces, maps, rotations, shifts, reach)
        systems = terms[:, :, :6].mT @ terms  # the normal equations [J'J | J'd]
        steps = np.linalg.solve(systems[:, :, :6] + damping, systems[:, :, 6:])[:, :, 0]
        rotations, shifts = Rotation.from_rotvec(steps[:, :3]).as_matrix() @ rotations, shifts + steps[:, 3:]
    return _Candidates(maps, rotations, shifts), misfits


class _Surfaces(NamedTuple):
    """As in `GoodScans`, in cells."""

    depths: HeightMaps
    outside: Array
    corner: Array


@host
def _equations(
    samples: _Samples, surfaces: _Surfaces, maps: Array, rotations: Array, shifts: Array, reach: float
) -> tuple[Array, Array]:
    """For each candidate, the rows [J | d] times the roots of their weights, and the share of the points that misfit.

    A surface point is paired with the map's surface along the map's z, and d is their distance along its normal n. A
    rim point that lies outside the map's silhouette is d from it. One inside is left alone, since the rest may be
    hidden or broken off. A small turn w and shift t move a point p by (p x n) · w + n · t toward its partner.
    """
    terms, misfits = np.zeros((len(maps), len(samples.points), 7), np.float32), np.zeros(len(maps))
    (points, normals), (depths, outside, corner) = samples, surfaces
    all_weights = len(normals) + _RIM_WEIGHT * (len(points) - len(normals))
    for c in range(len(maps)):
        for i in range(len(points)):
            p = turned(rotations, c, (points[i, 0], points[i, 1], points[i, 2]))
            col, row = p[0] + shifts[c, 0] - corner[0], p[1] + shifts[c, 1] - corner[1]
            if i < len(normals):
                n = turned(rotations, c, (normals[i, 0], normals[i, 1], normals[i, 2]))
                depth = surface_at(depths, maps[c], col, row) + corner[2]
                distance = (depth - p[2] - shifts[c, 2]) * n[2]
            else:
                x, y = min(max(round(col), 1), outside.shape[2] - 2), min(max(round(row), 1), outside.shape[1] - 2)
                inward_x = 0.5 * (outside[maps[c], y, x - 1] - outside[maps[c], y, x + 1])
                inward_y = 0.5 * (outside[maps[c], y - 1, x] - outside[maps[c], y + 1, x])
                n = (inward_x, inward_y, 0.0)
                distance = outside[maps[c], y, x] - dot(n, (col - x, row - y, 0.0))
                if distance < 0:
                    continue
            closeness = 1 / (1 + (distance / reach) ** 2) if distance == distance else 0.0
            weight = 1.0 if i < len(normals) else _RIM_WEIGHT
            misfits[c] += weight * (1 - closeness) / all_weights
            if closeness > 0:
                lever, root = cross(p, n), weight**0.5 * closeness  # Geman and McClure's weight is closeness squared
                for a, term in enumerate((lever[0], lever[1], lever[2], n[0], n[1], n[2], distance)):
                    terms[c, i, a] = root * term
    return terms, misfits
