"""Watching a folder, on a clock that the tests move."""

import contextlib
import io
import os
import signal
import sys
import types

import numpy as np
import pytest
import scipy.io
from PIL import Image

import gpurange as gr
from gpurange.io.raw import Options
from gpurange.stream import watching
from gpurange.stream.reader_process import ReaderProcess
from gpurange.stream.watching import FolderWatcher

SETTLE_SECONDS = 5


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Makes a watcher of `tmp_path`, as a function that lets some seconds pass and returns what was completed."""
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(watching, "time", types.SimpleNamespace(monotonic=lambda: clock.now))

    def make(options=None, **settings):
        watcher = FolderWatcher(tmp_path, options or Options(pitch=(1, 1)), SETTLE_SECONDS, **settings)

        def wait(seconds):
            completed = []
            for _ in range(round(seconds / 0.25)):
                completed += watcher.poll()
                clock.now += 0.25
            return [(file.path.name, file.scan, scan) for file, scan in completed]

        return wait

    return make


def png(depth):
    Image.fromarray(depth).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def csv(depth):
    return "".join(",".join(map(str, row)) + "\n" for row in depth).encode()


@pytest.mark.parametrize(("name", "encode"), [("a.png", png), ("a.csv", csv)])
def test_a_writer_that_pauses_between_pieces(watch, tmp_path, box_depth, name, encode):
    wait, content = watch(), encode(box_depth(0))
    pieces = (
        content.splitlines(keepends=True)
        if encode is csv
        else [content[n : n + 20] for n in range(0, len(content), 20)]
    )
    for some in (pieces[:1], pieces[1:20], pieces[20:-3]):
        with (tmp_path / name).open("ab") as file:
            file.writelines(some)
        assert wait(SETTLE_SECONDS - 1) == []
    (tmp_path / name).write_bytes(content)
    [(_, _, scan)] = wait(3 * SETTLE_SECONDS)
    np.testing.assert_allclose(scan.points[..., 2], box_depth(0))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file is open")
def test_a_file_is_left_while_it_is_open_and_taken_soon_after(watch, tmp_path, box_depth):
    wait = watch()
    heights = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (48, 64))  # at full length, and readable
    assert wait(10 * SETTLE_SECONDS) == []
    heights[:] = box_depth(0)
    del heights
    [(_, _, scan)] = wait(0.75)
    assert scan.points[..., 2].min() > 0


def test_each_scan_comes_once_whatever_happens_to_its_file(watch, tmp_path, box_depth):
    wait = watch()
    (tmp_path / "today").mkdir()
    for name in ("today/b.png", "a.png", ".hidden.png", "c.png.part"):
        (tmp_path / name).write_bytes(png(box_depth(0)))
    os.utime(tmp_path / "today/b.png", (1, 1))
    assert [name for name, *_ in wait(6)] == ["b.png", "a.png"]
    (tmp_path / "a.png").rename(tmp_path / "renamed.png")
    (tmp_path / "today/b.png").touch()
    assert wait(6) == []
    (tmp_path / "today").rename(tmp_path / ".unmounted")
    assert wait(6) == []
    (tmp_path / ".unmounted").rename(tmp_path / "today")
    (tmp_path / "renamed.png").write_bytes(png(box_depth(1)))
    (tmp_path / "c.png.part").rename(tmp_path / "c.png")
    assert {name for name, *_ in wait(6)} == {"renamed.png", "c.png"}


def test_a_file_that_grows_gives_only_its_new_scans(watch, tmp_path, box_depth):
    wait, scans = watch(), np.stack([box_depth(seed) for seed in range(3)])
    np.save(tmp_path / "a.npy", scans[:2])
    assert [index for _, index, _ in wait(6)] == [0, 1]
    np.save(tmp_path / "a.npy", scans)
    assert [index for _, index, _ in wait(6)] == [2]


def test_a_damaged_file_is_reported_once_and_taken_if_mended(watch, tmp_path, box_depth):
    wait = watch()
    (tmp_path / "a.png").write_bytes(png(box_depth(0))[:300])
    [(_, _, error)] = wait(4 * SETTLE_SECONDS)
    assert isinstance(error, gr.InputError)
    (tmp_path / "a.png").write_bytes(png(box_depth(0)))
    assert [type(scan) for *_, scan in wait(6)] == [gr.RangeImage]


def test_a_reader_that_crashes_costs_only_its_file(watch, tmp_path, box_depth, monkeypatch):
    wait, scans = watch(), np.dstack([box_depth(0), box_depth(1)])
    scipy.io.savemat(tmp_path / "a.mat", {"z": scans})
    with monkeypatch.context() as patch:  # the reading process is killed as it unpickles these options
        patch.setattr(Options, "__reduce__", lambda _: (signal.raise_signal, (signal.SIGKILL,)))
        [(name, _, error)] = wait(4 * SETTLE_SECONDS)
    assert (name, type(error)) == ("a.mat", gr.InputError)
    assert "its reader crashed" in str(error)
    scipy.io.savemat(tmp_path / "b.mat", {"z": scans})
    expected = [image.points for image in gr.read_all(tmp_path / "b.mat", pitch=(1, 1))]
    np.testing.assert_array_equal([scan.points for *_, scan in wait(6)], expected)


def test_a_file_that_is_left_half_read_does_not_disturb_the_next(tmp_path, box_depth):
    reader, options = ReaderProcess(), Options(pitch=(1, 1))
    scipy.io.savemat(tmp_path / "a.mat", {"z": np.dstack([box_depth(0), box_depth(1)])})
    (tmp_path / "b.mat").write_text("not a scan")
    with contextlib.closing(reader.scans_or_errors(tmp_path / "a.mat", options)) as scans:
        assert next(scans).source.index == 0
    assert [type(scan) for scan in reader.scans_or_errors(tmp_path / "b.mat", options)] == [gr.InputError]


def test_a_camera_file_may_follow_its_scan(watch, tmp_path, box_depth):
    wait = watch(Options())
    (tmp_path / "a.png").write_bytes(png(box_depth(0)))
    assert wait(2) == []
    (tmp_path / "a.png.json").write_text('{"fx": 90, "fy": 90, "cx": 31.5, "cy": 23.5}')
    assert [scan.projection.fx for *_, scan in wait(6)] == [90]


def test_files_that_were_there_may_be_skipped(watch, tmp_path, box_depth):
    (tmp_path / "old.png").write_bytes(png(box_depth(0)))
    wait = watch(skip_existing=True)
    (tmp_path / "new.png").write_bytes(png(box_depth(1)))
    assert [name for name, *_ in wait(6)] == ["new.png"]
