"""Compile Python control flow, and its gradient, to native code."""

from pathlib import Path as _Path
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

# In a checkout, `ir`, `autograd` and `executor` stand beside this package, not inside it.
_ROOT = _Path(__file__).resolve().parent.parent
if (_ROOT / "setup.cfg").is_file() and (_ROOT / "ir").is_dir():
    __path__.append(str(_ROOT))

from to_static.public import *  # noqa: E402, F403
from to_static.public import __all__ as __all__  # noqa: E402

from to_static.paddle_paths import install as _install  # noqa: E402  # isort: skip

_install()

if _TYPE_CHECKING:
    # The Tensor functions and the dtypes come from tables.
    def __getattr__(name: str) -> _Any: ...


__version__ = "0.1.0"
