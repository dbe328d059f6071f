"""Folders that other releases wrote."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gpurange as gr
from gpurange.archive import places, settings
from gpurange.archive.inputs import Inputs
from gpurange.io.writing import write_files
from gpurange.synthetic import examples

STORED = Path(__file__).with_name("format_1")
STORED_LIBRARY = Path(__file__).parents[1] / "recognition/data/format-1.grlib"
FIRST_EXAMPLE_RULES = "85380c9b6bffcf81ede4b71d09e9b1718936c46bdcce160005405cdc1b514525"


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A copy of the folder that 0.1.0 wrote, its inputs as a list, and the stamps that those are now found to have."""
    output = shutil.copytree(STORED, tmp_path / "out")
    rows = pd.read_parquet(output / "scans")
    stamps = dict(zip(rows.path, rows.stamp, strict=True)) | dict(zip(rows.camera_file, rows.camera_stamp, strict=True))
    monkeypatch.setattr(places, "stamp_of", lambda name: stamps.get(name, places.MISSING))
    monkeypatch.setattr(Inputs, "_add", lambda self, path: self.stamps.setdefault(path, stamps[path]))
    return output, list(rows.path), stamps


def test_a_finished_folder_of_the_first_release_gives_its_summary_and_report(
    batch, released, tmp_path, datasets, contents
):
    output, inputs, _ = released
    before = contents(output)
    summary = batch(inputs, library=STORED_LIBRARY, group=True, report=tmp_path / "run.html")
    assert (summary.reused, summary.errors, summary.unknowns) == (2, 1, 1)
    assert "damaged.png" in (tmp_path / "run.html").read_text()
    assert contents(output) == before
    old = datasets(output)
    assert len(old["faces"]) == old["scans"].faces.sum() > 0


def test_a_finished_folder_of_the_first_releases_example_rules_opens_with_todays(batch, released, tmp_path, contents):
    output, inputs, _ = released
    manifest = json.loads((output / settings.MANIFEST).read_text())
    manifest["library"] = {"sha256": FIRST_EXAMPLE_RULES, "parts": examples.PARTS}
    (output / settings.MANIFEST).write_text(json.dumps(manifest))
    before = contents(output)
    summary = batch(inputs, library=examples.RULES, group=True, report=tmp_path / "run.html")
    assert (summary.reused, summary.errors, summary.unknowns) == (2, 1, 1)
    assert FIRST_EXAMPLE_RULES[:12] in (tmp_path / "run.html").read_text()
    for other_job in (
        {"library": STORED_LIBRARY},
        {"library": None},
        {"library": examples.RULES, "retry_failed": True},
    ):
        with pytest.raises(gr.InputError, match=r"version.*0\.1\.0"):
            batch(inputs, group=True, **other_job)
    assert contents(output) == before


@pytest.mark.parametrize("change", ["a new input", "a changed input", "a retry", "other settings"])
def test_an_unfinished_folder_of_the_first_release_is_refused_whole(batch, released, change, contents):
    output, inputs, stamps = released
    before, options = contents(output), {"group": change != "other settings", "retry_failed": change == "a retry"}
    inputs += ["/new.png"] * (change == "a new input")
    stamps[inputs[-1]] = "1 1" if change.endswith("input") else stamps[inputs[-1]]
    with pytest.raises(gr.InputError, match=r"version.*0\.1\.0"):
        batch(inputs, library=STORED_LIBRARY, **options)
    assert contents(output) == before


def test_a_folder_of_a_later_format_is_refused(batch, scans, tmp_path):
    write_files({tmp_path / "out" / settings.MANIFEST: b'{"format": 99}'})
    with pytest.raises(gr.InputError, match="format 99"):
        batch(scans)
