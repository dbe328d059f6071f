import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.projections import GeneralGrid, Spherical

CAMERA = gr.Pinhole(130, 140, 41.5, 28)
ROW, COL = np.mgrid[:60, :80].astype(float)
BUMP = 40 * np.exp(-((ROW - 25) ** 2 + (COL - 45) ** 2) / 150) + 25 * (COL < 12)
TURN = Rotation.from_rotvec([0.5, -1.1, 2.0]).as_matrix()


def camera_cloud(camera=CAMERA):
    return np.moveaxis(camera.rays(ROW.shape), 0, 2) * (800 - BUMP)[..., None]


def height_cloud():
    return np.dstack([COL * 2, ROW * 3, 500 - BUMP])


def panorama():
    azimuth, elevation = np.radians(COL * 4.5 + 17), np.radians(60 - ROW * 2)
    rays = np.dstack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    return rays / np.abs(rays / [3000, 2000, 1200]).max(2, keepdims=True)


def assert_faithful(image, xyz, tolerance=2e-3):
    np.testing.assert_allclose(image.points, xyz, rtol=0, atol=tolerance)
    assert np.isfinite(image.projection.rays(image.shape)).all()
    assert np.linalg.det(image.pose) == pytest.approx(1)
    assert image.samples.dtype == np.float32
    assert image.samples.flags.c_contiguous


def bump_is_nearer(image):
    return image.samples[25, 45] < image.samples[25, 70]


def test_a_camera_cloud_gives_back_its_camera():
    xyz = camera_cloud()
    xyz[10:20, 5:30] = np.nan
    image = gr.RangeImage.from_points((xyz / 1000).astype("f4"), scale=1000)
    assert image.projection == CAMERA
    assert (image.pose == np.eye(4)).all()
    assert_faithful(image, xyz)


@pytest.mark.parametrize("reorder", [np.flipud, np.fliplr, lambda a: a.swapaxes(0, 1), np.rot90, np.asfortranarray])
@pytest.mark.parametrize(
    ("cloud", "kind"), [(camera_cloud, gr.Pinhole), (height_cloud, gr.Orthographic), (panorama, Spherical)]
)
@pytest.mark.parametrize("turn", [np.eye(3), TURN], ids=["upright", "turned"])
def test_each_projection_is_found_however_the_grid_is_stored(cloud, kind, reorder, turn):
    xyz = reorder(cloud()) @ turn.T
    image = gr.RangeImage.from_points(xyz, scale=1)
    assert isinstance(image.projection, kind)
    assert_faithful(image, xyz)
    plain = gr.RangeImage.from_points(cloud(), scale=1).samples
    np.testing.assert_allclose(np.diff(image.samples), np.diff(reorder(plain)), atol=2e-3)


def test_a_panorama_has_unit_rays_and_ranges_even_when_its_angles_jitter():
    xyz = panorama() + np.random.default_rng(0).normal(0, 2, (60, 80, 3))
    xyz[:5] = np.nan
    image = gr.RangeImage.from_points(xyz, scale=1)
    assert isinstance(image.projection, GeneralGrid)
    assert isinstance(image.projection.nearest, Spherical)
    np.testing.assert_allclose(np.linalg.norm(image.projection.rays(image.shape), axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(image.samples, np.linalg.norm(xyz, axis=2), rtol=1e-6)
    assert_faithful(image, xyz)


def test_a_distorted_camera_keeps_its_measured_rays():
    xyz = camera_cloud(gr.Pinhole(70, 70, 40, 30, (-0.2, 0.05)))
    image = gr.RangeImage.from_points(xyz, scale=1)
    assert isinstance(image.projection, GeneralGrid)
    assert image.projection.central
    assert (image.pose[:3, 3] == 0).all()
    assert_faithful(image, xyz)


def test_one_stray_point_is_kept():
    xyz = camera_cloud()
    xyz[31, 33] = 5, 5, -200
    assert_faithful(gr.RangeImage.from_points(xyz, scale=1), xyz)


@pytest.mark.parametrize("told", [True, False])
def test_survey_coordinates_keep_their_precision(told):
    station = np.array([512345.678, 5412345.678, 312.5])
    xyz = camera_cloud() / 1000 @ TURN.T + station
    image = gr.RangeImage.from_points(xyz, scale=1000, viewpoint=station if told else None)
    assert image.projection.central
    assert bump_is_nearer(image)
    np.testing.assert_allclose(image.pose[:3, 3], station * 1000, rtol=0, atol=0.1)
    assert_faithful(image, xyz * 1000)


def test_a_terrain_in_survey_coordinates_is_seen_from_above():
    xyz = np.dstack([COL + 512345.678, ROW + 5412345.678, 300 + BUMP / 10])
    image = gr.RangeImage.from_points(xyz, scale=1000)
    assert bump_is_nearer(image)
    assert_faithful(image, xyz * 1000, 0.02)


@pytest.mark.parametrize("turn", [np.eye(3), np.diag([1, -1, -1]), TURN])
def test_an_object_round_the_origin_is_convex(turn):
    x, y = (COL - 40) + 0.25 * (ROW % 2), (ROW - 30) * 1.1 + (ROW - 30) ** 2 / 200
    with np.errstate(invalid="ignore"):
        z = np.sqrt(26**2 - x**2 - y**2) + np.sin(x / 2) * np.cos(y / 3) - 14
    xyz = np.where(np.isnan(z)[..., None], np.nan, np.dstack([x, y, z])) @ turn.T
    image = gr.RangeImage.from_points(xyz, scale=1)
    assert not image.projection.central
    assert image.pose[:3, 2] @ turn[:, 2] < -0.99
    assert_faithful(image, xyz)


def test_the_viewpoint_says_which_side_was_seen():
    assert bump_is_nearer(gr.RangeImage.from_points(height_cloud(), scale=1))
    assert not bump_is_nearer(gr.RangeImage.from_points(height_cloud(), scale=1, viewpoint=(0, 0, 2000)))


def test_zeros_infinities_and_masked_points_are_no_return():
    xyz = np.ma.masked_array(camera_cloud())
    xyz[0, 0], xyz[1, 1, 2], xyz[2, 2, 0], xyz[3, 3, 1] = 0, np.inf, np.nan, np.ma.masked
    image = gr.RangeImage.from_points(xyz, scale=1)
    assert np.argwhere(~image.valid).tolist() == [[0, 0], [1, 1], [2, 2], [3, 3]]
    assert image.projection == CAMERA


def test_the_corner_of_a_height_grid_may_be_the_origin():
    xyz = np.dstack([COL, ROW, BUMP * (COL > 20)])
    assert_faithful(gr.RangeImage.from_points(xyz, scale=1), xyz)


@pytest.mark.parametrize("crop", [np.s_[:1, :1], np.s_[7:8], np.s_[:, 7:8], np.s_[:2, :2], np.s_[25:26, 40:42]])
@pytest.mark.parametrize("cloud", [camera_cloud, height_cloud, panorama, lambda: np.ones((60, 80, 3))])
def test_tiny_and_degenerate_grids_keep_their_points(cloud, crop):
    assert_faithful(gr.RangeImage.from_points(cloud()[crop], scale=1), cloud()[crop])


@pytest.mark.parametrize("seed", range(20))
def test_any_grid_of_points_comes_back(seed):
    rng = np.random.default_rng(seed)
    xyz = rng.normal(0, 100, (*rng.integers(1, 50, 2), 3)) + rng.normal(0, 300, 3)
    xyz[rng.random(xyz.shape[:2]) < rng.random()] = np.nan
    assert_faithful(gr.RangeImage.from_points(xyz, scale=1), xyz)


def test_nothing_valid():
    assert not gr.RangeImage.from_points(np.zeros((4, 5, 3)), scale=1).valid.any()


def test_a_cloud_with_no_grid_is_projected_with_a_given_camera():
    xyz = camera_cloud().reshape(-1, 3)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = TURN, (5, 6, 7)
    cloud = np.random.default_rng(0).permutation(np.r_[xyz, xyz * 1.5, -xyz]) @ TURN.T + pose[:3, 3]
    camera = gr.Pinhole(130, 140, 41.5, 28, size=(80, 60))
    image = gr.RangeImage.from_points(cloud, scale=1, camera=camera, viewpoint=pose)
    assert_faithful(image, camera_cloud() @ TURN.T + pose[:3, 3])


@pytest.mark.parametrize(
    ("xyz", "options", "cause"),
    [
        (np.ones((4, 4, 4)), {}, "shape"),
        (np.ones((4, 4, 3), "u1"), {}, "colour"),
        (np.ones((4, 4, 3)), {"viewpoint": (1, 2)}, "viewpoint"),
        (np.ones((4, 4, 3)), {"viewpoint": np.diag([1, 1, -1, 1])}, "mirrors"),
        (-np.ones((4, 3)), {"camera": CAMERA}, "camera's view"),
        (np.broadcast_to(np.float32(1), (20000, 20000, 3)), {}, "128 million"),
    ],
)
def test_bad_clouds_are_refused(xyz, options, cause):
    with pytest.raises(gr.InputError, match=cause):
        gr.RangeImage.from_points(xyz, scale=1, **options)


@pytest.mark.parametrize(
    "cloud", [camera_cloud, height_cloud, panorama, lambda: camera_cloud().round(1), lambda: camera_cloud()[:, 0]]
)
def test_a_cloud_on_the_gpu_stays_there(cloud, cupy):
    xyz = cloud().astype("f4")
    xyz[3] = np.nan
    image = gr.RangeImage.from_points(cupy.asarray(xyz), scale=2, camera=CAMERA)
    assert isinstance(image.samples, cupy.ndarray)
    assert not isinstance(image.projection, GeneralGrid) or isinstance(image.projection.measured, cupy.ndarray)
    np.testing.assert_allclose(image.points, gr.RangeImage.from_points(xyz, scale=2, camera=CAMERA).points, atol=2e-3)


def test_a_flat_wall_through_a_distorting_lens_is_still_seen_from_the_origin():
    depth = np.random.default_rng(0).normal(800, 0.3, ROW.shape)
    xyz = gr.RangeImage.from_depth(depth, gr.Pinhole(66, 66, 40, 30, (-0.15, 0.05)), scale=1).points
    assert gr.RangeImage.from_points(xyz, scale=1).projection.central


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
@pytest.mark.parametrize(
    "spoil", [(np.nan, 1, 1), (1, np.inf, 1), (1, 1, np.inf), (0, 0, 0), (1, 1, 0), (-1, -1, -1), (1e32, 1e32, 1e32)]
)
def test_one_odd_point_late_in_a_cameras_cloud(spoil, dtype):
    depth = np.random.default_rng(0).uniform(900, 1000, (200, 400))
    xyz = gr.RangeImage.from_depth(depth, gr.Pinhole(400, 400, 200, 100), scale=1).points
    clean = gr.RangeImage.from_points(xyz.astype(dtype), scale=1)
    xyz[190, 5] *= spoil
    image = gr.RangeImage.from_points(xyz.astype(dtype), scale=1)
    kept = spoil in ((1, 1, 0), (-1, -1, -1))
    assert (image.valid.sum(), isinstance(image.projection, gr.GeneralGrid)) == (depth.size - (not kept), kept)
    np.testing.assert_allclose(image.points[image.valid], xyz[image.valid], atol=1e-3)
    assert (image.samples[:190] == clean.samples[:190]).all()


@pytest.mark.parametrize("shift", [(800, -200, 350), (-900, 40, 20), (800, -200, -900)])
@pytest.mark.parametrize("turn", [np.eye(3), TURN], ids=["z up", "turned"])
def test_a_profilers_cloud_in_a_robots_frame_is_seen_from_the_side_of_its_parts(shift, turn):
    heights = np.random.default_rng(0).normal(0, 0.02, ROW.shape) + 8 * ((abs(ROW - 25) < 8) & (abs(COL - 45) < 9))
    assert bump_is_nearer(gr.RangeImage.from_points((np.dstack([COL, ROW, heights]) + shift) @ turn.T, scale=1))


@pytest.mark.parametrize("shifts", [(13, 9, 5, 1), (0, 2), (0, -30, 4), (0,) * 10 + (9,) * 10])
@pytest.mark.parametrize("reorder", [lambda a: a, lambda a: a.swapaxes(0, 1), np.fliplr])
def test_a_spinning_lidars_staggered_rings_are_lined_up(shifts, reorder):
    xyz = panorama()
    xyz[7], xyz[20:30, 10:20] = np.nan, np.nan
    staggered = np.stack([np.roll(ring, shifts[n % len(shifts)], 0) for n, ring in enumerate(xyz)])
    image = gr.RangeImage.from_points(reorder(staggered), scale=1)
    assert isinstance(image.projection, Spherical)
    points = reorder(image.points)
    turn = np.linalg.norm(points[0] - xyz[0, 0], axis=1).argmin()
    assert_faithful(image, reorder(np.roll(xyz, turn, 1)))


def test_rings_in_firing_order_are_sorted_and_part_of_a_turn_is_widened():
    xyz = panorama()[np.arange(60).reshape(2, 30).T.ravel()]
    assert_faithful(gr.RangeImage.from_points(xyz, scale=1), panorama())
    sector = np.stack([ring[3 * (n % 2) :][:30] for n, ring in enumerate(panorama())])
    image = gr.RangeImage.from_points(sector, scale=1)
    assert (image.shape, image.valid.sum()) == ((60, 33), 1800)
    np.testing.assert_allclose(image.points[image.valid], panorama()[:, :33][image.valid], atol=2e-3)
