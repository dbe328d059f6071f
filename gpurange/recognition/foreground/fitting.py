"""Fitting one scan's support on the host, from a few thousand of its pixels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpurange.geometry.projections import Orthographic
from gpurange.image import RangeImage
from gpurange.recognition.foreground.belt import Motion, fit_motion, noise_within_profiles, sample_profiles
from gpurange.recognition.foreground.cross_section import fit_section, sample_columns, widen_steps
from gpurange.recognition.foreground.fixtures import Fixtures, find_fixtures
from gpurange.recognition.foreground.floor import find_floor, link_samples
from gpurange.recognition.foreground.samples import Samples, StoredDepths, take_samples
from gpurange.recognition.foreground.support import Surface, belt_surface, clearances, oversize_faces, support_under
from gpurange.recognition.parameters import ON_SUPPORT, SUPPORT_SAMPLES
from gpurange.segmentation.noise import Noise
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array

_FINEST = 0.02  # of the pitch: a scan without noise still needs a tolerance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BeltWindow(RangeImage):
    """A stretch of an endless height map, whose belt has been fitted in the light of the earlier stretches."""

    belt: tuple[Motion, Array]
    """As `fit_belt` gives it."""


class FittedSupport(NamedTuple):
    samples: Samples
    surface: Surface | None
    """None if the scan shows no support."""
    fixtures: Fixtures


def fit_support(scene: Scene, scan: StoredDepths, rays: Array, longest: float, empty: Array | None) -> FittedSupport:
    """A belt if the scan is a profiler's, or else a floor, or else nothing; then the fixtures on it.

    `empty` are the labels of the background scan, if there is one.
    """
    belt = None if scene.image.projection.central else _as_belt(scene, scan, rays, longest)
    surface: Surface | None
    if belt is not None and _is_most_of(belt[1], belt[0]):
        samples, surface = belt
    else:
        samples, surface = _as_floor(scene, scan, rays, longest, empty)
        if belt is not None and 2 * _level_samples(belt[1]) >= _level_samples(surface):
            samples, surface = belt

    def oversize_among(some: Samples) -> Array:
        heights = some.depths + np.float64(np.inf) if surface is None else clearances(surface, samples.strides, some)
        return oversize_faces(some, heights, len(scene.face_table), longest)

    if not oversize_among(samples).any():
        return FittedSupport(samples, surface, Fixtures([], []))
    central, (rows, cols) = scene.image.projection.central, scene.image.shape
    floor = None if surface is None else support_under(surface, samples, (0, rows, 0, cols))
    shake = np.zeros(rows, np.float32) if surface is None else surface.shake
    dense = take_samples(scan, rays, central, scene.labels, shake, 2 * SUPPORT_SAMPLES)  # the rim of a bin is narrow
    return FittedSupport(samples, surface, find_fixtures(dense, oversize_among(dense), floor, central))


def fit_belt(image: RangeImage, scan: StoredDepths, noise: Noise, longest: float) -> tuple[Motion, Array]:
    """The motion and the cross-section of a height map's support. The section is all NaN if there is none."""
    projection = getattr(image.projection, "nearest", image.projection)
    pitch = (abs(projection.dx), abs(projection.dy)) if isinstance(projection, Orthographic) else (noise.pitch,) * 2
    least = min(noise.sigma, max(noise.step / 2, _FINEST * noise.pitch))
    sigma, (heights, columns) = max(noise_within_profiles(scan, noise.sigma), least), sample_profiles(scan)
    for _ in range(2):
        motion = fit_motion(heights.copy(), sigma, pitch[0] * image.shape[1])
        section = fit_section(sample_columns(scan, motion, longest / pitch[1]), motion, pitch)
        unsupported = np.isnan(section[columns])
        if unsupported.all() or np.isnan(heights[:, unsupported]).all():
            break
        heights[:, unsupported] = np.nan  # what shows there is parts, which may have misled the offsets
    return motion, section


def _is_most_of(belt: Surface, samples: Samples) -> bool:
    """Whether a belt has most of a scan's columns that show anything. If not, it may be only a rail beside a floor."""
    returned = samples.depths < np.inf
    return bool(2 * np.count_nonzero(returned & (belt.section[samples.cols] < np.inf)) > np.count_nonzero(returned))


def _level_samples(surface: Surface | None) -> int:
    return 0 if surface is None else int(np.count_nonzero(surface.relief.level))


def _as_belt(scene: Scene, scan: StoredDepths, rays: Array, longest: float) -> tuple[Samples, Surface] | None:
    image = scene.image
    motion, section = image.belt if isinstance(image, BeltWindow) else fit_belt(image, scan, scene.noise, longest)
    if np.isnan(section).all():
        return None
    samples = take_samples(scan, rays, False, scene.labels, motion.shake, SUPPORT_SAMPLES)
    section = widen_steps(section, ON_SUPPORT * motion.spread)
    faces, noise = len(scene.face_table), motion.noise
    belt = belt_surface(samples, section, motion.offsets, motion.shake, faces, motion.spread, noise)
    return None if _is_a_strip_of_a_face(belt, samples) else (samples, belt)


def _is_a_strip_of_a_face(belt: Surface, samples: Samples) -> bool:
    """Whether most of the face that it chiefly lies on is off it, as with a lone rounded object that fills the view."""
    level = np.bincount(samples.labels[belt.relief.level], minlength=1)
    face = level.argmax()
    return bool(face > 0 and 2 * level[face] < np.count_nonzero(samples.labels == face))


def _as_floor(
    scene: Scene, scan: StoredDepths, rays: Array, longest: float, empty: Array | None
) -> tuple[Samples, Surface | None]:
    central, noise, (rows, cols) = scene.image.projection.central, scene.noise.sigma, scene.image.shape
    still = np.zeros(rows, np.float32)
    samples = take_samples(scan, rays, central, scene.labels, still, SUPPORT_SAMPLES)
    labels, faces = samples.labels, len(scene.face_table)
    if empty is not None:  # segmenting has left the background out, so its faces come from its own scan
        behind = empty[samples.rows, samples.cols]
        labels = np.where((labels == 0) & (behind > 0) & (samples.depths < np.inf), behind + np.int32(faces), labels)
    with_background = samples._replace(labels=labels)
    links = link_samples(scan, with_background, noise)
    floor = find_floor(with_background, links, central, max(faces, int(labels.max())), noise, longest)
    if floor is None:
        return samples, None
    relief = floor.relief._replace(waves=floor.relief.waves + floor.bow, standing=floor.relief.standing[: faces + 1])
    return samples, Surface(floor.plane, np.zeros(cols, np.float32), still, still, relief)
