"""Every parameter of every function and method that we implement is honoured, or leaves the call to NumPy.

The parameters come from NumPy's own signatures, so one that we take and that has no row here fails the test.
"""

import inspect
import operator

import numpy as np
import pytest
import scipy.special

from tests.numpy_api.calls import assert_as_numpy, twin
from to_static.numpy_api.functions import registry, special
from to_static.values.arrays.staged import StagedArray

M = np.array([[4.0, -1.5, 0.25], [0.5, 3.0, 2.0], [-1.0, 0.5, 5.0]])
V, I = np.array([0.5, 2.0, 3.0]), np.array([2, 0, 1])
F, MASK = np.asfortranarray(M), M > 0.4
ODD = np.array([[np.nan, np.inf, 1.0], [-np.inf, 2.0, 0.0], [1.0, 2.0, 3.0]])


def table(**rows):
    return {name: value for names, value in rows.items() for name in names.split("__")}


# What to pass for a parameter that has no default, by its name and then by its function.
REQUIRED = table(
    a__A__x__m__ar__arr__ary__array__object__val__z__y__f__element__prototype__dst=F,
    b__x1__x2__a1__a2__ar1__ar2__test_elements__values__v__src=M.T + 1,
    shape__newshape=(3, 3),
    fill_value__start__start_or_stop__reps__repeats__shift__obj__n__N__pad_width__kth__value=2,
    stop=7,
    dtype=np.float32,
    axis__axis1__source=0,
    axis2__destination__indices_or_sections=1,
    arrays__tup__choices__choicelist=[M, -M, M],
    indices__ind=I,
    condition=I > 0,
    mask=MASK,
    condlist=[MASK, ~MASK, MASK],
    xp__fp__bins__p=V,
    keys=(V, I),
    q=0.3,
    window_shape=(2, 2),
    other=M,
)
SPECIAL_CASES = {
    **dict.fromkeys(("bincount", "vander"), {"x": I}),
    **dict.fromkeys(("convolve", "correlate", "searchsorted"), {"a": V, "v": V[:2]}),
    **dict.fromkeys(("take_along_axis", "put_along_axis"), {"indices": I[None], "values": 7.0}),
    **dict.fromkeys(("cumulative_sum", "cumulative_prod"), {"x": V}),
    **dict.fromkeys(("meshgrid", "broadcast_arrays", "result_type"), {"*": (V, M[0])}),
    **dict.fromkeys(("atleast_1d", "atleast_2d", "atleast_3d"), {"*": (V,)}),
    **dict.fromkeys(("isclose", "allclose"), {"a": np.r_[np.nan, V], "b": np.r_[np.nan, V + 0.01]}),
    **dict.fromkeys(("pad",), {"pad_width": 2}),
    "einsum": {"*": ("ij,jk", M, M)},
    "choose": {"a": I, "self": I},
    "dsplit": {"ary": M[None]},
    "insert": {"values": V},
    "linalg.outer": {"x1": V, "x2": V},
    "linalg.tensorsolve": {"b": V},
    "linalg.tensorinv": {"a": M[None]},
    **dict.fromkeys(("histogram2d", "polyfit"), {"x": V, "y": M[0], "deg": 1}),
    "histogramdd": {"sample": M},
    "linalg.cholesky": {"a": M @ M.T},
    "nan_to_num": {"x": ODD},
    "clip": {"a_min": 0, "a_max": 2},
    "where": {"x": M, "y": 0},
    "ndarray.reshape": {"*": (9,)},
    "ndarray.searchsorted": {"self": V},
    "ndarray.item": {"*": (4,)},
    "lib.stride_tricks.as_strided": {"x": M, "shape": (2, 2), "strides": (24, 8)},
}
# Values other than the default, for each parameter that has one. Some are for NumPy to reject.
TRIED = table(
    axis=[0, -1, None],
    axis1__axis2=[-1, 0],
    axes=[(1, 0)],
    order=["C", "F", "A", "K", "x"],
    dtype=[np.float32, np.int64],
    casting=["no", "unsafe"],
    copy=[True, False, None],
    device=["cpu", "gpu"],
    like=[V],
    kind=["stable", "x"],
    mode=["clip", "wrap", "same", "edge"],
    side=["right"],
    norm=["ortho", "forward"],
    indexing=["ij", "x"],
    UPLO=["U"],
    rcond__period=[0.5],
    w=[V],
    sorter=[I],
    method=["hazen", "lower"],
    ind=[1],
    ord__p=[1, np.inf],
    requirements=["C", "FW"],
    where__weights=[MASK, M],
    shape__s=[(2, 3)],
    strides=[(8, 24)],
    range=[(0, 1)],
    x__y=[M + 1],
    subok__keepdims__endpoint__retstep__sparse__increasing__wrap__writeable__deg__rowvar__bias__stable__descending=[
        True,
        False,
    ],
    invert__density__equal_nan__return_index__return_inverse__return_counts__upper__optimize__hermitian=[True],
    full_matrices__compute_uv=[False],
    ndmin__num__M__N__n__k__offset__decimals__ddof__step__bins__base__start__tol=[1, 3],
    stop__minlength__initial__default__constant_values__prepend__append__left__right=[5],
    min__max__a_min__a_max__nan__posinf__neginf__dx__d__rtol__atol=[0.5],
)


def call(function, arguments, keywords):
    return function(*arguments, **keywords)


def call_method(name, arguments, keywords):
    return getattr(arguments[0], name)(*arguments[1:], **keywords)


def parameters_of(function):
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        pytest.skip("this NumPy gives no signature for it")


def arranged(parameters, given, by_position=False):
    """Arguments and keywords. With `by_position`, all that can be go by position, with defaults between."""
    arguments, keywords = [], {name: item for name, item in given.items() if name != "*"}
    for parameter in parameters:
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments += given.get("*", ())
        elif parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            is_needed = any(p.name in keywords and p.kind <= by_position for p in parameters)
            if not is_needed and (parameter.default is not parameter.empty or parameter.name not in keywords):
                break
            arguments.append(keywords.pop(parameter.name, parameter.default))
    return arguments, keywords


def required_for(name, parameters):
    special_case = SPECIAL_CASES.get(name) or SPECIAL_CASES.get(name.removeprefix("ndarray."), {})
    known = REQUIRED | {"self": F}
    names = [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    given = {n: known[n] for n in names if n not in special_case}
    return given | {n: item for n, item in special_case.items() if n in ("*", *(p.name for p in parameters))}


def try_parameters(caller, callee, name, parameters, tried, by_position):
    base = required_for(name, parameters)
    plain = caller(callee, *twin(arranged(parameters, base)))
    assert_as_numpy(caller, callee, *arranged(parameters, base), where=name)
    for parameter in tried:
        values = TRIED[parameter] if parameter != "out" else [np.zeros_like(plain)] * isinstance(plain, np.ndarray)
        for value in values:
            arguments = arranged(parameters, base | {parameter: value}, by_position)
            got, want = assert_as_numpy(caller, callee, *arguments, where=f"{name}({parameter}={value!r})")
            if parameter == "order" and value == "F" and isinstance(want.result, np.ndarray):
                assert got.result.flags.f_contiguous == want.result.flags.f_contiguous


FUNCTIONS = {name: (f, registry.IMPLEMENTATIONS[f]) for f, name in registry.NAMES.items()}
FUNCTIONS |= {name: (getattr(scipy.special, name), ours) for name, ours in special.FUNCTIONS.items()}


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("TO_STATIC_BACKEND", "interpreter")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name, monkeypatch):
    function, ours = FUNCTIONS[name]
    theirs, own = parameters_of(function), parameters_of(ours)
    if name.startswith("empty"):
        # Its elements are arbitrary, and ours are zeros.
        monkeypatch.setitem(registry.IMPLEMENTATIONS, function := getattr(np, name.replace("empty", "zeros")), ours)
        theirs = parameters_of(function)
    assert not any(p.kind is p.VAR_KEYWORD for p in own), "it would swallow keywords"
    by_position = [p for p in own if p.kind <= p.POSITIONAL_OR_KEYWORD]
    for mine, numpys in zip(by_position, theirs):
        if numpys.default is not numpys.empty and numpys.kind is numpys.POSITIONAL_OR_KEYWORD:
            assert mine.name == numpys.name
    taken = [p.name for p in own if p.default is not p.empty]
    try_parameters(call, function, name, theirs, taken + ["out"] * any(p.name == "out" for p in theirs), False)


METHODS = [
    name
    for name, member in vars(np.ndarray).items()
    if callable(member) and not name.startswith("_") and hasattr(StagedArray, name)
]
# It is refused, except in NumPy's and SciPy's own source.
METHODS.remove("setflags")


@pytest.mark.parametrize("name", METHODS)
def test_method(name):
    """By position where NumPy allows it, since a method's order may not be its function's. `choose` does not."""
    parameters = parameters_of(getattr(np.ndarray, name))
    optional = [p.name for p in parameters if p.default is not p.empty and p.name != "sorter"]
    optional = [n for n in optional if n != "order" or "kind" not in optional]
    try_parameters(call_method, name, f"ndarray.{name}", parameters, optional, name != "choose")


UFUNC_CALLS = {
    "add": (F, V),
    "divmod": (F, V),
    "matmul": (F, M),
    "add.outer": (F, V),
    "add.reduce": (F,),
    "add.accumulate": (F,),
}


@pytest.mark.parametrize("name", UFUNC_CALLS)
def test_ufunc(name):
    function, arguments = operator.attrgetter(name)(np), UFUNC_CALLS[name]
    plain = function(*arguments)
    out = tuple(map(np.ones_like, plain)) if isinstance(plain, tuple) else np.ones_like(plain)
    for parameter in "where casting order dtype subok axis keepdims initial".split():
        for value in TRIED[parameter]:
            # Without `out`, what `where` leaves out is arbitrary.
            with_out, without = parameter == "where" or "." not in name, parameter != "where" or "reduce" in name
            for keywords in [{"out": out}] * with_out + [{}] * without:
                keywords[parameter] = value
                assert_as_numpy(call, function, arguments, keywords, where=f"{name}({keywords})")
