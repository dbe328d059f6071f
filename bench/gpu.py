"""Every GPU test and measurement in one run, which is planned to take under eight minutes.

It needs only NumPy, SciPy, Numba, CuPy, lazy_loader and pytest.

make gpu-bench                          runs `measure`, and writes build/gpu.json
python bench/gpu.py table FILE.json     prints the performance page's tables
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / folder) for folder in (".", "data", "kernels", "tests/kernels")]  # nothing need be installed

from common import parser_for  # noqa: E402

import gpurange as gr  # noqa: E402
from gpurange.benchmark.measurements import Case  # noqa: E402
from gpurange.benchmark.suite import run_benchmark  # noqa: E402
from gpurange.benchmark.tables import Table, stage_table, summary_tables, three_digits  # noqa: E402
from gpurange.common.devices import resolve_device  # noqa: E402
from gpurange.io.writing import write_files  # noqa: E402
from gpurange.report.records import to_json  # noqa: E402
from gpurange.stream.engine import EngineSettings  # noqa: E402
from gpurange.synthetic import belts  # noqa: E402
from gpurange.synthetic.parts import stepped_parts  # noqa: E402
from gpurange_kernels.runtime.device import CPU  # noqa: E402
from gpurange_kernels.runtime.second_core import cores  # noqa: E402

JOBS = ("segmenting", "recognising", "inspecting", "large")
SANITIZERS = ("memcheck", "racecheck")
FAULT = 86  # the exit status by which the sanitizer tells its findings from the program's failure


class Plan(NamedTuple):
    small: tuple = (480, 640)
    large: tuple = (2048, 2448)
    frames: int | None = None
    batch: int = 16
    parts: int = 10
    seconds: float = 1.0
    """For each figure. A Pipeline's processes get three times as long, since their queue takes a while to fill."""
    processes: int | None = cores()
    checks_end: float = 280.0
    """Seconds from the start, after which the tests and the sanitizers are stopped: timing needs an idle GPU."""
    end: float = 450.0
    """No measurement starts later."""


class Check:
    """A command that runs beside the compiling."""

    def __init__(self, command, log):
        self.log, environment = log, os.environ | {"OMP_NUM_THREADS": "1"}
        with log.open("w") as file:
            streams = {"stdout": file, "stderr": subprocess.STDOUT}
            self.process = subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True, **streams)

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def outcome(self, deadline):
        try:
            status = self.process.wait(max(deadline - time.monotonic(), 0))
            verdict = {0: "passed", FAULT: "faults found"}.get(status, "failed")
        except subprocess.TimeoutExpired:
            self.stop()
            verdict = "stopped unfinished"
        return {"verdict": verdict, "output": self.log.read_text(errors="replace")[-6000:]}


def check_commands(folder):
    commands = {"tests": ["make", "gpu-check", f"PYTHON={sys.executable}", f"ARGS=--junitxml={folder}/tests.xml"]}
    places = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_PATH', '/usr/local/cuda')}/bin"]
    if sanitizer := shutil.which("compute-sanitizer", path=os.pathsep.join(places)):
        # CuPy probes the driver with calls that may fail; those are not our kernels' faults.
        options = ["--report-api-errors", "no", "--error-exitcode", str(FAULT)]
        for tool in SANITIZERS:
            commands[tool] = [sanitizer, "--tool", tool, *options, sys.executable, __file__, "workloads"]
    return commands


def run_workloads():
    """Launch every kernel, with each array an allocation of its own: a pool would hide an overrun."""
    from workloads import WORKLOADS

    resolve_device("cuda").xp.cuda.set_allocator(None)
    for name, workload in (WORKLOADS | {"belt": inspect_a_belt}).items():
        if "kmeans" not in name:  # those launch the kernels of "hoffman", and cuML's
            try:
                workload("cuda")
                print(f"{name}: ran", flush=True)
            except ModuleNotFoundError as error:
                print(f"{name}: left out, for want of {error.name}", flush=True)


def inspect_a_belt(device):
    """The kernels of recognition and inspection, without the mesh libraries that their workloads need."""
    image, part = belts.depth_frames((240, 320), 1).image(), next(iter(stepped_parts().items()))
    gr.inspect(image, gr.teach(dict([part]), like=image, device="cpu"), device=device)


def outcomes_in(report):
    """From pytest's JUnit file."""
    verdicts = {"failure": "failed", "error": "failed", "skipped": "skipped"}
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
    return {case.get("name"): next((verdicts[c.tag] for c in case if c.tag in verdicts), "passed") for case in cases}


class RunLog:
    """The record is written after each step, and a step that fails does not stop the next."""

    def __init__(self, output):
        self.output, self.started, self.record = output, time.monotonic(), {"checks": {}, "errors": {}}

    @property
    def elapsed(self):
        return time.monotonic() - self.started

    def require_time(self, end):
        if self.elapsed > end:
            raise TimeoutError("no time was left")

    @contextlib.contextmanager
    def step(self, name):
        print(f"{self.elapsed:4.0f} s  {name}", file=sys.stderr, flush=True)
        try:
            yield
        except Exception:
            self.record["errors"][name] = traceback.format_exc()
            traceback.print_exc()
        self.record["seconds"] = self.elapsed
        write_files({self.output: to_json(self.record).encode()})


def measure(output, plan):
    gpu, run_log, jobs = resolve_device("cuda"), RunLog(output), {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as running:
        checks = {}
        for name, command in check_commands(scratch).items():
            checks[name] = Check(command, Path(scratch, f"{name}.log"))
            running.callback(checks[name].stop)
        prepare(run_log, plan, gpu, jobs)
        with run_log.step("waiting for the tests and the sanitizers"):
            for name, check in checks.items():
                run_log.record["checks"][name] = check.outcome(run_log.started + plan.checks_end)
            run_log.record["tests"] = outcomes_in(Path(scratch, "tests.xml"))
    for name, (inputs, settings, batches) in jobs.items():
        with run_log.step(f"timing: {name}"):
            run_log.require_time(plan.end)
            run_log.record[name] = run_benchmark([inputs], settings, [CPU, gpu], batches, plan.seconds)
    for name, (inputs, settings, batches) in jobs.items():
        if plan.processes and len(batches) > 1 and runs_of(run_log.record, name):
            with run_log.step(f"timing in processes: {name}"):
                for run, device in zip(run_log.record[name]["runs"], (CPU, gpu), strict=True):
                    run_log.require_time(plan.end)
                    case = Case(inputs, settings, device)
                    run["processes"] = case.time_pipeline(3 * plan.seconds, processes=plan.processes)
    return run_log.record


def prepare(run_log, plan, gpu, jobs):
    """Make the frames, teach the parts and compile, adding to `jobs` what is then ready to be timed."""

    def add(name, inputs, settings, batches):
        compiled = {device.name: Case(inputs, settings, device).first_call() for device in (CPU, gpu)}
        run_log.record.setdefault("compiling", {})[name] = compiled
        jobs[name] = inputs, settings, batches

    with run_log.step("compiling: segmenting"):
        small = belts.depth_frames(plan.small, plan.frames)
        add("segmenting", small, EngineSettings(gr.Config()), [1, plan.batch])
        add("large", belts.depth_frames(plan.large, plan.frames), EngineSettings(gr.Config()), [1])
    if plan.parts:
        with run_log.step("teaching and compiling: recognising and inspecting"):
            library = gr.teach(dict(list(stepped_parts().items())[: plan.parts]), like=small.image(), device="cpu")
            found = [gr.recognize(small.convert(frame), library, device="cpu") for frame in small.frames]
            named = sum(detection.name is not None for frame in found for detection in frame)
            run_log.record["named"] = f"{named} of {belts.PARTS_IN_VIEW * len(found)}"
            add("recognising", small, EngineSettings(gr.Config(), library), [1, plan.batch])
            add("inspecting", small, EngineSettings(gr.Config(), library, inspect=True), [1, plan.batch])


class Runs(NamedTuple):
    """The two runs of one measurement."""

    cpu: dict
    gpu: dict


def runs_of(record, name):
    """None unless both ran and agreed."""
    found = record.get(name, {}).get("runs", [])
    return Runs._make(found) if len(found) == 2 and not any(run["disagreement"] for run in found) else None


def check_rows(record):
    """(what, result, whether it passed). The last is None for a check that did not run."""
    every = [run for name in JOBS for run in record.get(name, {}).get("runs", [])]
    differences = "; ".join(f"{run['input']}: {run['disagreement']}" for run in every if run["disagreement"])
    same = not differences if every else None
    yield "results against the CPU's", differences or ("identical" if same else "not measured"), same
    for name in ("tests", *SANITIZERS):
        verdict = record["checks"].get(name, {}).get("verdict", "not run")
        passed = None if verdict in ("not run", "stopped unfinished") else verdict == "passed"
        yield "the GPU tests" if name == "tests" else f"compute-sanitizer's {name}", verdict, passed
    cuml = record.get("tests", {}).get("test_cuml_finds_the_same_faces", "not run")
    yield "cuML's k-means finds the CPU's faces", cuml, {"passed": True, "failed": False}.get(cuml)


def pipeline_table(record):
    rows = []
    for name in JOBS:
        runs = runs_of(record, name)
        if runs is None:
            rows.append((name, *["not measured"] * 7))
            continue
        rates = [run.get(kind, {}).get("frames_per_s") for kind in ("line", "processes") for run in runs]
        latencies = runs.cpu["line"]["p50_ms"], runs.gpu["line"]["p50_ms"], runs.gpu["line"]["p99_ms"]
        cells = ("" if value is None else three_digits(value) for value in (*rates, *latencies))
        rows.append((f"{name}, {runs.cpu['input']}", *cells))
    headings = ">one core", ">GPU, threads", ">CPU, processes", ">GPU, processes", ">CPU p50", ">GPU p50", ">GPU p99"
    title = "A Pipeline, from uint16 arrays to results on the host: frames a second, and a lone frame's milliseconds"
    return Table(f"{title}. Parts named: {record.get('named', 'none')}", ("", *headings), rows)


def markdown(record):
    """The performance page's tables, from the JSON file's content."""
    tables = [Table("Checks", ("", "result"), [row[:2] for row in check_rows(record)]), pipeline_table(record)]
    if timed := record.get("segmenting"):
        tables.insert(0, next(summary_tables(timed)))
    tables += [stage_table(record[name], runs.gpu, 15) for name in JOBS if (runs := runs_of(record, name))]
    return "\n".join(table.markdown() for table in tables)


def is_sound(record):
    """Whether all that ran was right."""
    return not record["errors"] and all(passed is not False for _, _, passed in check_rows(record))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("what", choices=["measure", "table", "workloads"])
    parser.add_argument("file", type=Path, nargs="?", default=ROOT / "build" / "gpu.json")
    options = parser.parse_args()
    try:
        if options.what == "workloads":
            return run_workloads()
        record = measure(options.file, Plan()) if options.what == "measure" else json.loads(options.file.read_bytes())
    except (gr.Error, OSError) as error:
        return f"error: {error}"
    print(markdown(record))
    return int(not is_sound(record))


if __name__ == "__main__":
    sys.exit(main())
