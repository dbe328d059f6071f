"""The measurements. Each runs from the sensor's arrays on the host to results on the host, as the Pipeline does."""

import contextlib
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpurange.benchmark.agreement import first_difference
from gpurange.benchmark.profiling import KINDS, Call, profile, timer_for
from gpurange.benchmark.timing import rounds, throughput, time_alone, time_in_turns, time_once
from gpurange.common.notices import is_compiling, log
from gpurange.report.records import Record
from gpurange.stream.engine import Engine, EngineSettings, Result, checked
from gpurange.stream.pipeline import Pipeline
from gpurange.synthetic.sensors import FrameSet
from gpurange_kernels.runtime.device import CPU, Device


@dataclass(frozen=True)
class Case:
    """One thing to measure: a set of frames, what is done to them, and on which device."""

    inputs: FrameSet
    settings: EngineSettings
    device: Device

    def batch_fits(self, batch_size: int) -> bool:
        return Engine(self.settings, self.device.name, batch_size).fits([self.inputs.image()] * batch_size)

    def run_batch(self, batch_size: int = 1, first_frame: int = 0) -> list[Result]:
        images = [self.inputs.image(first_frame + index) for index in range(batch_size)]
        return [checked(result) for result in Engine(self.settings, self.device.name, batch_size).run(images)]

    def first_call(self) -> Record:
        """What it costs to compile, or to load from the cache, the kernels that this process has not yet used."""
        with _compilations() as compiled:
            _, first_ms = time_once(self.run_batch)
        _, second_ms = time_once(self.run_batch)
        return {"ms": max(first_ms - second_ms, 0.0), "compiled": len(compiled)}

    def disagreement(self, batch_sizes: Sequence[int]) -> str | None:
        """How the results, in batches of each size, differ from the CPU's for one frame at a time."""
        count, exact = len(self.inputs.frames), self.settings.config.clustering != "kmeans"
        on_cpu = replace(self, device=CPU)
        expected = [on_cpu.run_batch(1, index)[0] for index in range(count)]
        for batch_size in batch_sizes:
            for first_frame in range(0, count, batch_size):
                for index, result in enumerate(self.run_batch(batch_size, first_frame), first_frame):
                    if what := first_difference(result, expected[index % count], exact=exact):
                        return f"the {what} of frame {index % count} differ, in a batch of {batch_size}"
        return None

    def time_stages(self, batch_size: int, seconds: float) -> Record:
        """Milliseconds a frame, in all and by stage. Totals come from runs of their own, which no profiling slows."""
        first_frames = range(0, len(self.inputs.frames), batch_size)
        frame_count, timer, profiles = batch_size * len(first_frames), timer_for(self.device), []

        def run_all() -> None:
            for first_frame in first_frames:
                self.run_batch(batch_size, first_frame)

        self.run_batch(batch_size)
        jobs = {"plain": run_all, "profiled": lambda: profiles.append(profile(run_all, timer))}
        plain = time_in_turns(jobs, seconds=seconds, warm_up=False)["plain"]
        ms, best_ms = plain.median / frame_count, plain.best / frame_count
        stages = _stage_rows(profiles, len(first_frames), frame_count)
        kinds = {kind: sum(stage["ms"] for stage in stages if stage["kind"] == kind) for kind in KINDS}
        kinds["other"] = max(ms - sum(kinds.values()), 0.0)
        return {"frames": batch_size, "ms": ms, "best_ms": best_ms, "kinds": kinds, "stages": stages}

    def time_pipeline(self, seconds: float, threads: int | None = None, processes: int | None = None) -> Record:
        """A Pipeline's frames a second when it is kept full, and its latency with one frame at a time."""
        frames = itertools.cycle(self.inputs.frames)
        with Pipeline(
            self.settings.library,
            config=self.settings.config,
            device=self.device.name,
            inspect=self.settings.inspect,
            convert=self.inputs.convert,
            like=self.inputs.frames[0],
            threads=threads,
            processes=processes,
        ) as pipeline:
            rate = throughput(map(checked, pipeline.map(next(frames) for _ in rounds(seconds))))
            latency = time_alone(lambda: checked(pipeline.process(next(frames))), seconds=seconds, warm_up=False)
        return {
            "threads": pipeline.threads,
            "frames_per_s": rate,
            "p50_ms": latency.median,
            "p99_ms": latency.percentile(99),
            "latencies": len(latency.ms),
        }


def _stage_rows(profiles: list[list[Call]], batch_count: int, frame_count: int) -> list[Record]:
    """A row a stage, the slowest first: its calls a batch, and its time and bytes a frame, as medians of the rounds."""
    totals: dict[tuple[str, str], list[Counter[str]]] = defaultdict(lambda: [Counter() for _ in profiles])
    for round_number, calls in enumerate(profiles):
        for call in calls:
            totals[call.kind, call.name][round_number].update({"calls": 1, "ms": call.ms, "bytes": call.size})
    rows: list[Record] = []
    for (kind, name), by_round in totals.items():
        row: Record = {"kind": kind, "name": name}
        for quantity, divisor in (("calls", batch_count), ("ms", frame_count), ("bytes", frame_count)):
            row[quantity] = float(np.median([total[quantity] for total in by_round])) / divisor
        rows.append(row)
    return sorted(rows, key=lambda row: -row["ms"])


@contextlib.contextmanager
def _compilations() -> Iterator[list[logging.LogRecord]]:
    """The log's notices of the kernels that are compiled meanwhile."""
    seen = []

    def note(record: logging.LogRecord) -> bool:
        if is_compiling(record):
            seen.append(record)
        return True

    log.addFilter(note)
    try:
        yield seen
    finally:
        log.removeFilter(note)
