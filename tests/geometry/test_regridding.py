import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import gpurange as gr

ROW, COL = np.mgrid[:60, :80].astype(float)
BLOCK = 40.0 * ((abs(ROW - 25) < 9) & (abs(COL - 45) < 12))
TURN = Rotation.from_rotvec([0.5, -1.1, 2.0]).as_matrix()


def camera_scan(distortion=()):
    depth = 800 - BLOCK + np.random.default_rng(0).normal(0, 0.3, ROW.shape)
    return gr.RangeImage.from_depth(depth, gr.Pinhole(130, 140, 41.5, 28, distortion), scale=1).points


def profiler_scan():
    return np.dstack([COL * 0.5, ROW * 2, BLOCK / 4]) + np.array([800, -200, 350])


def lidar_scan(elevations=range(-40, 41, 4), firings=300, jitter=0.0):
    """Of a room 10 x 8 x 3 m. Each ring starts up to `jitter` radians late."""
    up, around = np.meshgrid(np.radians(elevations), np.arange(firings) * 2 * np.pi / firings, indexing="ij")
    around = around + jitter * np.random.default_rng(0).random((len(up), 1))
    rays = np.dstack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)]) + 1e-12
    walls = np.where(rays > 0, [6000, 5000, 1800], [-4000, -3000, -1200])
    return rays * (walls / rays).min(2, keepdims=True)


def regridded(xyz, **options):
    """The image of the shuffled points, and the share of them that it kept, once it is clear that it moved none."""
    points = np.random.default_rng(0).permutation(xyz.reshape(-1, 3))
    image = gr.RangeImage.from_points(points.astype("f4"), scale=1, **options)
    assert KDTree(points).query(image.points[image.valid])[0].max() < 0.01
    return image, image.valid.sum() / len(points)


@pytest.mark.parametrize(
    ("scan", "kind"), [(camera_scan, gr.Pinhole), (profiler_scan, gr.Orthographic), (lidar_scan, gr.Spherical)]
)
@pytest.mark.parametrize(
    "axes", [np.eye(3), np.diag([1, -1, -1]), np.eye(3)[[2, 0, 1]]], ids=["same", "flipped", "cycled"]
)
def test_a_scan_gets_its_own_grid_back(scan, kind, axes):
    xyz = scan() @ axes.T
    rows, cols = np.delete(np.arange(len(xyz)), 7), np.delete(np.arange(xyz.shape[1]), [20, 21])
    image, kept = regridded(xyz[np.ix_(rows, cols)])
    assert (sorted(image.shape), kept) in [(sorted(xyz.shape[:2]), 1), ([len(xyz), xyz.shape[1] - 2], 1)]
    assert isinstance(getattr(image.projection, "nearest", image.projection), kind)


def test_a_profilers_list_is_seen_from_above_at_any_yaw():
    image, kept = regridded(profiler_scan() @ Rotation.from_euler("z", 25, degrees=True).as_matrix().T)
    assert (sorted(image.shape), kept, image.pose[2, 2]) == ([60, 80], 1, pytest.approx(-1))


def test_uneven_and_staggered_rings_are_the_rows():
    image, kept = regridded(lidar_scan([-25, -16, -11, -8, -6, -5, -4, -3, -2, -1, 0, 1, 3, 7, 15], 900, jitter=0.1))
    assert (len(image.valid[image.valid.any(1)]), kept > 0.97) == (15, True)
    assert image.shape[0] <= 18


@pytest.mark.parametrize(
    ("xyz", "options"),
    [
        (camera_scan((0.3, -0.2)), {}),
        (camera_scan() @ TURN.T, {}),
        (camera_scan() @ TURN.T + (400, 300, 900), {"viewpoint": (400, 300, 900)}),
    ],
    ids=["distorted", "turned", "in a robot's frame"],
)
def test_points_off_any_lattice_are_binned_at_their_own_density(xyz, options):
    image, kept = regridded(xyz, **options)
    assert kept > 0.8
    assert image.projection.central
    assert len(gr.segment(image).faces) == 2


def test_a_camera_above_the_origin_is_not_taken_to_be_under_its_table():
    looking_down = Rotation.from_euler("xz", (180, 20), degrees=True).as_matrix()
    image, kept = regridded(camera_scan() @ looking_down.T + (0, 0, 1200))
    assert (kept > 0.99, image.pose[2, 2]) == (True, pytest.approx(-1, abs=1e-3))


def test_an_oblique_cameras_moved_list_asks_for_its_viewpoint_rather_than_lose_most_points():
    camera, place = gr.Pinhole(100, 100, 39.5, 29.5), (400, 300, 500)
    looking_down = Rotation.from_euler("zx", (20, -135), degrees=True)
    floor = 500 / -np.tensordot(looking_down.as_matrix()[2], camera.rays(ROW.shape), 1)
    seen = gr.RangeImage.from_depth(floor - BLOCK, camera, scale=1).points
    moved = looking_down.apply(seen.reshape(-1, 3)) + place
    with pytest.raises(gr.InputError, match=r"only \d+% of its points would be kept; give that place as the viewpoint"):
        regridded(moved)
    assert regridded(moved, viewpoint=place)[1] > 0.8


def test_a_thinned_scan_gets_coarser_pixels_and_wild_points_are_left_out():
    points = camera_scan().reshape(-1, 3)[np.random.default_rng(0).random(ROW.size) < 0.4]
    image, _ = regridded(np.r_[points, [[1e6, 0, 900], [0, 0, -5]]])
    assert 15 < min(image.shape) < max(image.shape) < 50
    assert image.valid.mean() > 0.8


def surface_of(mesh):
    return trimesh.sample.sample_surface(mesh, 5000, seed=0)[0]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (surface_of(trimesh.creation.box((80, 50, 20))) + np.array([0, 0, 500]), "not seen from one place"),
        (surface_of(trimesh.creation.icosphere(3, 30)), "closes round the origin"),
        (np.r_[camera_scan(), camera_scan() * 1.3].reshape(-1, 3), "not seen from one place"),
        (np.c_[np.arange(500.0), np.zeros(500), np.ones(500)], "no grid"),
        (camera_scan()[:5, :5].reshape(-1, 3), "25 points with no grid, too few"),
        (np.zeros((0, 3)), "0 points"),
    ],
    ids=["box", "ball", "two layers", "line", "few", "none"],
)
def test_what_was_not_seen_from_one_place_is_refused(points, cause):
    with pytest.raises(gr.InputError, match=cause):
        gr.RangeImage.from_points(points, scale=1)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_flat_scatter_is_seen_from_above_and_not_edge_on(noise):
    rng = np.random.default_rng(0)
    image, _ = regridded(np.c_[rng.uniform(0, 100, (5000, 2)), rng.normal(0, noise, 5000)])
    assert image.pose[2, 2] == pytest.approx(-1, abs=1e-3)
