import numpy as np
from scipy import ndimage

import gpurange as gr
from gpurange.report.painting import distinct_colours
from gpurange.report.pictures import face_picture
from gpurange.report.scan_pages import ScanResults, scan_page


def test_touching_regions_never_share_a_colour():
    seeds = np.zeros((150, 150), int)
    seeds.flat[np.random.default_rng(0).choice(seeds.size, 400, replace=False)] = np.arange(1, 401)
    labels = seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1])]
    colours = distinct_colours(labels)[labels]
    for axis in (0, 1):
        np.testing.assert_array_equal(np.diff(colours, axis=axis) != 0, np.diff(labels, axis=axis) != 0)


def test_a_picture_shows_faces_borders_and_holes():
    heights = np.random.default_rng(0).normal(0, 0.02, (40, 60))
    heights[:, 30:] += 20
    heights[:5] = np.nan
    picture = face_picture(
        gr.segment(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1), config=gr.Config.hoffman())
    )
    assert (picture.shape, picture.dtype) == ((40, 60, 3), np.uint8)
    assert np.abs(picture[20, 15].astype(int) - picture[20, 45]).max() > 80
    assert picture[20, 28:33].max(1).min() < 80 < picture[20, 15].max()
    assert picture[:5].max() < 30


def test_a_scan_on_the_gpu_gives_the_same_page(standin_cupy, belt):
    depth, camera = belt.image.samples[:48, :64], gr.Pinhole(300, 300, 31.5, 23.5)
    on_host, on_gpu = (
        gr.RangeImage.from_depth(array, camera, scale=1) for array in (depth, standin_cupy.asarray(depth))
    )
    pages = [scan_page([ScanResults(gr.segment(image, device="cpu"))]) for image in (on_host, on_gpu)]
    assert pages[0] == pages[1]
