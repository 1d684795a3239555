"""A call whose result is differentiated with respect to some of its arguments."""

import collections
import contextlib
from collections.abc import Iterator, Sequence

from to_static.autograd import tape
from to_static.autograd.jacobians import Region
from to_static.autograd.reverse.expand import mark_gradient
from to_static.autograd.reverse.mode import at_levels
from to_static.boundary import Handler, current_trace
from to_static.function import results, trees
from to_static.function.copies import Copies
from to_static.ir import Constant, Value, ops
from to_static.ir.types import is_float
from to_static.python_api import calls
from to_static.tensor import Tensor, wrap
from to_static.tracing import StagedScalar, ends_trace, family_of, ir_value_of, scalar, settle
from to_static.tracing.markers import Arguments, HostObject, Keywords, type_of
from to_static.values import StagedArray
from to_static.values.arrays.given import tracked_in_place

Argnums = int | tuple[int, ...]


def checked_argnums(argnums: object) -> Argnums:
    if not all(isinstance(k, int) for k in (argnums if isinstance(argnums, list | tuple) else [argnums])):
        raise TypeError("argnums must be an int or a sequence of ints")
    return argnums if isinstance(argnums, int) else tuple(argnums)  # type: ignore[arg-type]


def _floating(leaf: object, path: str) -> Value:
    if trees.is_floating(leaf):
        return ir_value_of(leaf)
    dtype = ir_value_of(leaf).dtype if trees.is_numeric(leaf) else getattr(leaf, "dtype", None)
    what = type_of(leaf).__name__ if dtype is None else f"dtype {dtype}"
    raise TypeError(f"a gradient needs floating-point inputs, not {what}, which `{path}` is")


class Tracked:
    """`leaves` has those of the differentiated arguments, by their paths, in the order of `region.starts`."""

    def __init__(self, function: object, arguments: Arguments, argnums: Argnums, names: Sequence[str] = ()) -> None:
        chosen = [argnums] if isinstance(argnums, int) else argnums
        if not all(-len(arguments) <= position < len(arguments) for position in chosen):
            raise TypeError(f"argnums is {argnums}, but {len(arguments)} positional arguments were given")
        self.function, self.argnums, self.given = function, argnums, list(arguments)
        self.positions = [position % len(arguments) for position in chosen]
        self.names = names or trees.argument_names(function, len(arguments))
        found = (trees.leaves_of(arguments[k], self.names[k]) for k in self.positions)
        self.leaves = {path: leaf for leaves in found for path, leaf in leaves.items()}
        self.region = Region([_floating(leaf, path) for path, leaf in self.leaves.items()])
        self._tracked, self._copies = list[object](), Copies()
        others = (item for k, item in enumerate(arguments) if k not in self.positions)
        self._uses = collections.Counter(map(id, [*self.leaves.values(), *others]))
        with tape.GradMode(True), tape.following_arrays():
            for k in dict.fromkeys(self.positions):
                self.given[k] = trees.mapped(self._track, arguments[k])
                self._copies.note(arguments[k], self.given[k])
            # The function may go on to change its containers.
            self._forms = [trees.mapped(lambda leaf, _: leaf, self.given[k]) for k in self.positions]

    def _track(self, leaf: object, _: str) -> object:
        start = self.region.start(ir_value_of(leaf))
        tracked: object = tracked_in_place(leaf, start) if isinstance(leaf, StagedArray) else None
        if tracked is None and isinstance(leaf, StagedArray) and self._uses[id(leaf)] > 1 and not leaf.steps:
            tracked = leaf.twin(start)
        if tracked is None:
            tracked = wrap(start, False) if isinstance(leaf, Tensor) else family_of(leaf).like(leaf, start)
        self._tracked.append(tracked)
        return tracked

    def call(self, keywords: Keywords, may_be_forward: bool = False) -> object:
        with tape.GradMode(True), tape.following_arrays(), at_levels((*tape.mode.levels, may_be_forward)):
            with self._writing_back():
                return calls.call(self.function, *self.given, **keywords)

    def _written(self) -> Iterator[tuple[StagedArray, StagedArray]]:
        for leaf, tracked, start in zip(self.leaves.values(), self._tracked, self.region.starts):
            if isinstance(leaf, StagedArray) and isinstance(tracked, StagedArray) and leaf is not tracked:
                if tracked.buffer.contents is not start and leaf.buffer.record not in tracked.buffer.record.aliases:
                    yield leaf, tracked

    @contextlib.contextmanager
    def _writing_back(self) -> Iterator[None]:
        """What the function writes to an argument reaches the real one, however the function ends."""

        def write_back(_: object = None) -> None:
            for leaf, tracked in list(self._written()):
                leaf.assign(tracked.value)
            self._copies.write_back()

        failures = current_trace().failures
        handler = Handler(write_back, cleans_up=lambda: any(self._written()) or self._copies.have_changed())
        try:
            with failures.within([*failures.handlers, handler], failures.active):
                yield
        except Exception as error:
            if not ends_trace(error):
                write_back()
            raise
        write_back()

    def shaped(self, parts: Sequence[object]) -> object:
        """One part for each leaf, in the containers of the arguments."""
        by_path = dict(zip(self.leaves, parts))
        forms = zip(self._forms, self.positions)
        found = tuple(trees.mapped(lambda _, path: by_path[path], x, self.names[k], is_gradient=True) for x, k in forms)
        return found[0] if isinstance(self.argnums, int) else found

    def pulled(self, outputs: Sequence[Value], cotangents: Sequence[Value]) -> list[object]:
        """For each leaf."""
        grads = mark_gradient(outputs, cotangents, self.region.starts, follows_arrays=True)
        return list(map(results.like, self.leaves.values(), grads))

    def gradients(self, result: object, name: str) -> list[object]:
        if isinstance(result, HostObject):
            result.refuse("what is differentiated")
        output = results.real_value(result) if trees.is_numeric(result) else None
        if output is None or not is_float(output.dtype) or output.type.size != 1:
            found = type_of(result).__name__ if output is None else output.type
            own = getattr(self.function, "__name__", "fn")
            advice = " For an array, use `jacobian`." * (output is not None and output.type.size != 1)
            raise TypeError(
                f"{name} needs a function that returns a real scalar, not {found}, which `{own}` gives.{advice}"
            )
        return self.pulled([output], [ops.broadcast(Constant(1, output.dtype), ops.shape(output))])


def value_and_gradient(
    function: object, arguments: Arguments, keywords: Keywords, argnums: Argnums, has_aux: bool, name: str
) -> tuple[object, object]:
    def differentiate(*settled: object) -> tuple[object, object]:
        tracked = Tracked(function, settled, argnums)
        result = tracked.call(keywords)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("with has_aux=True, the function must return a pair: (value, anything)")
        grads = settle(lambda value: tracked.gradients(value, name), result[0] if has_aux else result)  # type: ignore[index]
        return unless_disabled(result), tracked.shaped(grads)

    return settle(differentiate, *arguments, depth=1)


def unless_disabled(result: object) -> object:
    """Under `no_grad`, the function's own result is a constant to the derivatives around it."""
    if not tape.mode.follows_arrays or tape.mode.enabled:
        return result
    return trees.mapped(_stopped, result)


def _stopped(item: object, _: str) -> object:
    if isinstance(item, StagedScalar):
        return scalar(tape.unless_disabled(item.value), item.weak)
    return results.like(item, ir_value_of(item)) if isinstance(item, Tensor | StagedArray) else item
