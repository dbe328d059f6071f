"""The benchmark, in its order: name the hardware, compile, check that the devices agree, and only then time them."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from gpurange.benchmark import hardware
from gpurange.benchmark.measuring import Job
from gpurange.benchmark.scenes import Stream
from gpurange.report.records import Record
from gpurange.stream.engine import Recipe
from gpurange_kernels.runtime.device import CPU, Device


def compare(
    streams: Iterable[Stream],
    recipe: Recipe,
    devices: Sequence[Device],
    batches: Sequence[int],
    seconds: float,
    progress: Callable[[str], None] = lambda _: None,
) -> Record:
    """A run for each stream and device. Each figure is measured for `seconds`, and at least three times."""
    record: Record = {
        "software": hardware.software(),
        "devices": {device.name: hardware.describe(device) for device in devices},
        "config": dataclasses.asdict(recipe.config),
        "parts": len(recipe.library.names) if recipe.library else 0,
        "runs": [],
    }
    for stream in streams:
        for device in devices:
            progress(f"Timing {stream.name} on {device.name}")
            record["runs"].append(_run(Job(stream, recipe, device), batches, seconds))
    return record


def _run(job: Job, batches: Sequence[int], seconds: float) -> Record:
    rows, cols = job.stream.image().shape
    batches = [frames for frames in batches if job.batch_fits(frames)] or [1]
    run = {"input": job.stream.name, "rows": rows, "cols": cols, "device": job.device.name}
    run |= {"first_call": job.first_call()}
    if disagreement := job.disagreement(Job(job.stream, job.recipe, CPU), batches):
        return run | {"disagreement": disagreement, "batches": [], "line": None}
    timed = [job.stages(frames, seconds) for frames in batches]
    line = job.line(seconds, threads=1 if job.device is CPU else None)
    return run | {"disagreement": None, "batches": timed, "line": line}
