"""Each refusal names the user's line, and following its advice gives what Python gives for the refused program."""

import importlib
import runpy
import traceback

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import oracle
from tests.refusals.registry import PAIRS

MODULES = "asyncio collections contextlib copy functools itertools math types".split()


def as_arrays(value):
    if type(value) in (list, tuple):
        return type(value)(map(as_arrays, value))
    return value.numpy() if ts.is_tensor(value) else value


def leaf(x):
    return ts.to_tensor(x, stop_gradient=False)


def plain_tools():
    def gradient(function):
        return lambda x: oracle.central_differences(lambda x: float(function(x)), (x,))

    def built(function):
        return lambda x: function(leaf(x))

    def mapped(function):
        return lambda rows: np.stack([function(row) for row in rows])

    return {"gradient": gradient, "columns": gradient, "built": built, "mapped": mapped} | dict.fromkeys(
        ("jit", "saved", "exported"), lambda function, *_: function
    )


def compiling_tools(path):
    def saved(function, *specs):
        ts.jit.save(function, str(path), specs)
        return ts.jit.load(str(path))

    def exported(function, *specs):
        runtime = pytest.importorskip("onnxruntime")
        ts.onnx.export(function, str(path), specs)
        session = runtime.InferenceSession(f"{path}.onnx")

        def run(*inputs):
            outputs = session.run(None, {port.name: np.asarray(x) for port, x in zip(session.get_inputs(), inputs)})
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return run

    def gradient(function):
        return lambda x: ts.value_and_grad(function)(x)[1]

    def built(function):
        with ts.static.program_guard(program := ts.static.Program()):
            x = ts.static.data("x", [None], "float64")
            x.stop_gradient = False
            y = function(x)
        return lambda x: ts.static.Executor().run(program, {"x": x}, [y])[0]

    transforms = {
        "gradient": gradient,
        "columns": lambda function: ts.jacobian(function, mode="forward"),
        "mapped": ts.vmap,
    }
    return {"jit": ts.to_static, "built": built, "saved": saved, "exported": exported, **transforms}


def run(source, path, tools, monkeypatch):
    """Run a program from a file of its own, so that it has source and fresh globals."""
    path.write_text(source)
    names = {name: importlib.import_module(name) for name in MODULES} | tools
    names |= {"np": np, "ts": ts, "leaf": leaf, "UP": np.array([1.0, 2.0, 3.0]), "DOWN": np.array([-3.0, 1.0, -2.0])}
    # Reaching a real limit takes seconds.
    names["lower_limit"] = lambda name, value: monkeypatch.setattr(f"to_static.{name}", value)
    return as_arrays(runpy.run_path(str(path), names, "program")["result"])


def line_shown(error, path, by_traceback):
    if by_traceback:
        return [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)][-1]
    return int(str(error).removeprefix(f"{path}:").partition(":")[0])


@pytest.mark.parametrize("pair", PAIRS, ids=str)
def test_advice_works(pair, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TO_STATIC_BACKEND", "interpreter")
    tools = compiling_tools(tmp_path / "model")
    want, printed = run(pair.refused, tmp_path / "plain.py", plain_tools(), monkeypatch), capsys.readouterr().out

    with pytest.raises(ts.ConversionError) as caught:
        run(pair.refused, tmp_path / "refused.py", tools, monkeypatch)
    assert pair.cause in caught.value.cause
    assert pair.advice in caught.value.advice
    assert line_shown(caught.value, tmp_path / "refused.py", "# traceback" in pair.refused) == pair.line

    capsys.readouterr()
    got = run(pair.rewritten, tmp_path / "rewritten.py", tools, monkeypatch)
    # Central differences are good to about six digits.
    oracle.assert_same(got, want, "result", 1e-6 if "gradient(" in pair.refused or "columns(" in pair.refused else 0.0)
    assert capsys.readouterr().out == printed
