"""The Pipeline, from uint16 arrays at 640 x 480 to results. Linux, on an idle machine.

python bench/line.py speed     two cores against one, and the latency at a camera's pace
python bench/line.py memory    over 20,000 frames, and 100,000 small ones of varying size
"""

import contextlib
import functools
import itertools
import multiprocessing
import time

import numpy as np
import psutil
from common import SENSOR, SHAPE, on_cores, parser_for, show

import gpurange as gr
from gpurange.benchmark.timing import throughput, time_in_turns
from gpurange.stream.engine import checked
from gpurange.synthetic.belts import depth_frames
from gpurange.synthetic.parts import stepped_parts


def repeated(frames, count):
    return itertools.islice(itertools.cycle(frames), count)


def paced(frames, per_second):
    started = time.perf_counter()
    for number, frame in enumerate(frames):
        time.sleep(max(started + number / per_second - time.perf_counter(), 0))
        yield frame


def plain_loop(frames, count, options):
    for frame in repeated(frames, count):
        scene = gr.segment(SENSOR.image(frame), device=options.device)
        if options.library:
            gr.recognize(scene, options.library, device=options.device)


def loop_when_told(turns, *arguments):
    """What a program of its own does. Two of them share nothing, so they show what two cores can give at most."""
    plain_loop(*arguments)
    while True:
        turns.wait()
        plain_loop(*arguments)
        turns.wait()


def speed(frames, options, pipeline):
    count = options.frames or (100 if options.library else 600)
    context = multiprocessing.get_context("spawn")
    turns = context.Barrier(3)
    with on_cores(2):
        for _ in range(2):
            context.Process(target=loop_when_told, args=(turns, frames, count, options), daemon=True).start()

    def one_loop():
        with on_cores(1):
            plain_loop(frames, count, options)

    def two_programs():
        turns.wait()
        turns.wait()

    def feed(line, cores):
        with on_cores(cores):
            for result in line.map(repeated(frames, cores * count)):
                checked(result)

    two_programs()  # they have started once this returns
    jobs = {("loops", 1): one_loop, ("loops", 2): two_programs}
    with contextlib.ExitStack() as lines:
        for workers, cores in (("threads", 1), ("threads", 2), ("processes", 2)):
            with on_cores(cores):
                jobs[workers, cores] = functools.partial(feed, lines.enter_context(pipeline(**{workers: cores})), cores)
        timings = time_in_turns(jobs, min_rounds=options.rounds, warm_up=False)
    loop, loops, one, two, processes = (1000 * cores * count / timings[kind, cores].median for kind, cores in jobs)
    show("a plain loop, one core", loop, "frames/s")
    show("two programs with a plain loop each, two cores", loops, "frames/s")
    show("  over one core", loops / loop)
    show("Pipeline, one core", one, "frames/s")
    show("Pipeline, two threads on two cores", two, "frames/s")
    show("  over one core", two / one)
    show("Pipeline, two processes on two cores", processes, "frames/s")
    show("  over one core", processes / one)
    with on_cores(2), pipeline(threads=2) as line:
        throughput(map(checked, line.map(paced(repeated(frames, 2 * count), two / 2))))
        latency = line.latency()
    show(f"median latency at half of that rate, {latency.frames} frames", latency.p50, "ms")
    show("p99 latency", latency.p99, "ms")
    show("p99 over the median", latency.p99 / latency.p50)


def memory(frames, options, pipeline):
    random = np.random.default_rng(0)
    corners = (random.integers((180, 60, 8, 8), (240, 500, 96, 96)) for _ in range(options.varying))
    small = (frames[0][top : top + rows, left : left + cols] for top, left, rows, cols in corners)
    count = options.frames or 20_000
    for name, stream, total in (
        ("varying size", small, options.varying),
        ("640 x 480", repeated(frames, count), count),
    ):
        with pipeline() as line:
            sizes = []
            for result in line.map(stream):
                if checked(result).id % max(total // 200, 1) == 0:
                    sizes.append(megabytes(line))
        tenth = len(sizes) // 10
        early, late = np.median(sizes[tenth : 2 * tenth], axis=0), np.median(sizes[-tenth:], axis=0)
        for place, before, after in zip(("host", "GPU"), early, late, strict=False):
            show(f"{total:,} frames of {name}: {place}, second tenth", before, "MB")
            show("  last tenth", after, "MB")
            show("  growth", 100 * (after / before - 1), "%")


def megabytes(line):
    sizes = [psutil.Process().memory_info().rss]
    if line.device != "cpu":
        import cupy

        with cupy.cuda.Device(int(line.device.partition(":")[2])):
            sizes.append(cupy.get_default_memory_pool().total_bytes())
    return np.array(sizes) / 1e6


def main():
    parser = parser_for(__doc__)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--frames", type=int, help="a core and a round for speed; in all for memory")
    parser.add_argument("--varying", type=int, default=100_000, help="frames of varying size, for memory")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--library", type=gr.Library.load, help="also recognise, with this library")
    parser.add_argument("--recognize", action="store_true", help="also recognise, with the frames' ten parts taught")
    parser.add_argument("--device", default="cpu")
    options, frames = parser.parse_args(), depth_frames(SHAPE).frames
    if options.recognize:
        options.library = gr.teach(stepped_parts(), like=SENSOR.image(frames[0]), device=options.device)

    def pipeline(**more):
        return gr.Pipeline(options.library, device=options.device, convert=SENSOR.image, like=frames[0], **more)

    (speed if options.what == "speed" else memory)(frames, options, pipeline)


if __name__ == "__main__":
    main()
