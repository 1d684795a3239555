"""Replays stretches of launches as CUDA graphs."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from to_static.executor.cuda import runtime
from to_static.executor.cuda.elements import Word
from to_static.executor.cuda.kernels import BLOCK
from to_static.executor.cuda.launches import Launch, as_operation, launch
from to_static.executor.cuda.runtime import Held, PerStream, by_value, compiled, cupy, held, owned, source_of, status
from to_static.executor.cuda.scalars import word_of
from to_static.executor.interpreter import Slots
from to_static.ir import Block, Operation, Value

if TYPE_CHECKING:
    from cupy import cuda, ndarray

# A graph saves launches, which matters little once the arrays are this large.
LARGEST_GRAPH_BYTES = 64 << 20
LEAST_GRAPH_LAUNCHES = 3
# A kernel's parameters may take 4 KiB.
MOST_WORDS = 480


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
        self.checks = {number: op for each in launches for number, op in each.checks.items()}
        self._overwritten: list[int] = []
        # Each value is in an operand, given by its position, or in the array that a kernel made, given by that value.
        places: dict[Value, int | Value] = {}
        self._words: list[Word] = []

        def place(value: Value, is_copy: bool = False) -> int | Value:
            if value in places and not is_copy:
                return places[value]
            self.operands.append(value)
            return len(self.operands) - 1 if is_copy else places.setdefault(value, len(self.operands) - 1)

        for each in launches:
            places.update({result: result for result in each.results})
            if (target := each.target) is not None:
                places[each.results[0]] = at = place(target, is_copy=last_reader[target] is not each)
                self._overwritten += [at] if isinstance(at, int) and at not in self._overwritten else []
            self._words += [(kind, item if kind in ("check", "status") else place(item)) for kind, item in each.words]
        self.results = [result for each in launches for result in each.results if result in leaving]
        self._result_places = [places[result] for result in self.results]
        self._fresh = [at for at in self._result_places if isinstance(at, Value)]
        self._replays = PerStream(functools.partial(_Replay, self.launches))
        self._lock = threading.Lock()

    def __call__(self, arguments: Slots) -> list[Held]:
        for position in self._overwritten:
            arguments[position] = owned(arguments, position)
        made = {value: cupy().empty(value.type.shape, value.dtype) for value in self._fresh}
        with self._lock:
            replay, words = self._replays.current(), []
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
            replay.run(words, cupy().cuda.get_current_stream())
        arrays = (arguments[at].array if isinstance(at, int) else made[at] for at in self._result_places)
        return [Held(array, value.type.shape) for array, value in zip(arrays, self.results)]  # type: ignore[arg-type]


class _Replay:
    def __init__(self, launches: Sequence[Launch]) -> None:
        counts, device = [len(each.words) for each in launches], runtime.thread.device
        self.size = -(-(sum(counts) + 1) // 32) * 32
        self.table = cupy().empty(self.size, np.int64)
        # The last word is the table's own address.
        table = f"((i64 *)arguments.word[{self.size - 1}])"
        copy = f"for (int k = threadIdx.x; k < {self.size}; k += 32) {table}[k] = arguments.word[k];"
        self.fill = compiled(source_of(copy, self.size, False), cupy(), device)
        self.kernels = [
            (compiled(source_of(each.body, count, True), cupy(), device), each.grid(), self.table[end - count :])
            for each, count, end in zip(launches, counts, np.cumsum(counts).tolist())
            if each.grid()
        ]
        self.arrays: dict[Value, ndarray] = {}
        self.graph: cuda.Graph | None = None
        self.has_run = False

    def array(self, value: Value) -> ndarray:
        if value not in self.arrays:
            self.arrays[value] = cupy().empty(value.type.shape, value.dtype)
        return self.arrays[value]

    def _launch_each(self) -> None:
        for kernel, grid, words in self.kernels:
            kernel((grid,), (BLOCK,), (words,))

    def run(self, words: list[int], stream: cuda.Stream) -> None:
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


def _can_follow(stretch: list[Launch], new: Launch, last_reader: dict[Value, Launch | None]) -> bool:
    runs = [*stretch, new]
    made = [result for run in runs if run.target is None for result in run.results]
    if sum(len(run.words) for run in runs) >= MOST_WORDS:
        return False
    if sum((value.type.size or 0) * value.dtype.itemsize for value in made) > LARGEST_GRAPH_BYTES:
        return False
    # A value of the graph's own that is both overwritten and read again needs a copy, made outside.
    return new.target is None or last_reader[new.target] is new or all(new.target not in run.results for run in stretch)


def with_graphs(block: Block) -> list[Operation]:
    """The block's operations, with each long enough stretch of static launches as one."""
    last_use = {value: position for position, op in enumerate(block.ops) for value in op.inputs()}
    last_use.update(dict.fromkeys(block.yields, len(block.ops)))
    runs = [op.attributes["run"] if op.primitive is launch else None for op in block.ops] + [None]
    last_reader = {x: runs[k] if runs[k] and runs[k].operands.count(x) == 1 else None for x, k in last_use.items()}  # type: ignore[union-attr]
    operations, start = list[Operation](), 0
    while start < len(block.ops):
        stretch: list[Launch] = []
        while (run := runs[start + len(stretch)]) and run.is_static and _can_follow(stretch, run, last_reader):
            stretch.append(run)
        end = start + max(len(stretch), 1)
        if len(stretch) < LEAST_GRAPH_LAUNCHES:
            operations += block.ops[start:end]
        else:
            leaving = {result for run in stretch for result in run.results if last_use.get(result, 0) >= end}
            operations.append(as_operation(Graph(stretch, leaving, last_reader), block.ops[start]))
        start = end
    return operations
