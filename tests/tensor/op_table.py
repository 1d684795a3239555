"""One row for each public Tensor function: how to call it, on what, and what NumPy says it gives.

`call` takes the package first, so that the same row runs on Paddle.
"""

import dataclasses
import functools

import numpy as np
import scipy.special as sp

_rng = np.random.default_rng(0)
A, B = _rng.standard_normal((2, 3, 4))
ROW, COLUMN = _rng.standard_normal(4), _rng.standard_normal((3, 1))
POSITIVE, UNIT = np.abs(A) + 0.5, np.tanh(A) * 0.9
CUBE, IMAGES = _rng.standard_normal((2, 3, 4)), _rng.standard_normal((3, 4, 2, 3))
SQUARE = _rng.standard_normal((3, 3)) + 3 * np.eye(3)
WITH_ZEROS = np.array([[1.5, 0.0, -2.0, 0.5], [0.0, 3.0, 0.0, 2.0]])
SPECIAL = np.array([1.0, np.nan, np.inf, -np.inf])
INTEGERS, DIVISORS = _rng.integers(-9, 9, (3, 4)), _rng.integers(1, 4, (3, 4))
MASK, OTHER_MASK = A > 0, B > 0
DUPLICATES, ALONG = np.array([2, 0, 2]), _rng.integers(0, 4, (3, 2))
PAIRS = np.array([[0, 1], [2, 3], [0, 1]])


@dataclasses.dataclass
class Row:
    name: str
    call: object
    inputs: tuple
    expected: object
    differentiable: bool = True
    # For a random function, `expected` checks a draw.
    random: bool = False
    half_precision: bool = True
    is_exported: bool = True
    # Why Paddle 3.3 is not compared, in values or in "gradient" alone.
    paddle_differs: str = ""

    def __str__(self):
        return self.name


ROWS = []


def lookup(package, name):
    if "." in name:
        return getattr(
            {"fft": package.fft, "functional": package.nn.functional}[name.split(".")[0]], name.split(".")[1]
        )
    return next(
        getattr(x, name) for x in (package, package.nn.functional, package.linalg, package.Tensor) if hasattr(x, name)
    )


def row(name, inputs, expected, *arguments, call=None, named=None, **options):
    def plain(package, *tensors):
        return lookup(package, name)(*tensors, *arguments, **(named or {}))

    ROWS.append(Row(name, call or plain, inputs if isinstance(inputs, tuple) else (inputs,), expected, **options))


def scattered(x, index, updates, combine=None, clear=False):
    result = x.copy()
    if clear:
        result[index] = 0
    combine.at(result, index, updates) if combine else result.__setitem__(index, updates)
    return result


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def per_channel(x):
    return x[:, None, None]


for name in "exp expm1 sin cos sinh cosh tanh atan asinh abs square deg2rad rad2deg".split():
    row(name, A, getattr(np, name))
for name in "floor ceil trunc sign round conj".split():
    row(name, A, getattr(np, name))
for name in "sqrt log log2 log10 log1p reciprocal".split():
    row(name, POSITIVE, getattr(np, name))
for name in "tan asin acos atanh".split():
    row(name, UNIT, getattr(np, name))
for name in "isnan isinf isfinite".split():
    row(name, SPECIAL, getattr(np, name))
for name in "add subtract multiply divide maximum minimum fmax fmin atan2 hypot logaddexp".split():
    row(name, (A, ROW), getattr(np, name), half_precision=name != "divide")
    row(name, (COLUMN, B), getattr(np, name), half_precision=name != "divide")
for name, expected in {"less_than": np.less, "greater_than": np.greater}.items():
    row(name, (INTEGERS, DIVISORS), expected)
for (
    name
) in "equal not_equal less_equal greater_equal floor_divide remainder mod bitwise_and bitwise_or bitwise_xor".split():
    row(name, (INTEGERS, DIVISORS), getattr(np, name))
for name in "bitwise_left_shift bitwise_right_shift".split():
    row(name, (INTEGERS, DIVISORS), getattr(np, name))
for name in "logical_and logical_or logical_xor".split():
    row(name, (MASK, OTHER_MASK), getattr(np, name))
for name in "sum prod mean max min amax amin nansum".split():
    row(name, A, getattr(np, name))
    row(
        name,
        CUBE,
        functools.partial(getattr(np, name), axis=(0, 2), keepdims=True),
        named={"axis": [0, 2], "keepdim": True},
    )
for name in "argmax argmin argsort sort cumsum count_nonzero".split():
    row(name, A, functools.partial(getattr(np, name), axis=0), 0, half_precision=False)
for name in "assign clone".split():
    row(name, A, np.copy)
for name, fill in {"zeros": 0, "ones": 1}.items():
    row(name, (), functools.partial(np.full, (2, 3), fill, "float32"), [2, 3])
    row(f"{name}_like", A, functools.partial(np.full_like, fill_value=fill), differentiable=False)

row("acosh", POSITIVE + 1, np.acosh)
row("rsqrt", POSITIVE, lambda x: x**-0.5)
row("neg", A, np.negative)
row("real", A + 1j * B, np.real)
row("imag", A + 1j * B, np.imag)
row("erf", A, sp.erf)
row("erfinv", UNIT, sp.erfinv)
row("lgamma", POSITIVE, sp.gammaln)
row("digamma", POSITIVE, sp.digamma)
row("sigmoid", A, sp.expit)
row("pow", (POSITIVE, ROW), np.power)
row("pow", A, lambda x: x**3, 3)
row("logical_not", MASK, np.logical_not)
row("bitwise_not", INTEGERS, np.invert)
row("cast", A, lambda x: x.astype("int32"), "int32", half_precision=False)
row("astype", A, lambda x: x.astype("float64"), "float64", half_precision=False)
row("add_n", (A, B), np.add, call=lambda p, x, y: p.add_n([x, y]))
row("lerp", (A, B), lambda x, y: x + 0.25 * (y - x), 0.25)
row("scale", A, lambda x: (x + 1) * 2, 2.0, 1.0, False)
row("clip", A, lambda x: x.clip(-0.5, 0.5), -0.5, 0.5)
row(
    "nan_to_num",
    SPECIAL,
    lambda x: np.nan_to_num(x, nan=1, posinf=2, neginf=3),
    1.0,
    2.0,
    3.0,
    differentiable=False,
)
row("isclose", (A, np.where(MASK, A, B)), np.isclose)
row("allclose", (A, B), lambda x, y: np.array(np.allclose(x, y)))
row("equal_all", (INTEGERS, INTEGERS), lambda x, y: np.array(True))
row("any", MASK, lambda x: x.any(1), 1)
row("all", MASK, lambda x: x.all(1), 1)
row("var", A, lambda x: x.var(1, ddof=1), 1)
row("std", A, lambda x: x.std(ddof=1))
row("logsumexp", A, lambda x: sp.logsumexp(x, 1), 1)
row("logcumsumexp", A, lambda x: np.logaddexp.accumulate(x, 1), 1)
row("cumprod", WITH_ZEROS, lambda x: x.cumprod(1), 1)
row("prod", WITH_ZEROS, lambda x: x.prod(1), 1, paddle_differs="gradient")
row("diff", A, np.diff)

row("full", (), lambda: np.full((2, 3), 1.5, "float32"), [2, 3], 1.5)
row("full_like", A, lambda x: np.full_like(x, 2), 2, differentiable=False)
row("empty", (), lambda x: x.shape == (2, 3), [2, 3], random=True)
row("empty_like", A, lambda x: x.shape == A.shape, random=True)
row("arange", (), lambda: np.arange(1, 9, 3), 1, 9, 3)
row("linspace", (), lambda: np.linspace(0, 2, 5, dtype="float32"), 0, 2, 5)
row("eye", (), lambda: np.eye(2, 3, dtype="float32"), 2, 3)
row("tril", A, lambda x: np.tril(x, 1), 1)
row("triu", A, lambda x: np.triu(x, 1), 1)
row("diag", ROW, lambda x: np.diag(x, 1), 1)
row("diagonal", CUBE, lambda x: x.diagonal(1, 1, 2), 1, 1, 2)
row("meshgrid", (ROW, A[0, :3]), lambda x, y: np.meshgrid(x, y, indexing="ij"))
row("rand", (), lambda x: 0.4 < x.mean() < 0.6 and 0 <= x.min(), [999], random=True)
row("uniform", (), lambda x: abs(x.mean() - 0.5) < 0.05 and 0 <= x.min() < x.max() < 1, [999], random=True)
row("randn", (), lambda x: 0.9 < x.std() < 1.1, [999], random=True)
row("standard_normal", (), lambda x: 0.9 < x.std() < 1.1, [999], random=True)
row("normal", (), lambda x: 4.5 < x.mean() < 5.5 and 1.8 < x.std() < 2.2, 5.0, 2.0, [999], random=True)
row("randint", (), lambda x: set(x) == {2, 3, 4}, 2, 5, [99], random=True)
row("randperm", (), lambda x: sorted(x) == list(range(9)), 9, random=True)
row("bernoulli", np.full(999, 0.2), lambda x: set(x) == {0, 1} and 0.15 < x.mean() < 0.25, random=True)
row("dropout", np.ones(999), lambda x: set(x) == {0, 2} and 0.9 < x.mean() < 1.1, 0.5, random=True)
row("dropout", A, lambda x: x * 0.75, named={"p": 0.25, "training": False, "mode": "downscale_in_infer"})

row("numel", A, lambda x: np.array(x.size))
row("shape", A, lambda x: np.array(x.shape))
row("reshape", CUBE, lambda x: x.reshape(2, -1), [0, -1])
row("flatten", CUBE, lambda x: x.reshape(2, 12), 1)
row("squeeze", COLUMN, lambda x: x[:, 0], 1)
row("unsqueeze", A, lambda x: x[None, :, None], [0, 2])
row("transpose", CUBE, lambda x: x.transpose(2, 0, 1), [2, 0, 1])
row("t", A, np.transpose)
row("moveaxis", CUBE, lambda x: np.moveaxis(x, 0, 2), 0, 2)
row("expand", COLUMN, lambda x: np.broadcast_to(x, (2, 3, 4)), [2, -1, 4])
row("broadcast_to", ROW, lambda x: np.broadcast_to(x, (2, 4)), [2, 4])
row(
    "expand_as",
    (COLUMN, INTEGERS),
    lambda x, y: np.broadcast_to(x, y.shape),
    paddle_differs="needs one dtype",
)
row("tile", A, lambda x: np.tile(x, (2, 1, 2)), [2, 1, 2])
row("repeat_interleave", A, lambda x: x.repeat(2, 1), 2, 1)
row("concat", (A, COLUMN), lambda x, y: np.hstack([x, y]), call=lambda p, x, y: p.concat([x, y], 1))
row("stack", (A, B), lambda x, y: np.stack([x, y], 1), call=lambda p, x, y: p.stack([x, y], 1))
row("split", A, lambda x: np.split(x, [1], 1), [1, -1], 1)
row("chunk", A, lambda x: np.split(x, 2, 1), 2, 1)
row("unbind", A, list, call=lambda p, x: p.unbind(x.reshape([3, -1])))
row("unstack", A, list, call=lambda p, x: p.unstack(x.reshape([3, -1])))
row("flip", A, np.fliplr, [1])
row("roll", A, lambda x: np.roll(x, (1, -2), (0, 1)), [1, -2], [0, 1])
row("slice", A, lambda x: x[1:, 1:-1], [0, 1], [1, 1], [99, -1])
row("pad", A, lambda x: np.pad(x, ((1, 0), (2, 1)), constant_values=3), [1, 0, 2, 1], "constant", 3.0)
row("pad", IMAGES, lambda x: np.pad(x, ((0, 0), (0, 0), (1, 0), (2, 1)), "reflect"), [2, 1, 1, 0], "reflect")

row("gather", (A, DUPLICATES), lambda x, i: x[i])
row("index_select", (A, DUPLICATES), lambda x, i: x[:, i], 1)
row("gather_nd", A, lambda x: x[tuple(PAIRS.T)], call=lambda p, x: p.gather_nd(x, p.to_tensor(PAIRS)))
row("take_along_axis", (A, ALONG[:2]), lambda x, i: np.take_along_axis(x[:2], i, 1), 1, False)
row("take_along_axis", (A, ALONG), lambda x, i: np.take_along_axis(x, i, 1), 1)
row(
    "put_along_axis",
    (A, ALONG, B[:, :2]),
    lambda x, i, v: scattered(x, (np.arange(3)[:, None], i), v, np.add),
    1,
    "add",
)
row("scatter", (A, DUPLICATES, B), scattered, paddle_differs="gradient")
row("scatter", (A, DUPLICATES, B), functools.partial(scattered, combine=np.add, clear=True), False)
row(
    "scatter_nd_add",
    (A, B[:, 0]),
    lambda x, v: scattered(x, tuple(PAIRS.T), v, np.add),
    call=lambda p, x, v: p.scatter_nd_add(x, p.to_tensor(PAIRS), v),
)
row(
    "index_add",
    (A, DUPLICATES, B),
    functools.partial(scattered, combine=np.add),
    call=lambda p, x, i, v: p.index_add(x, i, 0, v),
)
row(
    "index_put",
    (A, DUPLICATES, B[0, :3]),
    lambda x, i, v: scattered(x, (i, i), v, np.add),
    call=lambda p, x, i, v: p.index_put(x, (i, i), v, True),
)
row("masked_select", (A, MASK), lambda x, mask: x[mask])
row("masked_fill", (A, MASK), lambda x, mask: np.where(mask, 2, x), 2.0)
row("where", (MASK, A, ROW), np.where)
row("nonzero", MASK, np.argwhere)
row("topk", A, lambda x: (-np.sort(-x)[:, :2], np.argsort(-x)[:, :2]), 2, half_precision=False)
row("kthvalue", A, lambda x: (np.sort(x)[:, 1], np.argsort(x)[:, 1]), 2, half_precision=False)
row("searchsorted", (np.sort(ROW), A), np.searchsorted, half_precision=False)
row("one_hot", DUPLICATES, lambda i: np.eye(3, dtype="float32")[i], 3)

row("matmul", (CUBE, B), lambda x, y: x @ y.T, False, True)
row("matmul", (ROW, CUBE), lambda x, y: x @ y.mT, named={"transpose_y": True})
row("mm", (A, B.T), np.matmul)
row("bmm", (CUBE, CUBE.mT), np.matmul)
row("mv", (A, ROW), np.matmul)
row("dot", (A, B), np.vecdot)
row("outer", (ROW, A[0]), np.outer)
row("kron", (A, COLUMN), np.kron)
row(
    "einsum",
    (CUBE, B),
    lambda x, y: np.einsum("bij,kj->bki", x, y),
    call=lambda p, x, y: p.einsum("bij,kj->bki", x, y),
)
row("addmm", (SQUARE, A, B.T), lambda c, x, y: 2 * c + 3 * x @ y, 2.0, 3.0)
row("trace", A, np.trace)
row("norm", A, np.linalg.norm)
row("norm", A, lambda x: np.linalg.norm(x, 3, 1), 3, 1)
for name, expected in {"inv": np.linalg.inv, "inverse": np.linalg.inv, "det": np.linalg.det}.items():
    row(name, SQUARE, expected, half_precision=False)
row("solve", (SQUARE, A), np.linalg.solve, half_precision=False)
row("slogdet", SQUARE, lambda x: np.stack(np.linalg.slogdet(x)), half_precision=False)
row(
    "cholesky",
    SQUARE,
    lambda x: np.linalg.cholesky(x @ x.T),
    call=lambda p, x: p.linalg.cholesky(x @ x.T),
    half_precision=False,
)
row(
    "eigvalsh",
    SQUARE,
    lambda x: np.linalg.eigvalsh(x + x.T),
    call=lambda p, x: p.linalg.eigvalsh(x + x.T),
    half_precision=False,
)
row(
    "eigh",
    SQUARE,
    lambda x: np.linalg.eigh(x + x.T)[1] ** 2,
    call=lambda p, x: p.linalg.eigh(x + x.T)[1] ** 2,
    half_precision=False,
)
row(
    "svd",
    A,
    lambda x: [y**2 for y in np.linalg.svd(x, False)],
    call=lambda p, x: [y**2 for y in p.linalg.svd(x)],
    half_precision=False,
)

row("relu", A, lambda x: np.maximum(x, 0))
row("relu6", A * 5, lambda x: x.clip(0, 6))
row("leaky_relu", A, lambda x: np.maximum(x, 0.25 * x), 0.25)
row("elu", A, lambda x: np.where(x > 0, x, 0.5 * np.expm1(x)), 0.5)
row("gelu", A, lambda x: x * sp.ndtr(x))
row("gelu", A, lambda x: 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))), True)
row("silu", A, lambda x: x * sp.expit(x))
row("swish", A, lambda x: x * sp.expit(x))
row("swiglu", (A, B), lambda x, y: x * sp.expit(x) * y)
row("softsign", A, lambda x: x / (1 + abs(x)))
row("softplus", A, lambda x: np.logaddexp(x, 0))
row("log_sigmoid", A, sp.log_expit)
row("hardsigmoid", A * 3, lambda x: (x * 0.1666667 + 0.5).clip(0, 1))
row("hardswish", A * 3, lambda x: x * (x + 3).clip(0, 6) / 6)
row("softmax", A, lambda x: sp.softmax(x, 0), 0)
row("log_softmax", A, lambda x: sp.log_softmax(x, -1))
row("linear", (A, B.T, COLUMN[:, 0]), lambda x, w, b: x @ w + b)
row("mse_loss", (A, B), lambda x, y: ((x - y) ** 2).mean())
row(
    "layer_norm",
    (CUBE, ROW, A[0]),
    lambda x, w, b: normalized(x, -1) * w + b,
    call=lambda p, x, w, b: p.nn.functional.layer_norm(x, 4, w, b),
)
row(
    "group_norm",
    (IMAGES, ROW, A[0]),
    lambda x, w, b: normalized(x.reshape(3, 2, -1), -1).reshape(x.shape) * per_channel(w) + per_channel(b),
    call=lambda p, x, w, b: p.nn.functional.group_norm(x, 2, weight=w, bias=b),
)
row(
    "batch_norm",
    (IMAGES, ROW, A[0]),
    lambda x, w, b: normalized(x, (0, 2, 3)) * per_channel(w) + per_channel(b),
    call=lambda p, x, w, b: p.nn.functional.batch_norm(x, p.zeros_like(w), p.ones_like(w), w, b, training=True),
)
