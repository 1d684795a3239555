"""The programs of the other tables, and the fuzzer's: each gives what Python gives, or is refused at a line."""

import collections
import copy
import re

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import oracle, registry
from tests.fuzz import compare, programs
from tests.numpy_api import test_functions as table
from tests.onnx.runtime import FAILURES, exported, of_any_size
from tests.sampling import in_turns, some

pytestmark = pytest.mark.filterwarnings("ignore")


def numbers_in(result):
    if isinstance(result, dict | list | tuple | collections.deque):
        return [x for item in (result.values() if isinstance(result, dict) else result) for x in numbers_in(item)]
    return [] if result is None or isinstance(result, str) else [np.asarray(result)]


def assert_same_numbers(outputs, result):
    got, want = outputs, numbers_in(result)
    if [x.shape for x in got] != [x.shape for x in want]:
        # A list of run-time length is one output.
        assert len(got) != len(want) or any(x.ndim > y.ndim for x, y in zip(got, want))
        got, want = ([np.concatenate([np.zeros(0, bool), *(x.ravel() for x in xs)])] for xs in (got, want))
    for ours, theirs in zip(got, want, strict=True):
        oracle.assert_same(ours, theirs, "result")


def outcome(function, arguments, folder, is_dynamic, reference=None):
    """Python numbers are fixed in the model, and arguments that it changes are further outputs."""
    # A model's inputs share no memory.
    arguments = tuple(map(copy.deepcopy, arguments))
    arrays = [x for x in arguments if isinstance(x, np.ndarray | np.generic)]
    want = oracle.observe(reference or function, arguments)
    specs = [of_any_size(x) if is_dynamic and isinstance(x, np.ndarray) else copy.deepcopy(x) for x in arguments]
    try:
        names, run = exported(function, specs, folder)
    except ts.ConversionError as error:
        assert oracle.is_refusal(error) and "our fault" not in error.cause
        return "refused"
    if want.error is not None:
        with pytest.raises(FAILURES):
            run(*arrays)
        return "raises"
    try:
        outputs = run(*arrays)
    except FAILURES as error:
        # Some refusals depend on the path that a run takes.
        assert re.search(r"Name:'\w+\.py:\d+: ConversionError", str(error))
        return "refused at run time"
    assert_same_numbers([x for x, name in zip(outputs, run.outputs) if name.startswith("output_")], want.result)
    after = dict(zip(names, (x for x in want.arguments if isinstance(x, np.ndarray | np.generic))))
    for x, name in zip(outputs, run.outputs):
        if name.endswith("_after"):
            oracle.assert_same(x, np.asarray(after[name.removesuffix("_after")]), name)
    return "agrees"


def is_plain(arguments):
    return all(type(x) in (int, float, bool) or getattr(x, "dtype", np.dtype("O")).kind in "biuf" for x in arguments)


CASES = [case for case in registry.load()[0] if not case.refused and any(map(is_plain, case.calls))]


@pytest.mark.parametrize("case, is_dynamic", in_turns(CASES, [False], [True], 150), ids=str)
def test_control_flow(case, is_dynamic, tmp_path, record_property):
    for call in filter(is_plain, case.calls):
        record_property("outcome", outcome(case.function, call, tmp_path, is_dynamic))


@pytest.mark.parametrize(
    "line, is_dynamic", in_turns(table.EXPRESSIONS, [False], [True], 32), ids=lambda x: str(x)[:30]
)
def test_numpys_functions(line, is_dynamic, tmp_path, record_property):
    function = table.define(tmp_path, f"def f(m, v, s, i): return {line}")
    record_property("outcome", outcome(function, (table.M, table.V, table.S, table.I), tmp_path, is_dynamic))


@pytest.mark.parametrize("seed", some(range(1, 401), 400))
def test_random_programs(seed, tmp_path, record_property):
    """Gradients are compared with the interpreter's, which the fuzzer compares with Python's slopes."""
    program = programs.generate(seed)
    function, reference = (compare.load(program.text)["f"] for _ in range(2))
    if program.has_gradient:
        reference = ts.to_static(reference, backend="interpreter")
        function, reference = (ts.value_and_grad(f, has_aux=True) for f in (function, reference))
    call = next(compare.load(program.text)["calls"]())
    if not is_plain(call):
        pytest.skip("this test feeds only real arrays and numbers")
    record_property("outcome", outcome(function, call, tmp_path, seed % 4 < 2, reference))
