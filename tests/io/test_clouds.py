import struct

import lzf
import numpy as np
import pye57
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement
from pye57 import libe57
from scipy.spatial.transform import Rotation

import gpurange as gr

TURN = Rotation.from_rotvec([0.4, -2.0, 0.9])
STATION = np.array([412345.5, 5612345.25, 210.125])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def pcd(path, xyz, encoding="binary", fields="x y z", viewpoint="0 0 0 1 0 0 0", newline="\n", gap=" "):
    layouts = {"_": ("u1", 4), "rgb": ("u4", 1), "normal": ("f4", 3)}
    names, (rows, cols) = fields.split(), xyz.shape[:2]
    columns = [
        xyz[..., "xyz".index(name)].reshape(-1, 1)
        if name in "xyz"
        else np.full((rows * cols, layouts[name][1]), 7, layouts[name][0])
        for name in names
    ]
    header = [
        "# Saved by Vision®",
        "VERSION .7",
        f"FIELDS {fields}",
        "SIZE " + " ".join(str(column.itemsize) for column in columns),
        "TYPE " + " ".join(column.dtype.kind.upper() for column in columns),
        "COUNT " + " ".join(str(column.shape[1]) for column in columns),
        f"WIDTH {cols}\nHEIGHT {rows}\nVIEWPOINT {viewpoint}\nPOINTS {rows * cols}\nDATA {encoding}\n",
    ]
    if encoding == "ascii":
        body = "".join(gap.join(map(str, row)) + gap + newline for row in np.hstack(columns).tolist()).encode()
    elif encoding == "binary":
        body = np.hstack([np.ascontiguousarray(column).view("u1") for column in columns]).tobytes()
    else:
        plain = b"".join(column.tobytes() for column in columns)
        packed = lzf.compress(plain, 2 * len(plain) + 16)
        body = struct.pack("<II", len(packed), len(plain)) + packed
    path.write_bytes("\n".join(header).replace("\n", newline).encode("cp1252") + body)
    return path


def ply(path, xyz, *elements, **options):
    vertices = np.zeros(xyz.size // 3, [("x", "f4"), ("red", "u1"), ("y", "f4"), ("z", "f4")])
    vertices["x"], vertices["y"], vertices["z"] = xyz.reshape(-1, 3).T
    PlyData([PlyElement.describe(vertices, "vertex"), *elements], **options).write(str(path))
    return path


def lists(name, items):
    records = np.empty(len(items), [("vertex_indices", object)])
    for index, item in enumerate(items):
        records[index] = (np.array(item, "i4"),)
    return PlyElement.describe(records, name)


def ptx(xyz, rotation=None, shift=(0, 0, 0), position=None, tail="0.5", newline="\n"):
    axes = np.eye(3) if rotation is None else rotation.as_matrix().T
    matrix = np.c_[np.vstack([axes, shift]), [0, 0, 0, 1]]
    header = [[xyz.shape[1]], [xyz.shape[0]], shift if position is None else position, *axes, *matrix]
    points = np.nan_to_num(xyz).swapaxes(0, 1).reshape(-1, 3).tolist()
    return "".join(" ".join(map(str, row)) + newline for row in header + [[*point, tail] for point in points])


def e57(path, *scans):
    """Each scan is its fields, and its pose or None."""
    with pye57.E57(str(path), "w") as file:
        image = file.image_file
        for fields, pose in scans:
            scan, prototype = libe57.StructureNode(image), libe57.StructureNode(image)
            for name in fields:
                whole = name.endswith(("Index", "State"))
                prototype.set(name, libe57.IntegerNode(image, 0, 0, 1000) if whole else libe57.FloatNode(image, 0.0))
            scan.set("points", points := libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True)))
            if pose:
                scan.set("pose", placed := libe57.StructureNode(image))
                for part, names, values in zip(("rotation", "translation"), ("xyzw", "xyz"), pose, strict=True):
                    placed.set(part, node := libe57.StructureNode(image))
                    for name, value in zip(names, values, strict=True):
                        node.set(name, libe57.FloatNode(image, float(value)))
            file.data3d.append(scan)
            count = next(iter(fields.values())).size
            arrays, buffers = file.make_buffers(list(fields), count)
            for name, values in fields.items():
                arrays[name][:] = np.nan_to_num(values).ravel()
            writer = points.writer(buffers)
            writer.write(count)
            writer.close()
    return path


def cartesian(xyz):
    return {f"cartesian{axis}": xyz[..., index] for index, axis in enumerate("XYZ")}


def ball_is_nearer(image):
    return image.samples[11, 18] < image.samples[11, 29]


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize("fields", ["x y z", "rgb z normal x y", "x y z _ rgb _"])
def test_pcd(encoding, fields, tmp_path, metres, camera, points, same):
    image = gr.read(pcd(tmp_path / "a.pcd", metres, encoding, fields))
    same(image, points)
    assert image.projection == camera


@seeded
@given(
    fields=st.permutations(["x", "y", "z", "_", "_", "rgb", "normal"]),
    encoding=st.sampled_from(["ascii", "binary", "binary_compressed"]),
    style=st.tuples(st.sampled_from(["\n", "\r\n"]), st.sampled_from([" ", "\t", "  "]), st.sampled_from(["f4", "f8"])),
    shape=st.tuples(st.integers(2, 6), st.integers(2, 6)),
)
def test_any_pcd_layout(tmp_path_factory, fields, encoding, style, shape):
    xyz = np.random.default_rng(shape).uniform(1, 9, (*shape, 3)).astype(style[2])
    path = pcd(
        tmp_path_factory.mktemp("pcd") / "a.pcd", xyz, encoding, " ".join(fields), newline=style[0], gap=style[1]
    )
    np.testing.assert_allclose(gr.read(path, scale=1).points, xyz, atol=1e-4)


@pytest.mark.parametrize("moved", [True, False], ids=["points in the world", "points left in the sensor's frame"])
def test_a_pcd_viewpoint(moved, tmp_path, points, same):
    xyz = np.add(points @ TURN.as_matrix().T, (300, 200, 2500)) if moved else points
    image = gr.read(pcd(tmp_path / "a.pcd", xyz / 1000, viewpoint="0.3 0.2 2.5 1 0 0 0"))
    same(image, xyz)
    assert ball_is_nearer(image)
    np.testing.assert_allclose(image.pose[:3, 3], (300, 200, 2500) if moved else 0)


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize(
    "header",
    [
        {"obj_info": ["Photoneo PLY PointCloud ( Width = 32; Height = 24)"]},
        {"obj_info": ["Photoneo PLY PointCloud ( Width=32; Height=24Ordered)"], "byte_order": ">"},
        {"comments": ["width 32", "height 24"]},
        {"obj_info": ["num_cols 32", "num_rows 24"]},
    ],
)
def test_ply_with_its_size_in_the_header(header, text, tmp_path, metres, points, same):
    same(gr.read(ply(tmp_path / "a.ply", np.nan_to_num(metres), text=text, **header)), points)


def test_ply_with_its_size_in_a_camera_element(tmp_path, metres, points, same):
    sensor = np.array([(0, 32, 24)], [("view_px", "f4"), ("viewportx", "i4"), ("viewporty", "i4")])
    same(gr.read(ply(tmp_path / "a.ply", metres, lists("face", []), PlyElement.describe(sensor, "camera"))), points)


@pytest.mark.parametrize("text", [True, False])
def test_a_stanford_range_grid_is_seen_from_above(text, tmp_path, depth, same):
    row, col = np.mgrid[:24, :32]
    xyz = np.dstack([col + row % 2 / 2, row, (1100 - depth) / 13])
    xyz[depth == 0] = np.nan
    seen = np.flatnonzero(depth)[::-1].tolist()
    cells = [[seen.index(cell)] if cell in seen else [] for cell in range(depth.size)]
    info = ["is_cyberware_data 1", "num_cols 32", "num_rows 24"]
    path = ply(
        tmp_path / "a.ply", xyz.reshape(-1, 3)[seen] / 1000, lists("range_grid", cells), obj_info=info, text=text
    )
    same(image := gr.read(path), xyz)
    assert ball_is_nearer(image)
    assert not image.projection.central


def test_ptx_scans_are_placed_by_their_matrices(tmp_path, points, same):
    placed = points @ TURN.as_matrix().T + STATION * 1000
    scans = ptx(points / 1000), ptx(points / 1000, TURN, STATION), ptx(placed / 1000, position=STATION)
    (path := tmp_path / "a.ptx").write_text("".join(scans))
    for image, expected in zip(gr.read_all(path), (points, placed, placed), strict=True):
        same(image, expected)
        assert ball_is_nearer(image)


@seeded
@given(
    shapes=st.lists(st.tuples(st.integers(2, 5), st.integers(2, 5)), min_size=1, max_size=3),
    tail=st.sampled_from(["", "0.5", "0.5 12 34 56 "]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_ptx_layout(tmp_path_factory, shapes, tail, newline):
    clouds = [np.random.default_rng(shape).uniform(1, 9, (*shape, 3)) for shape in shapes]
    path = tmp_path_factory.mktemp("ptx") / "a.ptx"
    path.write_bytes("".join(ptx(xyz, tail=tail, newline=newline) for xyz in clouds).encode("utf-8-sig"))
    for image, xyz in zip(gr.read_all(path, scale=1), clouds, strict=True):
        np.testing.assert_allclose(image.points, xyz, atol=1e-4)


def test_e57_scans_cartesian_and_spherical(tmp_path, points, same):
    xyz, (row, col) = points / 1000, np.mgrid[:24, :32]
    indices, missing = {"rowIndex": row + 3, "columnIndex": col}, np.isnan(xyz[..., 0])
    distance = np.linalg.norm(xyz, axis=2)
    angles = {
        "sphericalAzimuth": np.arctan2(xyz[..., 1], xyz[..., 0]),
        "sphericalElevation": np.arcsin(xyz[..., 2] / distance),
    }
    first = cartesian(np.nan_to_num(xyz, nan=1)) | indices | {"cartesianInvalidState": missing}
    second = {name: v[~missing][::-1] for name, v in ({"sphericalRange": distance} | angles | indices).items()}
    images = list(gr.read_all(e57(tmp_path / "a.e57", (first, None), (second, (TURN.as_quat(), STATION)))))
    same(images[0], points)
    same(images[1], points @ TURN.as_matrix().T + STATION * 1000)
    assert all(map(ball_is_nearer, images))


def test_clouds_with_no_grid_get_theirs_back_or_are_projected(tmp_path, metres, points, same):
    loose = metres[np.isfinite(metres[..., 0])]
    pcd(tmp_path / "row.pcd", loose[None])
    pcd(tmp_path / "column.pcd", loose[:, None])
    ply(tmp_path / "cloud.ply", loose)
    ply(tmp_path / "mesh.ply", loose, lists("face", [[0, 1, 2]]))
    e57(tmp_path / "a.e57", (cartesian(loose), None))
    np.save(tmp_path / "a.npy", loose)
    np.savetxt(tmp_path / "a.csv", loose * 1000, delimiter=",", header="x,y,z", comments="")
    for path in tmp_path.iterdir():
        same(gr.read(path), points)
        same(gr.read(path, gr.Pinhole(60, 62, 15.5, 11.25, size=(32, 24))), points)


def test_truncated_clouds(tmp_path, metres, refused):
    for encoding in ("ascii", "binary", "binary_compressed"):
        pcd(tmp_path / f"{encoding}.pcd", metres, encoding)
    for text in (True, False):
        ply(tmp_path / f"{text}.ply", metres, text=text, comments=["width 32", "height 24"])
    (tmp_path / "a.ptx").write_text(ptx(metres))
    e57(tmp_path / "a.e57", (cartesian(metres), None))
    for kept in (0.7, 0.01):
        for path in tmp_path.iterdir():
            path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
            refused(path, "cut short")


@pytest.mark.parametrize(("side", "cause"), [(32000, "128 million"), (11000, "cut short")])
def test_headers_that_claim_too_much(side, cause, tmp_path, refused):
    (tmp_path / "a.pcd").write_text(f"FIELDS x y z\nWIDTH {side}\nHEIGHT {side}\nDATA binary_compressed\n12345678")
    (tmp_path / "a.ply").write_text(f"ply\nformat ascii 1.0\nelement vertex {side**2}\nproperty float x\nend_header\n1")
    (tmp_path / "a.ptx").write_text(ptx(np.ones((2, 2, 3))).replace("2\n2\n", f"{side}\n{side}\n", 1))
    for path in tmp_path.iterdir():
        refused(path, cause)


def test_a_cloud_in_millimetres_is_not_taken_for_metres(tmp_path, points, same, refused):
    refused(path := pcd(tmp_path / "a.pcd", points), r"9\d\d m from the sensor; give the scale")
    same(gr.read(path, scale=1), points)


@pytest.mark.parametrize("text", [True, False])
def test_a_ply_comment_may_be_in_any_language(text, tmp_path, metres, points, same):
    path = ply(tmp_path / "a.ply", metres, text=text, comments=["by X", "width 32", "height 24"])
    path.write_bytes(path.read_bytes().replace(b"by X", "by Müller 測定".encode(), 1))
    same(gr.read(path), points)


@pytest.mark.parametrize("given_camera", [None, gr.Pinhole(60, 62, 15.5, 11.25, size=(32, 24))])
@pytest.mark.parametrize("moved", [True, False], ids=["points in the world", "points left in the sensor's frame"])
def test_a_pcd_viewpoint_turns_the_camera_of_a_list(moved, given_camera, tmp_path, points, same):
    xyz = np.add(points @ TURN.as_matrix().T, (300, 200, 2500)) if moved else points
    viewpoint = " ".join(map(str, [0.3, 0.2, 2.5, *np.roll(TURN.as_quat(), 1)]))
    same(gr.read(pcd(tmp_path / "a.pcd", xyz.reshape(1, -1, 3) / 1000, viewpoint=viewpoint), given_camera), xyz, 0.01)


def test_a_close_range_cloud_in_millimetres_asks_for_the_scale(tmp_path, points, refused):
    refused(pcd(tmp_path / "a.pcd", points / 12), r"7\d\.?\d* m from the sensor; give the scale")


def test_an_e57_list_whose_rows_and_columns_are_all_zero_keeps_its_points(tmp_path, points, same):
    unset = dict.fromkeys(["rowIndex", "columnIndex"], np.zeros(points.shape[:2], "u2"))
    fields = cartesian(np.nan_to_num(points) / 1000) | unset
    same(gr.read(e57(tmp_path / "a.e57", (fields, None))), points)


def test_a_laser_scanner_may_see_far_and_e57_is_always_in_metres(tmp_path, points, same):
    (tmp_path / "a.ptx").write_text(ptx(points * 0.15))
    same(gr.read(tmp_path / "a.ptx"), points * 150, 0.1)
    row, col = np.mgrid[:24, :32]
    image = gr.read(e57(tmp_path / "a.e57", (cartesian(points * 0.6) | {"rowIndex": row, "columnIndex": col}, None)))
    same(image, points * 600, 0.2)
    assert image.source.unit_from == "file"


def test_a_ply_camera_element_turns_the_camera_of_a_list(tmp_path, points, same):
    names = [f"view_p{axis}" for axis in "xyz"] + [f"{row}_axis{col}" for row in "xyz" for col in "xyz"]
    sensor = np.array([(0.3, 0.2, 2.5, *TURN.as_matrix().ravel())], [(name, "f4") for name in names])
    xyz = np.add(points @ TURN.as_matrix().T, (300, 200, 2500))
    same(gr.read(ply(tmp_path / "a.ply", xyz / 1000, PlyElement.describe(sensor, "camera"))), xyz, 0.01)
