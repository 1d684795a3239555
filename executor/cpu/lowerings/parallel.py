"""Native code for a group of tiles: its body becomes a function that the thread pool calls."""

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Splat, Strided
from to_static.executor.cpu.llvm.code import Int
from to_static.executor.cpu.llvm.memory import LIST, List
from to_static.executor.cpu.llvm.tasks import Task
from to_static.executor.cpu.lowerings.compiler import Compiler, host_sites, in_sections, lowers
from to_static.executor.cpu.lowerings.host import HELD_BACK
from to_static.ir import INT64, Operation, Primitive

tiles = Primitive("tiles", multiple=True, has_gradient=False, is_saved=False)


class Tiles:
    """The operands are the number of tiles, then each result's shape.

    The body takes a tile's number, and yields for each result its part and the row at which that goes.
    If any tile comes to a check that fails, or to another call of Python, they all run again, in order on this thread.
    """

    def __init__(self, op: Operation) -> None:
        (self.body,), (self.count, *self.sizes) = op.regions, op.operands
        (self.number,), self.parts, self.starts = self.body.arguments, self.body.yields[::2], self.body.yields[1::2]


@lowers(tiles)
def _tiles(compiler: Compiler, op: Operation) -> None:
    code, group = compiler.code, Tiles(op)
    body, sizes, parts, starts = group.body, iter(group.sizes), group.parts, group.starts
    compiler.write_out_factors(body)
    compiler.tick(op)
    task = Task(code)
    first_call, may_call = compiler.host.first_in(op), bool(host_sites(body))
    held_back = code.let(f"sub i64 {first_call}, {HELD_BACK}") if may_call else first_call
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
    task.run(compiler.integer(group.count), in_parallel=True, retry=(held_back, first_call) if may_call else None)
    compiler.tick(None)
    compiler.kernel_count += worker.kernel_count
