"""A stand-in for CuPy, with two GPUs whose kernels run as host builds, and for cuML's KMeans.

It refuses what CuPy refuses: converting an array to NumPy implicitly, mixing NumPy's arrays with its own, structured
types, and work on an array of a GPU that is not the current one. streams.py makes a missing wait fail.
"""

import ctypes
import functools
import math
import time
import types

import numpy as np

from harness import host, streams
from harness.streams import Device, Stream, get_current_stream

_FUNCTIONS = [
    "arctan", "ascontiguousarray", "concatenate", "copyto", "empty", "flatnonzero", "fmax", "full", "hypot",
    "isfinite", "maximum", "moveaxis", "rint", "stack", "subtract", "where", "zeros",
]  # fmt: skip
"""Those of CuPy that the stages use, and that mean what they mean in NumPy."""
_compiled_before = set()  # CuPy's disk cache


class CUDARuntimeError(RuntimeError):
    def __init__(self, status, text):
        super().__init__(text)
        self.status = status


class Event:
    """As with CUDA's, it cannot be read until it has been waited for, nor used on another GPU."""

    def __init__(self):
        self.device_id, self.stamp, self.done = Device().id, None, False

    def record(self):
        if self.device_id != Device().id:
            raise CUDARuntimeError(400, "cudaErrorInvalidResourceHandle")
        self.stamp, self.stream = time.perf_counter(), get_current_stream()

    def synchronize(self):
        self.stream.synchronize()
        self.done = True


def get_elapsed_time(start_event, end_event):
    if not end_event.done:
        raise CUDARuntimeError(600, "cudaErrorNotReady")
    return 1000 * (end_event.stamp - start_event.stamp)


class PinnedMemory(bytearray):
    def __init__(self, size):
        super().__init__(size + 512)  # CuPy's pool rounds sizes up
        self.ptr = np.frombuffer(self, np.uint8).ctypes.data


def _inside(value, host_arrays=False):
    """The NumPy data of the arrays in a value."""
    if isinstance(value, tuple | list):
        return type(value)(_inside(item, host_arrays) for item in value)
    if isinstance(value, np.ndarray) and value.ndim and not host_arrays:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if not isinstance(value, ndarray):
        return value
    if value.device.id != Device().id:
        raise ValueError(f"the array is on device {value.device.id}, and the current device is {Device().id}")
    streams.read(value.memory)
    return value.memory


def _outside(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_outside, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _on_device(function):
    def call(*arguments, **options):
        arguments, options = _inside(arguments), {name: _inside(value) for name, value in options.items()}
        changed = arguments[0] if function.__name__ in ("at", "copyto", "fill") else options.get("out")
        for memory in changed if isinstance(changed, tuple) else [changed]:
            if memory is not None:
                streams.write(memory)
        return _outside(function(*arguments, **options))

    return call


class MemoryPointer:
    def __init__(self, memory, device_id):
        self._memory, self.device_id = memory, device_id

    def memset_async(self, byte, size):
        streams.write(self._memory)
        assert size == self._memory.nbytes
        ctypes.memset(self._memory.ctypes.data, byte, size)

    def copy_from_host_async(self, address, size):
        streams.write(self._memory)
        assert size == self._memory.nbytes
        ctypes.memmove(self._memory.ctypes.data, address, size)

    def copy_to_host_async(self, address, size):
        streams.read(self._memory)
        assert size == self._memory.nbytes
        ctypes.memset(address, 0x6B, size)
        get_current_stream().put_off.append(functools.partial(ctypes.memmove, address, self._memory.tobytes(), size))


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __module__ = "cupy"

    def __init__(self, memory, device=None):
        if memory.dtype.kind not in "biuf" or not memory.dtype.isnative:
            raise ValueError(f"Unsupported dtype {memory.dtype}")
        self.memory, self.device, self.data = memory, Device(device), MemoryPointer(memory, Device(device).id)
        streams.allocate(memory)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _on_device(getattr(ufunc, method))(*inputs, **options)

    def __array_function__(self, function, _, arguments, options):
        return _on_device(function)(*arguments, **options)

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype", "flags", "nbytes", "itemsize", "strides"):
            return getattr(self.memory, name)
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        if name == "T":
            return ndarray(self.memory.T, self.device.id)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return functools.partial(_on_device(getattr(np.ndarray, name)), self)

    def __getitem__(self, index):
        result = np.asarray(self.memory[_inside(index, host_arrays=True)])
        if result.ndim and result.size and not np.may_share_memory(result, self.memory):
            _inside(self)  # a gather is work; a view is not
        return ndarray(result, self.device.id)

    def reshape(self, *shape):
        """Of a contiguous array, it is a view and no work."""
        return ndarray((self.memory if self.flags.c_contiguous else _inside(self)).reshape(*shape), self.device.id)

    def __setitem__(self, index, value):
        streams.write(self.memory)
        _inside(self)[_inside(index, host_arrays=True)] = _inside(value)

    def __len__(self):
        return len(self.memory)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __dlpack__(self, **_):
        return self

    def __dlpack_device__(self):
        return 2, self.device.id

    def get(self, out=None, blocking=True):
        out = np.empty(self.shape, self.dtype) if out is None else out
        assert (type(out), out.dtype, out.shape) == (np.ndarray, self.dtype, self.shape)
        with Device(self.device.id):
            stream, content = get_current_stream(), _inside(self).copy()
        out[...] = np.frombuffer(b"\x6b" * out.itemsize, out.dtype)[0]
        stream.put_off.append(functools.partial(np.copyto, out, content))
        if blocking:
            stream.synchronize()
        return out


def array(source, dtype=None, copy=True, order="K"):
    if isinstance(source, ndarray):
        moved = source.device.id != Device().id
        if copy or moved:
            streams.read(source.memory)
        return ndarray(np.array(source.memory, dtype, copy=copy or moved or None, order=order))
    source = np.array(source, dtype, order=order)
    return ndarray(source.astype(source.dtype.newbyteorder("=")))


class RawKernel:
    def __init__(self, code, name, options=()):
        assert isinstance(options, tuple)
        self.code, self.name = code, name

    def compile(self, log_stream=None):
        self._program = host.build(self.code, self.name)
        if self.code not in _compiled_before and log_stream:
            log_stream.write("")
        _compiled_before.add(self.code)

    def __call__(self, grid, block, args):
        assert all(type(n) is int and n >= 1 for n in (*grid, *block))
        assert max(grid[1:]) <= 65535
        assert block[2] <= 64
        assert math.prod(block) <= 1024
        *args, lengths = args
        assert all(isinstance(argument, ndarray | np.generic) for argument in args)
        assert lengths.shape == (1,)
        parameters = [*_inside(args), lengths[0]]
        before = [parameter.tobytes() for parameter in parameters]
        host.launch(self._program, grid, block, parameters)
        for parameter, old in zip(parameters, before, strict=True):
            if parameter.tobytes() != old:
                streams.write(parameter)


class KMeans:
    """cuML's, which works on the first GPU and on a stream of its own. scikit-learn computes."""

    def __init__(self, *, n_clusters, init, n_init, output_type=None):
        self._count, self._seeds, self._runs, self._output_type = n_clusters, init, n_init, output_type

    def fit(self, samples):
        from sklearn.cluster import KMeans

        assert Device().id == 0, "cuML does not follow the current device"
        with Stream() as stream:
            rows, seeds = _inside((samples, self._seeds), host_arrays=True)
            centres = KMeans(self._count, init=seeds, n_init=self._runs).fit(rows).cluster_centers_
            on_host = self._output_type == "numpy" or isinstance(samples, np.ndarray)
            self.cluster_centers_ = centres if on_host else ndarray(centres)
            if on_host:
                stream.synchronize()
        return self


def modules():
    """Fresh entries for `sys.modules`."""
    cuml = types.ModuleType("cuml")
    cuml.cluster = types.SimpleNamespace(KMeans=KMeans)
    return {"cupy": _cupy(), "cuml": cuml, "cuml.cluster": cuml.cluster}


def _cupy():
    cupy = types.ModuleType("cupy")
    runtime = types.SimpleNamespace(getDeviceCount=lambda: 2, CUDARuntimeError=CUDARuntimeError)
    runtime.memGetInfo = lambda: (80 << 30, 80 << 30)
    runtime.getDevice = lambda: Device().id
    runtime.getDeviceProperties = lambda device: {"name": b"Stand-in %d" % device, "totalGlobalMem": 1 << 24}
    runtime.driverGetVersion, cupy.__version__ = lambda: 12040, "stand-in"
    nvrtc = types.SimpleNamespace(getVersion=lambda: (12, 0))
    cupy.cuda = types.SimpleNamespace(Device=Device, Stream=Stream, runtime=runtime, nvrtc=nvrtc)
    cupy.cuda.get_current_stream, cupy.cuda.alloc_pinned_memory = get_current_stream, PinnedMemory
    cupy.cuda.Event, cupy.cuda.get_elapsed_time = Event, get_elapsed_time
    allocators = ["CuPy's pool"]
    cupy.cuda.get_allocator, cupy.cuda.set_allocator = lambda: allocators[-1], allocators.append
    cupy.cuda.using_allocator, cupy.cuda.compiler = streams.using_allocator, types.SimpleNamespace()
    cupy.ndarray, cupy.RawKernel, cupy.array = ndarray, RawKernel, array
    cupy.asarray = functools.partial(array, copy=False)
    cupy.asnumpy = ndarray.get
    cupy.from_dlpack = lambda source: ndarray(_inside(source.__dlpack__()))
    for name in _FUNCTIONS:
        setattr(cupy, name, _on_device(getattr(np, name)))
    cupy.linalg = types.SimpleNamespace(norm=_on_device(np.linalg.norm))
    cupy.minimum = _on_device(np.minimum)
    cupy.minimum.at = _on_device(np.minimum.at)
    return cupy
