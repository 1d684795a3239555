"""NumPy's random distributions of one variable: their parameters, errors and results.

Each raises `Unsupported`, before it draws, for arguments that only NumPy itself can judge.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from to_static.executor.cpu.runtime.generators import SHARES_BINOMIALS
from to_static.ir import FLOAT32, FLOAT64, INT64, Constant, ConversionError, Value, ops
from to_static.ir.primitives.draws import GENERATOR, LEGACY
from to_static.numpy_api.arguments.conversion import Unsupported
from to_static.numpy_api.arguments.requirements import known, numbers, require
from to_static.numpy_api.arguments.shapes import new_shape
from to_static.tracing import Function, scalar
from to_static.values import StagedArray, new_array
from to_static.values.arrays import layouts

Sizes = Sequence[ops.Index]
# By the class of generator and the name of its method. Each takes the stream, and then that method's arguments.
METHODS: dict[tuple[str, str], Function] = {}
BOTH = GENERATOR, LEGACY
LARGEST_RATE = float(np.iinfo(np.int64).max - np.sqrt(np.iinfo(np.int64).max) * 10)


def method(names: str, *sources: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        METHODS.update({(source, name): function for source in sources or BOTH for name in names.split()})
        return function

    return register


def sizes_of(size: object) -> Sizes:
    try:
        return [] if size is None else new_shape(size)
    except (ConversionError, TypeError):
        raise Unsupported from None


def common_sizes(size: object, *shapes: Sizes) -> Sizes:
    """`size`, to which the parameters must broadcast, or else their own."""
    sizes = sizes_of(size)
    try:
        common = ops.broadcast_shapes(sizes, *shapes)
        if size is None:
            return common
        require(len(common) == len(sizes))
        for own, other in zip(sizes, common):
            ops.check(ops.same(own, other), ValueError, "Output size is not compatible with the inputs' dimensions.")
    except ValueError:
        raise Unsupported from None
    return sizes


def reject(is_bad: Value | bool, message: str, error: type[Exception] = ValueError) -> None:
    ops.check(~ops.reduce("maximum", ops.as_value(is_bad)), error, message)


def as_result(value: Value, size: object, is_python: bool = True) -> object:
    if value.ndim or size is not None:
        return new_array(value)
    return scalar(ops.cast(value, FLOAT64) if value.dtype == FLOAT32 else value, is_python)


def _violations(rule: str, x: Value) -> Iterator[tuple[Value, str]]:
    """In the messages, `#` is the parameter's name. NumPy words some of them differently for an array."""
    has_nan = "# contains NaNs" if x.ndim else "# is NaN"
    match rule:
        case ">=0":
            yield ops.elementwise("signbit", x) & ~ops.isnan(x) if x.dtype.kind == "f" else x < 0, "# < 0"
        case ">0":
            yield x <= 0, "# <= 0"
        case ">0,number":
            yield from ((ops.isnan(x), "# must not be NaN"), (x <= 0, "# <= 0"))
        case ">1":
            yield ~(x > 1), f"# <= 1 or {has_nan}"
        case "[0,1]":
            yield ~((x >= 0) & (x <= 1)), f"# < 0, # > 1 or {has_nan}"
        case "(0,1]":
            yield ~((x > 0) & (x <= 1)), "# <= 0, # > 1 or # contains NaNs"
        case "[0,1)":
            yield ~((x >= 0) & (x < 1)), f"# < 0, # >= 1 or {has_nan}"
        case "rate":
            tests = [(~(x >= 0), f"# < 0 or {has_nan}"), (~(x <= LARGEST_RATE), "# value too large")]
            yield from tests[::-1] if x.ndim else tests


def constrain(x: Value, name: str, rule: str) -> None:
    for is_bad, message in _violations(rule, x):
        reject(is_bad, message.replace("#", name))


@dataclass(eq=False)
class _Row:
    """Its parameters are written `name=default:rule`. One whose name has a `!` is an integer."""

    parameters: str
    # Takes the stream, the sizes and the parameters.
    draw: Callable[..., Value]

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        kind, declared = inspect.Parameter.POSITIONAL_OR_KEYWORD, []
        for name, _, default in (text.partition(":")[0].partition("=") for text in self.parameters.split()):
            given = {"default": float(default)} if default else {}
            declared.append(inspect.Parameter(name.rstrip("!"), kind, **given))
        return inspect.Signature([*declared, inspect.Parameter("size", kind, default=None)])

    def __call__(self, stream: ops.Stream, /, *arguments: object, **keywords: object) -> object:
        try:
            bound = self.signature.bind(*arguments, **keywords)
        except TypeError:
            raise Unsupported from None
        bound.apply_defaults()
        (*given, size), texts = bound.args, self.parameters.split()
        values = [numbers(item, INT64 if "!" in text else FLOAT64) for item, text in zip(given, texts)]
        for value, name, text in zip(values, self.signature.parameters, texts):
            constrain(value, name, text.partition(":")[2])
        return as_result(self.draw(stream, common_sizes(size, *map(ops.shape, values)), *values), size)


def _direct(name: str, result: np.dtype = FLOAT64) -> Callable[..., Value]:
    return lambda stream, sizes, *parameters: stream.each(name, sizes, *parameters, result=result)


def _located(name: str, *standard: float) -> Callable[..., Value]:
    """The location and scale are applied here, as NumPy would apply them, which gives them gradients."""
    return lambda stream, sizes, loc, scale: loc + scale * stream.each(name, sizes, *map(Constant, standard))


def _scaled(name: str, *standard: float) -> Callable[..., Value]:
    return lambda stream, sizes, *given: given[-1] * stream.each(name, sizes, *given[:-1], *map(Constant, standard))


def _lognormal(stream: ops.Stream, sizes: Sizes, mean: Value, sigma: Value) -> Value:
    return ops.elementwise("exp_of_c", mean + sigma * stream.each("standard_normal", sizes))


def _uniform(stream: ops.Stream, sizes: Sizes, low: Value, high: Value) -> Value:
    width, is_new = high - low, stream.source == GENERATOR
    start = "high - low range" if is_new and not width.ndim else "Range"
    reject(~ops.is_finite(width), f"{start} exceeds valid bounds", OverflowError)
    constrain(width, "high - low", ">=0" if is_new else "")
    return low + width * stream.each("random", sizes)


def _triangular(stream: ops.Stream, sizes: Sizes, left: Value, mode: Value, right: Value) -> Value:
    reject(left > mode, "left > mode")
    reject(mode > right, "mode > right")
    reject(ops.eq(left, right), "left == right")
    uniform, base = stream.each("random", sizes), right - left
    is_left = uniform <= (mode - left) / base
    root = ops.sqrt(ops.where(is_left, uniform * ((mode - left) * base), (1 - uniform) * ((right - mode) * base)))
    return ops.where(is_left, left + root, right - root)


def _binomial(stream: ops.Stream, sizes: Sizes, n: Value, p: Value) -> Value:
    constrain(n, "n", ">=0")
    return stream.each("binomial", sizes, n, p, result=INT64)


def _negative_binomial(stream: ops.Stream, sizes: Sizes, n: Value, p: Value) -> Value:
    is_large = (1 - p) / p * (n + 10 * ops.sqrt(n)) > LARGEST_RATE
    reject(is_large, "n too large or p too small, see Generator.negative_binomial Notes")
    return stream.each("negative_binomial", sizes, n, p, result=INT64)


def _hypergeometric(stream: ops.Stream, sizes: Sizes, good: Value, bad: Value, count: Value) -> Value:
    reject((good >= 10**9) | (bad >= 10**9), f"both ngood and nbad must be less than {10**9}")
    reject(good + bad < count, "ngood + nbad < nsample")
    for value, name in ((good, "ngood"), (bad, "nbad"), (count, "nsample")):
        constrain(value, name, ">=0")
    return stream.each("hypergeometric", sizes, good, bad, count, result=INT64)


def _rows(sources: Sequence[str], **rows: str | tuple[str, Callable[..., Value] | np.dtype]) -> None:
    for name, row in rows.items():
        parameters, draw = (row, FLOAT64) if isinstance(row, str) else row
        method(name, *sources)(_Row(parameters, _direct(name, draw) if isinstance(draw, np.dtype) else draw))


_rows(
    BOTH,
    beta="a:>0 b:>0",
    chisquare="df:>0",
    exponential=("scale=1:>=0", _scaled("standard_exponential")),
    f="dfnum:>0 dfden:>0",
    gamma=("shape:>=0 scale=1:>=0", _scaled("standard_gamma")),
    geometric=("p:(0,1]", INT64),
    gumbel=("loc=0 scale=1:>=0", _located("gumbel", 0.0, 1.0)),
    laplace=("loc=0 scale=1:>=0", _located("laplace", 0.0, 1.0)),
    logistic=("loc=0 scale=1:>=0", _located("logistic", 0.0, 1.0)),
    lognormal=("mean=0 sigma=1:>=0", _lognormal),
    normal=("loc=0 scale=1:>=0", _located("standard_normal")),
    pareto="a:>0",
    poisson=("lam=1:rate", INT64),
    power="a:>0",
    rayleigh=("scale=1:>=0", _scaled("rayleigh", 1.0)),
    standard_cauchy="",
    standard_t="df:>0",
    triangular=("left mode right", _triangular),
    uniform=("low=0 high=1", _uniform),
    weibull="a:>=0",
)
_rows(BOTH if SHARES_BINOMIALS else [GENERATOR], binomial=("n! p:[0,1]", _binomial))
_rows(
    [GENERATOR],
    hypergeometric=("ngood! nbad! nsample!", _hypergeometric),
    logseries=("p:[0,1)", INT64),
    negative_binomial=("n:>0,number p:(0,1]", _negative_binomial),
    noncentral_chisquare="df:>0 nonc:>=0",
    noncentral_f="dfnum:>0 dfden:>0 nonc:>=0",
    vonmises="mu kappa:>=0",
    wald="mean:>0 scale:>0",
    zipf=("a:>1", INT64),
)
_rows(
    [LEGACY],
    random="",
    random_sample=("", _direct("random")),
    standard_exponential="",
    standard_gamma="shape:>=0",
    standard_normal="",
)
method("rand", LEGACY)(lambda stream, *sizes: METHODS[LEGACY, "random"](stream, sizes or None))
method("randn", LEGACY)(lambda stream, *sizes: METHODS[LEGACY, "standard_normal"](stream, sizes or None))


def _standard(
    name: str, stream: ops.Stream, size: object, dtype: object, out: object, *parameters: Value, **options: object
) -> object:
    result = np.dtype(known(dtype))
    require(result in (FLOAT32, FLOAT64))
    if out is not None:
        is_plain = isinstance(out, StagedArray) and out.is_ordered and layouts.is_contiguous(out)
        require(is_plain and size is None and out.dtype == result)  # type: ignore[attr-defined]
        size = tuple(scalar(ops.as_value(n), True) for n in out.sizes)  # type: ignore[attr-defined]
    sizes, options["dtype"] = common_sizes(size, *map(ops.shape, parameters)), result
    drawn = stream.each(name, sizes, *(ops.cast(x, result) for x in parameters), result=result, **options)
    if not isinstance(out, StagedArray):
        return as_result(drawn, size)
    out.assign(drawn)
    return out


@method("random", GENERATOR)
def _random(stream: ops.Stream, size: object = None, dtype: object = float, out: object = None) -> object:
    return _standard("random", stream, size, dtype, out)


@method("standard_normal", GENERATOR)
def _standard_normal(stream: ops.Stream, size: object = None, dtype: object = float, out: object = None) -> object:
    return _standard("standard_normal", stream, size, dtype, out)


@method("standard_exponential", GENERATOR)
def _standard_exponential(
    stream: ops.Stream, size: object = None, dtype: object = float, method: object = "zig", out: object = None
) -> object:
    return _standard(
        "standard_exponential", stream, size, dtype, out, method="zig" if known(method) == "zig" else "inv"
    )


@method("standard_gamma", GENERATOR)
def _standard_gamma(
    stream: ops.Stream, shape: object, size: object = None, dtype: object = float, out: object = None
) -> object:
    constrain(value := numbers(shape, FLOAT64), "shape", ">=0")
    return _standard("standard_gamma", stream, size, dtype, out, value)


def _bound(item: object, less: int, dtype: np.dtype) -> tuple[Value, Value, Value]:
    """`item - less` in this dtype, and where that is too small or too large for it."""
    least, most = (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    if isinstance(item, int | float):
        number = int(item) - less
        return Constant(min(max(number, least), most), dtype), Constant(number < least), Constant(number > most)
    require((value := numbers(item)).dtype.kind in "biu")
    value = value if value.dtype == np.uint64 else ops.cast(value, INT64)
    own = np.iinfo(value.dtype)
    is_small, is_large = value < max(least + less, int(own.min)), value > min(most + less, int(own.max))
    return ops.cast(value - less, dtype), is_small, is_large


def _between(
    stream: ops.Stream, low: object, high: object, size: object, dtype: object, is_closed: bool, for_int: type = int
) -> object:
    low, high = (0, low) if high is None else (low, high)
    result = np.dtype(for_int if dtype is int else known(dtype))
    require(result.kind in "biu" and result.isnative)
    first, is_small, starts_above = _bound(low, 0, result)
    last, ends_below, is_large = _bound(high, not is_closed, result)
    sizes = common_sizes(size, ops.shape(first), ops.shape(last))
    # NumPy does not look at the bounds if it is asked for nothing.
    matters = ops.as_value(size is None or ops.product(sizes) > 0)
    reject(is_small & matters, f"low is out of bounds for {result}")
    reject(is_large & matters, f"high is out of bounds for {result}")
    is_reversed = first & ~last if result.kind == "b" else first > last
    is_empty = ops.reduce("maximum", starts_above | ends_below | is_reversed) & matters
    is_from_zero = ops.reduce("minimum", ~ops.cast(first, bool))
    reject(is_empty & is_from_zero, "high < 0" if is_closed else "high <= 0")
    reject(is_empty & ~is_from_zero, "low > high" if is_closed else "low >= high")
    drawn = stream.each("integers", sizes, first, last, result=result)
    is_python_int = dtype is int and size is None and not drawn.ndim
    return as_result(ops.cast(drawn, INT64) if is_python_int else drawn, size, dtype is int or dtype is bool)


@method("integers", GENERATOR)
def _integers(
    stream: ops.Stream,
    low: object,
    high: object = None,
    size: object = None,
    dtype: object = np.int64,
    endpoint: object = False,
) -> object:
    return _between(stream, low, high, size, dtype, bool(known(endpoint)))


@method("randint", LEGACY)
def _randint(stream: ops.Stream, low: object, high: object = None, size: object = None, dtype: object = int) -> object:
    # There, `int` means C's long.
    return _between(stream, low, high, size, dtype, False, np.long)
