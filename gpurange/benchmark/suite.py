"""The benchmark, in its order: name the hardware, compile, check that the devices agree, and only then time them."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from gpurange.benchmark import hardware
from gpurange.benchmark.measurements import Case
from gpurange.report.records import Record
from gpurange.stream.engine import EngineSettings
from gpurange.synthetic.sensors import FrameSet
from gpurange_kernels.runtime.device import CPU, Device


def run_benchmark(
    frame_sets: Iterable[FrameSet],
    settings: EngineSettings,
    devices: Sequence[Device],
    batch_sizes: Sequence[int],
    seconds: float,
    progress: Callable[[str], None] = lambda _: None,
) -> Record:
    """What `gpurange bench --json` prints: a run for each set of frames and each device.

    Each figure is measured for `seconds`, and at least three times.
    """
    record: Record = {
        "software": hardware.software(),
        "devices": {device.name: hardware.describe(device) for device in devices},
        "config": dataclasses.asdict(settings.config),
        "parts": len(settings.library.names) if settings.library else 0,
        "runs": [],
    }
    for inputs in frame_sets:
        for device in devices:
            progress(f"Timing {inputs.name} on {device.name}")
            record["runs"].append(_run(Case(inputs, settings, device), batch_sizes, seconds))
    return record


def _run(case: Case, batch_sizes: Sequence[int], seconds: float) -> Record:
    rows, cols = case.inputs.image().shape
    batch_sizes = [size for size in batch_sizes if case.batch_fits(size)] or [1]
    run: Record = {"input": case.inputs.name, "rows": rows, "cols": cols, "device": case.device.name}
    run["first_call"] = case.first_call()
    run["disagreement"] = case.disagreement(batch_sizes)
    if run["disagreement"]:
        return run | {"batches": [], "line": None}
    run["batches"] = [case.time_stages(size, seconds) for size in batch_sizes]
    run["line"] = case.time_pipeline(seconds, threads=1 if case.device is CPU else None)
    return run
