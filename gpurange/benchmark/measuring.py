"""The measurements. Each runs from the sensor's arrays on the host to results on the host, as the Pipeline does."""

import contextlib
import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gpurange.benchmark.scenes import Stream
from gpurange.benchmark.watching import KINDS, Call, calls_of, stopwatch
from gpurange.common.notices import is_compiling, log
from gpurange.report.records import Record
from gpurange.stream.engine import Engine, Recipe, Result
from gpurange.stream.pipeline import Pipeline
from gpurange_kernels.runtime.device import Device

_FEWEST_ROUNDS = 3
_MOST_LATENCIES = 10_000
_ALIKE = 0.95  # of pairs of pixels, where two libraries' k-means round differently
_POSE_TOLERANCE = 1e-3


class Job:
    """One stream's frames under one recipe, on one device."""

    def __init__(self, stream: Stream, recipe: Recipe, device: Device) -> None:
        self.stream, self.recipe, self.device = stream, recipe, device

    def batch_fits(self, frames: int) -> bool:
        return Engine(self.recipe, self.device.name, frames).fits([self.stream.image()] * frames)

    def run(self, frames: int = 1, first: int = 0) -> list[Result]:
        """As one batch."""
        images = [self.stream.image(first + index) for index in range(frames)]
        return [_checked(result) for result in Engine(self.recipe, self.device.name, frames).run(images)]

    def first_call(self) -> Record:
        """Compiling, or loading what was compiled before, for the kernels that this process has not yet used."""
        with _compilations() as compiled:
            first = _ms(self.run)
        return {"ms": max(first - _ms(self.run), 0.0), "compiled": len(compiled)}

    def disagreement(self, reference: "Job", batches: Sequence[int]) -> str | None:
        """How this job's results, in batches of each size, differ from the reference's one frame at a time."""
        count, exact = len(self.stream.frames), self.recipe.config.clustering != "kmeans"
        expected = [reference.run(1, index)[0] for index in range(count)]
        for frames in batches:
            for first in range(0, count, frames):
                for index, result in enumerate(self.run(frames, first), first):
                    if what := _difference(result, expected[index % count], exact):
                        return f"the {what} of frame {index % count} differ, in a batch of {frames}"
        return None

    def stages(self, frames: int, seconds: float) -> Record:
        """Milliseconds a frame. Whole runs and watched ones take turns, so that watching slows no total."""
        watch, totals, rounds = stopwatch(self.device), [], []
        firsts = range(0, len(self.stream.frames), frames)

        def every_frame() -> None:
            for first in firsts:
                self.run(frames, first)

        self.run(frames)
        for _ in _rounds(seconds):
            totals.append(_ms(every_frame) / (frames * len(firsts)))
            rounds.append(calls_of(every_frame, watch))
        total, stages = float(np.median(totals)), _stage_rows(rounds, len(firsts), frames)
        kinds = {kind: sum(stage["ms"] for stage in stages if stage["kind"] == kind) for kind in KINDS}
        kinds["other"] = max(total - sum(kinds.values()), 0.0)
        return {"frames": frames, "ms": total, "best_ms": min(totals), "kinds": kinds, "stages": stages}

    def line(self, seconds: float, threads: int | None = None) -> Record:
        """A Pipeline's frames a second when it is kept full, and its latency with one frame at a time."""
        recipe, (_, frames, convert) = self.recipe, self.stream
        settings: Record = {"config": recipe.config, "device": self.device.name, "threads": threads}
        with Pipeline(recipe.library, convert=convert, like=frames[0], **settings) as line:
            started = time.perf_counter()
            fed = (frame for frame, _ in zip(itertools.cycle(frames), _rounds(seconds)))
            rate = sum(bool(_checked(result)) for result in line.map(fed)) / (time.perf_counter() - started)
            waits = [
                _ms(lambda frame=frame: _checked(line.process(frame)))
                for frame, _, _ in zip(itertools.cycle(frames), _rounds(seconds), range(_MOST_LATENCIES))
            ]
        p50, p99 = np.percentile(waits, (50, 99)).tolist()
        return {"threads": line.threads, "frames_per_s": rate, "p50_ms": p50, "p99_ms": p99, "latencies": len(waits)}


def _checked(result: Result) -> Result:
    if result.error is not None:
        raise result.error
    return result


def _ms(work: Callable[..., Any]) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def _rounds(seconds: float) -> Iterator[int]:
    end = time.perf_counter() + seconds
    return itertools.takewhile(lambda done: done < _FEWEST_ROUNDS or time.perf_counter() < end, itertools.count())


def _difference(ours: Result, theirs: Result, exact: bool) -> str | None:
    assert ours.scene
    assert theirs.scene
    if not exact:
        step = math.ceil(ours.scene.labels.size / 2000)
        one, other = (result.labels.ravel()[::step] for result in (ours.scene, theirs.scene))
        return None if ((one[:, None] == one) == (other[:, None] == other)).mean() > _ALIKE else "faces"
    if not np.array_equal(ours.scene.labels, theirs.scene.labels):
        return "labels"
    mine, expected = ours.scene.face_table, theirs.scene.face_table
    if not all(np.array_equal(mine[name], expected[name], equal_nan=True) for name in mine.dtype.names or ()):
        return "faces"
    if [found.name for found in ours.detections] != [found.name for found in theirs.detections]:
        return "names"
    poses, others = ([found.pose for found in result.detections if found.pose is not None] for result in (ours, theirs))
    return None if np.allclose(poses, others, atol=_POSE_TOLERANCE) else "poses"


def _stage_rows(rounds: list[list[Call]], batches: int, frames: int) -> list[Record]:
    """The slowest first. A stage's time is the median over the rounds; `calls` are a batch's, the rest a frame's."""
    sums: dict[tuple[str, str], Any] = defaultdict(lambda: np.zeros((len(rounds), 3)))
    for number, calls in enumerate(rounds):
        for kind, name, ms, size in calls:
            sums[kind, name][number] += frames, ms, size
    rows = [
        {"kind": kind, "name": name} | dict(zip(("calls", "ms", "bytes"), np.median(table, 0).tolist(), strict=True))
        for (kind, name), table in ((key, table / (batches * frames)) for key, table in sums.items())
    ]
    return sorted(rows, key=lambda row: -row["ms"])


@contextlib.contextmanager
def _compilations() -> Iterator[list[logging.LogRecord]]:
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
