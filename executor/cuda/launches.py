"""Runs generated kernels: one at a time, or a stretch of them as a CUDA graph."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.executor.cuda import runtime
from to_static.executor.cuda.kernels import BLOCK, Kernel
from to_static.executor.cuda.runtime import Held, by_value, compiled, cupy, held, owned, source_of, status
from to_static.executor.cuda.scalars import word_of
from to_static.ir import Operation, Value

# A kernel's parameters may take 4 KiB.
MOST_WORDS = 480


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

        def where(size: Any) -> Any:
            return size if isinstance(size, int) else (self._position[kernel.context.size_value(size)],)

        self._rows = list(map(where, kernel.rows))
        self._shapes = [list(map(where, result.sizes)) for result in self.results]
        self._kernel: Any = None

    def grid(self, arguments: Sequence[Any] = ()) -> int:
        return -(-math.prod(_resolved(self._rows, arguments)) * self.team // BLOCK)

    def __call__(self, arguments: list[Any]) -> list[Held]:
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
            else:
                words.append(
                    id(item)
                    if kind == "check"
                    else status().pointer(self.checks)
                    if kind == "status"
                    else next(made).array.data.ptr
                )
        if self._kernel is None:
            self._kernel = compiled(source_of(self.body, len(words), False), cupy(), runtime.thread.device)
        self._kernel((grid,), (BLOCK,), (by_value(words),))
        return results


def _resolved(sizes: Sequence[Any], arguments: Sequence[Any]) -> tuple[int, ...]:
    return tuple([size if type(size) is int else int(arguments[size[0]]) for size in sizes])


class Graph:
    """Launches of static shape. A graph's parameters are fixed, so its kernels read theirs from a table on the device.

    A replay is then two launches, however many kernels there are: one fills the table, and one runs the graph.
    Arrays that never leave the graph are allocated once.
    """

    def __init__(
        self, launches: Sequence[Launch], leaving: set[Value], last_reader: dict[Value, Launch | None]
    ) -> None:
        self.launches = list(launches)
        self.operands: list[Value] = []
        self.checks = {number: op for launch in launches for number, op in launch.checks.items()}
        self._overwritten: list[int] = []
        # Each value is in an operand, given by its position, or in the array that a kernel made, given by that value.
        places: dict[Value, int | Value] = {}
        self._words: list[tuple[str, Any]] = []

        def place(value: Value, is_copy: bool = False) -> int | Value:
            if value in places and not is_copy:
                return places[value]
            self.operands.append(value)
            return len(self.operands) - 1 if is_copy else places.setdefault(value, len(self.operands) - 1)

        for launch in launches:
            places.update({result: result for result in launch.results})
            if (target := launch.target) is not None:
                places[launch.results[0]] = at = place(target, is_copy=last_reader[target] is not launch)
                self._overwritten += [at] * (isinstance(at, int) and at not in self._overwritten)
            self._words += [(kind, item if kind in ("check", "status") else place(item)) for kind, item in launch.words]
        self.results = [result for launch in launches for result in launch.results if result in leaving]
        self._result_places = [places[result] for result in self.results]
        self._fresh = [at for at in self._result_places if isinstance(at, Value)]
        self._streams: dict[int, _Replay] = {}
        self._lock = threading.Lock()

    def __call__(self, arguments: list[Any]) -> list[Held]:
        for position in self._overwritten:
            arguments[position] = owned(arguments, position)
        made = {value: cupy().empty(value.type.shape, value.dtype) for value in self._fresh}
        stream = cupy().cuda.get_current_stream()
        # Two streams may run at once, so each has a table and arrays of its own.
        with self._lock:
            replay = self._streams.get(stream.ptr) or self._streams.setdefault(stream.ptr, _Replay(self.launches))
            words = []
            for kind, item in self._words:
                if kind in ("check", "status"):
                    words.append(id(item) if kind == "check" else status().pointer(self.checks))
                elif kind == "scalar":
                    words.append(word_of(arguments[item], self.operands[item].dtype))
                elif type(item) is int:
                    arguments[item] = array = held(arguments[item])
                    words.append(array.array.data.ptr)
                else:
                    words.append((made[item] if item in made else replay.array(item)).data.ptr)
            replay.run(words, stream)
        arrays = (arguments[at].array if type(at) is int else made[at] for at in self._result_places)
        return [Held(array, value.type.shape) for array, value in zip(arrays, self.results)]  # type: ignore[arg-type]


class _Replay:
    def __init__(self, launches: Sequence[Launch]) -> None:
        counts, device = [len(launch.words) for launch in launches], runtime.thread.device
        self.size = -(-(sum(counts) + 1) // 32) * 32
        self.table = cupy().empty(self.size, np.int64)
        # The last word is the table's own address.
        copy = f"for (int k = threadIdx.x; k < {self.size}; k += 32) ((i64 *)arguments.word[{self.size - 1}])[k] = arguments.word[k];"
        self.fill = compiled(source_of(copy, self.size, False), cupy(), device)
        self.kernels = [
            (compiled(source_of(launch.body, count, True), cupy(), device), launch.grid(), self.table[end - count :])
            for launch, count, end in zip(launches, counts, np.cumsum(counts).tolist())
            if launch.grid()
        ]
        self.arrays: dict[Value, Any] = {}
        self.graph: Any = None
        self.has_run = False

    def array(self, value: Value) -> Any:
        if value not in self.arrays:
            self.arrays[value] = cupy().empty(value.type.shape, value.dtype)
        return self.arrays[value]

    def _launch_each(self) -> None:
        for kernel, grid, words in self.kernels:
            kernel((grid,), (BLOCK,), (words,))

    def run(self, words: list[int], stream: Any) -> None:
        words += [self.table.data.ptr] * (self.size - len(words))
        self.fill((1,), (32,), (by_value(words),))
        if not self.has_run:
            # What runs only once is not worth capturing.
            self.has_run = True
            return self._launch_each()
        if self.graph is None:
            # The default stream cannot be captured, but a graph can be launched on it.
            with cupy().cuda.Stream(non_blocking=True) as capturing:
                capturing.begin_capture()
                try:
                    self._launch_each()
                finally:
                    graph = capturing.end_capture()
            self.graph = graph
        self.graph.launch(stream)
