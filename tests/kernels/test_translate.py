"""A kernel gives the same bits on both targets, or is refused. Planted faults show that the harness notices."""

import runpy
import textwrap

import language_cases as cases
import numpy as np
import pytest
from harness import host, nvrtc
from harness.parity import Checked, in_parallel

from gpurange_kernels.runtime.cuda_device import signature_of
from gpurange_kernels.runtime.targets.launch_grid import geometry, loop_extents
from gpurange_kernels.runtime.targets.source import Unsupported
from gpurange_kernels.runtime.targets.translate import translate


def _examples():
    rng = np.random.default_rng(0)
    a, b = np.int32([[7, -7, 7, -7, 0, 6, 300, 100_000], [2, 2, -2, -2, 3, -3, 300, 100_000]])
    special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5]
    x, y = np.float32([*((p, q) for p in special for q in special), *rng.normal(0, 9, (99, 2))]).T.copy()
    values = rng.integers(-999, 999, (3, 9, 40), np.int32)
    arrays = [a > 0, a.astype(np.int16), b.astype(np.uint16), a.astype(np.uint32)]
    scalars = [np.True_, np.uint8(200), np.int64(2**40), np.float64(2.1)]
    return {
        cases.integers: [a, b, np.zeros((8, 14), np.int64)],
        cases.floats: [x, y, np.zeros((len(x), 11), np.float32), np.zeros((len(x), 4))],
        cases.control: [a, b, np.zeros((8, 9), np.int32)],
        cases.atomics: [values, np.zeros((6, 3), np.int32), np.zeros((5, 3), np.int64), np.zeros(3, np.int32)],
        cases.cooperation: [rng.random((5, 300), np.float32), np.zeros((5, 300), np.float32)],
        cases.warp_reductions: [values[0], np.zeros((9, 3), np.int64)],
        cases.wide_reductions: [rng.integers(-999, 999, (2, 1500), np.int32), np.zeros((2, 3), np.int64)],
        cases.conversions: [*arrays, *scalars, np.zeros(8)],
    }


def _run(cupy, kernel, arguments):
    device = Checked(cupy)
    arguments = [a if isinstance(a, np.generic) else device.upload(a) for a in arguments]
    device.run(kernel, *arguments)
    return device.download(arguments[-1])


@pytest.mark.parametrize("kernel", _examples())
def test_targets_agree(cupy, kernel):
    assert _run(cupy, kernel, _examples()[kernel]).any()


@pytest.mark.parametrize("types", ["? u1", "u1 u1", "i2 u4", "u4 u4", "u8 i4", "i8 u8"])
def test_integers_of_different_types_agree(cupy, types):
    values = np.array([0, 1, 7, 200, -1, -7, 30_000])
    a, b = ((values if name[0] == "i" else abs(values)).astype(name) for name in types.split())
    assert _run(cupy, cases.mixed_integers, [a, b, np.zeros((11, 7, 7), np.int64)]).any()


@pytest.mark.parametrize(("kernel", "threads"), [(cases.warp_reductions, 32), (cases.wide_reductions, 512)])
def test_a_block_of_the_chosen_size_reduces_its_row(cupy, kernel, threads):
    rows, _ = arguments = _examples()[kernel]
    assert geometry(kernel, loop_extents(kernel)(*arguments)) == ((len(rows), 1, 1), (threads, 1, 1))
    expected = [rows.sum(axis=1, dtype=np.int64) << 32, rows.min(axis=1), rows.max(axis=1)]
    assert np.array_equal(_run(cupy, kernel, arguments).T, expected)


def test_nvrtc_takes_the_whole_language():
    nvrtc.require()
    sources = [translate(kernel, signature_of(arguments)) for kernel, arguments in _examples().items()]
    for build in in_parallel(lambda source: nvrtc.compile_for(source, "sm_80"), sources):
        assert "fma." not in build.ptx
        assert ".approx" not in build.ptx


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 1, 700), (3, 700, 1), (700, 1, 1), (2, 9, 33), (0, 4, 4), (2, 0, 4), (1, 530_000, 17)]
)
def test_every_cell_is_visited_once(cupy, shape):
    assert (_run(cupy, cases.visit, [np.zeros(shape, np.uint8)]) == 1).all()


@pytest.mark.parametrize("shape", [(1, 1, 10**6), (4, 10**6, 1), (8, 480, 640), (10**5, 4, 4), (10**7, 1, 1)])
def test_few_threads_idle(shape):
    grid, block = geometry(cases.visit, shape)
    assert np.prod(block) >= 64
    assert np.prod(grid) * np.prod(block) < 1.01 * np.prod(shape)
    assert max(grid[1:]) <= 65535


def _kernel(tmp_path, body, loop="for _, _, t in cells(1, 1, 8)", before="pass", helpers=""):
    path = tmp_path / "case.py"
    path.write_text(
        f"from gpurange_kernels.runtime.language import *\n{helpers}\n"
        f"def kernel(a, out):\n    {before}\n    {loop}:\n{textwrap.indent(body, ' ' * 8)}\n"
    )
    return runpy.run_path(str(path))["kernel"]


def _arguments():
    return [np.int32([7, -7, 0, 6, 100_000, 1, 2, 3]), np.zeros(8, np.int64)]


BLOCKS = {"loop": "for b in blocks(1)"}
UNSUPPORTED = [
    ("out[t] = a[t] ** 2", {}, "subset"),
    ("out[t] = int(a[t])", {}, "subset"),
    ("out[t] = a[1:][0]", {}, "subset"),
    ("out[t] = i32(math.sin(1.0))", {}, "subset"),
    ("out[t] = 0 < atomic_add(a[0], 1) < 3", {}, "subset"),
    ("out[t] = i32(HALVES[0])", {"helpers": "HALVES = (0.5, 1.5)"}, "holds integers"),
    ("if t:\n    s = 1\nelse:\n    s = 2\nout[t] = s", {}, "outside the block"),
    ("for t in range(3):\n    pass", {}, "already in use"),
    ("total += 1", {"before": "total = 0"}, "share no variables"),
    ("pass", {"before": "out[0] = 1"}, "only sets variables"),
    ("break", {}, "left early"),
    ("return", {}, "left early"),
    ("pass", {"loop": "for t in range(8)"}, "ends with its one loop"),
    ("for u in blocks(2):\n    pass", {}, "loops are over"),
    ("wait()", {"helpers": "def wait():\n    barrier()"}, "`barrier` cannot be inside `cells`"),
    ("for t in lanes(8):\n    barrier()", BLOCKS, "`barrier` cannot be inside `lanes`"),
    ("out[t] = block_sum(t)", {}, "`barrier` cannot be inside `cells`"),
    ("pass", {"loop": "for b in blocks(1, 48)"}, "multiple of 32"),
    ("pass", {"loop": "for b in blocks(1, a.shape[0])"}, "must be a constant"),
    ("out[t] = again(t)", {"helpers": "def again(n):\n    return again(n)"}, "call itself"),
    ("out[t] = more(t)", {"helpers": "def more(n, by=1):\n    return n + by"}, "no defaults"),
]


@pytest.mark.parametrize(("body", "rest", "why"), UNSUPPORTED)
def test_the_translator_refuses(tmp_path, body, rest, why):
    with pytest.raises(Unsupported, match=why) as refusal:
        translate(_kernel(tmp_path, body, **rest), signature_of(_arguments()))
    assert refusal.value.filename.endswith("case.py")


def test_extents_come_from_the_host(tmp_path):
    before = "first, half = 1, out.shape[0] // 2; limit = a[0]"
    assert loop_extents(_kernel(tmp_path, "pass", "for b in blocks(half - first)", before))(*_arguments()) == (3,)
    (other := tmp_path / "other").mkdir()
    with pytest.raises(Unsupported, match="shapes and scalars"):
        loop_extents(_kernel(other, "pass", "for b in blocks(limit)", before))


ILL_TYPED = {
    "out[t] = i32(2 * f32(t))": "an integer meets a float32",
    "out[t] = i32(min(f32(t), 1))": "one choice is an integer",
    "out[t] = i32(a[t] / 2)": "/ on integers",
    "out[t] = i32(f32(t) // 2.0)": "// takes integers",
    "out[t] = i32(sqrt(t))": "sqrt takes a float",
    "out[t] = a[t] or 1": "take booleans",
    "out[t] = -u8(t)": "minus on an unsigned",
    "s = 0; s += i64(t)": "keeps its first type",
    "s = 0.0; s += f64(t)": "keeps its first type",
    "s = f64(0); s = 1.0": "keeps its first type",
    "s = 0.0; s = t": "keeps its first type",
    "s = 0, 0; s = 0, 0.5": "keeps its first type",
    "p, q = 1, 2, 3": "wrong number of values",
    "out[t] = made()[0][0]": "cannot return an array",
    "out[t] = (1, 0.5)[t]": "tuple of one type",
    "out[t, 0] = 1": "one index an axis",
    "atomic_add(out[0], 0.5)": "atomics take integers",
}


@pytest.mark.parametrize("body", ILL_TYPED)
def test_nvrtc_refuses(tmp_path, body):
    nvrtc.require()
    kernel = _kernel(tmp_path, body, helpers="def made():\n    return local(1, i32), 0")
    with pytest.raises(nvrtc.NvrtcError, match=ILL_TYPED[body]):
        nvrtc.compile_for(translate(kernel, signature_of(_arguments())), "sm_80")


def test_helpers_may_share_a_name(cupy, tmp_path):
    helpers = "from language_cases import _ordered as theirs\ndef _ordered(x):\n    return theirs(x, 2)[0][1]"
    kernel = _kernel(tmp_path, "out[t] = _ordered(t)", helpers=helpers)
    assert _run(cupy, kernel, _arguments()).tolist() == [2, 2, 2, 3, 4, 5, 6, 7]


STAGED = "s = scratch(8, i32)\nfor t in lanes(8):\n    s[t] = a[t]\n{}\nfor t in lanes(8):\n    out[t] = s[7 - t]"
FAULTS = [
    ("out[t] = a[t] * a[t]", {}, "signed integer overflow"),
    ("out[t] = 1 << t + 24", {}, "overflow in <<"),
    ("out[t] = 1 // a[t]", {}, "division by zero"),
    ("out[t] = a[t - 1]", {}, "out of bounds"),
    ("out[0] += a[t]", {}, "data race"),
    ("out[t] = i32(f32(a[t]) * 1e30)", {}, "differ"),
    ("out[t] = f32(t) * 1e-30 * 1e-10 > 0.0", {}, "differ"),
    ("for t in lanes(1):\n    out[0] = b", {"loop": "for b in blocks(2)"}, "data race"),
    ("atomic_add(out[0], 1)", BLOCKS, "differ"),
    (STAGED.format("pass"), BLOCKS, "data race"),
    (
        "for t in lanes(8):\n    a[t] = t\ns = scratch(1, i32)\nfor t in lanes(8):\n    out[t] = a[7 - t]",
        BLOCKS,
        "race",
    ),
    ("mine = 0\nfor t in lanes(1):\n    mine = 1\nif mine:\n    barrier()", BLOCKS, "divergent barrier"),
    ("s = scratch(1, i32)\nfor t in lanes(8):\n    out[t] = a[s[0]]", BLOCKS, "out of bounds"),
]


@pytest.mark.parametrize(("body", "rest", "why"), FAULTS)
def test_a_planted_fault_is_caught(standin_cupy, tmp_path, body, rest, why):
    host.require(sanitizers=True)
    with pytest.raises((host.HostError, AssertionError), match=why):
        _run(standin_cupy, _kernel(tmp_path, body, **rest), _arguments())


def test_the_missing_barrier_was_the_fault(cupy, tmp_path):
    kernel = _kernel(tmp_path, STAGED.format("barrier()"), **BLOCKS)
    assert _run(cupy, kernel, _arguments()).tolist() == _arguments()[0][::-1].tolist()
