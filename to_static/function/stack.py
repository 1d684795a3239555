"""How deep this thread can recurse before its stack, and not Python's limit, ends the process."""

import ctypes
import sys
import threading
import traceback

# A Python frame that C code calls takes about 500 bytes of the stack before Python 3.12, and more in a debug build.
_BYTES_PER_FRAME = 1024
_SMALLEST_USUAL_STACK = 1 << 20
_known = threading.local()


def _stack_bytes() -> int:
    if sys.platform == "win32":
        low, high = ctypes.c_size_t(), ctypes.c_size_t()
        ctypes.windll.kernel32.GetCurrentThreadStackLimits(ctypes.byref(low), ctypes.byref(high))
        return high.value - low.value
    libc, size = ctypes.CDLL(None), ctypes.c_size_t(_SMALLEST_USUAL_STACK)
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    if hasattr(libc, "pthread_get_stacksize_np"):
        libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        return libc.pthread_get_stacksize_np(thread)
    attributes = (ctypes.c_int64 * 32)()
    if hasattr(libc, "pthread_getattr_np") and libc.pthread_getattr_np(thread, attributes) == 0:
        libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
        libc.pthread_attr_destroy(attributes)
    return size.value


def safe_limit(wanted: int) -> int:
    if not hasattr(_known, "frames"):
        _known.frames = _stack_bytes() // _BYTES_PER_FRAME
    # Frames of plain Python calls take no stack, so the present depth may already be past the estimate.
    depth = sum(1 for _ in traceback.walk_stack(sys._getframe()))
    return min(wanted, _known.frames if 2 * depth < _known.frames else depth + _known.frames // 2)
