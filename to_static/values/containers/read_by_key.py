"""A large dict of the caller's. While the trace only looks up known keys, only their entries are guarded."""

from typing import Any

from to_static.boundary import current_trace
from to_static.boundary.guards import MISSING
from to_static.tracing.markers import UNBOUND, Function, TraceAgain
from to_static.values.containers.contents import Backing, backing_of
from to_static.values.containers.forms import with_backing
from to_static.values.containers.layouts import layout_of

LONGEST_GUARDED_WHOLE = 16


def _is_constant(key: object) -> bool:
    return all(map(_is_constant, key)) if type(key) is tuple else type(key) in (str, int, bool, bytes, type(None))


def may_be_read_by_key(real: object, path: str) -> bool:
    return type(real) is dict and len(real) > LONGEST_GUARDED_WHOLE and path not in current_trace().policy.read_whole


def require_read_whole(item: object) -> None:
    if (backing := backing_of(item)) is not None and not backing.parts:
        backing.remedy()


def read_by_key(shadow: dict[object, object], real: dict[object, object], source: str, path: str) -> object:
    """Any other use of the shadow begins the trace again, with the whole dict."""
    trace, entries = current_trace(), dict[object, object]()

    def read_whole(*_: object) -> Any:
        trace.policy.read_whole.add(path)
        raise TraceAgain

    def entry(key: object) -> object:
        if not _is_constant(key):
            read_whole()
        if key not in entries:
            # So many lookups walk the dict, as a search does a graph.
            if len(entries) == LONGEST_GUARDED_WHOLE and not trace.policy.unroll and layout_of(real):
                read_whole()
            expression = f"{source}.get({trace.outside.guards.constant(key)}, MISSING)"
            entries[key] = trace.outside.bring(real.get(key, MISSING), expression, f"{path}[{key!r}]")
        return entries[key]

    def get_item(_: object, key: object) -> object:
        if entry(key) is UNBOUND:
            raise KeyError(key)
        return entry(key)

    def get(_: object, key: object, default: object = None) -> object:
        return default if entry(key) is UNBOUND else entry(key)

    methods: dict[str, Function] = {
        "__getitem__": get_item,
        "__contains__": lambda _, key: entry(key) is not UNBOUND,
        "get": get,
    }
    return with_backing(shadow, Backing("", "", read_whole, parts=(), methods=methods, fill=read_whole))
