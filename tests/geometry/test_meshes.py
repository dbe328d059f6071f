import numpy as np
import pytest
import trimesh

import gpurange as gr
from gpurange.geometry.mesh_rendering import SmoothFaces
from gpurange.geometry.solids import Primitive
from gpurange.synthetic import examples

SHAPE = (90, 120)
CAMERAS = {
    "pinhole": gr.Pinhole(200, 240, 59.5, 44.5),
    "parallel": gr.Orthographic(1.5, 2),
    "distorted": gr.Pinhole(200, 200, 59.5, 44.5, distortion=(-0.5,)),
    "spherical": gr.Spherical(70, 0.3, -13, 0.3),
}


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
def test_a_solid_and_its_mesh_render_alike(camera):
    solid = examples.solid("nut")
    pose = gr.view(solid, camera, SHAPE, (40, 25, 10))
    cast, drawn = (gr.render(part, pose, camera, SHAPE) for part in (solid, gr.Mesh.of(solid)))
    assert (cast.mask() != drawn.mask()).sum() < 0.02 * cast.mask().sum()
    assert (np.abs(cast.depth - drawn.depth)[cast.mask() & drawn.mask()] < 0.15).mean() > 0.98
    senses = [np.array(["", *(face.sense for face in view.faces)])[view.labels] for view in (cast, drawn)]
    assert (senses[0] == senses[1])[cast.mask()].mean() > 0.97


@pytest.mark.parametrize("stored", ["welded", "unwelded", "two-sided"])
def test_a_cylinder_has_three_smooth_faces_however_it_is_stored(stored):
    cylinder = trimesh.creation.cylinder(10, 30, sections=32)
    vertices, triangles = cylinder.vertices, cylinder.faces
    if stored == "unwelded":
        vertices, triangles = cylinder.triangles.reshape(-1, 3), np.arange(triangles.size).reshape(-1, 3)
    if stored == "two-sided":
        triangles = np.concatenate([triangles, triangles[:, ::-1]])
    sizes = np.bincount(SmoothFaces(gr.Mesh(vertices, triangles)).of_triangle)
    assert sorted(sizes / len(triangles)) == [0.25, 0.25, 0.5]


def test_a_lone_triangle_is_one_face():
    assert SmoothFaces(gr.Mesh(np.eye(3), np.array([[0, 1, 2]]))).of_triangle.tolist() == [0]


def test_no_pixel_falls_between_triangles_and_the_nearer_thing_is_seen():
    camera, box = gr.Orthographic(1, 1), trimesh.creation.box((60, 40, 10)).subdivide().subdivide()
    ball = gr.Solid("ball", (Primitive("sphere", (20, 20, 20), (10, 10)),))
    pose = gr.view(ball, camera, SHAPE, distance=100)
    view = gr.render([gr.Mesh(box.vertices, box.faces), ball], [pose, pose], camera, SHAPE, table=200)
    assert view.depth[45, 60] == pytest.approx(90)
    np.testing.assert_allclose(view.depth[view.mask(0)], 95, atol=1e-4)
    assert (~view.mask(None)).sum() == 61 * 41
