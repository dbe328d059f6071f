import h5py
import numpy as np
import pytest
import scipy.io

import gpurange as gr

K = np.array([[60, 0, 15.5], [0, 62, 11.25], [0, 0, 1]])


def save_hdf5(path, variables):
    """As MATLAB's -v7.3 does: HDF5 behind a header of 512 bytes, with every array's axes reversed."""

    def add(group, variables):
        for name, value in variables.items():
            if isinstance(value, dict):
                add(group.create_group(name), value)
                continue
            is_text = isinstance(value, str)
            array = np.atleast_2d(np.array([*map(ord, value)], "u2") if is_text else value)
            classes = {"float64": "double", "complex128": "double", "float32": "single"}
            kind = "char" if is_text else classes.get(array.dtype.name, array.dtype.name)
            if array.dtype.kind == "c":
                array = array.view([("real", float), ("imag", float)])
            group.create_dataset(name, data=array.T, compression="gzip").attrs["MATLAB_class"] = np.bytes_(kind)

    with h5py.File(path, "w", userblock_size=512) as file:
        add(file, variables)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.fixture(params=[scipy.io.savemat, save_hdf5], ids=["v5", "v7.3"])
def saved(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return save


def test_a_depth_image_among_other_variables(saved, depth, camera, points, same):
    same(gr.read(saved(D=depth / 1000, note="table", exposure=3.5, times=np.arange(9.0)), camera), points)
    image = gr.read(saved(frame={"depth": depth * 4, "K": K.T, "depth_scale": 0.00025, "ir": depth}))
    same(image, points)
    assert image.source.unit_from == "file"


def test_the_last_axis_counts_scans(saved, depth, camera):
    frames = np.dstack([depth + n for n in range(4)])
    images = gr.read_all(saved(depths=frames), camera)
    np.testing.assert_array_equal(np.dstack([image.samples for image in images]), frames)


def test_clouds(saved, metres, points, same):
    same(gr.read(saved(xyz=metres)), points)
    same(gr.read(saved(X=metres[..., 0], Y=metres[..., 1], Z=metres[..., 2])), points)
    same(gr.read(saved(points=metres.reshape(-1, 3).T)), points)


def test_a_few_long_scan_lines_are_no_list_of_points(saved):
    path = saved(lines=np.full((8, 1200), 5.0))
    assert gr.read(path, pitch=(0.1, 1)).shape == (8, 1200)
    ranges = np.linalg.norm(gr.read(path, gr.Spherical(0, 0.3, -7, 2)).points, axis=2)
    np.testing.assert_allclose(ranges, np.full((8, 1200), 5000), rtol=1e-6)


def test_a_complex_array_is_refused_if_it_is_used(saved, depth, camera, points, same, refused):
    field = depth / 1000 + 1j
    refused(saved(depth=field), "array depth is complex", camera)
    refused(saved(frame={"depth": field}), "array frame.depth is complex", camera)
    refused(saved(X=field, Y=field.real, Z=field.real), "array X is complex")
    same(gr.read(saved(depth=depth, spectrum=field), camera), points)
    same(gr.read(saved(frame={"depth": depth, "spectrum": field}), camera), points)


def test_whole_doubles_that_are_stored_as_integers_stay_doubles(tmp_path, camera):
    """Float depths are metres, where integers are millimetres."""
    scipy.io.savemat(path := tmp_path / "a.mat", {"depth": np.full((24, 32), 2, np.uint8)})
    content = bytearray(path.read_bytes())
    content[144] = 6  # the first variable's class, which becomes mxDOUBLE_CLASS
    path.write_bytes(content)
    assert gr.read(path, camera).points[0, 0, 2] == pytest.approx(2000)


def test_refusals(saved, depth, camera, points, same, refused):
    refused(path := saved(left=depth, right=depth * 2), "left, right", camera)
    same(gr.read(path, camera, stream="left"), points)
    path.write_bytes(path.read_bytes()[:-900])
    refused(path, "cut short", camera)
    refused(saved(count=3.0), "no array with rows and columns")
