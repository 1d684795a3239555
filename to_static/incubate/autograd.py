"""Paddle's `jvp` and `vjp`, which work eagerly and in static functions."""

from collections.abc import Callable, Sequence
from typing import Any

from to_static.autograd import tape
from to_static.boundary import active_trace
from to_static.function import transforms
from to_static.ir import ops
from to_static.tensor import Tensor, ir_value, wrap
from to_static.tensor.gradients import call_user, grad, tensors_in

__all__ = ["jvp", "vjp"]
Tensors = Tensor | Sequence[Tensor]


def _inputs(func: object, xs: Tensors) -> list[Tensor]:
    """Each is a Tensor of its own, even where one is passed twice."""
    if not callable(func):
        raise TypeError(f"func must be callable, not {type(func).__name__}")
    inputs = [wrap(ops.identity(ir_value(x)), x.stop_gradient) for x in tensors_in(xs, "xs")]
    for x in inputs:
        x.stop_gradient = False
    return inputs


def _seeds(v: Tensors | None, models: Sequence[Tensor]) -> list[Tensor]:
    seeds = [x.ones_like() for x in models] if v is None else tensors_in(v, "v")
    if len(seeds) != len(models):
        raise RuntimeError(f"v must have {len(models)} Tensors, but has {len(seeds)}")
    for position, (seed, x) in enumerate(zip(seeds, models)):
        for own, wanted in zip([seed.ndim, *ops.shape(ir_value(seed))], [x.ndim, *ops.shape(ir_value(x))]):
            ops.check(ops.same(own, wanted), RuntimeError, f"v[{position}] has the wrong shape")
    return seeds


def _pulled(ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Tensor]) -> list[Tensor]:
    found = grad(ys, xs, seeds, create_graph=True, allow_unused=True)
    return [x.zeros_like() if slope is None else slope for x, slope in zip(xs, found)]


def _like(model: object, parts: Sequence[Tensor]) -> Tensors:
    return parts[0] if isinstance(model, Tensor) else tuple(parts)


def vjp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Tensors]:
    """`func`'s result, and the gradient of each input. `v` is all ones by default."""
    with tape.GradMode(True):
        ys = call_user(func, *(inputs := _inputs(func, xs)))
        outputs = tensors_in(ys, "the result")
        return ys, _like(xs, _pulled(outputs, inputs, _seeds(v, outputs)))


def jvp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Tensors]:
    """`func`'s result, and its derivative in the direction of `v`, which is all ones by default."""
    with tape.GradMode(True):
        inputs = _inputs(func, xs)
        seeds = _seeds(v, inputs)
        if active_trace() is not None:
            ys, moved = transforms.jvp(func, inputs, seeds)
            return ys, _like(ys, tensors_in(moved, "the result"))
        # As in Paddle, `func` is not compiled: its gradient is linear in the cotangents, and is differentiated by them.
        outputs = tensors_in(ys := func(*inputs), "the result")
        weights = _inputs(func, [y.zeros_like() for y in outputs])
        return ys, _like(ys, _pulled(_pulled(outputs, inputs, weights), weights, seeds))
