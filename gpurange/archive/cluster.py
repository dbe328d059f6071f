"""A Dask client with the job on its workers: of a cluster on this machine, or of the user's.

The cluster on this machine listens on 127.0.0.1 only, over TLS with credentials that are made for the run. A user's
own is started with `dask worker --nworkers auto --nthreads 1`, or with `dask cuda worker`. Under "auto", each of its
workers chooses its own device.
"""

import contextlib
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import dask
from distributed import Client, LocalCluster, WorkerPlugin, get_worker

from gpurange.archive.placement import Placement, place_workers
from gpurange.archive.settings import digest
from gpurange.archive.worker import DeviceLostError, Input, Job, Processor, TaskResult
from gpurange.errors import Error, InputError

_LOCAL: dict[str, Any] = {
    "host": "127.0.0.1",
    # Whoever can submit a task can run code as the run's owner, and every user of the machine can reach 127.0.0.1.
    # With this, Dask makes temporary TLS credentials, and serves only the processes that were given them.
    "security": True,
    "dashboard_address": "127.0.0.1:0",  # with None, Dask's HTTP server takes port 8787
    "scheduler_kwargs": {"dashboard": False},
    "memory_limit": 0,  # there are no results to spill, so a worker that Dask paused would stay paused
    "silence_logs": logging.CRITICAL,
}
_LOCAL_CONFIG = {
    "distributed.scheduler.allowed-failures": 0,  # a death is ours to look into, at once
    "distributed.scheduler.http.routes": [],  # its web pages ask for no credentials, and show tasks and logs
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    # Dask's own setting has glibc hand back every working image, to be faulted in again for the next scan.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class JobPlugin(WorkerPlugin):
    """Carries the job to every worker, also to those that start later.

    `devices` has one for each worker of a cluster that `batch` started, and is None for the user's own.
    """

    def __init__(self, job: Job, devices: list[str] | None) -> None:
        self.job, self.devices, self.name = job, devices, f"gpurange-{digest(job.output.encode())[:16]}"

    def setup(self, worker: Any) -> None:
        device = self.job.device if self.devices is None else self.devices[worker.name]  # ours are named from 0
        self.processor = Processor(self.job._replace(device=device))
        if self.devices is not None:
            sys.stdout = sys.stderr  # OpenEXR prints its warnings
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run, which then ends its workers


def process(plugin_name: str, inputs: list[Input]) -> TaskResult:
    """The task."""
    worker = get_worker()
    plugin = worker.plugins[plugin_name]
    assert isinstance(plugin, JobPlugin)
    try:
        return plugin.processor.process(inputs)
    except DeviceLostError:
        if worker.nanny:  # it starts a new process, and the input at fault is found as any other that kills a worker
            os._exit(1)
        raise


@contextlib.contextmanager
def client_with_job(job: Job, inputs: int, workers: int | None, scheduler: Any) -> Iterator[tuple[Client, str]]:
    """A client, and the name of the plugin that carries the job to its workers."""
    with contextlib.ExitStack() as stack:
        if scheduler is None:
            # Workers import from their scratch folder, and Dask's usual one has a name that anyone can take first.
            parent = dask.config.get("temporary-directory", None)
            scratch = tempfile.TemporaryDirectory(prefix="gpurange-", dir=parent, ignore_cleanup_errors=True)
            stack.enter_context(dask.config.set(_LOCAL_CONFIG | {"temporary-directory": stack.enter_context(scratch)}))
            uses_cuml = job.engine_settings.config.clustering == "kmeans"
            placement = place_workers(job.device, workers, inputs, uses_cuml=uses_cuml)
            cluster = stack.enter_context(_local_cluster(placement))
            client, devices = stack.enter_context(Client(cluster, set_as_default=False)), placement.devices
        else:
            devices = None
            client = scheduler if isinstance(scheduler, Client) else stack.enter_context(_connected(scheduler))
        plugin = JobPlugin(job, devices)
        try:
            client.register_plugin(plugin)
        except ImportError as error:
            raise InputError(f"the cluster lacks a package ({error}); install gpurange[batch] throughout it") from error
        except OSError:  # a worker died just then; the scheduler has the plugin, and hands it to the next
            pass
        try:
            yield client, plugin.name
        finally:
            if scheduler is not None and client.status == "running":
                with contextlib.suppress(OSError, KeyError):
                    client.unregister_worker_plugin(plugin.name)


def _connected(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error}); check the address") from error


def _local_cluster(placement: Placement) -> LocalCluster:
    size = {"n_workers": len(placement.devices), "threads_per_worker": placement.threads}
    with contextlib.suppress(RuntimeError, OSError):  # Dask does not restart a worker that dies as it starts
        return LocalCluster(**size, **_LOCAL)
    try:
        return LocalCluster(**size, **_LOCAL)
    except (RuntimeError, OSError) as error:
        raise Error(
            f"the workers did not start ({error}); run again and, in a script, call batch under "
            '`if __name__ == "__main__":`'
        ) from error
