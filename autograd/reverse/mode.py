"""Whether this thread's gradients are recorded, and what they pass through."""

import contextlib
import threading

from to_static.ir.scopes import assigned


class _Mode(threading.local):
    enabled = True
    in_backward = False
    # Whether a `value_and_grad` is being traced. Its gradient passes through arrays and numbers as well as Tensors.
    follows_arrays = False
    # For each derivative that is being traced, outermost first, whether it may be taken in forward mode.
    # A custom rule is traced only to the orders and in the modes that these can need.
    levels: tuple[bool, ...] = ()


mode = _Mode()


def at_levels(levels: tuple[bool, ...]) -> contextlib.AbstractContextManager[None]:
    return assigned(mode, "levels", levels)
