"""The functions and constructors of `scipy.sparse`. Each is given SciPy's own first, to try on examples."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.boundary import call_on_host
from to_static.ir import INT64, Value, ops
from to_static.numpy_api.arguments.conversion import as_array
from to_static.numpy_api.arguments.requirements import known, numbers, require
from to_static.numpy_api.arguments.shapes import shape_of
from to_static.numpy_api.sparse_formats import Sizes, Target, example, is_sparse, made, require_equal, staged, tried
from to_static.numpy_api.sparse_methods import as_format
from to_static.tracing import Function, is_number
from to_static.values import StagedArray, new_array
from to_static.values.arrays import views
from to_static.values.sparse import FIELDS, StagedSparse, Structure, format_of


def _sizes(shape: object) -> Sizes:
    require(isinstance(shape, tuple | list) and len(shape) == 2 and all(numbers(n).dtype.kind == "i" for n in shape))
    for size in (sizes := shape_of(shape)):
        ops.check(size >= 0, ValueError, "'shape' elements cannot be negative")
    return sizes


def _vectors(*items: object) -> list[Value]:
    vectors = list(map(numbers, items))
    require(all(x.ndim == 1 for x in vectors) and all(x.dtype.kind == "i" for x in vectors[1:]))
    return vectors


def _require_in_range(positions: Value, size: ops.Index, axis: int) -> None:
    least, most = (ops.reduce(mode, ops.cast(positions, INT64)) for mode in ("minimum", "maximum"))
    ops.check(most < size, ValueError, f"axis {axis} index {{}} exceeds matrix dimension {{}}", most, size)
    ops.check(least >= 0, ValueError, f"negative axis {axis} index: {{}}", least)


def _extent(positions: Value) -> ops.Index:
    ops.check(ops.dim(positions, 0) > 0, ValueError, "cannot infer dimensions from zero sized index arrays")
    return ops.settled(ops.reduce("maximum", ops.cast(positions, INT64)) + 1)


def _kept(item: object, dtype: np.dtype, copy: object) -> StagedArray:
    """SciPy keeps the array that it is given, if it can."""
    is_kept = isinstance(item, StagedArray) and item.dtype == dtype and not known(copy)
    return as_array(item) if is_kept else new_array(ops.cast(numbers(item), dtype))


def _from_triplets(cls: type, data: object, coords: Any, shape: object, dtype: object, copy: object) -> StagedSparse:
    require(isinstance(coords, tuple | list) and len(coords) == 2)
    values, *positions = _vectors(data, *coords)
    pair = tuple(np.arange(2, dtype=x.dtype) for x in positions)
    model = tried(cls, (example(data), pair), dtype=dtype)
    target = Target.like(model, list(map(_extent, positions)) if shape is None else _sizes(shape))
    for axis, vector in enumerate(positions):
        require_equal(ops.dim(vector, 0), ops.dim(values, 0), "all index and data arrays must have the same length")
        _require_in_range(vector, target.sizes[axis], axis)
    if format_of(cls) == "coo":
        arrays = [_kept(data, target.dtype, copy), *(_kept(x, target.index_dtype, copy) for x in coords)]
        return made(cls, target.sizes, arrays, Structure.SAME)
    aligned = (ops.reshape(vector, ops.shape(values)) for vector in positions)
    return target.added_up(ops.SparseMatrix("coo", values, *aligned), Structure.CANONICAL)


def _from_compressed(cls: type, given: Sequence[object], shape: object, dtype: object, copy: object) -> StagedSparse:
    values, indices, starts = _vectors(*given)
    examples = example(given[0]), np.arange(2, dtype=indices.dtype), np.arange(3, dtype=starts.dtype)
    model, lines, step = tried(cls, examples, dtype=dtype), ops.dim(starts, 0) - 1, 1 if format_of(cls) == "csr" else -1
    target = Target.like(model, [ops.settled(lines), _extent(indices)][::step] if shape is None else _sizes(shape))
    require_equal(lines, target.sizes[::step][0], "index pointer size should be one more than the number of lines")
    require_equal(ops.dim(indices, 0), ops.dim(values, 0), "indices and data should have the same size")
    ends = ops.cast(starts, INT64)
    ops.check(ops.eq(ops.read(ends, [0]), 0), ValueError, "index pointer should start with 0")
    count = ops.settled(ops.read(ends, [lines]))
    message = "Last value of index pointer should be less than the size of index and data arrays"
    ops.check(count <= ops.dim(values, 0), ValueError, message)
    is_rising = ops.reduce("minimum", ops.narrow(ends, 0, 0, lines) <= ops.narrow(ends, 0, 1, lines))
    ops.check(is_rising, ValueError, "indptr must be a non-decreasing sequence")
    arrays = [_kept(x, own, copy) for x, own in zip(given, (target.dtype, target.index_dtype, target.index_dtype))]
    # The arrays may have room to spare.
    arrays[:2] = (array.with_step(views.index(array.sizes, [(0, count, 1)])) for array in arrays[:2])
    _require_in_range(arrays[1].value, target.sizes[::step][1], int(step > 0))
    return made(cls, target.sizes, arrays, Structure.SAME)


def _from_other(cls: type, other: StagedSparse, dtype: object, copy: object) -> StagedSparse:
    model = tried(cls, example(other), dtype=dtype)
    require(model.dtype == other.stored.dtype or other.structure is Structure.CANONICAL)
    result = as_format(other, model.format, copy)
    zeros = result.zeros and Target.like(model, result.sizes).cast(result.zeros)
    return made(
        cls, result.sizes, [_kept(result.stored, model.dtype, False), *result.positions], result.structure, zeros
    )


def construct(cls: type, arg1: object, shape: object = None, dtype: object = None, copy: object = False) -> object:
    require(format_of(cls) in FIELDS)
    if isinstance(arg1, tuple) and len(arg1) == 3:
        return _from_compressed(cls, arg1, shape, known(dtype), copy)
    if isinstance(arg1, tuple):
        require(len(arg1) == 2)
        if not all(map(is_number, arg1)):
            return _from_triplets(cls, arg1[0], arg1[1], shape, known(dtype), copy)
        target, nothing = Target.like(tried(cls, (2, 2), dtype=known(dtype)), _sizes(arg1)), ops.iota(0)
        result = target.holding(ops.Entries(nothing, nothing, nothing), Structure.CANONICAL)
    elif is_sparse(arg1):
        result = _from_other(cls, staged(arg1), known(dtype), copy)
    else:
        require((dense := numbers(arg1)).ndim == 2)
        result = Target.like(tried(cls, example(arg1), dtype=known(dtype)), ops.shape(dense)).from_dense(dense)
    for own, asked in zip(result.sizes, () if shape is None else _sizes(shape)):
        require_equal(own, asked, "inconsistent shapes")
    return result


def _banded(model: Any, sizes: Sizes, diagonals: Sequence[Value], offsets: Sequence[int], format: object) -> object:
    target, parts = Target.like(model, sizes), list[ops.Entries]()
    for values, offset in zip(diagonals, offsets):
        length = ops.smaller(ops.smaller(sizes[0] + offset, sizes[1] - offset), ops.smaller(*sizes))
        ops.check(length >= 0, ValueError, f"Offset {offset} (index {len(parts)}) out of bounds")
        given, steps = ops.dim(values, 0), ops.iota(length)
        require((fits := ops.same(given, 1) | (given >= length)) is not False)
        ops.check(fits, ValueError, "Diagonal length does not agree with array size.")
        values = ops.broadcast(ops.narrow(ops.cast(values, target.dtype), 0, 0, ops.smaller(given, length)), [length])
        parts.append(ops.Entries(values, steps + max(-offset, 0), steps + max(offset, 0)))
    return as_format(target.holding(ops.Entries.joined(parts), Structure.EQUIVALENT), format)


def _diags(
    real: Function, diagonals: Any, offsets: Any = 0, shape: object = None, format: object = None, **more: object
) -> object:
    offsets = np.asarray(known(offsets))
    require(offsets.dtype.kind == "i" and offsets.ndim <= 1 and len(set(offsets.flat)) == offsets.size > 0)
    if not offsets.ndim:
        diagonals = [diagonals]
    if not isinstance(diagonals, list | tuple):
        require((whole := numbers(diagonals)).sizes[:1] == (offsets.size,))
        diagonals = [new_array(ops.read(whole, [k])) for k in range(offsets.size)]
    vectors, steps = [numbers(item) for item in diagonals], offsets.ravel().tolist()
    require(len(vectors) == len(steps) and all(x.ndim <= 1 for x in vectors))
    vectors = list(map(ops.flatten, vectors))
    ones, named = [np.ones(1, x.dtype) for x in vectors], known(more)
    model = tried(real, ones, offsets=range(len(ones)), shape=(len(ones),) * 2, **named)  # type: ignore[arg-type]
    sizes = [ops.settled(ops.dim(vectors[0], 0) + abs(steps[0]))] * 2 if shape is None else _sizes(shape)
    return _banded(model, sizes, vectors, steps, format)


def _eye(
    real: Function, m: object, n: object = None, k: object = 0, dtype: object = float, format: object = None
) -> object:
    require(type(k) is int)
    model, sizes = tried(real, 2, dtype=known(dtype)), _sizes((m, m if n is None else n))
    return _banded(model, sizes, [ops.full([1], 1, model.dtype)], [k], format)  # type: ignore[list-item]


def _kron(real: Function, A: object, B: object, format: object = None) -> object:
    a, b = (staged(x) if is_sparse(x) else x for x in (A, B))
    model = tried(real, example(a), example(b), format="coo")
    a, b = (x if isinstance(x, StagedSparse) else construct(type(model), x) for x in (a, b))
    assert isinstance(a, StagedSparse) and isinstance(b, StagedSparse)
    target = Target.like(model, [ops.settled(own * other) for own, other in zip(a.sizes, b.sizes)])
    left, right = target.cast(a.entries()), target.cast(b.entries())
    pairs = [(target.cast(a.zeros), b.all_entries(target.dtype))] if a.zeros else []
    pairs += [(left, target.cast(b.zeros))] if b.zeros else []
    zeros = [x.kronecker(y, *b.sizes) for x, y in pairs]
    # By default SciPy makes blocks of a second factor that is at least half full.
    is_coo = format is not None or ops.settled(2 * b.stored.sizes[0] < ops.product(b.sizes)) is True
    is_exact = format is not None or b.structure >= Structure.SAME
    structure = max(min(a.structure, b.structure, Structure.SAME), Structure.EQUIVALENT)
    entries = left.kronecker(right, *b.sizes)
    structure = structure if is_coo and is_exact else Structure.GUESSED
    return as_format(target.holding(entries, structure, ops.Entries.joined(zeros) if zeros else None), format)


def _spsolve(real: Function, A: object, b: object) -> object:
    require(is_sparse(A) and not is_sparse(b))
    matrix, right = staged(A), numbers(b)
    require(right.ndim in (1, 2))
    model = example(matrix).tocsc()
    dtype, (height, width) = tried(real, model, np.ones(2, right.dtype)).dtype, matrix.sizes
    require_equal(height, width, "matrix must be square")
    require_equal(height, ops.dim(right, 0), "matrix - rhs dimension mismatch")
    # A single column counts as a vector.
    require(right.ndim == 1 or isinstance(right.sizes[1], int))
    right = ops.flatten(right) if right.sizes[1:] == (1,) else right
    if matrix.layout not in ("csr", "csc"):
        category = sys.modules["scipy.sparse"].SparseEfficiencyWarning
        call_on_host(warnings.warn, ("spsolve requires A be CSC or CSR matrix format", category), {}, name="warn")
    else:
        matrix.note_merged()
    held = matrix.as_held(dtype) if matrix.zeros is None else ops.SparseMatrix("coo", *matrix.all_entries(dtype))
    return new_array(held.solve(ops.cast(right, dtype)), ordered=False)


_BY_MODULE: dict[str, dict[str, Any]] = {
    "scipy.sparse": {
        **dict.fromkeys(("diags", "diags_array"), _diags),
        **dict.fromkeys(("eye", "eye_array"), _eye),
        "identity": lambda real, n, dtype="d", format=None: _eye(real, n, n, 0, dtype, format),
        "kron": _kron,
        **{f"{format}_{kind}": construct for format in FIELDS for kind in ("array", "matrix")},
    },
    "scipy.sparse.linalg": {"spsolve": _spsolve},
}


def implementation_of(function: object) -> Function | None:
    name = getattr(function, "__name__", "")
    owners = (module for module, table in _BY_MODULE.items() if name in table and module in sys.modules)
    return next((_BY_MODULE[x][name] for x in owners if getattr(sys.modules[x], name, None) is function), None)
