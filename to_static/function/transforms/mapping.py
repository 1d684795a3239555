"""`vmap`. It is traced as the loop that it means, which `ir.passes.rows` then batches where it can."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from to_static.boundary import current_trace
from to_static.function import results, trees
from to_static.function.static_function import Parameters
from to_static.function.transformed import Transform, Transformed
from to_static.ir import Block, Value, ops
from to_static.numpy_api.arguments.conversion import concrete
from to_static.python_api import calls
from to_static.python_api.language import attributes
from to_static.tensor import Tensor, wrap
from to_static.tracing import Indexed, Variables, family_of, ir_value_of, settle
from to_static.tracing.control.jumps import Jumps
from to_static.tracing.control.loops import Loop
from to_static.tracing.control.staged_loops import stage_loop
from to_static.tracing.markers import type_of
from to_static.values import StagedArray
from to_static.values.arrays.encoded import Encoded

# An axis or None for a whole container, or else one of these for each of its parts, by what that adds to a path.
Axes = int | None | tuple[tuple[str, "Axes"], ...]


def _as_axes(axes: object, name: str) -> Axes:
    if axes is None or (hasattr(type(axes), "__index__") and not isinstance(axes, bool)):
        return axes if axes is None else int(axes)  # type: ignore[call-overload]
    if (found := trees.branches(axes)) is None:
        raise TypeError(f"{name} must be an int, None, or a container of those, not {axes!r}")
    return tuple((step, _as_axes(part, name)) for step, part in found[0].items())


def _along(visit: Callable[[Any, str, int | None], object], axes: Axes, item: object, path: str, name: str) -> Any:
    """Visit each leaf with its axis. What has none is visited whole."""
    if axes is None or isinstance(item, Encoded) or (found := trees.branches(item)) is None:
        if isinstance(axes, tuple):
            raise ValueError(f"{name} has {len(axes)} entries for `{path}`, which is no container")
        return item if item is None else visit(item, path, axes)
    each = dict(axes) if isinstance(axes, tuple) else dict.fromkeys(found[0], axes)
    if each.keys() != found[0].keys():
        raise ValueError(f"{name} has the entries {', '.join(each)} for `{path}`, which has {', '.join(found[0])}")
    return found[1]([_along(visit, each[step], part, path + step, name) for step, part in found[0].items()])


def _rows_of(item: object, path: str, axis: int) -> Indexed:
    if not isinstance(item, StagedArray | Tensor | Encoded):
        cause = f"vmap cannot go along axis {axis} of `{path}`, which is a {type_of(item).__name__}."
        raise ValueError(f"{cause} Pass an array, or give it None in in_axes")
    rank: Any = attributes.get(item, "ndim")
    if not -rank <= axis < rank:
        raise ValueError(f"vmap cannot go along axis {axis} of `{path}`, which has {rank} dimensions")
    if axis:
        item = calls.call(attributes.get(item, "transpose"), ops.moved_order(rank, [axis], [0]))
    rows = family_of(item).indexed(item)
    assert rows is not None
    return rows


@dataclass(frozen=True)
class _Vmap(Transform):
    in_axes: Axes
    out_axes: Axes

    def inline(self, function: object, /, *arguments: object, **keywords: object) -> object:
        return settle(functools.partial(self._map, function, keywords), *arguments, depth=1)

    def _map(self, function: object, keywords: dict[str, object], *arguments: object) -> object:
        if isinstance(self.in_axes, tuple) and len(self.in_axes) != len(arguments):
            raise ValueError(
                f"in_axes has {len(self.in_axes)} entries, but {len(arguments)} positional arguments were given"
            )
        axes = (
            [part for _, part in self.in_axes] if isinstance(self.in_axes, tuple) else [self.in_axes] * len(arguments)
        )
        names = trees.argument_names(function, len(arguments))[: len(arguments)]
        given = list(zip(axes, arguments, names))
        given += [(0, item, f"{name}=" if name in names else name) for name, item in keywords.items()]
        sources: dict[str, Indexed] = {}

        def each(take: Callable[[Any, str, int], object]) -> list[object]:
            return [
                _along(lambda x, path, k: x if k is None else take(x, path, k), *entry, "in_axes") for entry in given
            ]

        each(lambda x, path, axis: sources.setdefault(path, _rows_of(x, path, axis)))
        count, trip = self._count(sources), list[tuple[Block, object, dict[str, Value]]]()

        def body(index: ops.Index) -> None:
            trip.clear()
            rows = each(lambda _, path, __: sources[path].item(index))
            result = calls.call(function, *rows[: len(arguments)], **dict(zip(keywords, rows[len(arguments) :])))
            results.require_dense(result := results.of_one_form(result, "result"), "result", "vmap stacks only")
            result, leaves = results.with_leaves(result)
            trip.append((current_trace().block, result, {path: ir_value_of(leaf) for path, leaf in leaves.items()}))

        frame = Jumps(current_trace())
        stage_loop(Loop(frame, Variables(frame, None, ()), body, None, lambda index: index, count), 0, True)
        if not trip:
            raise ValueError("need at least one array to stack")
        ((block, result, values),) = trip
        assert block.owner is not None
        stacks = dict(zip(values, ops.stack_trips(block.owner, list(values.values()), "if_whole")))

        def placed(part: object, path: str, axis: int | None) -> object:
            return trees.mapped(lambda leaf, at: _placed(leaf, stacks[at], at, axis), part, path)

        return _along(placed, self.out_axes, result, "result", "out_axes")

    def _count(self, sources: dict[str, Indexed]) -> ops.Index:
        if not sources:
            raise ValueError("vmap needs an array among the arguments whose entry of in_axes is not None")
        (first, count), *others = ((path, rows.length()) for path, rows in sources.items())
        for path, own in others:
            names = ops.escaped(first), ops.escaped(path)
            message = f"vmap needs batches of one size, but `{names[0]}` has {{}} rows and `{names[1]}` has {{}}"
            ops.check(ops.same(count, own), ValueError, message, count, own)
        return next((own for _, own in others if isinstance(own, int)), count)


def _placed(leaf: object, stack: Value, path: str, axis: int | None) -> object:
    if axis is None:
        ops.check(
            ops.dim(stack, 0) > 0, ValueError, f"out_axes is None for `{ops.escaped(path)}`, but there are no rows"
        )
        value = ops.read(stack, [0])
        is_shared = ops.reduce("minimum", ops.eq(stack, value) | (ops.isnan(stack) & ops.isnan(value)))
        ops.check(is_shared, ValueError, f"out_axes is None for `{ops.escaped(path)}`, which differs between the rows")
    elif -stack.ndim <= axis < stack.ndim:
        value = ops.move_axis(stack, 0, axis)
    else:
        raise ValueError(f"out_axes is {axis} for `{path}`, which has {stack.ndim} dimensions when stacked")
    return wrap(value, leaf.stop_gradient) if isinstance(leaf, Tensor) else results.like(leaf, value)


def vmap(fn: Callable[Parameters, Any], in_axes: object = 0, out_axes: object = 0) -> Transformed[Parameters]:
    """What a loop over an axis and `np.stack` would give. None shares an argument. Keywords go along axis 0."""
    axes = (_as_axes(concrete(given, name), name) for name, given in {"in_axes": in_axes, "out_axes": out_axes}.items())
    return _Vmap(*axes).of(fn)
