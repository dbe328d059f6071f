"""The archive: its rows, its inputs, its failures and its command."""

import json
import os
import uuid
from pathlib import Path

import fsspec
import fsspec.asyn
import numpy as np
import pytest
from harness import standin
from PIL import Image
from typer.testing import CliRunner

import gpurange as gr
from gpurange.archive import places, worker
from gpurange.cli import app
from gpurange.io.writing import scan_files, write_files
from gpurange.synthetic import examples


def test_the_rows_are_what_the_functions_give(batch, tmp_path, datasets):
    library = gr.Library.load(examples.RULES)
    for name in ("cross", "cup", "wedge"):
        write_files(scan_files(examples.scan(examples.solid(name), 1).image, tmp_path / f"{name}.tif"))
    summary = batch(tmp_path, library=examples.RULES, group=True, labels=True)
    found = datasets(tmp_path / "out")
    assert (summary.scans, summary.parts, summary.unknowns) == (3, {"cup": 1, "wedge": 1}, 1)
    for scan in found["scans"].itertuples():
        scene = gr.segment(gr.read(scan.path))
        faces, objects, relations = (found[n][found[n].path == scan.path] for n in ("faces", "detections", "relations"))
        assert (np.asarray(Image.open(tmp_path / "out" / scan.labels)) == scene.labels).all()
        assert (scan.status, scan.faces, scan.noise) == ("ok", len(scene.faces), scene.noise.sigma)
        columns = ["label", "sense", "area", "centroid_z", "normal_x"]
        assert faces[columns].to_numpy().tolist() == [
            [f.label, f.sense, f.area, f.centroid[2], f.normal[0]] for f in scene.faces
        ]
        assert list(faces.surface.fillna("nonetype")) == [type(f.surface).__name__.lower() for f in scene.faces]
        assert list(objects.similarity) == [d.similarity for d in gr.recognize(scene, library)]
        assert relations[["face_a", "face_b", "corner", "occlusion"]].to_numpy().tolist() == sorted(
            [*r.faces, r.corner, r.occlusion] for r in gr.group(scene).relations
        )
    assert len(found["relations"])
    stored = json.loads((tmp_path / "out/gpurange.json").read_text())
    assert (stored["library"]["sha256"], gr.Config(**stored["config"])) == (library.sha256, gr.Config())
    again = batch(tmp_path, library=library, group=True, labels=True)  # the label images are not taken for scans
    assert (again.inputs, again.reused, again.parts, again.unknowns) == (3, 3, summary.parts, 1)
    assert batch(f"{tmp_path}/**/*.[pt][ni][gf]", library=library, group=True, labels=True).inputs == 3


def test_every_scan_of_every_input_has_one_row(batch, scans, box_depth, datasets, tmp_path):
    (scans / "cut.png").write_bytes((scans / "0.png").read_bytes()[:200])
    (scans / "empty.pcd").touch()
    (scans / "nowhere.png").symlink_to("gone")
    (scans / "loop").symlink_to(scans)
    np.save(scans / "many.npy", np.stack([box_depth(0) / 1000, box_depth(1) * 1e3, box_depth(2) / 1000]))
    (tmp_path / "list").write_text(f"{scans}/1.png\r\n\n{scans}/absent.png\n")
    summary = batch([scans, scans / "0.png", f"{scans}/./[0-3].png"], list_file=tmp_path / "list")
    rows = datasets(tmp_path / "out")["scans"]
    failed = [("absent.png", 0), ("cut.png", 0), ("empty.pcd", 0), ("many.npy", 1), ("nowhere.png", 0)]
    fine = [*((f"{n}.png", 0) for n in range(6)), ("many.npy", 0), ("many.npy", 2)]
    for status, expected in (("ok", fine), ("error", failed)):
        assert [(Path(r.path).name, r.index) for r in rows.itertuples() if r.status == status] == expected
    assert (rows.error.notna() == (rows.status == "error")).all()
    assert (summary.inputs, summary.finished, summary.scans, summary.errors, summary.passed_over) == (11, 11, 13, 5, 1)


def test_odd_names_survive(batch, tmp_path, write_scans, datasets, reads):
    names = [os.fsdecode(b"caf\xe9.png"), "caf\\xe9.png", "caf%E9.png", "a\nb.png", "[1]*?.png", "=1+1.png", "a::b.png"]
    folder = write_scans(tmp_path / "in [a]", [*names, "1xx.png"])
    (folder / os.fsdecode(b"\xff.png")).write_text("not a scan")
    (tmp_path / "list").write_bytes(b"\0".join(os.fsencode(folder / name) for name in names))
    assert batch([], list_file=tmp_path / "list", labels=True).inputs == len(names)
    assert batch(folder / "[1]*?.png", labels=True).reused == 1
    summary = batch(folder, labels=True)
    rows = datasets(tmp_path / "out")["scans"]
    assert (summary.reused, summary.errors, len(reads), rows.labels.nunique()) == (7, 1, 9, 8)
    assert {Path(places.local_path(path)) for path in rows.path} == set(folder.glob("*.png"))
    assert batch(list(rows.path), labels=True).reused == 9


def test_a_folder_of_someone_elses_is_left_alone(batch, scans, tmp_path, contents):
    write_files({tmp_path / "out/scans/mine.png": b"mine"})
    with pytest.raises(gr.InputError, match="'scans' that no run made"):
        batch(scans)
    assert list(contents(tmp_path / "out").values()) == [b"mine"]


@pytest.mark.parametrize("remote", [False, True])
def test_a_folder_in_use_is_refused(batch, scans, tmp_path, remote):
    output = f"memory://{uuid.uuid4().hex}" if remote else tmp_path / "out"

    def intrude(_):
        with pytest.raises(gr.InputError, match="another run"):
            batch(scans, output)
        refusals.append(1)

    refusals = []
    assert batch(scans, output, progress=intrude).scans == 6
    assert refusals
    assert batch(scans, output).reused == 6


def test_a_worker_that_cannot_do_the_job_ends_the_run(batch, scans, tmp_path, datasets, monkeypatch):
    with pytest.raises(gr.DeviceError, match="cuda:99"):
        batch(scans, device="cuda:99")
    monkeypatch.setattr(worker, "version", lambda: "0.0.1")
    with pytest.raises(gr.InputError, match=r"a worker has gpurange 0\.0\.1"):
        batch(scans)
    assert all(frame.empty for frame in datasets(tmp_path / "out").values())


def test_a_gpu_that_has_failed_does_not_turn_the_rest_into_errors(
    standin_cupy, batch, scans, tmp_path, datasets, monkeypatch
):
    def broken(*_):
        raise standin.CUDARuntimeError(700, "cudaErrorIllegalAddress")

    monkeypatch.setattr(worker.Engine, "warm_up", lambda _: monkeypatch.setattr(standin.Stream, "synchronize", broken))
    with pytest.raises(gr.DeviceError, match="cuda:0 has failed"):
        batch(scans / "0.png", device="cuda")
    assert datasets(tmp_path / "out")["scans"].empty


def test_the_command(client, scans, tmp_path):
    def command(*arguments):
        common = ["batch", "-o", str(tmp_path / "out"), "--scheduler", client.scheduler.address]
        return CliRunner().invoke(app, [*common, *map(str, arguments)], catch_exceptions=False)

    done = command(scans, "--json")
    assert (done.exit_code, json.loads(done.stdout)["scans"]) == (0, 6)
    assert "6 of 6 inputs" in done.stderr
    assert "left" in done.stderr
    assert "6 of the scans, so millimetres are assumed" in done.stderr
    (scans / "[red]\x1b.png").write_text("not a scan")
    failed = command(scans)
    assert failed.exit_code == 1
    assert "[red]\\x1b.png" in failed.stdout
    assert "6 done before" in failed.stdout
    (tmp_path / "nothing").mkdir()
    mistakes = [[], [tmp_path / "nothing"], [scans / "typo"], ["--list", scans / "typo"], ["nosuch://scans"]]
    mistakes += [[scans, *words.split()] for words in ("--workers 2", "--scale -1", "--index 1", "--camera none.json")]
    for arguments in mistakes:
        refused = command(*arguments)
        assert (refused.exit_code, refused.stdout, refused.stderr[:6]) == (2, "", "error:"), arguments


@pytest.mark.parametrize("remote", [False, True])
def test_results_may_share_the_folder_of_their_scans(batch, scans, camera, remote):
    folder = f"memory://{uuid.uuid4().hex}" if remote else scans
    for file in scans.glob("*.png") if remote else ():
        fsspec.filesystem("memory").pipe_file(f"{folder}/{file.name}", file.read_bytes())
    assert batch(folder, folder, camera=camera, labels=True).scans == 6
    again = batch(folder, folder, camera=camera, labels=True)
    assert (again.inputs, again.reused) == (6, 6)


def test_a_region_chooses_the_objects_and_is_among_the_stored_settings(batch, scans, tmp_path):
    everywhere, nowhere = [(-np.inf,) * 3, (np.inf,) * 3], [(0, 0, 0), (1, 1, 1)]
    assert batch(scans, library=examples.RULES, region=everywhere).unknowns > 0
    assert batch(scans, tmp_path / "other", library=examples.RULES, region=nowhere).unknowns == 0
    with pytest.raises(gr.InputError, match="region was"):
        batch(scans, library=examples.RULES, region=nowhere)
