"""Exports, checks the file in full, and runs it in ONNX Runtime with its default optimisations."""

import ctypes

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

import to_static as ts
from to_static.function.input_spec import ArraySpec
from to_static.ir.types import BFLOAT16

FAILURES = failures.InvalidArgument, failures.Fail, RuntimeError


def of_any_size(x):
    return ArraySpec([None] * x.ndim, x.dtype)


def _given(x):
    """The runtime's Python interface has no dtype for bfloat16, so that goes in and out as memory."""
    if (x := np.array(x, order="C")).dtype == BFLOAT16:
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(x.view(np.uint16), onnx.TensorProto.BFLOAT16)
    return onnxruntime.OrtValue.ortvalue_from_numpy(x)


def _taken(x):
    if x.data_type() != "tensor(bfloat16)":
        return x.numpy().copy()
    size = 2 * int(np.prod(x.shape()))
    return np.frombuffer(ctypes.string_at(x.data_ptr(), size) if size else b"", BFLOAT16).reshape(x.shape())


def exported(function, specs, folder, threads=1):
    """The names of the inputs, and a function of arrays that gives a list of them."""
    ts.onnx.export(function, folder / "model", specs)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    (options := onnxruntime.SessionOptions()).log_severity_level = 4
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    names = [each.name for each in session.get_inputs()]

    def run(*arrays):
        return list(map(_taken, session.run_with_ort_values(None, dict(zip(names, map(_given, arrays))))))

    run.outputs = [each.name for each in session.get_outputs()]
    return names, run
