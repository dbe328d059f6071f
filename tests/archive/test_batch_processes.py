"""The command with real processes, which are killed. Only processes that these tests start are touched."""

import contextlib
import ipaddress
import json
import os
import random
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pandas as pd
import psutil
import pytest
from distributed import Client

from gpurange.archive import cluster
from gpurange.archive.worker import Job
from gpurange.config import Config
from gpurange.stream.engine import EngineSettings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="SIGKILL, and the sockets of other processes")

FILES, PATIENCE = 160, 240
# Loaded by each worker: reading is slow enough to be caught in the act, leaves a trace, and dies of one file.
PRELOAD = """
import os, signal, time
from gpurange.io.formats import png

def scans(path, options, real=png.scans):
    with open(os.environ["READ_LOG"], "a") as log:
        print(os.getpid(), path.name, file=log)
    if path.name == "poison.png":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.02)
    return real(path, options)

png.scans = scans
"""


class Place:
    """A folder of scans, and the processes that work on it."""

    def __init__(self, folder):
        self.folder, self.log, self.started = folder, folder / "reads.log", []
        (folder / "slow_reading.py").write_text(PRELOAD)
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "READ_LOG": str(self.log),
            "DASK_DISTRIBUTED__WORKER__PRELOAD": json.dumps([str(folder / "slow_reading.py")]),
            "DASK_TEMPORARY_DIRECTORY": str(folder),
        }

    def start(self, *arguments):
        with (self.folder / "errors.log").open("a") as errors:
            options = {"stdout": subprocess.PIPE, "stderr": errors, "env": self.environment, "cwd": self.folder}
            self.started.append(psutil.Popen([sys.executable, "-m", *arguments], **options))
        return self.started[-1]

    def batch(self, output, *more):
        self.log.write_text("")
        where = () if "--scheduler" in more else ("--workers", "2")
        options = "--library", "examples", "--group", "--device", "cpu", "--json"
        return self.start("gpurange", "batch", "in", "-o", output, *options, *where, *more)

    def finish(self, command, status=0):
        printed, _ = command.communicate(timeout=PATIENCE)
        assert command.returncode == status, (self.folder / "errors.log").read_text()
        return json.loads(printed)

    def reads(self):
        return [line.split() for line in self.log.read_text().splitlines(keepends=True) if line.endswith("\n")]

    def wait_for(self, condition, command):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert command.poll() is None, (self.folder / "errors.log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def end(self):
        while self.started:
            command = self.started.pop()
            with contextlib.suppress(psutil.NoSuchProcess):
                command.kill()
            command.communicate(timeout=PATIENCE)


@pytest.fixture(scope="module")
def shared(tmp_path_factory, write_scans):
    place = Place(tmp_path_factory.mktemp("archive"))
    write_scans(place.folder / "in", [f"{n:03}.png" for n in range(FILES)])
    yield place
    place.end()


@pytest.fixture
def place(shared, undisturbed):
    yield shared
    shared.end()


@pytest.fixture(scope="module")
def undisturbed(shared, datasets):
    """Its rows, and the addresses at which it listened."""
    command = shared.batch("undisturbed")
    shared.wait_for(lambda: len(shared.reads()) > 4, command)
    sockets = [s for process in (command, *command.children(True)) for s in process.net_connections("inet")]
    assert shared.finish(command)["scans"] == FILES
    return datasets(shared.folder / "undisturbed"), [s.laddr.ip for s in sockets if not s.raddr]


def assert_same(ours, theirs):
    assert all(len(theirs[name]) >= FILES for name in theirs)
    for name in theirs:
        pd.testing.assert_frame_equal(ours[name], theirs[name], check_exact=True, check_dtype=False)


def is_over(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_nothing_listens_beyond_loopback(undisturbed):
    _, addresses = undisturbed
    assert len(addresses) >= 5  # the scheduler, two nannies and two workers
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses)


def test_the_local_cluster_serves_only_its_own_run():
    job = Job(EngineSettings(Config()), None, "cpu", "unused", False, "0")
    with cluster.client_with_job(job, 1, 1, None) as (client, _):
        scheduler = client.cluster.scheduler
        nannies = [worker.nanny for worker in scheduler.workers.values()]
        assert [address[:6] for address in (scheduler.address, *scheduler.workers, *nannies)] == ["tls://"] * 3
        assert client.submit(abs, -1).result() == 1
        for address, security in ((scheduler.address, True), (scheduler.address.replace("tls", "tcp"), None)):
            with pytest.raises(OSError, match=r"(?i)ssl|tls|timed out|closed"):
                Client(address, security=security, timeout=1, set_as_default=False)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with pytest.raises(urllib.error.HTTPError, match="404") as refusal:
            direct.open(f"http://127.0.0.1:{scheduler.http_server.port}/info/main/logs.html")
        refusal.value.close()


def test_killing_the_command_and_its_workers_loses_and_doubles_nothing(place, undisturbed, datasets):
    moments, output = random.Random(int(os.environ.get("KILL_SEED", 0))), place.folder / "killed"
    for _ in range(2):
        command, moment = place.batch("killed"), moments.randrange(25, 50)
        place.wait_for(lambda moment=moment: len(place.reads()) >= moment, command)
        time.sleep(moments.uniform(0, 0.05))
        family = command.children(True)
        command.kill()
        command.communicate(timeout=PATIENCE)  # its workers hold the pipe too, so this sees them go
        done = set(datasets(output)["scans"].path.str[-7:])
    assert 0 < len(done) < FILES
    command, moment = place.batch("killed"), moments.randrange(5, 30)
    place.wait_for(lambda: len(place.reads()) >= moment, command)
    workers = {child.pid: child for child in command.children(True)}
    workers[int(place.reads()[-1][0])].kill()
    summary = place.finish(command)
    assert (summary["reused"], summary["scans"], summary["errors"]) == (len(done), FILES, 0)
    assert not done & {name for _, name in place.reads()}
    assert_same(datasets(output), undisturbed[0])
    assert all(map(is_over, family))


def test_a_file_that_kills_its_worker_costs_only_itself(place, undisturbed, datasets, write_scans):
    write_scans(place.folder / "also", ["poison.png"])
    summary = place.finish(place.batch("poisoned", "also"), status=1)
    [failure] = summary["failures"]
    assert failure["path"].endswith("poison.png")
    assert "worker died" in failure["error"]
    rows = datasets(place.folder / "poisoned")
    rows["scans"] = rows["scans"][rows["scans"].status == "ok"].reset_index(drop=True)
    assert_same(rows, undisturbed[0])


def test_workers_started_with_dasks_own_commands_give_the_same_rows(place, undisturbed, datasets):
    contact = place.folder / "scheduler.json"
    loopback = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
    scheduler = place.start("dask", "scheduler", "--port", "0", "--scheduler-file", contact, *loopback)
    place.wait_for(lambda: contact.exists() and contact.read_text().endswith("}"), scheduler)
    address = json.loads(contact.read_text())["address"]
    for _ in range(2):
        place.start("dask", "worker", address, "--nthreads", "1", "--no-nanny", *loopback)
    place.finish(place.batch("clustered", "--scheduler", address))
    assert len({worker for worker, _ in place.reads()}) == 2
    assert_same(datasets(place.folder / "clustered"), undisturbed[0])
