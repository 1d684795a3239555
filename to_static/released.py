"""The modules that released pickles name, and that have since moved."""

import importlib
import sys

_MOVED = {
    "autograd.recompute": "autograd.reverse.recompute",
    "autograd.residuals": "autograd.reverse.residuals",
    "callbacks": "function.callbacks",
    "differentiate": "function.differentiate",
    "input_spec": "function.input_spec",
    "ir.pictures": "ir.text.pictures",
    "profiling": "function.profiling",
    "static_function": "function.static_function",
    "tensor.functional": "tensor.networks.functional",
}


def keep_importable() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"to_static.{old}"] = importlib.import_module(f"to_static.{new}")
