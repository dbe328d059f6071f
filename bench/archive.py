"""`gpurange.batch` on local workers. Linux, on an idle machine.

python bench/archive.py speed     640 x 480 PNG files: against a bare loop, two cores against one, a million scans
python bench/archive.py growth    10,000 and 100,000 small files: start-up, memory and resuming
"""

import concurrent.futures
import functools
import multiprocessing
import os
import re
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from common import SENSOR, SHAPE, on_cores, parser_for, show

import gpurange as gr
from gpurange.benchmark.timing import time_once
from gpurange.io.writing import encode
from gpurange.synthetic.belts import depth_frames

MILLION = 1_000_000


def write_scans(folder, frames, count):
    """`count` files, a thousand to a folder; after the first few they are hard links."""
    folder.mkdir()
    files = [folder / f"{number // 1000:04}" / f"{number:07}.png" for number in range(count)]
    for number, file in enumerate(files):
        file.parent.mkdir(exist_ok=True)
        if number % 10_000 < len(frames):  # a file system limits the links to one file
            file.write_bytes(encode(frames[number % len(frames)], ".png"))
        else:
            os.link(files[number // 10_000 * 10_000 + number % len(frames)], file)
    return files


class Progress(NamedTuple):
    seconds: float
    finished: int


def measure_batch(folder, output, cores, options):
    """In a process of its own, as the command would be. The rate runs from the first result to the last."""
    reports, worker_sizes, started = [], [0], time.perf_counter()

    def note(summary):
        if summary.finished > (reports[-1].finished if reports else summary.reused):
            reports.append(Progress(time.perf_counter() - started, summary.finished))
            if len(reports) % 10 == 1:
                worker_sizes.append(max(child.memory_info().rss for child in psutil.Process().children()))

    settings = {"camera": SENSOR.projection, "scale": SENSOR.step, "library": options.library, "device": options.device}
    workers = cores if options.device == "cpu" else None
    with on_cores(cores):
        summary, ms = time_once(lambda: gr.batch(folder, output, workers=workers, progress=note, **settings))
    assert (summary.errors, summary.finished) == (0, summary.inputs), summary
    figures = {"seconds": ms / 1000, "worker": max(worker_sizes) / 1e6}
    if reports:
        first, last = reports[0], reports[-1]
        figures |= {"start": first.seconds, "rate": (last.finished - first.finished) / (last.seconds - first.seconds)}
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]  # getrusage would count the parent's
    return figures | {"memory": int(peak) * 1024 / 1e6}


def bare_loop(files, options):
    """Seconds a scan to read, and to do the rest."""
    library = options.library and gr.Library.load(options.library)
    gr.Pipeline(library, device=options.device).close()  # loads the kernels, as a worker does

    def compute(image):
        scene = gr.segment(image, device=options.device)
        if library:
            gr.recognize(scene, library)

    reading = computing = 0.0
    for file in files:
        image, reading_ms = time_once(functools.partial(gr.read, file, SENSOR.projection, scale=SENSOR.step))
        _, computing_ms = time_once(functools.partial(compute, image))
        reading += reading_ms / 1000
        computing += computing_ms / 1000
    return reading / len(files), computing / len(files)


def in_new_processes(function, *arguments, copies=1):
    """What a function returns in each of so many new processes."""
    with concurrent.futures.ProcessPoolExecutor(copies, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(function, *arguments) for _ in range(copies)]
        return [future.result() for future in futures]


def speed(scratch, options):
    count, frames = options.files or 1500, depth_frames(SHAPE).frames
    gr.segment(SENSOR.image(frames[0]))
    files = write_scans(scratch / "one", frames, count)
    write_scans(scratch / "two", frames, 2 * count)
    with on_cores(1):
        [(reading, computing)] = in_new_processes(bare_loop, files[: count // 2], options)
    with on_cores(2):
        side_by_side = sum(
            1 / sum(costs) for costs in in_new_processes(bare_loop, files[: count // 2], options, copies=2)
        )
    [one] = in_new_processes(measure_batch, scratch / "one", scratch / "out1", 1, options)
    [two] = in_new_processes(measure_batch, scratch / "two", scratch / "out2", 2, options)
    bare = 1 / (reading + computing)
    show("a bare loop, one core", bare, "scans/s")
    show("two bare loops, two cores: what this machine allows", side_by_side, "scans/s")
    for name, cores, figures in (("one core", 1, one), ("two cores", 2, two)):
        show(f"batch, {name}, once started", figures["rate"], "scans/s")
        show("  of the bare loop on each core", 100 * figures["rate"] / (cores * bare), "%")
        show("  until the first result", figures["start"], "s")
        show(f"  with start and end, over {cores * count:,} files", cores * count / figures["seconds"], "scans/s")
    show("two cores over one", two["rate"] / one["rate"])
    size = sum(file.stat().st_size for file in files) / count
    stored = sum(file.stat().st_size for file in (scratch / "out2").rglob("*.parquet")) / (2 * count)
    show("R: reading and decoding a scan", 1e3 * reading, "ms")
    show("C: computing a scan", 1e3 * computing, "ms")
    show("B: a file", size / 1e3, "kB")
    show("S: a scan's rows (ten scans repeat, so this is low)", stored / 1e3, "kB")
    show("a million scans at batch's rate", MILLION * 2 / two["rate"] / 3600, "core hours")
    show("storage must deliver, for each core", size * two["rate"] / 2 / 1e6, "MB/s")
    show("cores that 1 Gbit/s can feed", 125e6 / (size * two["rate"] / 2))
    show("the most that a core can decode for a GPU", 1 / reading, "scans/s")


def growth(scratch, options):
    most, small = options.files or 100_000, [frame[230:246, 100:116] for frame in depth_frames(SHAPE).frames]
    runs = []
    for count in (most // 10, most):
        write_scans(scratch / f"in{count}", small, count)
        [first], [again] = (
            in_new_processes(measure_batch, scratch / f"in{count}", scratch / f"out{count}", 2, options) for _ in "12"
        )
        runs.append(
            {
                ("until the first result", "s"): first["start"],
                ("the whole run", "s"): first["seconds"],
                ("peak memory of the run's process", "MB"): first["memory"],
                ("peak memory of a worker", "MB"): first["worker"],
                ("resuming, with all done", "s"): again["seconds"],
                ("peak memory of resuming", "MB"): again["memory"],
            }
        )
    for name, unit in runs[0]:
        few, many = (run[name, unit] for run in runs)
        show(f"{name}, {most // 10:,} files", few, unit)
        show(f"  {most:,} files", many, unit)
        show("  ratio, for ten times the files", many / few)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("what", choices=["speed", "growth"])
    parser.add_argument("--files", type=int, help="for each core in speed (1,500); the most in growth (100,000)")
    parser.add_argument("--library", help="also recognise, with this library")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (speed if options.what == "speed" else growth)(Path(scratch), options)


if __name__ == "__main__":
    main()
