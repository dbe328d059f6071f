import io
import struct
import sys
import zipfile

import numpy as np
import pytest
import trimesh

import gpurange as gr

BOX = trimesh.creation.box((60, 40, 10))
STL, OBJ = BOX.export(file_type="stl"), BOX.export(file_type="obj")
TEXT_STL = "solid Gehäuse endsolid vertex\n" + trimesh.exchange.stl.export_stl_ascii(BOX).split("\n", 1)[1]


def step_rod(unit):
    """A cylinder of radius 2 and height 5 along z, as exact surfaces."""
    lines = """
        APPLICATION_CONTEXT('') | PRODUCT_CONTEXT('',#1,'') | PRODUCT('rod','rod','',(#2))
        PRODUCT_DEFINITION_FORMATION('','',#3) | PRODUCT_DEFINITION_CONTEXT('',#1,'') | PRODUCT_DEFINITION('','',#4,#5)
        PRODUCT_DEFINITION_SHAPE('','',#6) | SHAPE_DEFINITION_REPRESENTATION(#7,#9)
        ADVANCED_BREP_SHAPE_REPRESENTATION('',(#11),#10)
        (GEOMETRIC_REPRESENTATION_CONTEXT(3) GLOBAL_UNIT_ASSIGNED_CONTEXT((#UNIT)) REPRESENTATION_CONTEXT('',''))
        MANIFOLD_SOLID_BREP('',#12) | CLOSED_SHELL('',(#13,#14)) | ADVANCED_FACE('',(#15,#16),#17,.T.)
        ADVANCED_FACE('',(#18),#19,.T.) | FACE_BOUND('',#20,.T.) | FACE_BOUND('',#21,.F.)
        CYLINDRICAL_SURFACE('',#22,2.) | FACE_BOUND('',#21,.T.) | PLANE('',#23) | EDGE_LOOP('',(#24))
        EDGE_LOOP('',(#25)) | AXIS2_PLACEMENT_3D('',#26,#28,#29) | AXIS2_PLACEMENT_3D('',#27,#28,#29)
        ORIENTED_EDGE('',*,*,#30,.T.) | ORIENTED_EDGE('',*,*,#31,.T.) | CARTESIAN_POINT('',(0.,0.,0.))
        CARTESIAN_POINT('',(0.,0.,5.)) | DIRECTION('',(0.,0.,1.)) | DIRECTION('',(1.,0.,0.))
        EDGE_CURVE('',#32,#32,#34,.T.) | EDGE_CURVE('',#33,#33,#35,.T.) | VERTEX_POINT('',#36) | VERTEX_POINT('',#37)
        CIRCLE('',#22,2.) | CIRCLE('',#23,2.) | CARTESIAN_POINT('',(2.,0.,0.)) | CARTESIAN_POINT('',(2.,0.,5.))
        (LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.))
        (CONVERSION_BASED_UNIT('INCH',#40) LENGTH_UNIT() NAMED_UNIT(#41))
        LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#38) | DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.)
    """
    entities = lines.replace("UNIT))", f"{38 if unit == 1 else 39}))").strip().replace("\n", "|").split("|")
    return (
        "ISO-10303-21;\nHEADER;\nFILE_DESCRIPTION((''),'2;1');\nFILE_NAME('Gehäuse','',(''),(''),'','','');\n"
        "FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));\nENDSEC;\nDATA;\n"
        + "".join(f"#{number}={entity.strip()};\n" for number, entity in enumerate(entities, 1))
        + "ENDSEC;\nEND-ISO-10303-21;\n"
    ).encode("cp1252")


@pytest.mark.parametrize(("suffix", "unit"), [("stl", 1), ("ply", 1), ("obj", 1), ("glb", 1000)])
def test_each_format_and_its_unit(tmp_path, suffix, unit):
    trimesh.creation.box(np.array([60, 40, 10]) / unit).export(tmp_path / f"box.{suffix}")
    np.testing.assert_allclose(gr.Mesh.load(tmp_path / f"box.{suffix}").bounds[1], [30, 20, 5], rtol=1e-6)


def test_an_unlikely_size_asks_for_the_scale(tmp_path):
    trimesh.creation.box((0.06, 0.04, 0.01)).export(tmp_path / "box.stl")
    with pytest.raises(gr.InputError, match=r"0\.06 mm long; give the scale"):
        gr.Mesh.load(tmp_path / "box.stl")
    assert gr.Mesh.load(tmp_path / "box.stl", scale=1000).bounds[1, 0] == pytest.approx(30)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("huge.stl", bytes(80) + struct.pack("<I", 10**9), "1,000,000,000 triangles"),
        ("huge.ply", b"ply\nformat ascii 1.0\nelement vertex 3\nelement face 10000001\nend_header\n", "10,000,001"),
        ("empty.stl", b"", "empty.stl"),
        ("short.stl", bytes(80) + struct.pack("<I", 12) + bytes(70), "short.stl"),
        ("noise.glb", b"not a model", "noise.glb"),
        ("points.obj", b"v 0 0 0\nv 9 0 0\n", "no triangles"),
        ("line.obj", b"v 0 0 0\nv 9 0 0\nv 5 0 0\nf 1 2 3\n", "area"),
        ("part.step", step_rod(1)[:900], "cut short"),
        ("cut.stl", TEXT_STL.encode()[:900], "cut short"),
        ("a.3mf", b"not a zip", "not a readable 3MF"),
        ("part.sldprt", b"native", "known format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(gr.InputError, match=message):
        gr.Mesh.load(tmp_path / name)


@pytest.mark.parametrize("unit", [1, 25.4])
def test_step_is_meshed_finely_in_its_stated_unit(unit, tmp_path):
    (tmp_path / "Rod.STP").write_bytes(step_rod(unit))
    mesh = gr.Mesh.load(tmp_path / "Rod.STP")
    np.testing.assert_allclose(mesh.bounds, np.array([[-2, -2, 0], [2, 2, 5]]) * unit, atol=0.02)
    wall = mesh.vertices[mesh.triangles[np.abs(mesh.normals[:, 2]) < 0.1]].mean(1)
    np.testing.assert_allclose(np.hypot(wall[:, 0], wall[:, 1]), 2 * unit, atol=0.015)
    assert mesh.unit_from == "file"
    with pytest.raises(gr.InputError, match="leave the scale out"):
        gr.Mesh.load(tmp_path / "Rod.STP", scale=25.4)


@pytest.mark.parametrize(
    "damage", [(b"#14=ADVANCED_FACE(", b"#14=@(("), (b"#19=PLANE('',#23);", b"")], ids=["garbled", "missing"]
)
def test_a_step_that_has_lost_a_face_is_refused_and_nothing_is_printed(damage, tmp_path, capfd):
    (tmp_path / "rod.step").write_bytes(step_rod(1).replace(*damage))
    with pytest.raises(gr.InputError, match=r"rod\.step: .*missing or garbled"):
        gr.Mesh.load(tmp_path / "rod.step")
    assert capfd.readouterr() == ("", "")


def test_a_body_counts_as_often_as_it_is_placed(tmp_path, monkeypatch):
    scene = trimesh.Scene({"box": BOX})
    scene.graph.update("again", geometry="box", translation=(100, 0, 0))
    scene.export(tmp_path / "two.3mf")
    monkeypatch.setattr("gpurange.geometry.mesh_files.MOST_TRIANGLES", 20)
    monkeypatch.setattr(trimesh.Scene, "to_mesh", lambda scene: pytest.fail("the copies were made"))
    monkeypatch.setattr("gpurange.geometry.mesh_files._3MF_BYTES_PER_TRIANGLE", 10**6)
    with pytest.raises(gr.InputError, match="24 triangles"):
        gr.Mesh.load(tmp_path / "two.3mf")


@pytest.mark.parametrize("keyword", ["o", "g", "usemtl"])
def test_an_obj_name_that_ends_in_a_backslash_byte_takes_no_vertex_with_it(keyword, tmp_path):
    (tmp_path / "a.obj").write_bytes(f"{keyword} 表\n{OBJ[OBJ.index('v -') :]}".encode("shift_jis"))
    mesh = gr.Mesh.load(tmp_path / "a.obj")
    np.testing.assert_allclose(mesh.vertices[mesh.triangles], BOX.triangles)


def test_step_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cascadio", None)
    (tmp_path / "a.step").write_bytes(step_rod(1))
    with pytest.raises(gr.InputError, match=r"gpurange\[step\]"):
        gr.Mesh.load(tmp_path / "a.step")


@pytest.mark.parametrize(("stated", "unit"), [('unit="inch"', 25.4), ('unit="micron"', 0.001), ("", 1)])
def test_3mf_in_its_stated_unit_with_each_body_in_its_place(stated, unit, tmp_path):
    scene = trimesh.Scene(BOX)
    scene.add_geometry(BOX.copy(), transform=trimesh.transformations.translation_matrix((100, 0, 0)))
    with (
        zipfile.ZipFile(io.BytesIO(scene.export(file_type="3mf"))) as old,
        zipfile.ZipFile(tmp_path / "a.3mf", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'unit="millimeter"', stated.encode()))
    np.testing.assert_allclose(gr.Mesh.load(tmp_path / "a.3mf").bounds, np.array([[-30, -20, -5], [130, 20, 5]]) * unit)


SAVED = {
    "latin.stl": TEXT_STL.encode("cp1252"),
    "wide.stl": TEXT_STL.replace("\n", "\r\n").encode("utf-16"),
    "padded text.stl": TEXT_STL.upper().encode() + bytes(300),
    "commas.stl": TEXT_STL.replace(".", ",").encode(),
    "padded.stl": STL + bytes(100),
    "trailer.stl": "solid Gehäuse".encode("cp1252").ljust(80) + STL[80:] + b"\r\nmade by CAD",
    "no count.stl": STL[:80] + bytes(4) + STL[84:],
    "latin.obj": f"# Gehäuse C:\\\no Gehäuse\n{OBJ}\0\0".encode("cp1252"),
    "marked.obj": OBJ.split("\n", 1)[1].replace(" ", "\t").replace("\n", "\r\n  ").encode("utf-8-sig"),
    "latin.ply": BOX.export(file_type="ply").replace(b"comment ", "comment Gehäuse ".encode("cp1252")),
    "marked.ply": BOX.export(file_type="ply", encoding="ascii").decode().encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", SAVED)
def test_meshes_as_programs_save_them_load_whole(name, tmp_path):
    (tmp_path / name).write_bytes(SAVED[name])
    mesh = gr.Mesh.load(tmp_path / name)
    np.testing.assert_allclose(mesh.vertices[mesh.triangles], BOX.triangles)
