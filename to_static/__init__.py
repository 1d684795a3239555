"""Compile Python control flow, and its gradient, to native code."""

from pathlib import Path as _Path

# In a checkout, `ir`, `autograd` and `executor` stand beside this package, not inside it.
_ROOT = _Path(__file__).resolve().parent.parent
if (_ROOT / "setup.cfg").is_file() and (_ROOT / "ir").is_dir():
    __path__.append(str(_ROOT))

from to_static.public import *  # noqa: E402, F403
from to_static.public import __all__ as __all__  # noqa: E402

__version__ = "0.1.0"
