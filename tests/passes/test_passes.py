"""Every pass, as IR text in and IR text out.

Each `<pass>.<case>.ir` says what it shows, then has a program, a `# becomes` line, and what the pass makes of it.
"""

import ast
import functools
from pathlib import Path

import numpy as np
import pytest

from tests.test_rooms import SOURCES
from to_static.autograd.reverse.checkpoints import in_chunks
from to_static.autograd.reverse.expand import expand_gradients
from to_static.autograd.reverse.residuals import OverBudget
from to_static.autograd.reverse.split import Split
from to_static.autograd.reverse.squares import with_smooth_squares
from to_static.executor.cpu.nests import scheduled_nests
from to_static.executor.cpu.passes import prepare as cpu
from to_static.executor.cpu.passes.adjoint_writes import merged_adjoints
from to_static.executor.cpu.passes.batch_tiles import in_batch_tiles
from to_static.executor.cpu.passes.deferral import deferred
from to_static.executor.cpu.passes.equal_sizes import with_equal_sizes
from to_static.executor.cpu.passes.in_place import in_place
from to_static.executor.cpu.passes.shared_rows import shared_rows
from to_static.executor.cpu.passes.sweeps import in_one_sweep
from to_static.executor.cpu.passes.tiling import tiled
from to_static.executor.cuda import prepare as cuda
from to_static.executor.cuda.placement import with_waits
from to_static.executor.cuda.schedule import schedule
from to_static.executor.cuda.selects import with_selects
from to_static.executor.fusion import fused_values
from to_static.executor.interpreter import Interpreter
from to_static.ir import INT64, ArrayType, Builder, If, Location, parse_program
from to_static.ir.passes import remove_dead_code, simplify
from to_static.ir.passes.columns import with_whole_columns
from to_static.ir.passes.composites import decompose
from to_static.ir.passes.escapes import thread_exits
from to_static.ir.passes.first_terms import without_first_terms
from to_static.ir.passes.preconditions import with_preconditions
from to_static.ir.passes.ranges import within_ranges
from to_static.ir.passes.reversals import with_shared_reversals
from to_static.ir.passes.selections import without_selections
from to_static.ir.passes.whole_products import with_whole_products
from to_static.ir.passes.windows import with_windows
from to_static.onnx.expansions import in_onnx_terms
from to_static.storage.portable import portable


def decomposed(program):
    decompose(program, [], blacklist=["kept"])
    return program


def in_backward(rewrite, program):
    for op in program.block.walk():
        op.location = Location("model.py", 1, "main", is_backward=True)
    program = rewrite(program)
    for op in program.block.walk():
        op.location = None
    return program


def with_first_branch_as_exit(program):
    exit = If(next(op for op in program.block.walk() if op.regions)).then
    exit.yields = [op.results[0] for op in exit.ops[-2:]]
    thread_exits(Builder(program), program.block, [exit], [ArrayType(INT64), exit.yields[1].type], {exit})
    return program


def scheduled(program):
    schedule(program, [False] * len(program.inputs), fuses=True)
    return program


def only_written_out(program):
    fused = fused_values(program.block)
    program.block.yields = [op.results[0] for op in program.block.ops if op.results[0] not in fused]
    return program


# These keep what a program computes.
SAME_RESULTS = {
    "simplify": simplify,
    "remove_dead_code": remove_dead_code,
    "decompose": decomposed,
    "with_preconditions": with_preconditions,
    "with_smooth_squares": lambda program: with_smooth_squares(program, False),
    "in_chunks": lambda program: in_chunks(program, OverBudget(None, 16)),
    "cpu_prepare": cpu.prepare,
    "deferred": functools.partial(in_backward, deferred),
    "within_ranges": lambda program: simplify(within_ranges(program)),
    "with_windows": with_windows,
    "without_selections": without_selections,
    "without_first_terms": without_first_terms,
    "with_whole_products": with_whole_products,
    "with_whole_columns": with_whole_columns,
    "with_shared_reversals": with_shared_reversals,
    "in_one_sweep": in_one_sweep,
    "with_equal_sizes": lambda program: with_equal_sizes(program, [(0, 0), (1, 0)], (0, 0)),
    "cuda_prepare": cuda.prepare,
    "with_selects": lambda program: with_selects(program, [False] * len(program.inputs)),
    "with_waits": lambda program: with_waits(program, [False] * len(program.inputs)),
    "in_onnx_terms": in_onnx_terms,
    "portable": lambda program: portable(program, "saved"),
}
# The interpreter cannot run both sides of these, or they add results.
PASSES = SAME_RESULTS | {
    "thread_exits": with_first_branch_as_exit,
    "expand_gradients": expand_gradients,
    "forward_program": lambda program: Split(program, [0], [0], False).forward_program,
    "backward_program": lambda program: Split(program, [0], [0], False).backward_program((True,)),
    "tiled": tiled,
    "in_batch_tiles": in_batch_tiles,
    "shared_rows": shared_rows,
    "in_place": in_place,
    "scheduled_nests": scheduled_nests,
    "merged_adjoints": functools.partial(in_backward, merged_adjoints),
    "fused_values": only_written_out,
    "schedule": scheduled,
}
CASES = sorted(Path(__file__).parent.glob("*.ir"))


def pass_of(path):
    return path.name.split(".")[0]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_text_in_and_text_out(path):
    before, after = path.read_text("utf-8").split("# becomes\n")
    assert str(PASSES[pass_of(path)](parse_program(before))) == after.strip()


@pytest.mark.parametrize("path", [path for path in CASES if pass_of(path) in SAME_RESULTS], ids=lambda path: path.stem)
def test_both_texts_compute_the_same(path):
    before, after = map(parse_program, path.read_text("utf-8").split("# becomes\n"))
    rng = np.random.default_rng(0)
    arguments = [(rng.random([n or 5 for n in x.type.shape]) + 2).astype(x.dtype) for x in before.inputs]
    for expected, found in zip(Interpreter(before)(*arguments), Interpreter(after)(*arguments), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_every_pass_has_a_case():
    marked = {
        f"{path.parts[1]}_prepare" if node.name == "prepare" else node.name
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and "dumped" in map(ast.unparse, node.decorator_list)
    }
    assert marked and marked <= set(PASSES) == set(map(pass_of, CASES))
