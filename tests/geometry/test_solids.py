import numpy as np
import pytest

import gpurange as gr

TEXT = """
[[primitive]]
shape = "box"
size = [10, 20, 30]

[[primitive]]
shape = "cylinder"
radius = 2
height = 40
at = [5, 0, 0]
rotate = [0, 90, 0]
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "peg.toml").write_bytes(text.encode(encoding))
    return gr.Solid.load(tmp_path / "peg.toml")


def test_a_file_as_windows_saves_it(tmp_path):
    solid = load(tmp_path, TEXT.replace("\n", "\r\n"), "utf-8-sig")
    assert solid == load(tmp_path, TEXT)
    assert solid.name == "peg"
    np.testing.assert_allclose(solid.bounds, [[-15, -10, -15], [25, 10, 15]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("radius", "raduis", r"peg.toml: primitive 2 \(cylinder\): field 'raduis' .* did you mean 'radius'"),
        ("radius = 2", "radius = -2", "primitive 2.*'radius' must be a positive"),
        ("radius = 2", 'radius = "2"', "primitive 2.*'radius' must be a finite number"),
        ("radius = 2", "radius = inf", "primitive 2.*'radius' must be a finite number"),
        ("radius = 2", "radius = 2\ntop_radius = 1", "primitive 2.*'top_radius' is not known"),
        ('"cylinder"', '"cone"\ntop_radius = -1', "primitive 2.*'top_radius' must be 0 or more"),
        ("height = 40", "", "primitive 2.*'height' is missing"),
        ('"box"', '"torus"', "primitive 1.*'shape' cannot be 'torus'; use one of: box"),
        ("[10, 20, 30]", "[10, 20]", "primitive 1.*'size' must be three numbers"),
        ("[10, 20, 30]", "[10, 0, 30]", "primitive 1.*'size' must be positive"),
        ('"box"', '"box"\ncut = true', "primitive 1.*'cut' has nothing to cut from"),
        ('"box"', '"box"\ncut = "yes"', "'cut' must be true or false"),
        ("primitive", "primitives", "'primitives' is not known"),
        ("= 40", "= 40 mm", "not valid TOML.*line 9"),
        (TEXT, "", r"one or more tables, each headed \[\[primitive\]\]"),
    ],
)
def test_mistakes_name_their_primitive_and_field(tmp_path, old, new, message):
    with pytest.raises(gr.InputError, match=message):
        load(tmp_path, TEXT.replace(old, new))


def test_unreadable_files(tmp_path):
    with pytest.raises(gr.InputError, match="cannot be read"):
        gr.Solid.load(tmp_path / "absent.toml")
    with pytest.raises(gr.InputError, match="UTF-8"):
        load(tmp_path, TEXT, "utf-16-le")
