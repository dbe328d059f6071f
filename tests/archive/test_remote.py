"""Inputs and results in stores that fsspec opens."""

import shutil
import uuid

import asyncssh
import fsspec
import fsspec.asyn
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import gpurange as gr
from gpurange.archive import locking, places
from gpurange.cli import app


def test_a_killed_runs_lease_runs_out(batch, scans):
    output = f"memory://{uuid.uuid4().hex}"
    fsspec.filesystem("memory").pipe_file(f"{output}/{locking._LOCK}/{uuid.uuid4().hex}", b"1000")
    assert batch(scans, output).scans == 6


def test_a_store_is_asked_for_a_files_time_and_its_cameras_once_however_many_scans_it_holds(
    batch, box_depth, tmp_path, datasets, monkeypatch
):
    url, memory, asked = f"memory://{uuid.uuid4().hex}/many.npy", fsspec.filesystem("memory"), []
    with memory.open(url, "wb") as file:
        np.save(file, np.stack([box_depth(seed) for seed in range(5)]))
    memory.pipe_file(f"{url}.json", b'{"fx": 90, "fy": 90, "cx": 31.5, "cy": 23.5}')
    modified, stamp_of = places.modified, places.stamp_of
    monkeypatch.setattr(places, "modified", lambda *given: asked.append("time") or modified(*given))
    monkeypatch.setattr(places, "stamp_of", lambda name: asked.append(name) or stamp_of(name))
    assert batch(url).scans == 5
    assert (asked.count("time"), asked.count(f"{url}.json")) == (1, 1)
    assert list(datasets(tmp_path / "out")["scans"].time.notna()) == [True] * 5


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
