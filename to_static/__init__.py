"""Compile Python control flow, and its gradient, to native code."""

from pathlib import Path as _Path

# In a checkout, `ir`, `autograd` and `executor` stand beside this package, not inside it.
_ROOT = _Path(__file__).resolve().parent.parent
if (_ROOT / "setup.cfg").is_file() and (_ROOT / "ir").is_dir():
    __path__.append(str(_ROOT))

from to_static import numpy_api  # noqa: E402
from to_static.ir import ConversionError  # noqa: E402
from to_static.static_function import to_static  # noqa: E402
from to_static.value_and_grad import value_and_grad  # noqa: E402
