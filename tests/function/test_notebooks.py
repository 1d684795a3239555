"""What a notebook shows, from a real IPython kernel."""

import html
import os
import re
import textwrap
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.systems import importing_from

ROOT = Path(__file__).parents[2]


class Kernel:
    def __init__(self, client, folder):
        self.client, self.folder, self.edits = client, folder, 0

    def outputs(self, source):
        self.client.nb.cells.append(cell := nbformat.v4.new_code_cell(textwrap.dedent(source).strip()))
        return self.client.execute_cell(cell, len(self.client.nb.cells) - 1).outputs

    def run(self, source):
        outputs = self.outputs(source)
        assert not [plain(output) for output in outputs if output.output_type == "error"]
        return outputs

    def shown(self, source, kind="text/plain"):
        return self.run(source)[-1].data[kind]

    def error(self, source):
        return plain(self.outputs(source)[-1])

    def edit(self, name, source):
        """Each version is seconds newer than the last, whatever the file system's clock."""
        path, self.edits = self.folder / f"{name}.py", self.edits + 5
        path.write_text("import numpy as np\nimport to_static as ts\n" + textwrap.dedent(source))
        os.utime(path, (path.stat().st_mtime + self.edits,) * 2)


def plain(error):
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))


def marks(page):
    """The share of the time and the way of running, by source line."""
    rows = (re.findall(r"<td.*?>(.*?)</td>", row) for row in page.split("<tr"))
    return {html.unescape(row[3]).strip(): (float(row[0].rstrip("%") or 0), row[1]) for row in rows if row}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    client = NotebookClient(nbformat.v4.new_notebook(), allow_errors=True, timeout=300, kernel_name="python3")
    settings = {
        "IPYTHONDIR": str(folder),
        "TO_STATIC_PROGRESS": "0",
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    }
    with client.setup_kernel(cwd=str(folder), env=importing_from(ROOT) | settings):
        kernel = Kernel(client, folder)
        kernel.run("import numpy as np\nimport to_static as ts")
        yield kernel


def test_explain_marks_each_line(kernel):
    kernel.run(
        """
        @ts.to_static
        def relax(x, rng):
            label = "<b>$a$</b>"
            x += rng.normal(size=len(x)) + np.random.default_rng(1).random()
            for _ in range(300):
                x[:] = np.sin(x) + np.exp(-x * x)
            print(label, x[0])
            return x.sum()

        x, rng = np.ones(2000), np.random.default_rng(0)
        """
    )
    (output,) = kernel.run("relax.explain(x, rng)")
    found = marks(output.data["text/html"])
    assert found["x[:] = np.sin(x) + np.exp(-x * x)"][0] > 50 and found["return x.sum()"][1] == "native"
    assert found["print(label, x[0])"][1] == "Python: print" and found['label = "<b>$a$</b>"'] == (0, "")
    assert "<b>" not in output.data["text/html"]
    assert re.search(r"% native +6 +x\[:\] = .*\nGuards:\n", output.data["text/plain"], re.DOTALL)
    # The trial has printed nothing, written nothing and drawn nothing.
    assert kernel.shown("bool((x == 1).all()), rng.random() == np.random.default_rng(0).random()") == "(True, True)"
    found = marks(kernel.shown("relax.profile(x, rng)", "text/html"))
    assert found["print(label, x[0])"][0] > 0 and sum(share for share, _ in found.values()) == pytest.approx(100, abs=1)


def test_a_trial_stops_before_an_effect_and_in_an_endless_loop(kernel):
    page = kernel.shown(
        """
        calls = []

        @ts.to_static
        def logged(x):
            y = np.cos(x).sum()
            return ts.callback(lambda y: calls.append(y) or y, 0.0, y)

        logged.explain(np.ones(3000))
        """,
        "text/html",
    )
    assert "which may have effects" in page and marks(page)["y = np.cos(x).sum()"][0] > 0
    assert kernel.shown("calls") == "[]"
    page = kernel.shown(
        """
        from to_static.function import explanations
        explanations.MOST_SECONDS = 0.1

        @ts.to_static
        def endless(x):
            while x.sum() > -9:
                x = np.cos(x)
            return x

        endless.explain(np.ones(3))
        """,
        "text/html",
    )
    assert "stopped after 0.1 s" in page and marks(page)["x = np.cos(x)"][0] > 0


def test_a_trial_times_dropout_and_leaves_its_stream_alone(kernel):
    kernel.run(
        "@ts.to_static\ndef drop(x):\n    return ts.nn.functional.dropout(x.exp())\nts.seed(1)\nwant = ts.rand([1])"
    )
    page = kernel.shown("ts.seed(1)\ndrop.explain(ts.ones([500]))", "text/html")
    assert "on copies" in page and kernel.shown("bool(ts.rand([1]) == want)") == "True"


def test_errors_show_the_cell_and_its_line(kernel):
    kernel.run("@ts.to_static\ndef pick(x, k):\n    y = x * 2\n" + "\n" * 70 + "    return y[k.sum()]")
    assert re.search(
        r"Cell In\[\d+\], line 74.*-> 74 +return y\[k.sum\(\)\]", kernel.error("pick(np.ones(2), np.array([7]))"), re.S
    )
    kernel.run("@ts.to_static\ndef wild(x):\n    return eval('x')")
    refusal = kernel.error("wild(np.ones(2))")
    assert re.search(r"ConversionError: Cell In\[\d+\], line 3: .*\n    return eval\('x'\)", refusal)
    assert "static_function.py" not in refusal


def test_the_warning_about_retracing_comes_once_and_names_the_argument(kernel):
    outputs = kernel.run(
        """
        @ts.to_static(backend="interpreter")
        def tagged(x, label):
            return x * len(label)

        for k in range(30):
            tagged(np.ones(2), f"run {k}")
        """
    )
    text = "".join(output.text for output in outputs + kernel.run("for k in 'abcdefghijkl': tagged(np.ones(2), k)"))
    assert text.count("has been traced") == 1 and re.search(r"`tagged`.*label is 'run 7'.*\n +tagged\(np.ones", text)


def test_a_function_in_a_timed_cell_compiles(kernel):
    kernel.run("%%time\n@ts.to_static\ndef halve(x):\n    while x.sum() > 1:\n        x = x / 2\n    return x")
    assert kernel.shown("halve(np.ones(2)).tolist()") == "[0.5, 0.5]"


MODULE = """
    def step(x):
        # A comment, which the reloader leaves out of what it compiles.
        limit = lambda: {limit}
        while x.sum() < limit():
            x = x * 2
        return x

    @ts.to_static(backend="interpreter")
    def total(x):
        return step(x).sum() * {scale}

    slope = ts.grad(total)

    class Model:
        @ts.to_static(backend="interpreter")
        def run(self, x):
            return x.sum() + {shift}
"""


def test_autoreload_compiles_an_edit_again(kernel):
    kernel.edit("solver", MODULE.format(limit=3, scale=1, shift=0))
    kernel.run("%load_ext autoreload\n%autoreload 2\nimport solver\nfrom solver import Model, slope, total")
    kernel.run("x, model, both = np.ones(1), Model(), ts.value_and_grad(total)")
    cell = "[float(y) for y in (solver.total(x), total(x), slope(x)[0], both(x)[1][0], model.run(x))]"
    assert kernel.shown(cell) == str([4.0] * 4 + [1.0])
    for limit, scale, shift, reached in (7, 1, 0, 8.0), (7, 10, 0, 8.0), (9, 10, 2, 16.0), (3, 10, 2, 4.0):
        kernel.edit("solver", MODULE.format(limit=limit, scale=scale, shift=shift))
        assert kernel.shown(cell) == str([reached * scale] * 4 + [1.0 + shift])
    kernel.run("%autoreload 0")


def test_the_tutorial_runs_as_a_notebook(kernel):
    cells = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL)
    kinds = {kind for cell in cells for output in kernel.run(cell) for kind in output.get("data", ())}
    assert {"text/html", "image/png"} <= kinds


def test_a_repr_gives_the_name_and_the_signature(kernel):
    kernel.run("def f(x, k: int = 2): return x\nclass Model:\n    @ts.to_static\n    def run(self, x): return x")
    assert kernel.shown("ts.to_static(f)") == "<static function f(x, k: int = 2)>"
    assert kernel.shown("ts.vmap(ts.value_and_grad(f))") == "<static function vmap(value_and_grad(f))(x, k: int = 2)>"
    assert kernel.shown("ts.custom_vjp(f)") == "<custom_vjp function f(x, k: int = 2)>"
    assert kernel.shown("Model().run") == "<bound static function Model.run(x)>"
