"""A generated kernel as one step of a program."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, SupportsInt

from to_static.executor.cuda import runtime
from to_static.executor.cuda.kernels import BLOCK, Kernel
from to_static.executor.cuda.runtime import Held, by_value, compiled, cupy, held, owned, source_of, status
from to_static.executor.cuda.scalars import word_of
from to_static.executor.interpreter import Slots
from to_static.ir import Operation, Primitive, Value
from to_static.ir.core import Resource, Size

# Its attribute `run` takes the list of operands, and gives the results.
launch = Primitive(
    "launch",
    lambda *_, run: [],
    lambda *operands, run: run(list(operands)),
    multiple=True,
    writes=Resource.EVERYTHING,
    may_raise=True,
    has_gradient=False,
    runs_by_kernel=True,
    is_saved=False,
)


class Run(Protocol):
    operands: list[Value]
    results: list[Value]


def as_operation(run: Run, like: Operation) -> Operation:
    op = Operation(launch, run.operands, {"run": run}, like.block, like.location)
    op.results = list(run.results)
    return op


class Launch:
    """Takes `operands`, and gives `results`. With a `target`, that is the first operand, and is written in place."""

    def __init__(self, kernel: Kernel, needed: set[Value], target: Value | None) -> None:
        self.body, self.words = kernel.write(needed)
        self.team, self.target = kernel.team, target
        self.results = [item for kind, item in self.words if kind in ("output", "target")]
        self.checks: dict[int, Operation] = {id(item): item for kind, item in self.words if kind == "check"}
        sizes = [*kernel.rows, *(size for result in self.results for size in result.sizes)]
        unknown = [kernel.context.size_value(size) for size in sizes if not isinstance(size, int)]
        read = list(dict.fromkeys([*(item for kind, item in self.words if kind in ("input", "scalar")), *unknown]))
        self.operands = [target, *read] if target is not None else read
        self.is_static = not unknown
        self._position = {value: position for position, value in enumerate(self.operands) if position or target is None}

        def where(size: Size) -> int | tuple[int]:
            return size if isinstance(size, int) else (self._position[kernel.context.size_value(size)],)

        self._rows = list(map(where, kernel.rows))
        self._shapes = [list(map(where, result.sizes)) for result in self.results]
        self._kernel: Callable[..., None] | None = None

    def grid(self, arguments: Sequence[SupportsInt] = ()) -> int:
        return -(-math.prod(_resolved(self._rows, arguments)) * self.team // BLOCK)

    def __call__(self, arguments: Slots) -> list[Held]:
        shapes = [_resolved(shape, arguments) for shape in self._shapes]
        if self.target is None:
            results = [Held(cupy().empty(shape, value.dtype)) for shape, value in zip(shapes, self.results)]
        else:
            results = [Held(owned(arguments, 0).array, shapes[0])]
        if not (grid := self.grid(arguments)):
            return results
        made, words = iter(results), []
        for kind, item in self.words:
            if kind == "input":
                # Kept in the list, so that an uploaded scalar outlives the launch.
                arguments[self._position[item]] = array = held(arguments[self._position[item]])
                words.append(array.array.data.ptr)
            elif kind == "scalar":
                words.append(word_of(arguments[self._position[item]], item.dtype))
            elif kind in ("check", "status"):
                words.append(id(item) if kind == "check" else status().pointer(self.checks))
            else:
                words.append(next(made).array.data.ptr)
        if self._kernel is None:
            self._kernel = compiled(source_of(self.body, len(words), False), cupy(), runtime.thread.device)
        self._kernel((grid,), (BLOCK,), (by_value(words),))
        return results


def _resolved(sizes: Sequence[int | tuple[int]], arguments: Sequence[SupportsInt]) -> tuple[int, ...]:
    return tuple([size if isinstance(size, int) else int(arguments[size[0]]) for size in sizes])
