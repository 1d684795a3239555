"""Native code for a group of tiles: its body becomes a function that the thread pool calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from to_static.executor.cpu import views
from to_static.executor.cpu.arrays import Array, Splat, Strided
from to_static.executor.cpu.code import Code, scalar_type
from to_static.executor.cpu.control import LOWERINGS, Compiler
from to_static.ir import Operation, Primitive
from to_static.ir.types import INT64


def _structural(*_: Any) -> Any:
    raise TypeError("this operation has no kernel")


# Operands: the number of tiles, then each result's shape. The body takes a tile's number, and yields for
# each result its part and the row at which that goes.
tiles = Primitive("tiles", _structural, _structural, multiple=True)


def _passed(array: Array, send: Callable[[str, Any], Any]) -> Array:
    """The same array, as the body sees it."""
    shape = [send("i64", size) for size in array.shape]
    if isinstance(array, Splat):
        return Splat(send(scalar_type(array.dtype), array.text), array.dtype, shape)
    assert isinstance(array, Strided)
    return Strided(
        array.dtype,
        shape,
        [],
        send("ptr", array.pointer),
        [send("i64", n) for n in array.strides],
        array.is_dense,
    )


def _tiles(compiler: Compiler, op: Operation) -> None:
    code, body, sizes = compiler.code, op.regions[0], iter(op.operands[1:])
    worker = Compiler(Code(code.module), compiler.host)
    worker.scope, captured, sent = body, code.name("%captured"), dict[Any, str]()

    def send(type: str, text: Any) -> Any:
        if not str(text).startswith("%"):
            return text
        if text not in sent:
            code.store(type, text, code.offset(captured, "i128", len(sent)))
            sent[text] = worker.code.load(type, worker.code.offset("%captured", "i128", len(sent)))
        return sent[text]

    for value in compiler.captures(body):
        array = compiler[value]
        worker.arrays[value] = _passed(
            array if isinstance(array, Splat) else compiler.written_out(value, needs_dense=False), send
        )
    outputs = [
        _passed(compiler.result(x, [compiler.integer(next(sizes)) for _ in range(x.ndim)]), send) for x in op.results
    ]
    worker.bind(body.arguments[0], Splat("%tile", INT64))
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
    name = f"@tile{len(code.module.definitions)}"
    worker.finish(f"internal i32 {name}(ptr noalias %context, ptr noalias %captured, i64 %tile)")
    code.slots.append(f"{captured} = alloca [{len(sent)} x i128]")
    arguments = (
        ("ptr", "%context"),
        ("ptr", name),
        ("ptr", captured),
        ("i64", count := compiler.integer(op.operands[0])),
    )
    code.leave_if(code.call("i1", "ts_parallel", *arguments), "out_of_memory")
    compiler.spend(code.mul(count, 1 << 16))
    compiler.kernel_count += worker.kernel_count


LOWERINGS[tiles] = _tiles
