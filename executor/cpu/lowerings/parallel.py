"""Native code for a group of tiles: its body becomes a function that the thread pool calls."""

import contextlib

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Splat, Strided
from to_static.executor.cpu.llvm.code import Code, Int
from to_static.executor.cpu.llvm.memory import LIST, List
from to_static.executor.cpu.llvm.tasks import Task
from to_static.executor.cpu.lowerings.compiler import Compiler, host_sites, in_sections, lowers
from to_static.executor.cpu.lowerings.host import HELD_BACK
from to_static.ir import INT64, Loop, Operation, Primitive
from to_static.ir.scopes import assigned

tiles = Primitive("tiles", multiple=True, has_gradient=False, is_saved=False)


class Tiles:
    """The operands are the number of tiles, then each result's shape.

    The body takes a tile's number, and yields for each result its part and the row at which that goes.
    If any tile comes to a check that fails, or to another call of Python, they all run again, in order on this thread.
    """

    def __init__(self, op: Operation) -> None:
        (self.body,), (self.count, *self.sizes) = op.regions, op.operands
        (self.number,), self.parts, self.starts = self.body.arguments, self.body.yields[::2], self.body.yields[1::2]


def _held_back(code: Code, first_call: Int) -> str:
    return code.let(f"sub i64 {first_call}, {HELD_BACK}")


def shared_loop(compiler: Compiler, loop: Loop) -> None:
    """Each trip is a task. If it is an attempt and one gives up, the loop has made no trips."""
    code, body, count = compiler.code, loop.body, compiler.integer(loop.limit)
    compiler.write_out_factors(body.block)
    compiler.tick(loop.op)
    with (task := Task(code, loop.op.attributes.get("work"))).written_in_line(), contextlib.ExitStack() as stack:
        stack.enter_context(assigned(compiler.host, "first", _held_back(code, compiler.host.first)))
        stack.enter_context(assigned(compiler, "last_tick", compiler.clock.start(code) if compiler.clock else ""))
        stack.enter_context(assigned(compiler, "scope", body.block))
        compiler.bind(body.index, Splat("%task", INT64))
        compiler.block(body.block, [], lambda: None)
    compiler.temporaries = []
    if loop.op.attributes["in_tiles"] == "attempt":
        count = code.select(task.attempt(count), "i64", 0, count)
    else:
        task.run(count, in_parallel=True)
    compiler.tick(None)
    compiler.bind(loop.trips, Splat(count, INT64))


@lowers(tiles)
def _tiles(compiler: Compiler, op: Operation) -> None:
    code, group = compiler.code, Tiles(op)
    body, sizes, parts, starts = group.body, iter(group.sizes), group.parts, group.starts
    compiler.write_out_factors(body)
    compiler.tick(op)
    task = Task(code)
    first_call, may_call = compiler.host.first_in(op), bool(host_sites(body))
    # Tiles within a task run in order, and its own number already holds their calls back.
    held_back = _held_back(code, first_call) if may_call and not code.is_task else first_call
    worker = Compiler(task.code, body, compiler.clock, task.send("i64", held_back))
    if any(inner.primitive is in_sections for inner in body.walk()):
        task.code.slots += [f"{name} = getelementptr i8, ptr null, i64 0" for name in ("%arrays", "%slots")]
    for value in compiler.captures(body):
        if isinstance(array := compiler[value], Splat):
            worker.arrays[value] = task.passed_splat(array)
        elif isinstance(array, List):
            data, length = (code.let(f"extractvalue {LIST} {array.text}, {k}") for k in range(2))
            items = worker.new_list(array.type, str(task.send("ptr", data)), task.send("i64", length), 0)
            worker.arrays[value], items.buffers[0].owner = items, None
        else:
            worker.arrays[value] = task.passed(compiler.written_out(value, needs_dense=False))
    shapes = ([compiler.integer(next(sizes)) for _ in range(x.ndim)] for x in op.results)
    outputs = [task.passed(compiler.result(x, shape)) for x, shape in zip(op.results, shapes)]
    worker.bind(group.number, Splat("%task", INT64))

    def place(position: int, rows: Int) -> Strided:
        key = [(worker.integer(starts[position]), rows, 1), *[None] * (len(outputs[position].shape) - 1)]
        return views.sliced(worker.code, outputs[position], key)

    for position, part in enumerate(parts):
        worker.destinations[part] = lambda shape, k=position: place(k, shape[0]) if starts[k] in worker.arrays else None  # type: ignore[misc]

    def finish() -> None:
        for position, part in enumerate(parts):
            if worker[part] is not worker.placed.get(part) or part in parts[position + 1 :]:
                worker.fill(place(position, worker[part].shape[0]), worker[part])

    worker.block(body, [], finish)
    task.run(
        compiler.integer(group.count), in_parallel=not code.is_task, retry=(held_back, first_call) if may_call else None
    )
    compiler.tick(None)
    compiler.kernel_count += worker.kernel_count
