"""Matrix, outer, cross and Kronecker products, and `einsum`."""

from __future__ import annotations

import string
from collections.abc import Iterable, Sequence

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.elementwise import and_, mul
from to_static.ir.ops.indexing import gather, read
from to_static.ir.ops.reductions import reduce_sum
from to_static.ir.ops.shapes import (
    broadcast,
    broadcast_shapes,
    expand_dims,
    flatten,
    iota,
    move_axis,
    reshape,
    squeeze,
    stack,
    transpose,
)
from to_static.ir.ops.sizes import check, dim, product, same, shape
from to_static.ir.primitives import linalg
from to_static.ir.types import BOOL


def swap_last(x: Value) -> Value:
    return move_axis(x, -1, -2)


def with_one_batch(a: Value, b: Value) -> tuple[Value, Value]:
    batch = broadcast_shapes(shape(a)[:-2], shape(b)[:-2])
    return broadcast(a, [*batch, *shape(a)[-2:]]), broadcast(b, [*batch, *shape(b)[-2:]])


def matmul(a: Value, b: Value) -> Value:
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: Input operand does not have enough dimensions")
    inner, other = dim(a, -1), dim(b, -min(b.ndim, 2))
    message = "matmul: Input operand 1 has a mismatch in its core dimension 0 (size {} is different from {})"
    check(same(inner, other), ValueError, message, other, inner)
    if a.ndim == b.ndim == 1:
        inner = other if isinstance(other, int) else inner
        return reduce_sum(reshape(a, [inner]) * reshape(b, [inner]))
    if b.ndim == 1:
        return squeeze(matmul(a, reshape(b, [inner, 1])), [-1])
    if a.ndim == 1:
        return squeeze(matmul(reshape(a, [1, other]), b), [-2])
    if b.ndim == 2 and a.ndim > 2:
        rows = shape(a)[:-1]
        return reshape(bind(linalg.matmul, reshape(a, [product(rows), inner]), b), [*rows, dim(b, 1)])
    return bind(linalg.matmul, *with_one_batch(a, b))


def scaled_product(a: Value, b: Value, absorbing: int) -> Value:
    """`a @ b` for matrices that fit. As in `scale`, the zeros of one factor give zero even against infinity or NaN."""
    return bind(linalg.matmul, a, b, absorbing=absorbing)


def outer(a: Value, b: Value) -> Value:
    return (and_ if a.dtype == BOOL else mul)(expand_dims(flatten(a), [1]), flatten(b))


def cross(a: Value, b: Value) -> Value:
    """Along the last axis, whose size must be known to be 3."""
    p, q = ([read(x, [*[None] * (x.ndim - 1), k]) for k in range(3)] for x in (a, b))
    return stack([p[i] * q[j] - p[j] * q[i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)


def kron(a: Value, b: Value) -> Value:
    rank = max(a.ndim, b.ndim)
    left, right = [[*[1] * (rank - x.ndim), *shape(x)] for x in (a, b)]
    spread = reshape(a, [n for size in left for n in (size, 1)]) * reshape(b, [n for size in right for n in (1, size)])
    return reshape(spread, [m * n for m, n in zip(left, right)])


def tensordot(a: Value, b: Value, pairs: Iterable[tuple[int, int]]) -> Value:
    """Each pair is an axis of `a` and one of `b`, which are summed over together."""
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for i, j in pairs:
        check(same(dim(a, i), dim(b, j)), ValueError, "shapes not aligned: {} != {}", dim(a, i), dim(b, j))
        right[j] = left[i]
    output = [label for label in left + right if (label in left) != (label in right)]
    return einsum(f"{''.join(left)},{''.join(right)}->{''.join(output)}", [a, b])


def einsum(equation: str, operands: Sequence[Value]) -> Value:
    """Contract left to right, each pair as one matrix product."""
    terms, output = _parse_einsum(equation, [operand.ndim for operand in operands])
    labelled = [_take_diagonals(x, term) for x, term in zip(operands, terms)]
    sizes = {
        label: broadcast_shapes(*([dim(x, term.index(label))] for x, term in labelled if label in term))[0]
        for label in dict.fromkeys("".join(terms))
    }
    labelled = [(broadcast(x, [sizes[label] for label in term]), term) for x, term in labelled]
    x, term = labelled[0]
    for position, (y, other) in enumerate(labelled[1:], 2):
        needed = output + "".join(later for _, later in labelled[position:])
        (x, term), (y, other) = _sum_out(x, term, needed + other), _sum_out(y, other, needed + term)
        batch = [label for label in term if label in other and label in needed]
        summed = [label for label in term if label in other and label not in needed]
        rows = [label for label in term if label not in other]
        columns = [label for label in other if label not in term]

        def grouped(z: Value, labels: str, *groups: list[str]) -> Value:
            z = transpose(z, [labels.index(label) for group in groups for label in group])
            return reshape(z, [product([sizes[label] for label in group]) for group in groups])

        x = bind(linalg.matmul, grouped(x, term, batch, rows, summed), grouped(y, other, batch, summed, columns))
        term = "".join(batch + rows + columns)
        x = reshape(x, [sizes[label] for label in term])
    x, term = _sum_out(x, term, output)
    return transpose(x, [term.index(label) for label in output])


def _sum_out(x: Value, term: str, kept: str) -> tuple[Value, str]:
    summed = [axis for axis, label in enumerate(term) if label not in kept]
    return reduce_sum(x, summed), "".join(label for label in term if label in kept)


def _take_diagonals(x: Value, term: str) -> tuple[Value, str]:
    while repeated := next((label for label in term if term.count(label) > 1), None):
        axes = [axis for axis, label in enumerate(term) if label == repeated]
        for axis in axes[1:]:
            message = f"dimensions in single operand for collapsing index '{repeated}' don't match"
            check(same(dim(x, axis), dim(x, axes[0])), ValueError, message)
        x = transpose(x, axes + [axis for axis in range(x.ndim) if axis not in axes])
        x, term = gather(x, [iota(dim(x, 0))] * len(axes)), repeated + term.replace(repeated, "")
    return x, term


def _parse_einsum(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise ValueError("einsum: the number of operands does not match the subscripts")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    widths = [rank - len(term.replace("...", "")) if "..." in term else 0 for term, rank in zip(terms, ranks)]
    dots = spare[: max(*widths, 0)]
    terms = [term.replace("...", dots[len(dots) - width :]) for term, width in zip(terms, widths)]
    if any(len(term) != rank or (term and not term.isalpha()) for term, rank in zip(terms, ranks)):
        raise ValueError("einsum: the subscripts do not match the operands' dimensions")
    if not arrow:
        output = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    if dots and "..." not in output:
        raise ValueError("einsum: the output has no '...' for the broadcast dimensions")
    output = output.replace("...", dots)
    if len(set(output)) != len(output) or not set(output) <= set("".join(terms)):
        raise ValueError("einsum: each output subscript must appear once, and in an input")
    return terms, output
