import io
import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

import gpurange as gr
from gpurange.recognition.regions import Region
from gpurange.report.files import result_files
from gpurange.report.lettering import Name, place_names, write_names
from gpurange.report.painting import distinct_colours
from gpurange.report.pictures import face_picture, object_picture
from gpurange.report.scan_pages import ScanResults, scan_page
from gpurange.report.viewport import Viewport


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
    image = gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)
    picture = face_picture(gr.segment(image, config=gr.Config.hoffman()), Viewport.of(image))
    assert (picture.shape, picture.dtype) == ((40, 60, 3), np.uint8)
    assert np.abs(picture[20, 15].astype(int) - picture[20, 45]).max() > 80
    assert picture[20, 28:33].max(1).min() < 80 < picture[20, 15].max()
    assert picture[:5].max() < 30


@pytest.mark.parametrize("pitch", [(0.25, 1), (1, 0.4)])
def test_a_circle_stays_round_under_unequal_pitch(pitch, tmp_path):
    y, x = np.meshgrid(np.arange(0, 40, pitch[1]), np.arange(0, 60, pitch[0]), indexing="ij")
    scene = gr.segment(gr.RangeImage.from_height(10.0 * (np.hypot(x - 30, y - 20) < 15), pitch=pitch, scale=1))
    saved = result_files(tmp_path, "disc", scene, {})[tmp_path / "disc.faces.png"]
    picture = np.asarray(Image.open(io.BytesIO(saved)))
    disc = (picture == picture[len(picture) // 2, picture.shape[1] // 2]).all(2)
    assert disc.any(0).sum() == pytest.approx(disc.any(1).sum(), rel=0.08)
    assert scene.plot(Figure().subplots()).get_aspect() == pytest.approx(pitch[1] / pitch[0], rel=0.01)


def test_names_cover_neither_each_other_nor_other_objects():
    objects = np.zeros((400, 600), np.int32)
    objects[:300] = np.arange(1, 31).reshape(5, 6).repeat(60, 0).repeat(100, 1)  # touching, as in a bin
    objects[360:380, 280:300], objects[360:380, 305:325] = 31, 32
    names = place_names(objects, ["bracket", "a very long name for so small a part"] * 16)
    assert [name.text for name in names[:4]] == ["1 bracket", "2", "3 bracket", "4"]
    assert len(names) == 32
    inks = [write_names(np.zeros((400, 600, 3), np.uint8), [name]).any(2) for name in names]
    for name, ink in zip(names, inks, strict=True):
        assert ink.any()
        assert set(np.unique(objects[ink])) <= {0, name.number}
    assert np.sum(inks, axis=0).max() == 1


def test_letters_beyond_ascii_are_drawn_and_never_as_boxes():
    def drawn(text):
        return write_names(np.zeros((40, 60, 3), np.uint8), [Name(7, text, 30, 20, 20, 20)]).tobytes()

    assert all(drawn(first) != drawn(second) for first, second in itertools.combinations("äöłЖλ7", 2))
    assert drawn("\U000f0000") == drawn("7")  # no font has it


def test_the_outline_of_a_hidden_part_is_whole(belt, library):
    (found,) = (found for found in gr.recognize(belt.image, library) if found.name)
    half = found.mask & (np.arange(190) < 45)
    picture = object_picture(
        belt.image, [replace(found, region=Region.around(half.shape, (0, 0), half))], Viewport.of(belt.image)
    )
    assert (picture[found.outline] == 255).all()


def test_the_picture_of_many_parts_takes_no_frame_for_each(belt, library):
    (found,) = (found for found in gr.recognize(belt.image, library) if found.name)
    wide = gr.RangeImage(np.tile(belt.image.samples, (4, 4)), belt.image.scale, belt.image.projection)
    peaks, region = [], Region.around(wide.shape, (0, 0), found.mask)
    for count in (1, 1, 30):  # the first makes the relief
        parts = [replace(found, region=region) for _ in range(count)]
        tracemalloc.start()
        object_picture(wide, parts, Viewport.of(wide))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_a_scan_on_the_gpu_gives_the_same_page(standin_cupy, belt):
    depth, camera = belt.image.samples[:48, :64], gr.Pinhole(300, 300, 31.5, 23.5)
    on_host, on_gpu = (
        gr.RangeImage.from_depth(array, camera, scale=1) for array in (depth, standin_cupy.asarray(depth))
    )
    pages = [scan_page([ScanResults(gr.segment(image, device="cpu"))]) for image in (on_host, on_gpu)]
    assert pages[0] == pages[1]
