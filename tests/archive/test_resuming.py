"""A second run in a folder does what is missing, and nothing else."""

import errno
import shutil
import types
from pathlib import Path

import pytest
from PIL import Image

import gpurange as gr
from gpurange.archive import run, store
from gpurange.archive.dispatch import Dispatcher
from gpurange.synthetic import examples


def test_a_second_run_does_only_what_is_new_changed_or_asked_again(
    batch, scans, write_scans, datasets, reads, assert_same
):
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


def test_inputs_that_cannot_be_found_keep_their_rows(batch, scans, tmp_path, datasets, assert_same):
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
def test_other_settings_are_refused(batch, scans, tmp_path, other, contents):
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


def test_a_damaged_shard_is_named_and_can_be_done_again(batch, scans, tmp_path, datasets, assert_same):
    batch(scans)
    before, shard = datasets(tmp_path / "out"), min((tmp_path / "out/scans").glob("?" * 32 + ".parquet"))
    shard.write_bytes(b"PAR1")
    with pytest.raises(gr.InputError, match=f"{shard.name}.*delete"):
        batch(scans)
    shard.unlink()
    batch(scans)
    assert_same(datasets(tmp_path / "out"), before)


def test_a_write_that_fails_at_any_step_loses_and_doubles_nothing(
    batch, scans, tmp_path, datasets, monkeypatch, assert_same
):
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


@pytest.mark.parametrize("dataset", ["faces", "detections", "relations", "labels"])
def test_a_deleted_file_of_results_is_made_again(batch, scans, tmp_path, datasets, dataset, caplog, assert_same):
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
