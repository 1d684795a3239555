"""Runs one program in Python and compiled, and compares every call."""

import contextlib
import dataclasses
import functools
import io
import itertools
import linecache
import pickle
import random
import re
import sys
import traceback
import types
import warnings
import zlib

import numpy as np

import to_static as ts
from tests import sharing
from tests.dy2static import oracle
from tests.fuzz import programs, slopes, transforms
from tests.fuzz.observations import Difference, assert_same, snapshot

ENTRIES_PER_GRADIENT = 3


@dataclasses.dataclass
class Verdict:
    is_native: bool = False
    gradient_checks: int = 0
    refusal: str | None = None
    failure: str | None = None


@functools.lru_cache(1)
def _code(text):
    file = f"fuzz_{zlib.crc32(text.encode())}_{len(text)}.py"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    return compile(text, file, "exec")


def load(text):
    if "random" in text:
        np.random.seed(0), random.seed(0)
    exec(_code(text), module := {"__name__": "fuzzed"})
    return module


def _call(function, arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            return function(*arguments), None, printed.getvalue()
        except Exception as error:
            return None, error, printed.getvalue()


def _observe(text, module, arguments, result, error, printed):
    shared = {name: value for name, value in module.items() if name[0] != "_" and name not in ("f", "calls")}
    seen = {
        "error": error,
        "cause": error.__cause__ if type(error).__module__ == "fuzzed" else None,
        "printed": printed,
        "result": result,
        "arguments": arguments,
        "globals": {name: value for name, value in shared.items() if not isinstance(value, types.ModuleType)},
        "next draws": (np.random.rand(), random.random()) if "random" in text else None,
    }
    seen = {name: snapshot(value) for name, value in seen.items()}
    return _with_one_complex_infinity(seen) if re.search(r" @ |dot\(|matmul|inner", text) else seen


def _with_one_complex_infinity(seen):
    """Which parts of an infinite sum of products are NaN depends on the BLAS that NumPy was built with."""
    if isinstance(seen, dict):
        return {key: _with_one_complex_infinity(item) for key, item in seen.items()}
    if not isinstance(seen, np.ndarray | np.generic) or seen.dtype.kind != "c":
        return seen
    same = np.where(np.isinf(seen), seen.dtype.type(np.inf), seen)
    return same if isinstance(seen, np.ndarray) else same[()]


def _observed(text, wrap=lambda function: function):
    function = wrap((module := load(text))["f"])
    for arguments in module["calls"]():
        result, error, printed = _call(function, arguments)
        if isinstance(error, ts.ConversionError):
            raise error
        yield _observe(text, module, arguments, result, error, printed)


def _check_transforms(text, backend, wanted, gradients):
    """Forward mode against the gradients, and `vmap` against a loop. Both must have the effects that Python has."""
    is_odd, compile = zlib.crc32(text.encode()) % 2, functools.partial(ts.to_static, backend=backend)
    for call, seen in enumerate(_observed(text, lambda f: compile(transforms.pushing(f, is_odd)))):
        assert_same({**seen, "result": None}, {**wanted[call], "result": None}, f"{backend}, forward call {call} ")
        if call in gradients:
            transforms.check_tangent(seen["result"], gradients[call], f"{backend}, call {call}")
    count = transforms.MANY_ROWS if is_odd and len(text) < 2000 else 3
    looped = list(_observed(text, lambda f: transforms.over_rows(f, count, transforms.by_loop)))
    for call, seen in enumerate(_observed(text, lambda f: compile(transforms.over_rows(f, count, ts.vmap)))):
        assert_same(seen, looped[call], f"{backend}, vmap call {call} ")


def _moved_result(text, call, entry, step):
    """Earlier calls are made again, since they may have changed what this one reads."""
    module = load(text)
    for position, arguments in enumerate(itertools.islice(module["calls"](), call + 1)):
        if position == call:
            arguments[0].flat[entry] += step
        result, error, _ = _call(module["f"], arguments)
    return (np.nan,) if error else result


def _moved_loss(text, call, entry, step):
    return float(_moved_result(text, call, entry, step)[0])


def _jumps(text, call, entry, step, want):
    try:
        assert_same(snapshot(_moved_result(text, call, entry, step)), want["result"], "result", 1e-3)
    except Difference:
        return True
    return _lines_run(text, call, entry, step) != _lines_run(text, call, entry, 0)


def _lines_run(text, call, entry, step):
    def note(frame, event, _):
        lines.append(frame.f_lineno)
        return note

    lines, file, before = [], _code(text).co_filename, sys.gettrace()
    sys.settrace(lambda frame, *_: note if frame.f_code.co_filename == file else None)
    try:
        _moved_result(text, call, entry, step)
    finally:
        sys.settrace(before)
    return lines


def _check_gradient(text, call, gradient, want, losses, where):
    point, checks = want["arguments"][0], 0
    assert_same(np.zeros_like(gradient), np.zeros_like(point), f"{where} gradient's type")
    for entry in random.Random(call).sample(range(point.size), min(point.size, ENTRIES_PER_GRADIENT)):
        loss = functools.partial(losses, call, entry)
        got, place = gradient.flat[entry], f"{where} gradient[{entry}]"
        try:
            checks += slopes.check(got, loss, float(want["result"][0]), place)
        except Difference:
            # After a test such as `x == 0`, the point takes a path that neither side does.
            if all(_jumps(text, call, entry, step, want) for step in (-1e-12, 1e-12)):
                continue
            if not (re.search("median|percentile|np.sort", text) and len(np.unique(point)) < point.size):
                raise
            slopes.check_nearby(got, functools.partial(_moved_loss, text, call, slice(None)), entry, point.size, place)
            checks += 1
    return checks


def _compare(program, backend, wanted, losses):
    """Returns the number of gradient entries checked."""
    text, module, gradients = program.text, load(program.text), {}
    compiled = ts.to_static(module["f"], backend=backend)
    if program.has_gradient:
        compiled = ts.value_and_grad(compiled, has_aux=True)
    for call, (arguments, want) in enumerate(zip(module["calls"](), wanted)):
        result, error, printed = _call(compiled, arguments)
        if error is not None and (isinstance(error, ts.ConversionError) or want["error"] == "None"):
            raise error
        if program.has_gradient and error is None:
            result, gradients[call] = result
        assert_same(_observe(text, module, arguments, result, error, printed), want, f"{backend}, call {call} ")
    checks = sum(
        _check_gradient(text, call, gradient, wanted[call], losses, f"{backend}, call {call}")
        for call, gradient in gradients.items()
    )
    if program.has_gradient:
        _check_transforms(text, backend, wanted, gradients)
    return checks


def verdict(program, is_native):
    outcome, losses = Verdict(), functools.cache(functools.partial(_moved_loss, program.text))
    with warnings.catch_warnings(action="ignore"):
        try:
            wanted = list(_observed(program.text))
            for backend in ["interpreter", "native"][: 1 + is_native]:
                outcome.is_native = backend == "native"
                outcome.gradient_checks += _compare(program, backend, wanted, losses)
        except Difference as difference:
            outcome.failure = str(difference)
        except Exception as error:
            if oracle.is_refusal(error) and "our fault" not in error.cause:
                outcome.refusal = re.sub(r"`[^`]*`", "`_`", error.cause)
            else:
                place = traceback.extract_tb(error.__traceback__)[-1]
                outcome.failure = f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})"
    return outcome


def _bits(text):
    """Of a native run, which the disk cache spares a second compilation."""
    return pickle.dumps(list(_observed(text, ts.to_static)))


def _nest_verdict(program):
    with sharing.of_any_work(), warnings.catch_warnings(action="ignore"):
        outcome = verdict(program, is_native=True)
        if not (outcome.failure or outcome.refusal):
            with sharing.without_workers():
                alone = _bits(program.text)
            outcome.failure = None if _bits(program.text) == alone else "one thread and several give different bits"
    return outcome


def judge(seed, native_every):
    program = programs.generate(seed)
    is_sampled = native_every > 0 and zlib.crc32(str(seed).encode()) % native_every == 0
    if program.family == "loop nests":
        return _nest_verdict(program)
    return verdict(program, is_sampled or program.family in ("linear algebra", "large"))
