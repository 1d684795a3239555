"""Source as users have it."""

import importlib.util
import linecache
import subprocess
import sys

import numpy as np
import pytest

import to_static as ts

X = np.array([3.0, -1.0])
PLAIN = "def f(x):\n    if x.sum() > 0:\n        return x * 2\n    return x\n"


def imported(folder, data):
    (path := folder / "module.py").write_bytes(data)
    spec = importlib.util.spec_from_file_location("module", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.f


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("    ", "\t").encode("utf-8-sig"),
        ("# coding: latin-1\n" + PLAIN.replace("x", "é")).encode("latin-1"),
        PLAIN.replace("x", "变量").rstrip().encode(),
        b"if True:\n  def f(x):\n    s = '''\nat column 0'''\n# also\n    return x * len(s) / 6 if x[0] > 0 else x\n",
        b"g, f = lambda x: x * 3 if x[0] > 0 else x, lambda x: x * 2 if x[0] > 0 else x\n",
        b"from __future__ import annotations\n\x0c\n"
        b"def f(x: Missing):\n    y: Absent = x * 2\n    return y if x[0] > 0 else x\n",
    ],
)
def test_files(data, tmp_path):
    compiled = ts.to_static(imported(tmp_path, data))
    assert [compiled(X).tolist(), compiled(-X).tolist()] == [[6, -2], [-3, 1]]


def test_notebook_cell(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell-1>", (len(PLAIN), None, PLAIN.splitlines(True), "<cell-1>"))
    exec(compile(PLAIN, "<cell-1>", "exec"), namespace := {})
    assert ts.to_static(namespace["f"])(X).tolist() == [6, -2]


def test_python_dash_c():
    program = f"import numpy as np, to_static as ts\n{PLAIN}print(ts.to_static(f)(np.ones(1)))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[2.]\n"


def test_a_file_edited_after_import_is_never_compiled(tmp_path):
    function = imported(tmp_path, PLAIN.encode())
    (tmp_path / "module.py").write_text(PLAIN.replace("* 2", "* 5"))
    with pytest.raises(ts.ConversionError, match="has changed"):
        ts.to_static(function)(X)


def test_a_file_edited_after_decorating_still_compiles(tmp_path):
    compiled = ts.to_static(imported(tmp_path, PLAIN.encode()))
    (tmp_path / "module.py").write_text(PLAIN.replace("* 2", "* 5"))
    assert compiled(X).tolist() == [6, -2]


def test_without_source_straight_code_traces_and_is_guarded():
    namespace = {"np": np, "GAIN": 2.0}
    exec(
        "def g(x):\n    y = np.zeros(len(x), np.float64)\n    y[0] = x[0]\n    return y * GAIN + np.random.rand()\n"
        + PLAIN,
        namespace,
    )
    compiled = ts.to_static(namespace["g"])
    for namespace["GAIN"] in (2.0, 3.0, 4.0):
        np.random.seed(int(namespace["GAIN"]))
        expected = namespace["g"](X)
        np.random.seed(int(namespace["GAIN"]))
        np.testing.assert_array_equal(compiled(X), expected)
    with pytest.raises(ts.ConversionError, match="source of `f` is not available"):
        ts.to_static(namespace["f"])(X)


def test_program_size_does_not_grow_with_trip_count():
    def relax(x, trips):
        for _ in range(trips):
            for k in range(20):
                x = np.sin(x) + k
        return x

    sizes = {
        len(list(ts.to_static(relax).get_concrete_program(X, trips).main_program.block.walk())) for trips in (10, 10**6)
    }
    assert len(sizes) == 1 and sizes.pop() < 20


def test_long_elif_chain_compiles_and_a_longer_one_is_refused(tmp_path):
    def chain(count):
        arms = "".join(f"    elif x[0] < {k}:\n        y = x * {k}\n" for k in range(count))
        return ts.to_static(
            imported(
                tmp_path,
                f"def f(x):\n    y = x\n    if x[0] < -9:\n        pass\n{arms}    return y\n".encode(),
            )
        )

    assert chain(100)(X * 20).tolist() == (X * 20 * 61).tolist()
    with pytest.raises(ts.ConversionError, match="nest"):
        chain(300)(X)


def test_endless_unrolling_is_refused():
    def forever(x):
        names = {}
        for k in iter(range(10**9)):
            names[f"k{k % 3}"] = x
            if x[0] > k:
                break
        return x

    with pytest.raises(ts.ConversionError, match=r"test_source.py:\d+"):
        ts.to_static(forever)(X)
