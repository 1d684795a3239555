"""Whether this thread's gradients are recorded, and what they pass through."""

import threading


class _Mode(threading.local):
    enabled = True
    in_backward = False
    # Whether a `value_and_grad` is being traced. Its gradient passes through arrays and numbers as well as Tensors.
    follows_arrays = False


mode = _Mode()
