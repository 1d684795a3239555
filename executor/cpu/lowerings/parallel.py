"""Native code for a group of tiles: its body becomes a function that the thread pool calls."""

from __future__ import annotations

from typing import Any

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Splat, Strided
from to_static.executor.cpu.llvm.tasks import Task
from to_static.executor.cpu.lowerings.compiler import LOWERINGS, Compiler
from to_static.ir import Operation, Primitive
from to_static.ir.types import INT64


def _structural(*_: Any) -> Any:
    raise TypeError("this operation has no kernel")


# Operands: the number of tiles, then each result's shape. The body takes a tile's number, and yields for
# each result its part and the row at which that goes.
tiles = Primitive("tiles", _structural, _structural, multiple=True)


def _tiles(compiler: Compiler, op: Operation) -> None:
    code, body, sizes = compiler.code, op.regions[0], iter(op.operands[1:])
    compiler.write_out_factors(body)
    compiler.tick(op)
    task = Task(code)
    worker = Compiler(task.code, compiler.host, compiler.clock)
    worker.scope, worker.is_worker = body, True
    for value in compiler.captures(body):
        array = compiler[value]
        worker.arrays[value] = task.passed(
            array if isinstance(array, Splat) else compiler.written_out(value, needs_dense=False)
        )
    outputs = [
        task.passed(compiler.result(x, [compiler.integer(next(sizes)) for _ in range(x.ndim)])) for x in op.results
    ]
    worker.bind(body.arguments[0], Splat("%task", INT64))
    parts, starts = body.yields[::2], body.yields[1::2]

    def place(position: int, rows: Any) -> Strided:
        key = [(worker.integer(starts[position]), rows, 1), *[None] * (len(outputs[position].shape) - 1)]
        return views.sliced(worker.code, outputs[position], key)

    for position, part in enumerate(parts):
        worker.destinations[part] = lambda shape, k=position: place(k, shape[0]) if starts[k] in worker.arrays else None  # type: ignore[misc]

    def finish() -> None:
        for position, part in enumerate(parts):
            if worker[part] is not worker.placed.get(part) or part in parts[position + 1 :]:
                worker.fill(place(position, worker[part].shape[0]), worker[part])

    worker.block(body, [], finish)
    task.run(compiler.integer(op.operands[0]), in_parallel=True)
    compiler.tick(None)
    compiler.kernel_count += worker.kernel_count


LOWERINGS[tiles] = _tiles
