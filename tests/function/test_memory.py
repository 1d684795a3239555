"""A static function that is dropped gives its memory back."""

import ctypes
import gc
import runpy
import weakref

import numpy as np

import to_static as ts
from tests.systems import glibc_function
from to_static.executor.cpu.runtime import jit


class HeapUse(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [("before", ctypes.c_size_t * 7), ("allocated", ctypes.c_size_t), ("after", ctypes.c_size_t * 2)]


def scaling_by(factor):
    return ts.to_static(lambda x: np.sin(x * factor).sum(), backend="native")


def test_its_machine_code_is_freed(monkeypatch):
    scaling_by(1.5)(np.ones(3))
    libraries, load = [], jit.Library.__init__

    def watched(self, *arguments, **keywords):
        libraries.append(weakref.ref(self))
        load(self, *arguments, **keywords)

    monkeypatch.setattr(jit.Library, "__init__", watched)
    scaling_by(2.5)(np.ones(3))
    ts.value_and_grad(scaling_by(3.5))(np.ones(3))
    gc.collect()
    assert libraries and not any(library() for library in libraries)


def test_its_rewritten_code_is_freed(tmp_path):
    (path := tmp_path / "generated.py").write_text("def double(x):\n    return (lambda: x * 2)()\n")
    double = runpy.run_path(str(path))["double"]
    ts.to_static(double)(np.ones(3))
    code = weakref.ref(double.__code__)
    del double
    gc.collect()
    assert code() is None


def test_llvm_keeps_next_to_nothing(monkeypatch, tmp_path):
    (measure := glibc_function("mallinfo2")).restype = HeapUse
    monkeypatch.setenv("TO_STATIC_CACHE_DIR", str(tmp_path))

    def allocated_after(factors):
        for factor in factors:
            scaling_by(factor + 0.5)(np.ones(3))
        gc.collect()
        return measure().allocated

    settled = allocated_after(range(5))
    assert allocated_after(range(5, 25)) - settled < 20 * 16_000
