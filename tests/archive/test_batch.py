"""The archive, on a Dask cluster of threads in this process."""

import errno
import json
import os
import shutil
import types
import uuid
from pathlib import Path

import asyncssh
import fsspec
import fsspec.asyn
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from harness import standin
from PIL import Image
from typer.testing import CliRunner

import gpurange as gr
from gpurange.archive import cluster, locking, places, run, settings, store, worker
from gpurange.archive.dispatch import Dispatcher
from gpurange.archive.inputs import Inputs
from gpurange.cli import app
from gpurange.io.writing import scan_files, write_files
from gpurange.synthetic import examples

STORED = Path(__file__).with_name("format_1")
STORED_LIBRARY = Path(__file__).parents[1] / "recognition/data/format-1.grlib"


@pytest.fixture(scope="module")
def client():
    options = {"processes": False, "protocol": "tcp://", "n_workers": 1, "threads_per_worker": 2}
    with (
        LocalCluster(**cluster._LOCAL | options | {"security": None}) as threads,
        Client(threads, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def batch(client, tmp_path):
    return lambda inputs, output=tmp_path / "out", **options: gr.batch(inputs, output, scheduler=client, **options)


@pytest.fixture
def scans(tmp_path, write_scans):
    return write_scans(tmp_path / "in", [f"{n}.png" for n in range(6)])


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read."""
    names, images = [], worker._images
    monkeypatch.setattr(worker, "_images", lambda name, options: names.append(Path(name).name) or images(name, options))
    return names


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_same(ours, theirs):
    for name in theirs:
        pd.testing.assert_frame_equal(ours[name], theirs[name], check_exact=True)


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


def test_a_second_run_does_only_what_is_new_changed_or_asked_again(batch, scans, write_scans, datasets, reads):
    def done(**options):
        reads.clear()
        batch(scans, labels=True, **options)
        return sorted(reads)

    (scans / "bad.png").write_text("not a scan")
    assert len(done()) == 7
    assert done() == []
    write_scans(scans.parent / "other", ["2.png", "new.png"], first_seed=50)
    for name in ("2.png", "new.png"):
        shutil.move(scans.parent / "other" / name, scans / name)
    (scans / "3.png").write_text("no longer a scan")
    assert done() == ["2.png", "3.png", "new.png"]
    assert done(retry_failed=True) == ["3.png", "bad.png"]
    (scans / "camera.txt").write_text("95 0 31.5\n0 95 23.5\n0 0 1\n")
    assert len(done()) == 6
    batch(scans, scans.parent / "fresh", labels=True)
    assert_same(datasets(scans.parent / "out"), datasets(scans.parent / "fresh"))
    assert len(list((scans.parent / "out/labels").rglob("*.png"))) == 6


def test_inputs_that_cannot_be_found_keep_their_rows(batch, scans, tmp_path, datasets):
    (tmp_path / "list").write_text("\n".join(map(str, scans.glob("*.png"))))
    batch([], list_file=tmp_path / "list")
    before = datasets(tmp_path / "out")
    scans.rename(tmp_path / "unmounted")
    assert batch([], list_file=tmp_path / "list").reused == 6
    assert_same(datasets(tmp_path / "out"), before)


@pytest.mark.parametrize(
    "other",
    [{"config": gr.Config(min_face_pixels=9)}, {"library": examples.RULES}, {"scale": 2}, {"group": True}],
    ids=lambda other: next(iter(other)),
)
def test_other_settings_are_refused(batch, scans, tmp_path, other):
    batch(scans / "0.png")
    before = contents(tmp_path / "out")
    with pytest.raises(gr.InputError, match=f"other settings.*{next(iter(other))}"):
        batch(scans, **other)
    assert contents(tmp_path / "out") == before


def test_an_edited_library_or_camera_is_another_setting(batch, scans, tmp_path):
    rules, camera = Path(shutil.copy(examples.RULES, tmp_path)), scans / "camera.txt"
    batch(scans / "0.png", library=rules, camera=camera)
    camera.write_text("91 0 31.5\n0 90 23.5\n0 0 1")
    rules.write_text(rules.read_text().replace("diameter = ", "diameter = 1", 1))
    with pytest.raises(gr.InputError, match=r"camera sha256.*library sha256"):
        batch(scans, library=rules, camera=camera)


def test_a_folder_with_only_errors_takes_the_option_that_was_forgotten(batch, scans, camera, tmp_path, datasets):
    (scans / "camera.txt").unlink()
    assert batch(scans).errors == 6
    assert batch(scans, camera=camera).errors == 0
    assert list(datasets(tmp_path / "out")["scans"].status) == ["ok"] * 6


def test_a_damaged_shard_is_named_and_can_be_done_again(batch, scans, tmp_path, datasets):
    batch(scans)
    before, shard = datasets(tmp_path / "out"), min((tmp_path / "out/scans").glob("?" * 32 + ".parquet"))
    shard.write_bytes(b"PAR1")
    with pytest.raises(gr.InputError, match=f"{shard.name}.*delete"):
        batch(scans)
    shard.unlink()
    batch(scans)
    assert_same(datasets(tmp_path / "out"), before)


def test_a_folder_of_someone_elses_is_left_alone(batch, scans, tmp_path):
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


def test_a_killed_runs_lease_runs_out(batch, scans):
    output = f"memory://{uuid.uuid4().hex}"
    fsspec.filesystem("memory").pipe_file(f"{output}/{locking._LOCK}/{uuid.uuid4().hex}", b"1000")
    assert batch(scans, output).scans == 6


def test_inputs_and_output_go_through_fsspec(batch, scans, tmp_path, datasets):
    bucket, memory = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory")
    for file in sorted(scans.glob("*.png")):
        memory.pipe_file(f"{bucket}/in/{file.name}", file.read_bytes())
        memory.pipe_file(f"{bucket}/in/{file.name}.json", b'{"fx": 90, "fy": 90, "cx": 31.5, "cy": 23.5}')
    assert batch([f"{bucket}/in/[01].png", f"{bucket}/in/2.png"], f"{bucket}/out", labels=True).scans == 3
    assert batch(bucket, f"{bucket}/out", labels=True).reused == 3
    memory.pipe_file(f"{bucket}/in/0.png", (scans / "0.png").read_bytes())
    assert batch(bucket, f"{bucket}/out", labels=True).reused == 5
    batch(scans)
    memory.get(f"{bucket}/out", str(tmp_path / "copy"), recursive=True)
    remote, local = datasets(tmp_path / "copy"), datasets(tmp_path / "out")
    assert list(remote["scans"].path) == [f"{bucket}/in/{n}.png" for n in range(6)]
    pd.testing.assert_frame_equal(remote["faces"].drop(columns="path"), local["faces"].drop(columns="path"))
    archive = shutil.make_archive(str(tmp_path / "scans"), "zip", scans)
    assert batch(f"zip://*.png::{archive}", tmp_path / "zipped", camera=scans / "camera.txt").devices.total() == 6


def test_a_write_that_fails_at_any_step_loses_and_doubles_nothing(batch, scans, tmp_path, datasets, monkeypatch):
    """The run takes one input's rows out of a shard, and adds a shard. Each of its file operations fails in turn."""
    batch(scans, tmp_path / "start")
    Image.open(scans / "5.png").save(scans / "0.png")
    batch(scans, tmp_path / "undisturbed")
    expected, steps = datasets(tmp_path / "undisturbed"), types.SimpleNamespace(left=0)

    def failing(operation):
        def step(self, file, *rest):
            steps.left -= 1
            if steps.left == -1:
                if operation.__name__ == "_write":
                    operation(self, file, bytes(rest[0])[:100])
                raise OSError(errno.ENOSPC, "No space left on device")
            operation(self, file, *rest)

        return step

    for name in ("_write", "_move"):
        monkeypatch.setattr(store.Store, name, failing(getattr(store.Store, name)))
    for survived in range(10):
        steps.left, output = survived, shutil.copytree(tmp_path / "start", tmp_path / f"out{survived}")
        with pytest.raises(gr.Error, match="No space left"):
            batch(scans, output)
        left = datasets(output)
        assert set(left["scans"].path) >= set(expected["scans"].path[1:])
        assert [(left["faces"].path == path).sum() for path in left["scans"].path] == list(left["scans"].faces)
        assert batch(scans, output).scans == 6
        assert_same(datasets(output), expected)
        assert not list((output / store._DRAFTS).iterdir())


def test_an_interruption_keeps_what_had_come_back(batch, tmp_path, write_scans, datasets, monkeypatch):
    def interrupt(summary):
        if summary.finished:
            raise KeyboardInterrupt

    monkeypatch.setattr(run, "_SHARD_SECONDS", (1e3, 1e3))
    folder = write_scans(tmp_path / "in", [f"{n}.png" for n in range(12)])
    with pytest.raises(KeyboardInterrupt):
        batch(folder, progress=interrupt)
    assert 0 < len(datasets(tmp_path / "out")["scans"]) < 12


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A copy of the folder that 0.1.0 wrote, its inputs as a list, and the stamps that those are now found to have."""
    output = shutil.copytree(STORED, tmp_path / "out")
    rows = pd.read_parquet(output / "scans")
    stamps = dict(zip(rows.path, rows.stamp, strict=True)) | dict(zip(rows.camera_file, rows.camera_stamp, strict=True))
    monkeypatch.setattr(places, "stamp_of", lambda name: stamps.get(name, places.MISSING))
    monkeypatch.setattr(Inputs, "_add", lambda self, path: self.stamps.setdefault(path, stamps[path]))
    return output, list(rows.path), stamps


def test_a_finished_folder_of_the_first_release_gives_its_summary_and_report(batch, released, tmp_path, datasets):
    output, inputs, _ = released
    before = contents(output)
    summary = batch(inputs, library=STORED_LIBRARY, group=True, report=tmp_path / "run.html")
    assert (summary.reused, summary.errors, summary.unknowns) == (2, 1, 1)
    assert "damaged.png" in (tmp_path / "run.html").read_text()
    assert contents(output) == before
    old = datasets(output)
    assert len(old["faces"]) == old["scans"].faces.sum() > 0


@pytest.mark.parametrize("change", ["a new input", "a changed input", "a retry", "other settings"])
def test_an_unfinished_folder_of_the_first_release_is_refused_whole(batch, released, change):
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


@pytest.mark.parametrize("dataset", ["faces", "detections", "relations", "labels"])
def test_a_deleted_file_of_results_is_made_again(batch, scans, tmp_path, datasets, dataset, caplog):
    options, output = {"library": examples.RULES, "group": True, "labels": True}, tmp_path / "out"
    batch(scans, **options)
    before = datasets(output)
    min(file for file in (output / dataset).rglob("*.*") if file.stem != "empty").unlink()
    assert batch(scans, **options).reused < 6
    assert_same(datasets(output), before)
    assert len(list((output / "labels").rglob("*.png"))) == 6
    assert dataset == "labels" or f"has lost {dataset}/" in caplog.text
    assert batch(scans, **options).reused == 6


def test_an_input_that_was_briefly_missing_is_done_by_the_next_run(batch, scans, tmp_path, monkeypatch):
    def start_without_one(*arguments):
        (scans / "2.png").rename(tmp_path / "away")
        return Dispatcher(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(run, "Dispatcher", start_without_one)
        assert batch(scans).errors == 1
    (tmp_path / "away").rename(scans / "2.png")
    again = batch(scans)
    assert (again.reused, again.errors, again.scans) == (5, 0, 6)


@pytest.fixture
def sftp_url(tmp_path):
    """A real SFTP server on this machine, whose root is `tmp_path`."""

    class AnyPassword(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return password == "s3cret"

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=AnyPassword,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(tmp_path)),
        )

    server = fsspec.asyn.sync(fsspec.asyn.get_loop(), listen)
    yield f"sftp://me:s3cret@127.0.0.1:{server.get_port()}"
    fsspec.asyn.get_loop().call_soon_threadsafe(server.close)


def test_inputs_and_output_on_a_file_server(batch, scans, camera, tmp_path, sftp_url, datasets, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "sftp", {"look_for_keys": False, "allow_agent": False})
    options = {"camera": camera, "labels": True, "report": tmp_path / "run.html"}
    (scans / "bad.png").write_text("not a scan")
    assert batch(f"{sftp_url}/in", f"{sftp_url}/remote", **options).scans == 7
    Image.open(scans / "5.png").save(scans / "0.png", compress_level=0)
    assert batch(f"{sftp_url}/in", f"{sftp_url}/remote", **options).reused == 6
    batch(scans, camera=camera)
    remote, local = datasets(tmp_path / "remote"), datasets(tmp_path / "out")
    pd.testing.assert_frame_equal(remote["faces"].drop(columns="path"), local["faces"].drop(columns="path"))
    assert not any("s3cret" in frame.to_csv() for frame in remote.values())
    assert "s3cret" not in (tmp_path / "run.html").read_text()
    with pytest.raises(gr.InputError, match="cannot be opened") as refusal:
        batch(scans, f"{sftp_url}/remote".replace("s3cret", "wr0ng"))
    assert "wr0ng" not in str(refusal.value)


def test_the_command_prints_no_password(client, tmp_path):
    (tmp_path / "bad.png").write_text("not a scan")
    output = f"memory://me:s3cret@{uuid.uuid4().hex}"
    done = CliRunner().invoke(app, ["batch", str(tmp_path), "-o", output, "--scheduler", client.scheduler.address])
    assert "Every error is in memory://me@" in done.stderr
    assert "s3cret" not in done.output


def test_an_output_that_takes_no_files_is_refused(batch, scans, tmp_path):
    with pytest.raises(gr.InputError, match="cannot be written"):
        batch(scans, f"tar://out::{shutil.make_archive(str(tmp_path / 'old'), 'tar', scans)}")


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
