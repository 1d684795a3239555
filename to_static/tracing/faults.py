"""Tells the compiler's own failures from the exceptions that it raises in Python's place."""

import contextlib
import dis
import os
import re
from collections.abc import Iterator

from to_static.ir import ConversionError, Location
from to_static.tracing.markers import Staged
from to_static.tracing.ownership import is_our_file
from to_static.tracing.tracebacks import ORIGIN

# Our code raises Python's exceptions itself, or by a call or an operator on the user's values. Never by these.
_SLIPS = re.compile(r"LOAD_\w+|(STORE|DELETE)_(ATTR|SUBSCR)|BINARY_SUBSCR|IMPORT_\w+")


def _names_of(cls: type[Staged]) -> Iterator[str]:
    for subclass in cls.__subclasses__():
        name = subclass.__name__
        # A name of one word may well be the user's too, unless it is quoted as Python quotes a type.
        yield f"'{name}'" if name.istitle() else name
        yield from _names_of(subclass)


def _names_ours(message: str) -> bool:
    ours = "IR value", "'Value'", "'Constant'", "'Dead'", "'Marker'", *_names_of(Staged)
    return any(name in message for name in ours)


def is_fault(error: BaseException) -> bool:
    """Whether this, raised while tracing, is none that Python would raise."""
    if (entry := error.__traceback__) is None or isinstance(error, ConversionError) or ORIGIN in vars(error):
        return False
    while entry.tb_next is not None:
        entry = entry.tb_next
    if any(isinstance(part, str) and _names_ours(part) for part in error.args):
        return True
    code = entry.tb_frame.f_code
    if not is_our_file(code.co_filename):
        return False
    # The last instruction that ran may be given as one of the cache entries that follow it.
    step = next(filter("CACHE".__ne__, (dis.opname[byte] for byte in code.co_code[entry.tb_lasti :: -2])))
    return isinstance(error, AssertionError) or bool(_SLIPS.fullmatch(step))


def ends_trace(error: BaseException) -> bool:
    """Whether this is about tracing itself, so that no handler of the user's may see it."""
    return not isinstance(error, Exception) or isinstance(error, ConversionError | RecursionError) or is_fault(error)


@contextlib.contextmanager
def reporting(location: Location) -> Iterator[None]:
    """For the steps after tracing, where only a refusal or the machine's own trouble is no fault of ours."""
    try:
        yield
    except ConversionError as error:
        error.location = error.location or location
        raise
    except (MemoryError, OSError, ImportError, Warning):
        raise
    except RecursionError:
        raise ConversionError("control flow nests too deeply to be compiled", "Split the function.", location) from None
    except Exception as error:
        if (report := reported(error, location)) is error:
            raise
        raise report from error


def reported(error: Exception, location: Location) -> Exception:
    """What the user gets for a failure of ours."""
    if os.environ.get("TO_STATIC_RAW_ERRORS"):
        return error
    report = ConversionError(
        f"to_static itself failed on this code with {type(error).__name__}. That is our fault, not yours",
        "Please report it, with the traceback above. Meanwhile, `full_graph=False` runs the function as Python.",
        location,
    )
    report.__cause__ = error
    return report
