import dataclasses
import sys

import numpy as np
import pytest
import trimesh
from grouping_scenes import RAYS, SMALL, furnished_room, plane_depth, room_corner, scan
from plyfile import PlyData

import gpurange as gr
from gpurange.geometry.solids import Primitive


def vertices(surface):
    return np.concatenate([surface.measured, surface.inferred]).reshape(-1, 3)


@pytest.fixture(scope="module")
def wall():
    """At 2 m, where a pixel is 10 mm: cut in two by a post, with a picture on a stand in front and a window."""
    depth = np.full((180, 240), 2000.0)
    depth[:, 110:130], depth[40:70, 30:70], depth[60:120, 160:210] = 1000, 1500, 5000
    return gr.group(scan(depth)).model()


def test_what_is_hidden_is_inferred_and_what_is_seen_through_stays_open(wall):
    (surface,) = (surface for surface in wall.surfaces if len(surface.faces) == 2)
    hidden, window = 200 * 1800 + 400 * 300, 600 * 500
    assert surface.inferred_area == pytest.approx(hidden, rel=0.02)
    assert surface.measured_area == pytest.approx(2400 * 1800 - hidden - window, rel=0.005)
    assert [len(polygon.holes) for polygon in surface.measured_polygons] == [1, 1]
    assert vertices(surface)[:, 2] == pytest.approx(2000, abs=0.5)
    assert len(wall.surfaces) == 4  # the wall, the post, the picture, and what is seen through the window
    assert all(other.inferred_area < 0.01 * other.measured_area for other in wall.surfaces if other is not surface)


def test_walls_are_extended_across_a_blind_strip_to_their_line_and_their_point():
    depth, normals = room_corner()
    heights = np.sort((np.moveaxis(RAYS * depth, 0, 2) - (0, 300, 3000)) @ normals.T)
    model = gr.group(scan(np.where(heights[..., 1] < 80, 0, depth))).model()
    assert len(model.surfaces) == 3
    for surface in model.surfaces:
        above = (vertices(surface) - (0, 300, 3000)) @ normals.T
        assert np.linalg.norm(above, axis=1).min() < 2
        assert above.min() > -2
        assert np.sort(above[: 3 * len(surface.measured)])[:, 1].min() > 40
        assert surface.inferred_area > 80 * 2000


def test_triangles_face_the_sensor_and_curved_faces_are_kept():
    ball = gr.Solid("ball", (Primitive("sphere", (800,) * 3, (400, 400), (0, 0, 2000)),))
    model = gr.group(gr.render(ball, np.eye(4), SMALL, (180, 240), noise=1, table=3000).image).model()
    assert [surface.plane is None for surface in model.surfaces] == [False, True]
    assert np.linalg.norm(vertices(model.surfaces[1]) - (0, 0, 2000), axis=1) == pytest.approx(400, abs=15)
    for surface in model.surfaces:
        a, b, c = vertices(surface).reshape(-1, 3, 3).transpose(1, 0, 2)
        assert (np.vecdot(np.cross(b - a, c - a), a) < 0).all()


def test_the_model_of_a_room_stays_in_the_room():
    room = furnished_room(3)
    points = np.concatenate([vertices(surface) for surface in gr.group(room.image).model().surfaces])
    for normal, distance, _ in room.walls.values():
        assert -100 < (points @ normal).min() + distance < 20


@pytest.mark.parametrize(("suffix", "unit"), [(".obj", 1), (".GLB", 1000)])
def test_named_objects_tell_measured_from_inferred(wall, tmp_path, suffix, unit):
    wall.save(tmp_path / f"wall{suffix}")
    scene = trimesh.load_scene(tmp_path / f"wall{suffix}", split_objects=True, group_material=False)
    for kind in ("measured", "inferred"):
        area = sum(mesh.area for name, mesh in scene.geometry.items() if name.startswith(kind))
        assert area * unit**2 == pytest.approx(sum(getattr(s, f"{kind}_area") for s in wall.surfaces), rel=1e-4)
    depths = (1000, 5000) if suffix == ".obj" else (-5000, -1000)  # glTF looks along -z
    assert scene.bounds[:, 2] * unit == pytest.approx(depths, abs=2)


def test_a_ply_marks_each_triangle(wall, tmp_path):
    wall.save(tmp_path / "wall.ply")
    mesh, faces = (
        trimesh.load_mesh(tmp_path / "wall.ply", process=False),
        PlyData.read(str(tmp_path / "wall.ply"))["face"],
    )
    for surface in wall.surfaces:
        chosen = (faces["surface"] == surface.faces[0]) & (faces["inferred"] == 1)
        assert mesh.area_faces[chosen].sum() == pytest.approx(surface.inferred_area)
    assert len(np.unique(mesh.visual.vertex_colors, axis=0)) == 2


def test_refusals(wall, corner, tmp_path, monkeypatch):
    with pytest.raises(gr.InputError, match=r"end it in \.ply"):
        wall.save(tmp_path / "wall.stl")
    with pytest.raises(gr.InputError, match="no surfaces"):
        gr.Model(()).save(tmp_path / "empty.ply")
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(gr.InputError, match=r"pip install 'gpurange\[model\]'"):
        corner.model()
    assert not list(tmp_path.iterdir())


OPTICAL, Z_UP, OPENGL = np.eye(3), np.array([(0, 0, 1), (-1, 0, 0), (0, -1, 0)]), np.diag([1, -1, -1])


@pytest.mark.parametrize("frame", [OPTICAL, Z_UP, OPENGL], ids=["optical", "z up", "OpenGL"])
def test_a_glb_has_the_floor_below_the_wall_whatever_the_inputs_frame(frame, tmp_path):
    depth = np.minimum(plane_depth((0, 0, 3000), (0, 0, 1)), plane_depth((0, 600, 0), (0, 1, 0)))
    image, pose = scan(depth), np.eye(4)
    pose[:3, :3] = frame
    gr.group(dataclasses.replace(image, pose=pose)).model().save(tmp_path / "room.glb")
    mesh = trimesh.load(tmp_path / "room.glb", force="mesh")
    floor = mesh.face_normals[:, 1] > 0.99
    assert mesh.area_faces[floor].sum() > 2
    np.testing.assert_allclose(mesh.triangles[floor][..., 1], -0.6, atol=0.01)
    assert mesh.bounds[1, 1] > 1.2
