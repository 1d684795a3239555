"""Products, solves, determinants and norms."""

import functools
from typing import Any

import numpy as np

from to_static.ir import BOOL, Value, ops
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.arguments.conversion import as_array, concrete, rank_of, value_of
from to_static.numpy_api.arguments.kinds import Array, Axes, Integer, Operand
from to_static.numpy_api.arguments.promotion import common, inexact
from to_static.numpy_api.arguments.shapes import axes_of
from to_static.numpy_api.functions import ufuncs
from to_static.numpy_api.functions.manipulation import moveaxis
from to_static.numpy_api.functions.registry import implements, require
from to_static.values import StagedArray, array_or_scalar, new_array

_SLOGDET = type(np.linalg.slogdet(np.eye(1)))


def _operands(*items: object) -> list[Value]:
    values = common(*map(value_of, items))
    require(values[0].dtype != BOOL)
    return values


@implements("einsum")
def einsum(subscripts: str, *operands: Operand, optimize: object = False) -> Array:
    require(isinstance(subscripts, str))
    result = ops.einsum(subscripts, _operands(*operands))
    if len(operands) == 1 and isinstance(operands[0], StagedArray) and result.ndim:
        return operands[0].maybe_view(result, functools.partial(np.einsum, subscripts))
    return array_or_scalar(result, ordered=False)


@implements("tensordot", "linalg.tensordot")
def tensordot(a: Operand, b: Operand, axes: Any = 2) -> StagedArray:
    (x, y), axes = _operands(a, b), concrete(axes)
    own, other = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    return new_array(ops.tensordot(x, y, zip(axes_of(own, x.ndim), axes_of(other, y.ndim), strict=True)))


@implements("dot")
def dot(a: Operand, b: Operand) -> Array:
    x, y = _operands(a, b)
    if not x.ndim or not y.ndim:
        return array_or_scalar(x * y, ordered=False)
    return array_or_scalar(ops.matmul(x, y)) if y.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements("inner")
def inner(a: Operand, b: Operand) -> Array:
    return tensordot(a, b, (-1, -1))[()] if rank_of(a) and rank_of(b) else dot(a, b)


implements("vdot")(lambda a, b: dot(ops.conj(ops.flatten(value_of(a))), ops.flatten(value_of(b))))
implements("outer")(lambda a, b: new_array(ops.outer(*common(value_of(a), value_of(b)))))
implements("linalg.matmul")(lambda x1, x2: ufuncs.apply(np.matmul, x1, x2))
implements("linalg.multi_dot")(lambda arrays: functools.reduce(dot, arrays))


@implements("linalg.outer")
def outer(x1: Operand, x2: Operand, /) -> Array:
    if rank_of(x1) != 1 or rank_of(x2) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return np.outer(as_array(x1), as_array(x2))


@implements("trace")
def trace(a: Operand, offset: Integer = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return np.diagonal(as_array(a), offset, axis1, axis2).sum(-1)


implements("linalg.trace")(lambda x, *, offset=0: trace(x, offset, -2, -1))


@implements("linalg.vecdot")
def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    return ufuncs.apply(np.vecdot, *(moveaxis(x, axis, -1) for x in (x1, x2)))


@implements("kron")
def kron(a: Operand, b: Operand) -> Array:
    return array_or_scalar(ops.kron(*_operands(a, b)))


@implements("cross", "linalg.cross")
def cross(a: Operand, b: Operand) -> StagedArray:
    x, y = _operands(a, b)
    require(x.sizes[-1:] == y.sizes[-1:] == (3,))
    return new_array(ops.cross(x, y))


def matrices(*items: object) -> list[Value]:
    values = common(*(inexact(value_of(item)) for item in items))
    require(values[0].dtype.itemsize > 2)
    return values


@implements("linalg.solve")
def solve(a: Operand, b: Operand) -> StagedArray:
    return new_array(ops.solve(*matrices(a, b)))


@implements("linalg.inv")
def inv(a: Operand) -> StagedArray:
    return new_array(ops.inverse(*matrices(a)))


@implements("linalg.cholesky")
def cholesky(a: Operand, *, upper: bool = False) -> StagedArray:
    x = ops.require_square(*matrices(a))
    return new_array(ops.cholesky(ops.conj(ops.swap_last(x)) if upper else x, upper), ordered=not upper)


@implements("linalg.det")
def det(a: Operand) -> Array:
    return array_or_scalar(ops.det(*matrices(a)))


@implements("linalg.slogdet")
def slogdet(a: Operand) -> tuple[Array, Array]:
    return _SLOGDET(*map(array_or_scalar, ops.slogdet(*matrices(a))))


@implements("linalg.matrix_power")
def matrix_power(a: Operand, n: int) -> StagedArray:
    n = concrete(n, "the exponent")
    result = ops.matrix_power(value_of(inv(a) if n < 0 else a), abs(n))
    return as_array(a) if n == 1 else new_array(result)


@implements("linalg.norm")
def norm(x: Operand, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Array:
    value, order = inexact(value_of(x)), concrete(ord, "the order of a norm")
    axes = axes_of(axis, value.ndim)
    if order is None or (order in ("fro", "f") and len(axes) == 2):
        result = ops.vector_norm(value, 2, axes)
    elif len(axes) == 1 and not isinstance(order, str):
        result = ops.vector_norm(value, order, axes)
    else:
        is_by_svd = order in (2, -2, "nuc")
        require(len(axes) == 2 and (is_by_svd or order in (1, -1, np.inf, -np.inf)))
        given = matrices(value)[0] if is_by_svd else value
        result = ops.matrix_norm(given, order, axes, versions.EMPTY_MATRICES_HAVE_NORMS)
    return array_or_scalar(ops.expand_dims(result, axes) if keepdims else result)


@implements("linalg.vector_norm")
def vector_norm(x: Operand, *, axis: Axes = None, keepdims: bool = False, ord: float | str = 2) -> Array:
    value = inexact(value_of(x))
    result = ops.vector_norm(value, concrete(ord), axes := axes_of(axis, value.ndim))
    return array_or_scalar(ops.expand_dims(result, axes) if keepdims else result)


implements("linalg.matrix_norm")(lambda x, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims))
