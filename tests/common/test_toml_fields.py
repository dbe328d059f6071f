import pytest

import gpurange as gr
from gpurange.common.toml_fields import Fields

NESTED = {
    "arrays": "a = " + "[" * 5000 + "]" * 5000,
    "tables": "a = " + "{a = " * 5000 + "1" + "}" * 5000,
    "dotted key": "a." * 200_000 + "a = 1",
    "heading": "[" + '"a" . ' * 5000 + "a]",
    "a hundred arrays": "a = " + "[" * 100 + "]" * 100,
}


@pytest.mark.parametrize("name", NESTED)
@pytest.mark.parametrize("load", [gr.Config.load, gr.Solid.load, gr.Library.load])
def test_deep_nesting_is_refused_with_the_files_name(load, name, tmp_path):
    (tmp_path / "deep.toml").write_text(NESTED[name])
    with pytest.raises(gr.InputError, match=r"deep\.toml: is nested more than 64 levels"):
        load(tmp_path / "deep.toml")


def test_many_dots_are_no_nesting(tmp_path):
    (tmp_path / "a.toml").write_text(f"# {'.' * 200}\na = {[0.5] * 200}", "utf-16")
    assert Fields.read(tmp_path / "a.toml").table == {"a": [0.5] * 200}
