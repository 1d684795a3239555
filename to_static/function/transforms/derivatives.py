"""`grad`, `jvp`, `jacobian` and `hessian`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, overload

from to_static.autograd.jacobians import Mode
from to_static.function import results, trees
from to_static.function.static_function import Parameters, Result
from to_static.function.tracking import Argnums, Tracked, checked_argnums, unless_disabled, value_and_gradient
from to_static.function.transformed import Transform, Transformed, require_callable
from to_static.ir import ops
from to_static.ir.types import is_inexact
from to_static.numpy_api.arguments.conversion import concrete
from to_static.tensor import Tensor, gradients
from to_static.tracing import Function, settle


@dataclass(frozen=True)
class _Gradient(Transform):
    argnums: Argnums
    has_aux: bool = False
    name: str = "grad"

    def inline(self, function: object, /, *arguments: object, **keywords: object) -> object:
        result, slope = value_and_gradient(function, arguments, keywords, self.argnums, self.has_aux, self.name)
        return (slope, result[1]) if self.has_aux else slope  # type: ignore[index]


def _of_function(fn: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Any:
    return _Gradient(checked_argnums(concrete(argnums, "argnums")), bool(has_aux)).of(fn)


@overload
def grad(
    fn: Callable[Parameters, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Transformed[Parameters]: ...


@overload
def grad(outputs: gradients.OneOrMore, inputs: gradients.OneOrMore, *args: Any, **kwargs: Any) -> Any: ...


def grad(*args: Any, **kwargs: Any) -> Any:
    """`grad(fn, argnums=0, has_aux=False)` gives a function for the gradient, or with `has_aux` for `(gradient, aux)`.

    Given Tensors, it is Paddle's `grad(outputs, inputs, grad_outputs=None, retain_graph=None, create_graph=False,
    only_inputs=True, allow_unused=False, no_grad_vars=None)`.
    """
    takes_function = callable(args[0]) if args else "fn" in kwargs
    if args and not takes_function and len(args) + len(kwargs) == 1:
        raise TypeError(f"grad takes something callable, or Tensors and their inputs, not {type(args[0]).__name__}")
    return _of_function(*args, **kwargs) if takes_function else gradients.grad(*args, **kwargs)


@dataclass(frozen=True)
class _Jvp(Transform):
    def argument_names(self, function: Function) -> Sequence[str]:
        return "primals", "tangents"

    def inline(self, function: object, primals: object, tangents: object) -> object:
        return settle(functools.partial(self._push, function), primals, tangents, depth=2)

    def _push(self, function: object, primals: object, tangents: object) -> object:
        for name, given in {"primals": primals, "tangents": tangents}.items():
            if not isinstance(given, tuple | list):
                raise TypeError(f"`{name}` must be a tuple with one entry for each argument, as in `(x,)`")
        assert isinstance(primals, tuple | list)
        names = [f"primals[{k}]" for k in range(len(primals))]
        models = {path: results.real_value(x) for path, x in trees.leaves_of(primals).items() if trees.is_numeric(x)}
        seeds = results.matched(
            tangents, "tangents", primals, "primals", {k: x for k, x in models.items() if is_inexact(x.dtype)}
        )
        tracked = Tracked(function, primals, tuple(range(len(primals))), names)
        result, leaves = results.with_leaves(tracked.call({}, may_be_forward=True))
        values = list(map(results.real_value, leaves.values()))
        found = iter(tracked.region.tangents([y for y in values if is_inexact(y.dtype)], lambda: seeds))
        moved = (next(found) if is_inexact(y.dtype) else ops.full(ops.shape(y), 0, float) for y in values)
        return unless_disabled(result), trees.rebuilt(result, map(results.like, leaves.values(), moved))


def jvp(fn: Callable[..., Result], primals: Sequence[object], tangents: Sequence[object]) -> tuple[Result, Any]:
    """`(value, tangent)`: the result of `fn(*primals)`, and its derivative in the direction of `tangents`."""
    require_callable(fn, "jvp")
    return _Jvp()(fn, primals, tangents)


@dataclass(frozen=True)
class _Jacobian(Transform):
    argnums: Argnums
    mode: Mode | None

    def inline(self, function: object, /, *arguments: object, **keywords: object) -> object:
        return settle(functools.partial(self._build, function, keywords), *arguments, depth=1)

    def _build(self, function: object, keywords: dict[str, object], *arguments: object) -> object:
        tracked = Tracked(function, arguments, self.argnums)
        for position in tracked.positions:
            results.require_dense(arguments[position], tracked.names[position], "a Jacobian takes only")
        complex_inputs = [path for path, x in zip(tracked.leaves, tracked.region.starts) if x.dtype.kind == "c"]
        result, leaves = results.with_leaves(tracked.call(keywords, may_be_forward=True))
        results.require_dense(result, "result", "a Jacobian is taken only of")
        outputs = list(map(results.real_value, leaves.values()))
        for path, y in zip(leaves, outputs):
            if not is_inexact(y.dtype):
                raise TypeError(f"a Jacobian needs floating-point results, but `{path}` has dtype {y.dtype}")
            if y.dtype.kind == "c" and complex_inputs:
                cause = f"`{complex_inputs[0]}` and `{path}` are both complex, so their derivative may be no matrix."
                raise TypeError(f"{cause} Give the real and imaginary parts of either as separate arrays")
        rows = zip(leaves.values(), tracked.region.jacobian(outputs, self.mode))
        blocks = [
            [results.like(y if isinstance(y, Tensor) else x, block) for x, block in zip(tracked.leaves.values(), row)]
            for y, row in rows
        ]
        return trees.rebuilt(result, map(tracked.shaped, blocks))


def jacobian(
    fn: Callable[Parameters, Any], argnums: int | Sequence[int] = 0, mode: Mode | None = None
) -> Transformed[Parameters]:
    """A function whose result has the shape of the output, followed by that of the input."""
    if mode not in ("forward", "reverse", None):
        raise ValueError(f"mode must be 'forward', 'reverse' or None, not {mode!r}")
    return _Jacobian(checked_argnums(concrete(argnums, "argnums")), mode).of(fn)


@dataclass(frozen=True)
class _Hessian(Transform):
    argnums: Argnums

    def inline(self, function: Function, /, *arguments: object, **keywords: object) -> object:
        slope = _Gradient(self.argnums, name="hessian").of(function)
        return _Jacobian(self.argnums, None).inline(slope, *arguments, **keywords)


def hessian(fn: Callable[Parameters, Any], argnums: int | Sequence[int] = 0) -> Transformed[Parameters]:
    """The Jacobian of the gradient of a scalar function."""
    return _Hessian(checked_argnums(concrete(argnums, "argnums"))).of(fn)
