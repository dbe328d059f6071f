"""The file of names that `--list` takes."""

from pathlib import Path

import pytest

import gpurange as gr
from gpurange.archive.inputs import Inputs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_list_as_windows_writes_it(tmp_path, write_scans, encoding):
    names = [str(write_scans(tmp_path, ["Gehäuse.png", "b.png"]) / name) for name in ("Gehäuse.png", "b.png")]
    (tmp_path / "list").write_bytes("".join(f"{name}\r\n" for name in names).encode(encoding))
    assert list(Inputs([], str(tmp_path / "list")).stamps) == names


def test_a_lists_padding_and_quotes_are_no_part_of_its_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "b.png", " c.png", "c.png", "unlisted.png"):
        Path(name).touch()
    Path("list").write_text('a.png   \n"b.png"\n   \n""\n c.png\n')
    assert [Path(name).name for name in Inputs([], "list").stamps] == ["a.png", "b.png", " c.png"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_list_in_utf16_without_its_mark_is_refused(tmp_path, monkeypatch, encoding):
    monkeypatch.chdir(tmp_path)
    Path("list").write_bytes("a.png\r\n".encode(encoding))
    with pytest.raises(gr.InputError, match="UTF-16 without"):
        Inputs([], "list")
