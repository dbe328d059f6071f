"""Named records give what the offsets that they stand for give: in kernels, in host stages and in NumPy."""

import runpy
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from harness.parity import Checked, Recorder

from gpurange_kernels.runtime.device import CPU, host
from gpurange_kernels.runtime.language import Array, Vector, atomic_add, blocks, cells, f32, lanes, scratch, unroll
from gpurange_kernels.runtime.records import Axes, In, InOut, Out, columns, pack, width
from gpurange_kernels.runtime.targets.lowering import launch_parameters, lower
from gpurange_kernels.runtime.targets.source import Unsupported


class Plane(NamedTuple):
    normal: Vector
    offset: float


class Patch(NamedTuple):
    pixels: float
    plane: Plane
    frame: tuple[Vector, Vector]
    bins: Annotated[tuple[float, ...], 4]


class Tally(NamedTuple):
    count: int
    by_axis: tuple[int, int, int]


Patches = Annotated[Array, Axes("patches", Patch)]
PlaneImages = Annotated[Array, Axes("frames", Plane, "rows", "cols")]
Tallies = Annotated[Array, Axes("frames", Tally)]
OnePlane = Annotated[Array, Axes(Plane)]


class Inputs(NamedTuple):
    patches: Patches
    floor: Plane
    note: str


def _raised(plane: Plane, by: float) -> Plane:
    return Plane(offset=plane.offset + by, normal=plane.normal)


def spread(inputs: In[Inputs], planes: Out[PlaneImages], tallies: InOut[Tallies]):
    for f, y, x in cells(planes.shape[0], planes.shape[2], planes.shape[3]):
        patch = inputs.patches[x]
        planes[f, y, x] = _raised(patch.plane, inputs.floor.offset + inputs.patches[x].bins[y])
        planes[f, y, x].normal[1] += patch.frame[1][2] * inputs.floor.normal[0]
        atomic_add(tallies[f].count, 1)
        for k in unroll(range(3)):
            atomic_add(tallies[f].by_axis[k], k)


def through_scratch(patches: InOut[Patches]):
    for p in blocks(len(patches)):
        shared: OnePlane = scratch(width(Plane), f32)
        for _ in lanes(1):
            shared.normal, shared.offset = patches[p].frame[1], patches[p].pixels
            patches[p].plane = Plane(shared.normal, shared.offset)


@host
def largest(patches: Patches, start: int):
    rest = patches[start:]
    copies: Patches = np.zeros((len(rest), width(Patch)))
    for p in range(len(rest)):
        copies[p] = rest[p]
        copies[p].plane = _raised(rest[p].plane, 0.5)
    best = copies.pixels.argmax()
    return copies[best].plane


@pytest.fixture
def patches():
    return np.arange(5 * 15, dtype=np.float32).reshape(5, 15)


def test_a_kernel_reads_and_writes_fields(cupy, patches):
    device = Checked(cupy)
    planes, tallies = device.empty((2, 4, 3, 5), np.float32), device.full((2, 4), 0, np.int32)
    device.run(spread, Inputs(device.upload(patches), Plane((2.0, 0.0, 0.0), 0.25), "unused"), planes, tallies)
    expected = np.broadcast_to(patches[:, 1:5].T[:, None], (2, 4, 3, 5)).copy()
    expected[:, 3] += 0.25 + patches[:, 11:14].T
    expected[:, 1] += 2 * patches[:, 10]
    np.testing.assert_array_equal(device.download(planes), expected)
    assert device.download(tallies).tolist() == [[15, 0, 15, 30]] * 2


def test_a_launch_passes_only_the_fields_that_are_used():
    paths = [leaf.path for leaf in launch_parameters(spread)]
    assert paths == ["inputs.patches", "inputs.floor.normal[0]", "inputs.floor.offset", "planes", "tallies"]


def test_scratch_memory_holds_records(cupy, patches):
    device = Checked(cupy)
    table = device.upload(patches.copy())
    device.run(through_scratch, table)
    np.testing.assert_array_equal(device.download(table)[:, 1:5], patches[:, [8, 9, 10, 0]])


def test_a_host_stage_slices_tables_and_returns_records(patches):
    assert largest(patches[::-1].copy(), 1) == Plane((46, 47, 48), 49.5)


def test_columns_are_views_and_pack_undoes_them(patches):
    fields = columns(Patch, patches)
    np.testing.assert_array_equal(fields.frame[:, 1], patches[:, 8:11])
    np.testing.assert_array_equal(pack(fields, np.float32), patches)
    fields.plane.offset[:] = -1
    assert (patches[:, 4] == -1).all()
    assert columns(PlaneImages, np.zeros((2, 4, 3, 5))).normal.shape == (2, 3, 5, 3)
    assert pack(Plane((0, 0, 1), [7, 8]), int).tolist() == [[0, 0, 1, 7], [0, 0, 1, 8]]
    with pytest.raises(ValueError, match="has 4 numbers, not 15"):
        columns(Plane, patches)


def _kernel(tmp_path, statement):
    path = tmp_path / "case.py"
    path.write_text(
        "from gpurange_kernels.runtime.language import *\nfrom gpurange_kernels.runtime.records import *\n"
        "from typing import NamedTuple\nclass Pair(NamedTuple):\n    near: float\n    far: Vector\n"
        "def kernel(pairs: In[Annotated[Array, Axes('pairs', Pair)]]):\n"
        f"    for _, _, i in cells(1, 1, len(pairs)):\n        {statement}\n"
    )
    return runpy.run_path(str(path))["kernel"]


@pytest.mark.parametrize(
    ("statement", "why"),
    [
        ("x = pairs[i].nearest", "no such field"),
        ("x = pairs[i].far[3]", "no such field"),
        ("pair = pairs[i]; x = pair.nearest", "no such field"),
        ("pair = pairs[i]; pair.near = 1.0", "is a copy"),
        ("pairs[i].far += 1.0", "one number"),
        ("x = Pair(near=1.0)", "give each"),
        ("x = pairs[pick(i > 0, i, 0)].far", "name the row"),
    ],
)
def test_a_misuse_is_refused_with_its_line(tmp_path, statement, why):
    with pytest.raises(Unsupported, match=why) as refusal:
        lower(_kernel(tmp_path, statement))
    assert refusal.value.lineno == 9


def test_the_harness_notices_an_annotation_that_is_untrue(tmp_path):
    kernel = _kernel(tmp_path, "pairs[i].near = 1.0")
    with pytest.raises(AssertionError, match="marked In, but changed"):
        Recorder().run(kernel, CPU.full((2, 4), 0, np.float32))
    with pytest.raises(AssertionError, match="has the shape"):
        Recorder().run(kernel, CPU.full((2, 5), 1, np.float32))
