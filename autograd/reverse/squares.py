"""Gives the square of a length its derivatives at zero, where the length itself has none.

`norm(x) ** 2` is smooth, but the chain rule cannot see that. Where such a power is zero, it is computed again from the
squares under the root.
"""

from collections.abc import Callable, Sequence

from to_static.autograd.rules.table import Step
from to_static.ir import Builder, Composite, Constant, Operation, Primitive, Program, Value, bind, ops
from to_static.ir.passes import Replay
from to_static.ir.primitives import control, indexing, reductions, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.structured import alternatives
from to_static.ir.text.dump import dumped

Origin = Callable[[Value], Step | None]
Recipe = Callable[[], Value]

# Not `identity`, which may be what a gradient is asked for.
_REARRANGING = {shapes.reshape, shapes.transpose, shapes.broadcast, indexing.read, indexing.gather, each.cast}
_DEEPEST = 4


def _made_by(x: Value, origin: Origin, primitive: Primitive) -> Sequence[Value]:
    return step.operands if (step := origin(x)) is not None and step.primitive is primitive else ()


def _under_norm(step: Step, origin: Origin) -> Value | None:
    """The sum of squares, if this is the last step of `ops.vector_norm`."""
    if step.primitive is not each.where or not (root := _made_by(step.operands[2], origin, each.sqrt)):
        return None
    test, at_zero = step.operands[:2]
    is_zero = type(at_zero) is Constant and not at_zero.ndim and at_zero.data == 0
    if isinstance(test, Constant) and isinstance(root[0], Constant):
        is_guard = test.sizes == root[0].sizes and bool(test.data.any() and (test.data == (root[0].data == 0)).all())
    else:
        is_guard = root[0] in _made_by(test, origin, each.eq)
    return root[0] if is_zero and is_guard else None


def _square(x: Value, origin: Origin, depth: int = 0) -> Recipe | None:
    """`x * x` with no root in it, if `x` is a multiple of a length."""
    if depth > _DEEPEST or x.dtype.kind != "f" or (step := origin(x)) is None:
        return None
    primitive, parts = step.primitive, step.operands
    if primitive in (each.abs, each.hypot):
        squares = [lambda part=part: ops.real(part * ops.conj(part)) for part in parts]
        return squares[0] if primitive is each.abs else lambda: squares[0]() + squares[1]()
    if (under := parts[0] if primitive is each.sqrt else _under_norm(step, origin)) is not None:
        return lambda: under
    if primitive is each.mul:
        first, second = (_square(part, origin, depth + 1) for part in parts)
        if first is not None or second is not None:
            return lambda: _times_square(first, second, parts)
    elif primitive in (each.div, each.neg, *_REARRANGING):
        if (inner := _square(parts[0], origin, depth + 1)) is not None:
            if primitive in _REARRANGING:
                return lambda: bind(step.primitive, inner(), *parts[1:], **step.attributes)
            return inner if primitive is each.neg else lambda: inner() / parts[1] / parts[1]
    return None


def _times_square(first: Recipe | None, second: Recipe | None, parts: Sequence[Value]) -> Value:
    if first is not None and second is not None:
        return first() * second()
    square, factor = (first, parts[1]) if first is not None else (second, parts[0])
    assert square is not None
    return square() * factor * factor


def _power(step: Step, origin: Origin) -> Recipe | None:
    if step.primitive is each.pow:
        base, power = step.operands
        if isinstance(power, Constant) and not power.ndim and power.data >= 2 and (square := _square(base, origin)):
            half = float(power.data) / 2
            return square if half == 1 else lambda: square() ** half
        return None
    a, b = step.operands
    if a is b:
        return _square(a, origin)
    for product, length in ((a, b), (b, a)):
        factors = _made_by(product, origin, each.mul)
        if length in factors and (squared := _square(length, origin)):
            other = factors[factors[0] is length]
            return lambda: squared() ** 1.5 if other is length else squared() * other
    return None


def _with_kink(step: Step, origin: Origin) -> Value | None:
    """A norm that is a sum of absolute values at zero, whose rule shows when a second derivative is unknown."""
    squares = _under_norm(step, origin)
    if squares is None or (total := origin(squares)) is None or total.primitive is not reductions.reduce:
        return None
    (terms,) = _made_by(total.operands[0], origin, each.real) or total.operands
    if not (factors := _made_by(terms, origin, each.mul)):
        return None
    kink = bind(total.primitive, ops.abs(factors[0]), **total.attributes)
    return ops.where(step.operands[0], kink - ops.stop_gradient(kink), step.operands[2])


def smoothed(result: Value, step: Step, origin: Origin, is_higher_order: bool = True) -> Value:
    """The result of `step`, with the same elements."""
    if step.primitive not in (each.pow, each.mul, each.where) or result.dtype.kind != "f":
        return result
    if step.primitive is each.where:
        kinked = _with_kink(step, origin) if is_higher_order else None
        return result if kinked is None else kinked
    if (power := _power(step, origin)) is None or (isinstance(result, Constant) and result.data.all()):
        return result
    smooth = ops.broadcast(power(), ops.shape(result))
    return ops.where(ops.eq(result, 0) & ops.eq(smooth, 0), smooth, result)


class _Smoother(Replay):
    def __init__(self, builder: Builder, is_higher_order: bool) -> None:
        super().__init__(builder)
        self.is_higher_order = is_higher_order
        self.steps: dict[Value, Step] = {}

    def composite(self, old: Composite) -> list[Value]:
        return self.block(old.body)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        results = super().operation(op, operands)
        if op.regions or op.primitive.multiple or results[0].producer is None:
            return results
        step = Step(op.primitive, operands, op.attributes)
        self.steps.setdefault(result := smoothed(results[0], step, self.steps.get, self.is_higher_order), step)
        return [result]


def _inlined(x: Value) -> Value:
    while (op := x.producer) is not None and op.primitive is control.composite:
        (x,) = alternatives(op, x)
    return x


def _step_of(x: Value) -> Step | None:
    if (op := x.producer) is None or op.regions or op.primitive.multiple:
        return None
    return Step(op.primitive, list(map(_inlined, op.operands)), op.attributes)


def _may_change(op: Operation) -> bool:
    """Whether `smoothed` has anything to look at here. This builds nothing."""
    if op.primitive not in (each.pow, each.mul, each.where) or (step := _step_of(op.results[0])) is None:
        return False
    return (_under_norm if op.primitive is each.where else _power)(step, _step_of) is not None


@dumped
def with_smooth_squares(program: Program, is_higher_order: bool) -> Program:
    if not any(map(_may_change, program.block.walk())):
        return program
    builder = Builder(Program(program.name), keep_distinct=True, skips_checks=True)
    return _Smoother(builder, is_higher_order).program(program)
