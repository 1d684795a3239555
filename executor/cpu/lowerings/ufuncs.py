"""Calls of the inner loops of ufuncs: elementwise ones, and those of `numpy.linalg` and `numpy.fft`."""

import importlib
import re
from collections.abc import Sequence

import numpy as np

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Splat, Strided
from to_static.executor.cpu.llvm.code import Argument, Code, Int
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers, refined
from to_static.executor.cpu.runtime import numpy_routines
from to_static.ir import BOOL, Operation, Primitive, Value, bind, ops
from to_static.ir.core import Described
from to_static.ir.primitives import ufuncs

# Roughly how many instructions a loop takes for each element.
_WORK_PER_ELEMENT = 64
_GUFUNC_HOMES = {"linalg": "numpy.linalg._umath_linalg", "fft": "numpy.fft._pocketfft_umath"}
# It leaves its reflectors in its operand.
_OVERWRITES = "linalg.qr_r_raw"


def _gufunc_named(name: str) -> np.ufunc | None:
    prefix, _, own = name.partition(".")
    try:
        return getattr(importlib.import_module(_GUFUNC_HOMES[prefix]), own, None)
    except ImportError:
        return None


def _gufunc_loop(name: str, values: Sequence[Value]) -> str | None:
    found = _gufunc_named(name)
    return found and numpy_routines.inner_loop(name, found, tuple(x.dtype for x in values))


def _gufunc_types(*operands: Value, function: str, inputs: int) -> list[Described]:
    given = [*operands[: function == _OVERWRITES], *operands[inputs:]]
    return [*((x.dtype, x.sizes) for x in given), (BOOL, ())]


# After the inputs come models, which give each result its dtype and shape. All have one batch shape.
# The last result is whether the loop of a factorization failed.
gufunc = Primitive("gufunc", _gufunc_types, multiple=True, is_folded=False, has_gradient=False, is_saved=False)


def call_gufunc(
    name: str, inputs: Sequence[Value], *results: tuple[np.dtype, Sequence[ops.Index]]
) -> list[Value] | None:
    """None if this NumPy has no such loop."""
    operands = [*inputs, *(ops.full(sizes, 0, dtype) for dtype, sizes in results)]
    return bind(gufunc, *operands, function=name, inputs=len(inputs)) if _gufunc_loop(name, operands) else None


def table_of(code: Code, type: str, entries: Sequence[Int]) -> str:
    """A C array on the stack."""
    table = code.slot(f"[{len(entries)} x {type}]")
    for position, entry in enumerate(entries):
        code.store(type, entry, code.offset(table, type, position))
    return table


def _in_memory(compiler: Compiler, value: Value) -> Strided:
    if isinstance(array := compiler[value], Splat):
        one = compiler.copy_of(Splat(array.text, array.dtype))
        return Strided(array.dtype, array.shape, [], one.pointer, [0] * len(array.shape))
    return compiler.written_out(value, needs_dense=False)


def _run(code: Code, symbol: str, arrays: Sequence[Strided], cores: Sequence[Sequence[str]], is_watched: bool) -> str:
    """`cores` names the last axes of each array. Returns whether any call flagged an invalid operation, if watched."""
    batch = arrays[-1].shape[: len(arrays[-1].shape) - len(cores[-1])]
    if not any(cores) and all(x.is_dense or not any(x.strides) for x in arrays):
        batch = [code.mul(*batch)]
        arrays = [Strided(x.dtype, batch, [], x.pointer, [int(x.is_dense)]) for x in arrays]
    sizes = {name: n for x, core in zip(arrays, cores) for name, n in zip(core, x.shape[len(batch) :], strict=True)}
    code.module.declarations.setdefault(symbol, f"@{symbol} = external constant [3 x ptr]")
    loop, context, data = (code.load("ptr", code.offset(f"@{symbol}", "ptr", k)) for k in range(3))
    has_failed, count = code.variable("i1", "false"), batch[-1] if batch else 1
    with code.loops(batch[:-1]) as outer, code.when(code.compare("sgt", count, 0)):
        parts = [views.sliced(code, x, [*outer, *[None] * (len(x.shape) - len(outer))]) for x in arrays]
        steps = [[code.mul(n, x.dtype.itemsize) for n in [*[0] * (not batch), *x.strides]] for x in parts]
        tables = [
            table_of(code, "ptr", [x.pointer for x in parts]),
            table_of(code, "i64", [count, *sizes.values()]),
            table_of(code, "i64", [*(each[0] for each in steps), *(n for each in steps for n in each[1:])]),
        ]
        arguments: list[Argument] = [("ptr", item) for item in (context, *tables, data)]
        if is_watched:
            numpy_routines.load()
            with code.when(code.call("i1", "ts_loop_is_invalid", ("ptr", loop), *arguments), rare=True):
                code.store("i1", "true", has_failed)
        else:
            status = code.let(f"call i32 {loop}({', '.join(f'ptr {item}' for _, item in arguments)})")
            code.leave_if(code.let(f"icmp slt i32 {status}, 0"), "failed")
        code.spend(code.mul(count, *sizes.values(), _WORK_PER_ELEMENT))
    return code.load("i1", has_failed)


def _ufunc_loop(op: Operation) -> str | None:
    name = op.attributes["function"]
    return numpy_routines.inner_loop(name, ufuncs.ufunc_named(name), tuple(x.dtype for x in op.operands + op.results))


@lowers(ufuncs.ufunc, only_if=_ufunc_loop)
def _ufunc(compiler: Compiler, op: Operation) -> None:
    inputs = [_in_memory(compiler, x) for x in op.operands]
    outputs = [compiler.result(x, refined(x, inputs[0].shape)) for x in op.results]
    _run(compiler.code, str(_ufunc_loop(op)), inputs + outputs, [()] * len(inputs + outputs), is_watched=False)
    for result, output in zip(op.results, outputs):
        compiler.bind(result, output)


@lowers(gufunc)
def _gufunc(compiler: Compiler, op: Operation) -> None:
    name, count, (*results, flag) = op.attributes["function"], op.attributes["inputs"], op.results
    if name == _OVERWRITES:
        compiler.bind(results.pop(0), own := compiler.take(op.operands[0]))
    inputs = [own] if name == _OVERWRITES else [_in_memory(compiler, x) for x in op.operands[:count]]
    outputs = [compiler.result(x, refined(x, compiler[model].shape)) for x, model in zip(results, op.operands[count:])]
    signature = str(getattr(_gufunc_named(name), "signature", None))
    cores = [re.findall(r"\w+", core) for core in re.findall(r"\(.*?\)", signature)]
    symbol = str(_gufunc_loop(name, op.operands))
    has_failed = _run(compiler.code, symbol, inputs + outputs, cores, is_watched=name.startswith("linalg."))
    for result, output in zip([*results, flag], [*outputs, Splat(has_failed, BOOL)]):
        compiler.bind(result, output)
