"""A function's parameters, without evaluating its annotations."""

import inspect
import sys
from typing import Any

# Since Python 3.14 an annotation may name what is not defined, and is evaluated only when someone asks.
_LAZILY: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    _LAZILY["annotation_format"] = annotationlib.Format.FORWARDREF


def signature_of(function: Any, follow_wrapped: bool = True) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=follow_wrapped, **_LAZILY)
