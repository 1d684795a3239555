"""The attributes, methods and operators of a sparse matrix."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from to_static.boundary import current_trace, foreign
from to_static.ir import ConversionError, Value, ops
from to_static.numpy_api.arguments.conversion import Unsupported, concrete
from to_static.numpy_api.arguments.requirements import known, numbers, require
from to_static.numpy_api.arithmetic import operate_in_place
from to_static.numpy_api.dispatch import accepts, call_numpy
from to_static.numpy_api.sparse_formats import (
    Target,
    example,
    is_sparse,
    made,
    require_equal,
    staged,
    structure_of_sum,
    tried,
)
from to_static.tracing import Function, Slot, scalar, weakness
from to_static.values import StagedArray, WrappedArray, array_or_scalar, new_array
from to_static.values.sparse import FIELDS, METHODS, PROPERTIES, StagedSparse, Structure, leave_to_scipy

Method = TypeVar("Method", bound=Function)


def are_constant(*items: object) -> bool:
    try:
        concrete(items)
    except ConversionError:
        return False
    return True


def _or_left_to_scipy(name: str, function: Function) -> Function:
    def call(matrix: object, /, *arguments: object, **keywords: object) -> object:
        is_opaque = foreign.holds_foreign(arguments) or any(isinstance(item, WrappedArray) for item in arguments)
        if not isinstance(matrix, StagedSparse) and (is_opaque or are_constant(arguments, keywords)):
            return NotImplemented
        try:
            require(not is_opaque and accepts(function, 1 + len(arguments), *keywords))
            return function(staged(matrix), *arguments, **keywords)
        except Unsupported:
            leave_to_scipy(f"`{name}` with these arguments")

    return call


def method(names: str, table: dict[str, Function] = METHODS) -> Callable[[Method], Method]:
    def register(function: Method) -> Method:
        table.update({name: _or_left_to_scipy(name, function) for name in names.split()})
        return function

    return register


def _array(name: str, a: StagedSparse) -> StagedArray:
    require(a.structure >= Structure.SAME and name in (fields := FIELDS[a.layout]))
    a.require_as_scipy_has_it()
    return (a.stored, *a.positions)[fields.index(name)]


@method("data", PROPERTIES)
def _data(a: StagedSparse) -> StagedArray:
    require(a.structure >= Structure.SAME)
    a.require_as_scipy_has_it()
    return _exposed(a)


def _exposed(a: StagedSparse) -> StagedArray:
    """What is done to the stored entries cannot reach the dropped zeros, so their slopes become infinite, not wrong."""
    if a.zeros is not None:
        nothing = ops.reduce_sum(ops.sqrt(a.zeros.values))
        a.stored.assign(a.stored.value - ops.cast(nothing, a.stored.dtype))
    return a.stored


for _name in {name for fields in FIELDS.values() for name in fields[1:]}:
    method(_name, PROPERTIES)(functools.partial(_array, _name))
method("coords", PROPERTIES)(lambda a: (_array("row", a), _array("col", a)))
method("shape", PROPERTIES)(lambda a: tuple(scalar(ops.as_value(size), True) for size in a.sizes))
method("ndim", PROPERTIES)(lambda a: 2)
method("dtype", PROPERTIES)(lambda a: a.stored.dtype)
method("nnz size", PROPERTIES)(lambda a: scalar(ops.as_value(_array("data", a).sizes[0]), True))
method("sort_indices sum_duplicates")(lambda a: require(a.structure is Structure.CANONICAL))


@method("format", PROPERTIES)
def _format(a: StagedSparse) -> object:
    require(a.structure is not Structure.GUESSED)
    return a.layout


@method("__setattr__")
def _set_attribute(a: StagedSparse, name: str, value: object) -> None:
    require(name == "data")
    if value is _data(a):
        return
    require(isinstance(value, StagedArray) and len(value.sizes) == 1 and not a.is_borrowed)
    require_equal(value.sizes[0], a.stored.sizes[0], "indices and data should have the same size")  # type: ignore[attr-defined]
    trace = current_trace()
    trace.heap.before_write(record := trace.heap.record(a))
    trace.journal.write(Slot(a, "stored"), record.birth, value)


def _mapped(a: StagedSparse, function: Callable[[Value], Value]) -> StagedSparse:
    """A copy, with a function of each entry that gives zero for zero."""
    zeros = a.zeros and a.zeros.holding(ops.replace_nan(function(a.zeros.values), 0))
    arrays = [function(a.stored.value), *(array.value for array in a.positions)]
    return made(a.kind, a.sizes, list(map(new_array, arrays)), a.structure, zeros)


def _each(a: StagedSparse, name: str, *operands: object) -> StagedSparse:
    dtype = tried(getattr(operator, name), example(a), *map(example, operands)).dtype
    others = [ops.cast(numbers(item), dtype) for item in operands]
    if name == "truediv":
        return _mapped(a, lambda x: ops.cast(x, dtype) * (1 / others[0]))
    return _mapped(a, lambda x: ops.elementwise(name, ops.cast(x, dtype), *others))


method("copy")(lambda a: _mapped(a, lambda x: x))
method("__neg__")(lambda a: _each(a, "neg"))
method("conj conjugate")(lambda a: _mapped(a, ops.conj))


@method("__abs__")
def _absolute(a: StagedSparse) -> StagedSparse:
    require(a.structure is Structure.CANONICAL)
    return _mapped(a, ops.abs)


@method("power")
def _power(a: StagedSparse, n: int) -> StagedSparse:
    require(a.structure is Structure.CANONICAL and type(n) is int and n > 0)
    return _mapped(a, lambda x: x**n)


@method("astype")
def _astype(a: StagedSparse, dtype: object, *, copy: object = True) -> StagedSparse:
    wanted = tried(example(a).astype, known(dtype)).dtype
    if wanted == a.stored.dtype:
        return _mapped(a, lambda x: x) if known(copy) else a
    # SciPy first adds up the entries that share a position.
    require(a.structure is Structure.CANONICAL or a.layout == "dia")
    return _mapped(a, lambda x: ops.cast(x, wanted))


@method("T", PROPERTIES)
@method("transpose")
def _transpose(a: StagedSparse) -> StagedSparse:
    is_compressed = a.layout in ("csr", "csc")
    arrays = [a.stored, *(a.positions if is_compressed else a.positions[::-1])]
    structure = a.structure if is_compressed else min(a.structure, Structure.SAME)
    return made(type(example(a).T), a.sizes[::-1], arrays, structure, a.zeros and a.zeros.transposed())


@method("asformat")
def as_format(a: StagedSparse, format: object, copy: object = False) -> StagedSparse:
    if known(format) is None or (format == a.layout and a.structure is not Structure.GUESSED):
        return _mapped(a, lambda x: x) if known(copy) else a
    require(format in FIELDS)
    result = Target.like(tried(example(a).asformat, format), a.sizes).converted(a)
    if format == "coo" and a.layout in ("csr", "csc") and not known(copy):
        result.stored = a.stored
    return result


method("tocsr")(lambda a, copy=False: as_format(a, "csr", copy))
method("tocsc")(lambda a, copy=False: as_format(a, "csc", copy))
method("tocoo")(lambda a, copy=None: as_format(a, "coo", a.layout != "coo" if copy is None else copy))


@method("toarray")
def _toarray(a: StagedSparse) -> StagedArray:
    tried(example(a).toarray)
    array = new_array(a.all_entries().dense(*a.sizes), ordered=a.layout != "csc")
    array.buffer.is_fortran = a.layout == "csc"
    return array


method("todense")(lambda a: (tried(example(a).todense), _toarray(a))[1])


@method("diagonal")
def _diagonal(a: StagedSparse, k: object = 0) -> StagedArray:
    require(type(k) is int and a.stored.dtype.kind != "b")
    assert isinstance(k, int)
    entries, length = a.all_entries(), ops.larger(ops.smaller(a.sizes[0] + min(k, 0), a.sizes[1] - max(k, 0)), 0)
    held = a.as_held() if a.zeros is None else ops.SparseMatrix("coo", *entries)
    on_it = held._replace(values=ops.where(ops.eq(entries.columns - entries.rows, k), entries.values, 0))
    by_rows = on_it.times_dense(ops.full([a.sizes[1]], 1, on_it.values.dtype), a.sizes[0])
    return new_array(ops.narrow(by_rows, 0, ops.smaller(max(-k, 0), a.sizes[0]), length))


method("trace")(lambda a, offset=0: call_numpy(np.sum, _diagonal(a, offset)))


@method("sum")
def _sum(a: StagedSparse, axis: object = None) -> object:
    values, *positions = a.all_entries(tried(example(a).sum, along := known(axis)).dtype)
    if along is None:
        a.note_merged()
        return scalar(ops.reduce_sum(values))
    require(type(along) is int)
    kept = (along + 1) % 2  # type: ignore[operator]
    return new_array(ops.scatter(ops.full([a.sizes[kept]], 0, values.dtype), [positions[kept]], values, "add"))


def _times_dense(a: StagedSparse, x: Value) -> Value:
    require(x.ndim in (1, 2))
    dtype, (height, width) = tried(operator.matmul, example(a), np.ones(2, x.dtype)).dtype, a.sizes
    require_equal(width, ops.dim(x, 0), "matmul: dimension mismatch")
    x = ops.reshape(ops.cast(x, dtype), [width, *ops.shape(x)[1:]])
    result = a.as_held(dtype).times_dense(x, height)
    if a.zeros is None:
        return result
    zeros = ops.SparseMatrix("coo", ops.cast(a.zeros.values, dtype), *a.zeros[1:])
    return result + zeros.times_dense(ops.where(ops.is_finite(x), x, 0), height)


def _product(left: object, right: object) -> object:
    if is_sparse(left) and is_sparse(right):
        a, b = staged(left), staged(right)
        target = Target.like(tried(operator.matmul, example(a), example(b)), [a.sizes[0], b.sizes[1]])
        require_equal(a.sizes[1], b.sizes[0], "matmul: dimension mismatch")
        return target.product_of(a, b, min(a.structure, b.structure, Structure.EQUIVALENT))
    if not is_sparse(left):
        x = numbers(left)
        require(x.ndim in (1, 2))
        axes = range(x.ndim)[::-1]
        result = ops.transpose(_times_dense(_transpose(staged(right)), ops.transpose(x, axes)), axes)  # type: ignore[arg-type]
        return new_array(result, ordered=False)
    a, x = staged(left), numbers(right)
    # A COO array with one row gives a scalar.
    require(x.ndim == 2 or a.sizes[0] != 1 or a.layout != "coo")
    return array_or_scalar(_times_dense(a, x))


def _is_scalar(item: object) -> bool:
    return not is_sparse(item) and not numbers(item).ndim


def _require_same_shape(a: StagedSparse, sizes: Any) -> None:
    for own, other in zip(a.sizes, sizes):
        require_equal(own, other, "inconsistent shapes")


@method("multiply")
def _multiply(a: StagedSparse, other: object) -> StagedSparse:
    if _is_scalar(other):
        return _each(a, "mul", other)
    other = staged(other) if is_sparse(other) else other
    target, entries = Target.like(tried(example(a).multiply, example(other)), a.sizes), a.all_entries()
    if isinstance(other, StagedSparse):
        _require_same_shape(a, other.sizes)
        # Each position gets both factors, of which one may be an absent zero.
        own, theirs = target.cast(entries), other.all_entries(target.dtype)
        blank = [x.holding(ops.zeros_like(x.values)) for x in (own, theirs)]
        first, second = (target.in_order(ops.Entries.joined(pair)) for pair in ([own, blank[1]], [blank[0], theirs]))
        products = first.values * ops.reshape(second.values, ops.shape(first.values))
        return target.without_zeros(first.holding(products), structure_of_sum(a, other))
    x = numbers(other)
    require(x.ndim <= 2 and a.layout in FIELDS)
    x = ops.cast(ops.expand_dims(x, range(2 - x.ndim)), target.dtype)
    _require_same_shape(a, [own if size == 1 else size for own, size in zip(a.sizes, ops.shape(x))])

    def scaled(part: ops.Entries) -> ops.Entries:
        factors = ops.gather(ops.broadcast(x, a.sizes), [part.rows, part.columns])
        return part.holding(target.cast(part).values * factors)

    zeros = a.zeros and (spoiled := scaled(a.zeros)).holding(ops.replace_nan(spoiled.values, 0))
    require(target.kind.__name__.startswith("coo"))
    return target.holding(scaled(a.entries()), min(a.structure, Structure.SAME), zeros)


def _is_matrix_class(a: StagedSparse) -> bool:
    return a.kind.__name__.endswith("matrix")


@method("__mul__")
def _star(a: StagedSparse, other: object) -> object:
    return _product(a, other) if _is_matrix_class(a) and not _is_scalar(other) else _multiply(a, other)


@method("__rmul__")
def _reflected_star(a: StagedSparse, other: object) -> object:
    return _product(other, a) if _is_matrix_class(a) and not _is_scalar(other) else _multiply(a, other)


method("__matmul__")(_product)
method("__rmatmul__")(lambda a, other: _product(other, a))
method("dot")(lambda a, other: _multiply(a, other) if _is_scalar(other) else _product(a, other))


@method("__truediv__")
def _divide(a: StagedSparse, other: object) -> StagedSparse:
    require(_is_scalar(other))
    if (divisor := numbers(other)).dtype.kind != "c" and not isinstance(other, StagedArray):
        ops.check(ops.ne(divisor, 0) | ~ops.as_value(weakness(other)), ZeroDivisionError, "float division by zero")
    return _each(a, "truediv", other)


def _in_place(function: Callable[[Any, Any], object], a: StagedSparse, other: object) -> StagedSparse:
    require(_is_scalar(other))
    function(_exposed(a), other)
    return a


method("__imul__")(lambda a, other: _in_place(functools.partial(operate_in_place, "mul"), a, other))
method("__itruediv__")(lambda a, other: _in_place(lambda x, y: operate_in_place("mul", x, 1.0 / y), a, other))


def _combined(name: str, left: object, right: object) -> object:
    if name == "add" and type(left) is int and left == 0:
        return _mapped(staged(right), lambda x: x)
    sides: list[Any] = [staged(side) if is_sparse(side) else side for side in (left, right)]
    model = tried(getattr(operator, name), *map(example, sides))
    if not is_sparse(model):
        dense = [side.all_entries().dense(*side.sizes) if is_sparse(side) else numbers(side) for side in sides]
        require(all(x.ndim == 2 for x in dense))
        _require_same_shape(next(filter(is_sparse, sides)), ops.shape(dense[is_sparse(sides[0])]))
        return new_array(ops.elementwise(name, *(ops.cast(x, model.dtype) for x in dense)), ordered=False)
    _require_same_shape(sides[0], sides[1].sizes)
    if name == "sub":
        sides[1] = _mapped(sides[1], lambda x: -ops.cast(x, model.dtype))
    return Target.like(model, sides[0].sizes).sum_of(sides, structure_of_sum(*sides))


for _name in ("add", "sub"):
    method(f"__{_name}__")(functools.partial(_combined, _name))
    method(f"__r{_name}__")(lambda a, other, _name=_name: _combined(_name, other, a))
