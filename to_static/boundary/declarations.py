"""What library functions read and write. Nothing is assumed of one that is not declared here."""

import enum
import inspect
import logging
import sys

import numpy as np

from to_static.tracing import Arguments, Function, Keywords
from to_static.tracing.signatures import signature_of


class Effects(enum.Enum):
    # Reads its arguments, and writes only those that `written_arguments` gives. It may run while tracing.
    PURE = enum.auto()
    # As PURE, but it also moves a random stream on.
    DRAWS = enum.auto()
    # Acts on files, streams or the clock. It only looks at its arguments, and keeps none.
    OBSERVES = enum.auto()
    # Looks at the caller's frame, or changes how Python or NumPy computes, so no host call can stand for it.
    REFUSED = enum.auto()
    UNKNOWN = enum.auto()


def _rows(effects: Effects, names: str) -> dict[str, Effects]:
    return dict.fromkeys(names.split(), effects)


# By module or function. The longest match counts.
_TABLE = {
    **_rows(
        Effects.PURE,
        """builtins math cmath statistics _statistics fractions bisect _bisect re string typing enum numbers operator
        _operator unicodedata numpy ml_dtypes scipy.cluster scipy.constants scipy.fft scipy.fftpack scipy.integrate
        scipy.interpolate scipy.linalg scipy.ndimage scipy.optimize scipy.signal scipy.sparse scipy.spatial
        scipy.special scipy.stats""",
    ),
    **_rows(
        Effects.OBSERVES,
        """time json.dump json.dumps _pickle.dump _pickle.dumps pprint posixpath ntpath genericpath numpy.save
        numpy.savez numpy.savez_compressed numpy.savetxt numpy.ndarray.tofile numpy.ndarray.dump scipy.io.savemat""",
    ),
    **_rows(
        Effects.UNKNOWN,
        """builtins.open builtins.input builtins.bytearray builtins.memoryview builtins.__import__ builtins.help
        bisect.insort bisect.insort_left bisect.insort_right _bisect.insort_left _bisect.insort_right numpy.random
        numpy.load numpy.loadtxt numpy.genfromtxt numpy.fromfile numpy.fromregex numpy.frombuffer numpy.from_dlpack
        numpy.memmap numpy.lib.format numpy.lib.npyio numpy.ctypeslib numpy.info numpy.show_config
        numpy.show_runtime numpy.test numpy._pytesttester numpy.f2py numpy.get_printoptions numpy.getbufsize
        numpy.datetime64 numpy.matlib.rand numpy.matlib.randn scipy.stats._qmc scipy.stats._sampling
        scipy.stats._unuran scipy.fft._backend scipy.fft._pocketfft.helper scipy.special._ufuncs.seterr
        scipy.special._ufuncs.geterr scipy.special._ufuncs.errstate""",
    ),
    **_rows(
        Effects.REFUSED,
        """numpy.seterr numpy.geterr numpy.seterrcall numpy.geterrcall numpy.setbufsize numpy.set_printoptions
        numpy.printoptions numpy.nditer numpy.nested_iters numpy.may_share_memory numpy.shares_memory sys._getframe
        sys.settrace sys.setprofile sys.setrecursionlimit sys.getrefcount sys.getsizeof inspect.currentframe
        inspect.stack traceback.print_stack traceback.format_stack traceback.extract_stack posix.fork importlib.reload
        _weakref weakref pdb cupy cupyx""",
    ),
}
# Functions that write their first argument.
_WRITERS = frozenset("copyto put place putmask put_along_axis fill_diagonal at fill sort partition byteswap".split())
_SEEDS = frozenset({"rng", "random_state", "seed"})
LOG_LEVELS = frozenset("debug info warning warn error critical exception log".split())


def qualified_name(function: object) -> str:
    owner = getattr(function, "__self__", None)
    owner = getattr(function, "__objclass__", None) or (None if inspect.ismodule(owner) else owner)
    if owner is None and not hasattr(function, "__name__"):
        owner = function
    name = getattr(function, "__name__", "__call__")
    if owner is None:
        return f"{getattr(function, '__module__', None) or type(function).__module__}.{name}"
    cls = owner if isinstance(owner, type) else type(owner)
    # A method that a class inherits from a library is the library's.
    cls = next((base for base in cls.__mro__ if name in vars(base)), cls)
    return f"{cls.__module__}.{cls.__name__}.{name}"


def is_public(function: object) -> bool:
    """Whether a library offers this by name. What it keeps to itself may write to any argument."""
    name, parts = getattr(function, "__name__", ""), str(getattr(function, "__module__", "")).split(".")
    modules = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    offered = (
        vars(sys.modules[module]).get(name) for module in modules if "._" not in module and module in sys.modules
    )
    return not name.startswith("_") and any(item is function for item in offered)


def bound_arguments(function: Function, arguments: Arguments, keywords: Keywords) -> tuple[Keywords, set[str]]:
    """What was passed, by name, and the names of all parameters. Some functions written in C do not say."""
    try:
        signature = signature_of(function)
        return {**signature.bind_partial(*arguments, **keywords).arguments, **keywords}, set(signature.parameters)
    except (TypeError, ValueError):
        return keywords, set()


def effects_of(function: Function, arguments: Arguments, keywords: Keywords) -> Effects:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(function, np.ufunc) or isinstance(owner, np.ufunc):
        # One that `frompyfunc` made calls any Python function.
        loops = getattr(owner or function, "types", ())
        return Effects.REFUSED if loops and all("O" in types for types in loops) else Effects.PURE
    if is_log(function) or (name in ("write", "writelines", "flush") and hasattr(owner, "writable")):
        return Effects.OBSERVES
    parts = qualified_name(function).split(".")
    rows = (_TABLE.get(".".join(parts[:length])) for length in range(len(parts), 0, -1))
    effects = next(filter(None, rows), Effects.UNKNOWN)
    if effects is not Effects.PURE or parts[0] not in ("scipy", "statistics"):
        return effects
    given, parameters = bound_arguments(function, arguments, keywords)
    if name != "rvs" and _SEEDS.isdisjoint({*given, *parameters}):
        return effects
    is_seeded = any(type(given.get(seed)) is int for seed in _SEEDS)
    return Effects.UNKNOWN if isinstance(function, type) else effects if is_seeded else Effects.DRAWS


def is_log(function: object) -> bool:
    owner = getattr(function, "__self__", None)
    is_method = isinstance(owner, logging.Logger | logging.LoggerAdapter)
    is_loggers = is_method or getattr(function, "__module__", "") == "logging"
    return is_loggers and getattr(function, "__name__", "") in LOG_LEVELS


def written_arguments(function: Function, arguments: Arguments, keywords: Keywords) -> list[object]:
    """The arguments that a declared function may change in place."""
    given, name = bound_arguments(function, arguments, keywords)[0], getattr(function, "__name__", "")
    may_overwrite = any(key.startswith(("overwrite", "inplace")) and item is not False for key, item in given.items())
    if may_overwrite or (name == "nan_to_num" and given.get("copy", True) is not True):
        return [*arguments, *keywords.values()]
    written = [given.get(key) for key in ("out", "output")]
    if isinstance(function, np.ufunc):
        written += arguments[function.nin :]
    is_method = hasattr(function, "__objclass__")
    if name in _WRITERS and (is_method or name not in ("sort", "partition")):
        written += [*arguments, *keywords.values()][:1]
    return written
