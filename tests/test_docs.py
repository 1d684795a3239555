import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.2.0", reason="the page lists functions of NumPy 2.2")
def test_function_list_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "list_functions.py"))
    assert script["PAGE"].read_text() == script["page"](), "run docs/list_functions.py"


@pytest.mark.parametrize("page", ["README.md", "docs/gradients.md"])
def test_code_blocks_run(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    (script := tmp_path / "page.py").write_text("\n".join(blocks))
    done = subprocess.run(
        [sys.executable, script], env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert blocks and done.returncode == 0, done.stderr
