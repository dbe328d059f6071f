import dataclasses

import numpy as np
import pytest

import gpurange as gr


def test_defaults_and_frozen():
    assert (gr.Config().clustering, gr.Config.hoffman().clustering) == ("local", "global")
    assert type(gr.Config(min_face_pixels=np.int64(9)).min_face_pixels) is int
    with pytest.raises(dataclasses.FrozenInstanceError):
        gr.Config().clustering = "global"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("clustering", "fast"),
        ("min_face_pixels", 0),
        ("min_face_pixels", 2.5),
        ("min_face_pixels", True),
        ("min_face_pixels", 10**400),
        ("smoothing_passes", -1),
        ("merge_angle", "20"),
        ("merge_angle", np.nan),
    ],
)
def test_a_bad_value_names_its_setting(name, value):
    with pytest.raises(gr.InputError, match=name):
        gr.Config(**{name: value})


def test_load(tmp_path):
    (tmp_path / "line.toml").write_text('clustering = "kmeans"\nmerge_angle = 15\n')
    assert gr.Config.load(tmp_path / "line.toml") == gr.Config(clustering="kmeans", merge_angle=15.0)


@pytest.mark.parametrize(
    ("text", "cause"), [("min_pixels = 3", "min_pixels"), ("merge_angle = 200", "merge_angle"), ("a b", "TOML")]
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, cause):
    (tmp_path / "line.toml").write_text(text)
    with pytest.raises(gr.InputError, match=rf"line\.toml.*{cause}"):
        gr.Config.load(tmp_path / "line.toml")


def test_a_setting_that_would_be_ignored_says_so():
    with pytest.warns(UserWarning, match='merge_angle has no effect under clustering="local"'):
        gr.Config(merge_angle=45)
