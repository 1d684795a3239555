import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import to_static as ts
from tests.systems import importing_from

ROOT = Path(__file__).parent.parent


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.2.0", reason="the page lists functions of NumPy 2.2")
def test_function_list_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "list_functions.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/list_functions.py"


PAGES = [
    path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in path.read_text("utf-8")
]


def test_the_api_page_has_every_public_name():
    text = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("api.md", "functions.md"))
    modules = ts, ts.jit, ts.static, ts.nn, ts.nn.initializer, ts.optimizer, ts.optimizer.lr, ts.distributed, ts.device
    modules += ts.io, ts.metric, ts.amp, ts.distribution, ts.fft, ts.signal, ts.linalg, ts.nn.utils
    assert {name for module in modules for name in module.__all__} <= set(re.findall(r"\w+", text))


# The tutorial runs as a notebook.
@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "tutorial.md"], ids=lambda path: path.name)
def test_code_blocks_run(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    (script := tmp_path / "page.py").write_text("\n".join(blocks))
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=importing_from(ROOT),
        capture_output=True,
        text=True,
    )
    if sys.platform == "win32" and "Many processes need MPI" in done.stderr:
        pytest.skip("MS-MPI is not installed")
    assert blocks and done.returncode == 0, done.stderr


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], page.name
