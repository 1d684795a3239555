"""A strict stand-in for the part of CuPy 14 that the GPU path uses. Its memory is the host's.

Whatever CuPy would refuse, or would do quietly and wrongly, is an error here. `counts` has the launches and the waits.
"""

import collections
import contextlib
import ctypes
import functools
import threading
import types
import weakref

import numpy as np

from tests.cuda import toolchain

counts = collections.Counter()
# Each allocation lies between two stretches of this byte, and starts out full of it.
POISON, MARGIN = 0xA5, 256
_allocations, _devices = weakref.WeakValueDictionary(), {}
# The addresses of host memory that counts as pinned.
pinned = set()
_one_grid_at_a_time = threading.Lock()


def _module(name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def _outside_capture(what):
    assert _state.stream.recorded is None, f"{what} while a stream is being captured"


def _wait():
    _outside_capture("a wait")
    counts["waits"] += 1
    _state.stream.queued.clear()


class Device(contextlib.AbstractContextManager):
    __module__, compute_capability = "cupy.cuda.device", "90"

    def __init__(self, id):
        self.id = id

    def __enter__(self):
        self.outer, _state.device = _state.device, self.id

    def __exit__(self, *_):
        _state.device = self.outer

    def synchronize(self):
        _wait()
        for stream in _streams:
            stream.queued.clear()


class Stream(contextlib.AbstractContextManager):
    __module__ = "cupy.cuda.stream"

    def __init__(self, non_blocking=False):
        self.ptr, self.recorded, self.device = id(self), None, _state.device
        # The addresses that it has filled since the host last waited for it.
        self.queued = set()
        _streams.add(self)

    def __enter__(self):
        self.outer, _state.streams[self.device] = _state.streams[self.device], self
        return self

    def __exit__(self, *_):
        _state.streams[self.device] = self.outer

    def begin_capture(self):
        assert self.ptr, "the default stream cannot be captured"
        self.recorded = []

    def end_capture(self):
        recorded, self.recorded = self.recorded, None
        counts["captures"] += 1

        def launch(stream):
            assert stream is _state.stream
            counts.update(["launches", "replays"])
            for run in recorded:
                run()

        return types.SimpleNamespace(launch=launch)


class _State(threading.local):
    device, linalg = 0, "ignore"

    @functools.cached_property
    def streams(self):
        return dict.fromkeys(range(2), _default_stream)

    @property
    def stream(self):
        return self.streams[self.device]


_state, _streams = _State(), weakref.WeakSet()
_default_stream = Stream()
_default_stream.ptr = 0


class ndarray:
    """Like CuPy's, it is no NumPy array and cannot be made into one. `double_functions` adds what only users call."""

    __module__ = "cupy"
    __array_priority__ = 100

    def __init__(self, host, device, base=None):
        self._host, self.device, self.base = host, device, base
        self.shape, self.dtype, self.ndim, self.size = host.shape, host.dtype, host.ndim, host.size
        self.strides, self.itemsize = host.strides, host.itemsize
        self.flags = types.SimpleNamespace(c_contiguous=host.flags.c_contiguous, f_contiguous=host.flags.f_contiguous)

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._host.__array_interface__["data"][0] if self.size else 0)

    def _view(self, host):
        return ndarray(host, self.device, self if self.base is None else self.base)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def get(self, stream=None, order="C", out=None):
        assert self.device.id == _state.device, "CuPy would wait for the stream of another device"
        _wait()
        if out is None:
            return self._host.copy(order)
        np.copyto(out, self._host, "no")
        return out

    def item(self):
        return self.get().item()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __len__(self):
        return len(self._host)

    def copy(self, order="C"):
        return _computed(self._host, [self])

    def astype(self, dtype, order="K", copy=True):
        is_same = not copy and self.dtype == dtype and self.flags.c_contiguous
        return self if is_same else _computed(self._host.astype(dtype), [self])

    def fill(self, value):
        _require_here([self])
        self._host.fill(value)

    def view(self):
        return self._view(self._host)

    def reshape(self, shape):
        return self._view(self._host.reshape(shape)) if self.flags.c_contiguous else self.copy().reshape(shape)

    def swapaxes(self, first, second):
        return self._view(self._host.swapaxes(first, second))

    def transpose(self, axes=None):
        return self._view(self._host.transpose(axes))

    def __getitem__(self, key):
        """An element is a view. An index array out of range raises, where CuPy would wrap it."""
        key = tuple(x._host if isinstance(x, ndarray) else x for x in (key if isinstance(key, tuple) else (key,)))
        if any(isinstance(part, np.ndarray | list) for part in key):
            return _computed(self._host[key], [self])
        return self._view(self._host[key if ... in key else (*key, ...)])

    def __setitem__(self, key, value):
        _require_here([self])
        counts["launches"] += 1
        key = tuple(x._host if isinstance(x, ndarray) else x for x in (key if isinstance(key, tuple) else (key,)))
        if isinstance(value, ndarray):
            _require_here([value])
        elif np.ndim(value) and not any(isinstance(part, np.ndarray | list) for part in key):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        self._host[key] = value._host if isinstance(value, ndarray) else value

    # Both protocols speak of the current device's stream, wherever the array is.
    @property
    def __cuda_array_interface__(self):
        _devices[self.data.ptr] = self.device.id
        return {"version": 3, "data": (self.data.ptr, False), "stream": _state.stream.ptr or 1, "array": self}

    def __dlpack_device__(self):
        return 2, self.device.id

    def __dlpack__(self, *, stream=None, **_):
        assert self.device.id == _state.device, "the consumer would wait for the stream of another device"
        return self, stream


def _require_here(arrays):
    _outside_capture("a call of CuPy")
    for array in arrays:
        if not isinstance(array, ndarray):
            raise TypeError(f"Unsupported type {type(array)}")
        assert array.device.id == _state.device, "the array is on another device"


def empty(shape, dtype):
    _outside_capture("an allocation")
    size = int(np.prod(shape, dtype=int)) * np.dtype(dtype).itemsize
    memory = np.full(size + 2 * MARGIN, POISON, np.uint8)
    _allocations[address := memory.ctypes.data + MARGIN] = memory
    for stream in _streams:
        stream.queued.discard(address)
    _state.stream.queued.add(address)
    return ndarray(memory[MARGIN : MARGIN + size].view(dtype).reshape(shape), Device(_state.device))


def _computed(host, sources, kind="launches"):
    _require_here(sources)
    counts[kind] += 1
    result = empty(np.shape(host), host.dtype)
    result._host[...] = host
    return result


def asarray(data):
    data = data.__cupy_get_ndarray__() if hasattr(data, "__cupy_get_ndarray__") else data
    if hasattr(data, "__cuda_array_interface__"):
        _require_here([array := data.__cuda_array_interface__["array"]])
        return array
    data = np.asarray(data)
    assert data.ctypes.data not in pinned, "CuPy would read this memory after the call"
    # CuPy fills a 0-d array, which loses the sign of a zero.
    return _computed(data if data.ndim or data else np.zeros_like(data), [], "uploads")


def from_dlpack(producer):
    array, stream = producer.__dlpack__(stream=_state.stream.ptr or 1)
    assert stream == (_state.stream.ptr or 1), "the producer must be told the consumer's stream"
    return array._view(array._host)


def _routine(function, array_count=1, waits=False):
    def call(*arguments, **keywords):
        arrays, settings = arguments[:array_count], arguments[array_count:]
        _require_here(arrays)
        assert all(array.size and array.dtype.kind != "V" for array in arrays), "this is not known to work in CuPy"
        counts["waits"] += waits or _state.linalg == "raise"
        try:
            results = function(*(array._host for array in arrays), *settings, **keywords)
        except np.linalg.LinAlgError:
            if _state.linalg == "raise":
                raise
            results = np.full_like(arrays[-1]._host, np.nan)
        return tuple(_computed(x, []) for x in results) if isinstance(results, tuple) else _computed(results, [])

    return call


@contextlib.contextmanager
def errstate(linalg):
    outer, _state.linalg = _state.linalg, linalg
    try:
        yield
    finally:
        _state.linalg = outer


class RawModule:
    def __init__(self, *, path):
        _outside_capture("loading a module")
        self.scheduler, self.library, self.device = toolchain.scheduler(), ctypes.CDLL(path), _state.device

    def get_function(self, name):
        assert name == "fused"
        return self.launch

    def launch(self, grid, block, args):
        (words,), ((blocks,), (threads,)) = args, (grid, block)
        has_barriers, is_table, size = (
            ctypes.c_int.in_dll(self.library, name).value for name in ("has_barriers", "is_table", "parameter_bytes")
        )
        assert 0 < blocks < 2**31 and 0 < threads <= 1024 and self.device == _state.device
        if is_table:
            assert isinstance(words, ndarray) and words._host.nbytes >= size
            words = words._host
        else:
            assert isinstance(words, np.ndarray) and words.size == 1 and words.nbytes == size <= 4096
            words = words.copy()

        def run():
            counts["kernels"] += 1
            used = [word for word in words.view(np.int64)[: size // 8].tolist() if word in _allocations]
            others = (stream for stream in _streams if stream is not _state.stream)
            assert all(stream.queued.isdisjoint(used) for stream in others), "another stream has yet to fill this"
            with _one_grid_at_a_time:
                stuck = self.scheduler.run_grid(
                    self.library.enter, ctypes.c_void_p(words.ctypes.data), blocks, threads, has_barriers
                )
            assert not stuck, "some threads wait at a barrier that others never reach"
            for word in words.view(np.int64)[: size // 8].tolist():
                if (memory := _allocations.get(word)) is not None:
                    assert (memory[:MARGIN] == POISON).all() and (memory[-MARGIN:] == POISON).all(), (
                        "a write out of bounds"
                    )

        if _state.stream.recorded is None:
            counts["launches"] += 1
            run()
        else:
            _state.stream.recorded.append(run)


cupy = _module(
    "cupy",
    **{item.__name__: item for item in (ndarray, RawModule, empty, asarray, from_dlpack)},
    **{name: _routine(getattr(np, name)) for name in ("cumsum", "cumprod")},
    matmul=_routine(np.matmul, 2),
    argsort=_routine(lambda x, axis: np.argsort(x, axis, kind="stable")),
    flatnonzero=_routine(np.flatnonzero, waits=True),
    zeros=lambda shape, dtype=float: _computed(np.zeros(shape, dtype), []),
    linalg=_module(
        "cupy.linalg",
        solve=_routine(np.linalg.solve, 2),
        **{name: _routine(getattr(np.linalg, name)) for name in ("cholesky", "det", "slogdet", "eigh", "svd")},
    ),
    fft=_module("cupy.fft", **{name: _routine(getattr(np.fft, name)) for name in "fft ifft rfft irfft".split()}),
    cuda=_module(
        "cupy.cuda",
        Device=Device,
        Stream=Stream,
        get_current_stream=lambda: _state.stream,
        runtime=_module(
            "cupy.cuda.runtime",
            getDeviceCount=lambda: 2,
            getDevice=lambda: _state.device,
            pointerGetAttributes=lambda address: types.SimpleNamespace(device=_devices[address]),
        ),
        pinned_memory=_module("cupy.cuda.pinned_memory", is_memory_pinned=lambda address: address in pinned),
        nvrtc=_module("cupy.cuda.nvrtc", getVersion=lambda: ("emulated", 0)),
        compiler=_module(
            "cupy.cuda.compiler",
            compile_using_nvrtc=lambda source, options: (toolchain.emulated(source, options), None),
        ),
    ),
)


MODULES = {"cupy": cupy, "cupyx": _module("cupyx", errstate=errstate)}
