"""Native code for random draws."""

from collections.abc import Callable

import numpy as np

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Splat, Strided
from to_static.executor.cpu.llvm.branching import until_accepted
from to_static.executor.cpu.llvm.code import Int
from to_static.executor.cpu.llvm.instructions import INSTRUCTIONS
from to_static.executor.cpu.llvm.legacy_samplers import LegacySampler
from to_static.executor.cpu.llvm.numbers import Number, Variable, from_libm
from to_static.executor.cpu.llvm.python_samplers import PythonSampler
from to_static.executor.cpu.llvm.samplers import UINT64, GeneratorSampler, Sampler, covering_mask
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers, refined
from to_static.executor.cpu.lowerings.elements import element, put, whole
from to_static.executor.cpu.runtime import generators
from to_static.ir import INT64, Operation, Program
from to_static.ir.primitives import draws

_SAMPLERS = {draws.GENERATOR: GeneratorSampler, draws.LEGACY: LegacySampler, draws.PYTHON: PythonSampler}
# The instructions that a draw is counted as, between looks at Ctrl-C.
_WORK = 50
# NumPy chooses distinct numbers by shuffling them all if there are more than this, and it needs a fair share of them.
_FEW = 10_000

INSTRUCTIONS[draws.exp_of_c] = lambda x: from_libm("exp", x)


def locks_for(program: Program) -> generators.Locks:
    drawn = {op.operands[0]: op.attributes["source"] for op in program.block.walk() if op.primitive is draws.draw}
    return generators.Locks({k: drawn[value] for k, value in enumerate(program.inputs) if value in drawn})


def _count_up(compiler: Compiler, row: Strided) -> None:
    with compiler.code.loop(row.shape[0]) as position:
        put(compiler, row, whole(compiler, position), position)


def _shuffle(compiler: Compiler, row: Strided, swaps: Int, up_to: Callable[[Number], Number]) -> None:
    """Fisher and Yates, from the end."""
    code = compiler.code
    with code.loop(swaps) as turn:
        last = code.sub(code.sub(row.shape[0], 1), turn)
        other = up_to(whole(compiler, last)).text
        a, b = element(compiler, row, last), element(compiler, row, other)
        put(compiler, row, b, last)
        put(compiler, row, a, other)
        code.spend(_WORK)


def _order(compiler: Compiler, op: Operation, sampler: Sampler, target: Strided) -> None:
    code = compiler.code
    with code.loops(target.shape[:-1]) as outer:
        _count_up(compiler, row := views.sliced(code, target, [*outer, None]))
        _shuffle(compiler, row, code.sub(row.shape[0], 1), sampler.up_to)


def _subset(compiler: Compiler, op: Operation, sampler: GeneratorSampler, target: Strided) -> None:
    code, shuffles = compiler.code, dict(op.attributes["options"])["shuffle"]
    total, count = whole(compiler, compiler.integer(op.operands[1])), whole(compiler, target.shape[0])

    def up_to(most: Number) -> Number:
        return sampler.integers(most.like(0), most)

    needs_many = (total > _FEW) & (count > total.instruction("sdiv", 50 if shuffles else 20))
    with code.when(needs_many.text):
        _count_up(compiler, everything := compiler.allocate(INT64, [compiler.integer(op.operands[1])]))
        _shuffle(compiler, everything, (count < total).where(count, total - 1).text, up_to)
        compiler.fill(target, views.sliced(code, everything, [((total - count).text, target.shape[0], 1)]))
        compiler.free(everything.buffers[0])
    with code.when((~needs_many).text):
        _by_floyd(compiler, target, total, up_to)
        if shuffles:
            _shuffle(compiler, target, code.sub(target.shape[0], 1), up_to)


def _by_floyd(compiler: Compiler, target: Strided, total: Number, up_to: Callable[[Number], Number]) -> None:
    """Each turn draws from one number more. One that is taken already gives way to that new number."""
    code, count = compiler.code, whole(compiler, target.shape[0])
    mask = covering_mask(count.named((2 * count).text, UINT64))
    taken = compiler.allocate(INT64, [(mask + 1).text])
    compiler.fill(taken, Splat(-1, INT64, taken.shape))

    def place_of(number: Number) -> Number:
        cursor = Variable(number)

        def probe() -> tuple[Number, Number]:
            cursor.set((place := cursor.get() & mask) + 1)
            found = element(compiler, taken, place.text)
            return place, (found < 0) | found.compare("eq", number)

        return until_accepted(code, probe)

    with code.loop(target.shape[0]) as turn:
        drawn = up_to(newest := total - count + whole(compiler, turn))
        chosen = (element(compiler, taken, place_of(drawn).text) < 0).where(drawn, newest)
        put(compiler, taken, chosen, place_of(chosen).text)
        put(compiler, target, chosen, turn)
    compiler.free(taken.buffers[0])


def _multinomial(compiler: Compiler, op: Operation, sampler: GeneratorSampler, target: Strided) -> None:
    code, chances, setup = compiler.code, compiler.written_out(op.operands[2]), sampler.binomial_setup()
    compiler.fill(target, Splat(0, INT64, target.shape))
    with code.loops(target.shape[:-1]) as outer:
        rows = (views.sliced(code, x, [*outer[: len(x.shape) - 1], None]) for x in (target, chances))
        pointers, trials = [("ptr", x.pointer) for x in rows], element(compiler, compiler[op.operands[1]], *outer)
        sampler.call("multinomial", None, trials, *pointers, ("i64", target.shape[-1]), setup)
        code.spend(code.mul(target.shape[-1], _WORK))


def _hypergeometric_rows(compiler: Compiler, op: Operation, sampler: GeneratorSampler, target: Strided) -> None:
    code, colours = compiler.code, compiler.written_out(op.operands[1])
    total = Variable(whole(compiler, 0))
    with code.loop(colours.shape[0]) as position:
        total.set(total.get() + element(compiler, colours, position))
    compiler.fill(target, Splat(0, INT64, target.shape))
    method = dict(op.attributes["options"])["method"]
    given = ("i64", colours.shape[0]), ("ptr", colours.pointer), ("i64", compiler.integer(op.operands[2]))
    rows = ("i64", code.mul(*target.shape[:-1])), ("ptr", target.pointer)
    # Only counting allocates, and says if it could not.
    status = np.dtype(np.int32) if method == "count" else None
    result = sampler.call(f"multivariate_hypergeometric_{method}", status, total.get(), *given, *rows)
    if status is not None:
        code.leave_if((result < 0).text, "out_of_memory")


def _elements(compiler: Compiler, op: Operation, sampler: Sampler, target: Strided) -> None:
    code, method, dtype = compiler.code, op.attributes["method"], target.dtype
    parameters = [compiler[value] for value in op.operands[1 : 1 + op.attributes["arity"]]]
    is_inverted = dict(op.attributes["options"]).get("method") == "inv"
    has_fill = method in ("random", "standard_exponential") and (target.shape or is_inverted)
    if has_fill and type(sampler) is GeneratorSampler:
        name = ("standard_uniform" if method == "random" else method) + "_inv" * is_inverted + "_fill"
        count = code.mul(*target.shape)
        sampler.call(name + "_f" * (dtype == np.float32), None, ("i64", count), ("ptr", target.pointer))
        return code.spend(code.mul(count, _WORK))
    has_one_range = method == "integers" and target.shape and not any(x.shape for x in parameters)
    if has_one_range and isinstance(sampler, GeneratorSampler):
        low, high = (element(compiler, x) for x in parameters)
        sampler.fill_integers(low, high, code.mul(*target.shape), target.pointer)
        return code.spend(code.mul(*target.shape, _WORK))
    with code.loops(target.shape) as index:
        if isinstance(sampler, PythonSampler) and method == "gauss":
            drawn = sampler.gauss(_pointer_to_generator(compiler, op))
        else:
            drawn = sampler.sample(method, dtype, *(element(compiler, x, *index) for x in parameters))
        put(compiler, target, drawn, *index)
        code.spend(_WORK)


_FILLERS: dict[str, Callable[..., None]] = {
    "order": _order,
    "subset": _subset,
    "multinomial": _multinomial,
    "multivariate_hypergeometric": _hypergeometric_rows,
}


def _pointer_to_generator(compiler: Compiler, op: Operation) -> str:
    return compiler.code.let(f"inttoptr i64 {compiler.integer(op.operands[0])} to ptr")


@lowers(draws.draw)
def _draw(compiler: Compiler, op: Operation) -> None:
    code, source, result = compiler.code, op.attributes["source"], op.results[0]
    offset = generators.state_offset(source)
    assert offset is not None
    sampler = _SAMPLERS[source](code, code.offset(_pointer_to_generator(compiler, op), "i8", offset))
    shape = refined(result, compiler.integers(op.operands[1 + op.attributes["arity"] :]))
    target = compiler.allocate(result.dtype, shape)
    # As in NumPy, Ctrl-C waits for the end of the call.
    with code.uninterrupted():
        _FILLERS.get(op.attributes["method"], _elements)(compiler, op, sampler, target)
    compiler.bind(result, target)
