"""The sums over patches and over boundaries."""

from collections import Counter

import numpy as np
import pytest
from scans import GREY, INCH, dome, frames_of, grid, inside, labels_of, patches_of, thesis_scan, with_margin
from scipy import ndimage

import gpurange as gr
from gpurange.segmentation.hoffman import edges
from gpurange.segmentation.hoffman import patches as patches_module
from gpurange.segmentation.pairs import sum_over_pairs
from gpurange_kernels import areas, bending, boundary_sums
from gpurange_kernels.region_moments import Region
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.records import columns, width


def heights(values, pitch=(1, 1)):
    return gr.RangeImage.from_height(values, pitch=pitch, scale=1)


@pytest.fixture(scope="module")
def mosaic():
    random = np.random.default_rng(0)
    frames = frames_of(heights(random.normal(0, 0.1, (48, 60))))
    patches = labels_of(frames, random.integers(0, 4, (16, 15)).repeat(3, 0).repeat(4, 1))
    vectors = (np.moveaxis(frames.crop(image)[0], 0, 2).astype(float) for image in (frames.points, frames.normals))
    return patches, frames.crop(patches.labels)[0], *vectors


def test_moments_equal_numpys(mosaic):
    image, labels, points, _ = mosaic
    _, (graph,) = patches_of(image.frames, labels)
    moments = columns(Region, graph.regions).moments
    assert len(moments.pixels) - 1 == labels.max() > 50
    for label in range(1, labels.max() + 1):
        own = points[labels == label]
        assert moments.pixels[label] == len(own)
        np.testing.assert_allclose(moments.centroid[label], own.mean(axis=0), atol=1e-4)
        np.testing.assert_allclose(moments.covariance[label], np.cov(own.T, bias=True)[np.triu_indices(3)], atol=1e-4)


def test_a_wall_of_20_metres_does_not_overflow():
    _, (graph,) = patches_of(frames_of(heights(np.random.default_rng(0).normal(0, 1, (700, 1000)), pitch=(20, 20))))
    variances = columns(Region, graph.regions[1]).moments.covariance[[0, 3, 5]]
    np.testing.assert_allclose(variances, [20000**2 / 12, 14000**2 / 12, 1], rtol=0.01)


@pytest.mark.parametrize("room", [1, 1000])
def test_contacts_equal_a_count_and_a_full_table_grows(mosaic, room):
    patches, labels, _, _ = mosaic
    frames = patches.frames
    arguments = boundary_sums.sum_boundaries, patches.labels, frames.jumps, frames.depth, frames.points, frames.normals
    (found,) = sum_over_pairs(CPU, *arguments, frames=1, fields=width(boundary_sums.BoundarySums), expected=room)
    facing = [
        *zip(labels[:, 1:].flat, labels[:, :-1].flat, strict=True),
        *zip(labels[1:].flat, labels[:-1].flat, strict=True),
    ]
    expected = Counter((min(pair), max(pair)) for pair in facing if 0 < min(pair) < max(pair))
    assert len(expected) > 64
    assert list(
        zip(map(tuple, found.pairs), columns(boundary_sums.BoundarySums, found.sums).touching, strict=True)
    ) == sorted(expected.items())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_ridge_has_its_angle_and_every_chain_warps_at_it(sign):
    x, _ = grid(20, 30, pitch=1)
    patches = labels_of(frames_of(heights(-sign * abs(x) * np.tan(np.radians(35)))), 1 + (x > 0))
    assert edges.boundary_angles(patches.boundaries()[0]) == pytest.approx([sign * 70], abs=0.01)
    assert patches.warps()[0].sums.tolist() == [[20, 7, 0, 7, 20, 7, 0, 7]]


def test_no_chain_warps_at_a_border_beside_the_ridge():
    x, _ = grid(20, 30, pitch=1)
    patches = labels_of(frames_of(heights(-abs(x - 4.5))), 1 + (x > 0))
    assert patches.warps()[0].sums.tolist() == [[20, 7, 0, 7, 0, 0, 0, 0]]


def test_differences_of_normals_equal_numpys(mosaic):
    _, _, points, normals = mosaic
    labels, found = 1 + (np.mgrid[:48, :60].sum(axis=0) > 50), with_margin(np.zeros((48, 60)))
    vectors = (np.stack([with_margin(image[..., i]) for i in range(3)], axis=1) for image in (points, normals))
    CPU.run(bending.compare_normals, with_margin(labels, "i4"), *vectors, found)
    for p in zip(range(5, 43), range(10, 48), strict=True):
        around = [(p[0] + dy, p[1] + dx) for dy in (-5, 0, 5) for dx in (-5, 0, 5) if dy or dx]
        steps = [(points[p] - points[q], normals[p] - normals[q]) for q in around if labels[q] == labels[p]]
        assert inside(found)[p] == pytest.approx(
            np.mean([np.sign(a @ b) * np.linalg.norm(b) for a, b in steps]), abs=1e-6
        )


def test_molecules_are_the_gaussian_mask_and_stay_in_their_patch():
    depth, smoothed = np.random.default_rng(0).normal(0, 1, (12, 12)), with_margin(np.zeros((12, 12)))
    labels = np.tile(np.where(np.arange(12) < 8, 1, 2), (12, 1))
    CPU.run(areas.smooth_patches, with_margin(labels, "i4"), with_margin(depth), smoothed)
    whole = ndimage.convolve(depth, np.array([[1, 2, 1], [2, 12, 2], [1, 2, 1]]) / 24)
    np.testing.assert_allclose(inside(smoothed)[1:-1, 1:7], whole[1:-1, 1:7], atol=1e-6)
    np.testing.assert_allclose(
        inside(smoothed)[1:-1, 7], np.convolve(depth[:, 7], [0.25, 0.5, 0.25], "valid"), atol=1e-6
    )


def test_a_slanted_plane_has_its_true_area_on_an_uneven_grid():
    x, y, _ = gr.Orthographic(0.1, 0.5).rays((40, 60))
    (table,) = labels_of(frames_of(heights(x + y / 2, pitch=(0.1, 0.5)))).areas()
    assert columns(areas.AreaSums, table).area[0] == pytest.approx(6 * 20 * 1.5, rel=0.002)


def sphere_patch():
    """A cap of 4.90 square inches on a sphere of radius 2."""
    cap = dome(2 * INCH, *grid(64, 64))
    return np.where(cap > (2 - 4.9 / (4 * np.pi)) * INCH, cap, np.nan)


@pytest.mark.parametrize(
    ("surface", "greys", "passes", "published", "tolerance"),
    [
        (np.full((34, 56), GREY), 0, 0, 4.76, 0.001),
        (np.zeros((34, 56)), 1, 0, 5.63, 0.03),
        (np.zeros((34, 56)), 2, 0, 7.41, 0.03),
        (np.zeros((34, 56)), 2, 20, 4.76, 0.01),
        (sphere_patch(), 2, 0, 7.66, 0.04),
        (sphere_patch(), 2, 20, 4.98, 0.01),
    ],
)
def test_table_2_1(monkeypatch, surface, greys, passes, published, tolerance):
    monkeypatch.setattr(patches_module, "_AREA_PASSES", passes)
    tables = labels_of(frames_of(*(thesis_scan(surface, greys, seed) for seed in range(10)))).areas()
    assert np.mean([columns(areas.AreaSums, table).area[0] for table in tables]) / INCH**2 == pytest.approx(
        published, rel=tolerance
    )
