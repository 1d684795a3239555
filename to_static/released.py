"""The modules that released pickles name, and that have since moved."""

import importlib
import sys
import types

_MOVED = {
    "autograd.recompute": "autograd.reverse.recompute",
    "autograd.residuals": "autograd.reverse.residuals",
    "callbacks": "function.callbacks",
    "differentiate": "function.differentiate",
    "input_spec": "function.input_spec",
    "ir.pictures": "ir.text.pictures",
    "profiling": "function.profiling",
    "tensor.functional": "tensor.networks.functional",
}
_SPLIT = {"static_function": ("function.static_function", "function.decorator")}


def keep_importable() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"to_static.{old}"] = importlib.import_module(f"to_static.{new}")
    for old, parts in _SPLIT.items():
        whole = sys.modules[f"to_static.{old}"] = types.ModuleType(f"to_static.{old}")
        for part in parts:
            names = vars(importlib.import_module(f"to_static.{part}"))
            vars(whole).update({name: item for name, item in names.items() if not name.startswith("__")})
