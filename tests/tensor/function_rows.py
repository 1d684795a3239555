"""More rows of the op table: special functions, joining, indexing, statistics, linear algebra and spectra."""

import functools
import itertools

import numpy as np
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.spatial
import scipy.special as sp

from tests.tensor.op_table import (
    ALONG,
    COLUMN,
    CUBE,
    DIVISORS,
    DUPLICATES,
    INTEGERS,
    MASK,
    PAIRS,
    POSITIVE,
    ROW,
    SPECIAL,
    SQUARE,
    UNIT,
    A,
    B,
    row,
    scattered,
)

_rng = np.random.default_rng(2)
SIGNAL, TALL, SQUARES = _rng.standard_normal((2, 12)), _rng.standard_normal((4, 3)), np.stack([SQUARE, SQUARE.T + 1])
REPEATS, GAPS = np.array([[3, 1, 3, 3], [1, 1, 2, 0], [3, 1, 3, 3]]), np.where(A > 1, np.nan, A)
WIDE = functools.partial(row, half_precision=False)
EXACT = functools.partial(row, differentiable=False, half_precision=False)


for names, expected in {"eq": np.equal, "ne": np.not_equal, "less lt": np.less, "le": np.less_equal}.items():
    for name in names.split():
        row(name, (INTEGERS, DIVISORS), expected)
for name, expected in {"greater": np.greater, "gt": np.greater, "ge": np.greater_equal, "floor_mod": np.mod}.items():
    row(name, (INTEGERS, DIVISORS), expected)
for name in "gcd lcm".split():
    row(name, (INTEGERS, DIVISORS * 2), getattr(np, name))
for name in "negative positive sinc signbit".split():
    row(name, A, getattr(np, name))
for name in "isposinf isneginf isreal".split():
    row(name, SPECIAL, getattr(np, name))
for name in "i0 i0e i1 i1e gammaln".split():
    WIDE(name, POSITIVE, getattr(sp, name))
for name in "gammainc gammaincc".split():
    WIDE(
        name,
        POSITIVE,
        functools.partial(getattr(sp, name), 1.5),
        call=lambda p, x, name=name: getattr(p, name)(p.full_like(x, 1.5), x),
    )
for name in "div true_divide".split():
    WIDE(name, (A, POSITIVE), np.divide)
row("mul", (A, ROW), np.multiply)
row("sub", (A, ROW), lambda x, y: x - 2 * y, named={"alpha": 2})
row("add", (A, ROW), lambda x, y: x + 2 * y, named={"alpha": 2})
row("divide", (INTEGERS, DIVISORS), lambda x, y: np.trunc(x / y).astype(int), named={"rounding_mode": "trunc"})
row("bitwise_invert", INTEGERS, np.invert)
row("bitwise_right_shift", (INTEGERS, DIVISORS), lambda x, y: (x.view("u8") >> y.view("u8")).view("i8"), False)
row("copysign", (A, B), np.copysign)
row("heaviside", (A, B), np.heaviside)
EXACT("nextafter", (A, B), np.nextafter)
row("clamp", A, lambda x: x.clip(-0.5, 0.6), -0.5, 0.6)
row("clip", INTEGERS, lambda x: x.clip(0.5, 2.5).astype("float32"), 0.5, 2.5)
row("sgn", A, np.sign)
WIDE("frac", A * 3, lambda x: x - np.trunc(x))
WIDE("round", A * 9, lambda x: x.round(1), 1)
row("angle", A, np.angle)
row("stanh", A, lambda x: 1.7159 * np.tanh(0.67 * x))
WIDE("logit", UNIT, lambda x: sp.logit(x.clip(0.1, 0.9)), 0.1)
row("ldexp", (A, DIVISORS), np.ldexp, paddle_differs="it gives float32")
EXACT("frexp", A * 9, lambda x: [part.astype(float) for part in np.frexp(x)])
WIDE("polygamma", POSITIVE, lambda x: sp.polygamma(2, x), 2)
WIDE("multigammaln", POSITIVE + 1, lambda x: sp.multigammaln(x, 3), 3)
WIDE("complex", (A, B), lambda x, y: abs(x + 1j * y), call=lambda p, x, y: p.complex(x, y).abs())
WIDE("polar", (POSITIVE, B), lambda r, t: r * np.sin(t), call=lambda p, r, t: p.polar(r, t).imag())
for name in "as_real view_as_real as_complex view_as_complex".split():
    outer, inner = (name, "as_complex") if "real" in name else ("as_real", name)
    WIDE(
        name,
        A[:, :2],
        lambda x: x * [1, -1],
        call=lambda p, x, f=outer, g=inner: getattr(p, f)(getattr(p, g)(x).conj()),
    )

row("mean", INTEGERS, lambda x: np.trunc(x.mean(0)).astype(int), 0)
row("var", A, lambda x: x.var(1, ddof=2), 1, named={"correction": 2})
EXACT("nanmean", GAPS, lambda x: np.nanmean(x, 1), 1)
row("diff", (A, B), lambda x, y: np.diff(x, axis=0, append=y), call=lambda p, x, y: p.diff(x, axis=0, append=y))
row("trapezoid", (A, ROW), np.trapezoid)
row("cumulative_trapezoid", A, lambda y: scipy.integrate.cumulative_trapezoid(y, dx=0.5, axis=0), None, 0.5, 0)
row("reduce_as", CUBE, lambda x: x.sum((0, 2))[:, None], call=lambda p, x: p.reduce_as(x, p.ones([3, 1], x.dtype)))
for name, pick, find in (("cummax", np.maximum, np.argmax), ("cummin", np.minimum, np.argmin)):
    WIDE(
        name,
        A,
        lambda x, pick=pick, find=find: [
            pick.accumulate(x, 1),
            np.stack([find(x[:, : k + 1], 1) for k in range(4)], 1),
        ],
        1,
    )
WIDE("median", A, lambda x: np.median(x, 1, keepdims=True), 1, True)
WIDE("median", A, lambda x: [np.sort(x)[:, 1], np.argsort(x)[:, 1]], 1, False, "min")
EXACT("nanmedian", GAPS, lambda x: np.nanmedian(x, 1), 1)
WIDE("quantile", CUBE, lambda x: np.quantile(x, [0.3, 0.8], (0, 2)), [0.3, 0.8], [0, 2])
WIDE("quantile", A, lambda x: np.quantile(x, 0.4, 1, method="midpoint"), 0.4, 1, False, "midpoint")
EXACT("nanquantile", GAPS, lambda x: np.nanquantile(x, 0.3, 1), 0.3, 1)
WIDE("cov", (A, POSITIVE[0]), lambda x, w: np.cov(x, aweights=w), call=lambda p, x, w: p.linalg.cov(x, aweights=w))
WIDE("corrcoef", A, np.corrcoef)
row("bincount", DUPLICATES, lambda x: np.bincount(x, minlength=4), None, 4)
EXACT("histogram", A, lambda x: np.histogram(x, 3, (-1, 2))[0], 3, -1, 2)
EXACT("histogram_bin_edges", A, lambda x: np.histogram_bin_edges(x, 3).astype("float32"), 3)
EXACT(
    "histogramdd",
    A,
    lambda x: np.histogramdd(x.reshape(6, 2), 2)[0],
    call=lambda p, x: p.histogramdd(x.reshape([6, 2]), 2)[0],
)
row("mode", REPEATS, lambda x: [[3, 1, 3], [3, 1, 3]])
WIDE("msort", A, lambda x: np.sort(x, 0))
row("isin", (INTEGERS, DIVISORS), np.isin)
EXACT("bucketize", (A, np.sort(ROW)), lambda x, edges: np.searchsorted(edges, x))
EXACT("searchsorted", (np.sort(A), B), lambda x, y: np.array([np.searchsorted(*pair) for pair in zip(x, y)]))
row("unique", REPEATS, lambda x: np.unique(x.ravel(), True, True, True), True, True, True)
row("unique", REPEATS, lambda x: np.unique(x, axis=0), named={"axis": 0})
row("unique_consecutive", REPEATS[0], lambda x: [[3, 1, 3], [0, 1, 2, 2], [1, 1, 2]], True, True)

row("rank", CUBE, lambda x: np.int32(3))
row("is_empty", A, lambda x: False)
row("permute", CUBE, lambda x: x.transpose(2, 0, 1), 2, 0, 1)
for name in "transpose swapaxes swapdims".split():
    row(name, CUBE, lambda x: x.swapaxes(0, 2), 0, 2)
row("matrix_transpose", CUBE, np.matrix_transpose)
row("ravel", A, np.ravel)
row("view", A, lambda x: x.reshape(2, 6), [2, -1])
row("view_as", A, lambda x: x.reshape(4, 3), call=lambda p, x: x.view_as(x.T))
row("unflatten", A, lambda x: x.reshape(3, 2, 2), 1, [2, -1])
for name in "atleast_1d atleast_2d atleast_3d".split():
    row(name, ROW, getattr(np, name))
row("repeat", A, lambda x: np.tile(x, (2, 1)), call=lambda p, x: x.repeat(2, 1))
row(
    "broadcast_tensors",
    (ROW, COLUMN),
    lambda *x: list(np.broadcast_arrays(*x)),
    call=lambda p, *x: p.broadcast_tensors(x),
)
row("reverse", A, np.flipud, 0)
row("rot90", CUBE, lambda x: np.rot90(x, 3, (2, 1)), 3, [2, 1])
row("strided_slice", A, lambda x: x[::2, 3:0:-2], [0, 1], [0, 3], [9, 0], [2, -2])
row("narrow", A, lambda x: x[:, 1:3], 1, -3, 2)
row("crop", A, lambda x: x[1:, 1:3], [-1, 2], [1, 1])
row("unfold", A, lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 0), 0, 2, 1, paddle_differs="gradient")
row("pad", A, lambda x: np.pad(x, [(0, 2), (1, 0)]), [1, 0, 0, 2], named={"pad_from_left_axis": False})
for name, expected in {"cat": np.concatenate, "concatenate": np.concatenate, "row_stack": np.vstack}.items():
    row(name, (A, B), lambda *x, f=expected: f(x), call=lambda p, *x, name=name: getattr(p, name)(x))
for name in "vstack hstack dstack column_stack".split():
    row(
        name, (ROW, A[0]), lambda *x, name=name: getattr(np, name)(x), call=lambda p, *x, name=name: getattr(p, name)(x)
    )
row("tensor_split", A, lambda x: np.array_split(x, 3, 1), 3, 1)
for name in "hsplit vsplit dsplit".split():
    row(name, CUBE, lambda x, name=name: getattr(np, name)(x, [1]), [1])
row("split_with_sizes", A, lambda x: np.split(x, [1], 1), call=lambda p, x: x.split_with_sizes([1, 3], 1))
row("block_diag", (A, ROW), scipy.linalg.block_diag, call=lambda p, *x: p.block_diag(x))
row(
    "cartesian_prod",
    (ROW, A[0]),
    lambda *x: np.array(list(itertools.product(*x))),
    call=lambda p, *x: p.cartesian_prod(x),
)
row("combinations", ROW, lambda x: np.array(list(itertools.combinations(x, 2))))
row("meshgrid", (ROW, A[:, 0]), lambda *x: list(np.meshgrid(*x)), named={"indexing": "xy"})
row("fill_constant", (), lambda: np.full(2, 3, "int32"), call=lambda p: p.tensor.fill_constant([2], "int32", 3))
row("logspace", (), lambda: np.logspace(0, 2, 5, base=3, dtype="float32"), 0, 2, 5, 3)
row("range", (), lambda: np.arange(1, 8, 3, "float32"), 1, 7, 3)
row("tril_indices", (), lambda: np.array(np.tril_indices(3, 1, 4)), 3, 4, 1)
row("triu_indices", (), lambda: np.array(np.triu_indices(3, -1, 4)), 3, 4, -1)
row("diagflat", A[:2, :2], lambda x: np.diagflat(x, 1), 1)
row("diag_embed", A, lambda x: np.stack([np.diag(each, -1) for each in x], 1), -1, 0, 2, paddle_differs="gradient")
for name in "diagonal_scatter fill_diagonal_tensor".split():
    row(name, (A, B[:, 0]), lambda x, y: scattered(x, ([0, 1, 2], [1, 2, 3]), y), 1, paddle_differs="gradient")
WIDE("vander", ROW, lambda x: np.vander(x, 3), 3, paddle_differs="gradient")

row("argwhere", MASK, np.argwhere)
row("gather", (A, ALONG), lambda x, k: np.take_along_axis(x, k, 1), call=lambda p, x, k: x.gather(1, k))
row("index_select", (A, DUPLICATES), lambda x, k: x[:, k], call=lambda p, x, k: x.index_select(1, k))
row("index_sample", (A, ALONG), lambda x, k: np.take_along_axis(x, k, 1))
row("take_along_dim", (A, ALONG), lambda x, k: np.take_along_axis(x, k, 1), 1)
row("take", (A, INTEGERS * 2), lambda x, k: x.take(k, mode="wrap"), "wrap")
row("index_fill", (A, DUPLICATES), lambda x, k: scattered(x, (slice(None), k), 7), 1, 7.0)
row("select_scatter", (A, ROW), lambda x, y: scattered(x, 1, y), 0, 1)
row("slice_scatter", (A, B[:, :2]), lambda x, y: scattered(x, np.s_[:, 1::2], y), [1], [1], [4], [2])
row("scatter_nd", (PAIRS, ROW[:3]), lambda k, y: scattered(np.zeros((3, 4)), tuple(k.T), y, np.add), [3, 4])
row("masked_scatter", (A, MASK, B), lambda x, m, y: scattered(x, m, y.ravel()[: m.sum()]))
row(
    "multiplex",
    (A, B, DUPLICATES // 2),
    lambda x, y, k: np.where(k[:, None], y, x),
    call=lambda p, x, y, k: p.multiplex([x, y], k[:, None].astype("int32")),
)
row("shard_index", abs(INTEGERS[:, :1]), lambda x: np.where(x // 5 == 1, x % 5, -1), 10, 2, 1)
ALONG_ROWS = np.arange(3)[:, None], ALONG
for name, call in {
    "scatter_add": lambda p, x, k, y: x.scatter_add(1, k, y),
    "scatter": lambda p, x, k, y: p.scatter(x, 1, k, y, "add"),
}.items():
    row(name, (A, ALONG, B[:, :2]), lambda x, k, y: scattered(x, ALONG_ROWS, y, np.add), call=call)
row(
    "scatter_reduce",
    (A, ALONG, B[:, :2]),
    lambda x, k, y: scattered(x, ALONG_ROWS, y, np.add, True) / scattered(x * 0 + 1, ALONG_ROWS, 1, np.add, True),
    call=lambda p, x, k, y: x.scatter_reduce(1, k, y, "mean", include_self=False),
    paddle_differs="gradient",
)

row("ger", (ROW, A[:, 0]), np.outer)
row("inner", (A, B), np.inner)
row("vecdot", (A, B), np.vecdot)
row("baddbmm", (SQUARE[None], A[None], B.T[None]), lambda z, x, y: 0.5 * z + 2 * x @ y, 0.5, 2.0)
row("tensordot", (CUBE, A), lambda x, y: np.tensordot(x, y, 2))
row("tensordot", (CUBE, A.T), lambda x, y: np.tensordot(x, y, [[1], [1]]), [[1], [1]])
row("cross", (A, B), lambda x, y: np.cross(x, y, axis=0), 0)
row("multi_dot", (A, TALL, SQUARE), lambda x, y, z: x @ y @ z, call=lambda p, *x: p.linalg.multi_dot(list(x)))
WIDE("vector_norm", CUBE, lambda x: np.linalg.vector_norm(x, ord=3, axis=(0, 2)), 3, [0, 2])
WIDE("matrix_norm", CUBE, lambda x: np.linalg.matrix_norm(x, ord=1), 1, paddle_differs="gradient")
for order in (1, -1, 2, np.inf, "nuc"):
    WIDE(
        "norm",
        CUBE,
        lambda x, p=order: np.linalg.norm(x, p, (2, 0), True),
        order,
        [2, 0],
        True,
        is_exported=order not in (2, "nuc"),
        paddle_differs="gradient",
    )
row("dist", (A, ROW), lambda x, y: np.linalg.norm(x - y))
WIDE("cdist", (A, B), lambda x, y: scipy.spatial.distance.cdist(x, y, "minkowski", p=3), 3)
WIDE("pdist", A, scipy.spatial.distance.pdist)
WIDE("renorm", A, lambda x: x * np.minimum(1, 1.5 / np.linalg.norm(x, axis=0)), 2.0, 1, 1.5, paddle_differs="gradient")
WIDE("svdvals", A, np.linalg.svdvals)
WIDE(
    "eigvals",
    SQUARE,
    lambda x: np.sort(abs(np.linalg.eigvals(x))),
    call=lambda p, x: p.linalg.eigvals(x).abs().sort(),
    paddle_differs="gradient",
)
WIDE(
    "eig",
    SQUARE,
    lambda x: (abs(np.linalg.eig(x)[1]) ** 2).sum(1),
    call=lambda p, x: (p.linalg.eig(x)[1].abs() ** 2).sum(1),
)
WIDE("eigvalsh", SQUARE, lambda x: np.linalg.eigvalsh(x, "U"), "U", differentiable=False)
WIDE("qr", TALL, lambda x: list(np.linalg.qr(x)))
WIDE("matrix_power", SQUARES, lambda x: np.linalg.matrix_power(x, -2), -2)
WIDE("matrix_exp", SQUARES / 4, scipy.linalg.expm, paddle_differs="gradient")
WIDE("pinv", CUBE, np.linalg.pinv, paddle_differs="gradient")
WIDE("cond", SQUARES, lambda x: np.linalg.cond(x, "fro"), "fro")
EXACT("matrix_rank", A[[0, 1, 0]], np.linalg.matrix_rank)
WIDE("solve", (SQUARE, TALL), lambda a, b: b @ np.linalg.inv(a), False)
WIDE("triangular_solve", (SQUARES, A), lambda a, b: np.linalg.solve(np.triu(a).mT, b), True, True)
WIDE(
    "cholesky_solve", (A, SQUARE), lambda b, l: np.linalg.solve(np.tril(l) @ np.tril(l).T, b), paddle_differs="gradient"
)
WIDE(
    "cholesky_inverse",
    SQUARE,
    lambda u: np.linalg.inv(np.triu(u).T @ np.triu(u)),
    call=lambda p, u: p.linalg.cholesky_inverse(u.triu(), True),
)
WIDE(
    "lstsq",
    (TALL, A.T),
    lambda a, b: np.linalg.lstsq(a, b)[0],
    call=lambda p, a, b: p.linalg.lstsq(a, b)[0],
    paddle_differs="gradient",
)
WIDE("lu", B[:, :3], lambda a: [scipy.linalg.lu_factor(a)[0], scipy.linalg.lu_factor(a)[1] + 1])
WIDE(
    "lu_unpack",
    CUBE,
    lambda a: list(scipy.linalg.lu(a)),
    call=lambda p, a: p.linalg.lu_unpack(*p.linalg.lu(a)),
    paddle_differs="gradient",
)
WIDE(
    "lu_solve",
    (B[:, :3], A),
    lambda a, b: np.linalg.solve(a.T, b),
    call=lambda p, a, b: p.linalg.lu_solve(b, *p.linalg.lu(a), "T"),
    paddle_differs="gradient",
)


def spectral(kind, expected, *arguments):
    """In real numbers, which the checker weighs."""
    is_of_real = kind.startswith(("rfft", "ihfft"))

    def call(p, x, y):
        found = getattr(p.fft, kind)(x if is_of_real else p.complex(x, y), *arguments)
        return (p.as_real(found) if p.is_complex(found) else found) + y.sum()

    def reference(x, y):
        found = expected(x if is_of_real else x + 1j * y, *arguments)
        return (np.stack([found.real, found.imag], -1) if np.iscomplexobj(found) else found) + y.sum()

    WIDE(f"fft.{kind}", (A, B), reference, call=call, is_exported=False, paddle_differs="gradient")


for kind in "fft ifft rfft irfft hfft ihfft".split():
    spectral(kind, getattr(scipy.fft, kind), 5, 0, "ortho")
    spectral(f"{kind}2", getattr(scipy.fft, f"{kind}2"))
    spectral(f"{kind}n", getattr(scipy.fft, f"{kind}n"), [6, 2], [1, 0], "forward")
for name in "fftshift ifftshift".split():
    row(f"fft.{name}", A, getattr(np.fft, name))
for name in "fftfreq rfftfreq".split():
    row(f"fft.{name}", (), lambda name=name: getattr(np.fft, name)(5, 0.5).astype("float32"), 5, 0.5)


def short_time(x, window):
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (2, 2)], "reflect"), 4, 1)[:, ::2]
    return abs(np.fft.rfft(frames * window)).mT


WIDE("stft", (SIGNAL, POSITIVE[0]), short_time, call=lambda p, x, w: p.signal.stft(x, 4, 2, window=w).abs())
WIDE("istft", SIGNAL, lambda x: x, call=lambda p, x: p.signal.istft(p.signal.stft(x, 4), 4))


def drawn(name, mean, deviation, *arguments, inputs=(), **options):
    def is_likely(x):
        return abs(x.mean() - mean) < 0.15 * deviation and abs(x.std() / deviation - 1) < 0.15

    row(name, inputs, is_likely, *arguments, random=True, **options)


drawn("gaussian", 2, 3, call=lambda p: p.tensor.random.gaussian([999], 2.0, 3.0))
drawn("log_normal", np.exp(0.02), 0.206, 0.0, 0.2, [999])
drawn("poisson", 4, 2, inputs=np.full(999, 4.0))
drawn("standard_gamma", 4, 2, inputs=np.full(999, 4.0))
drawn("binomial", 8, 2, inputs=(np.full(999, 16), np.full(999, 0.5)))
drawn("randint_like", 4.5, 2.87, 10, inputs=np.zeros(999))
for name, centre in (("svd_lowrank", 0), ("pca_lowrank", 1)):
    row(
        name,
        A,
        lambda x, centre=centre: np.allclose(x[:2], np.linalg.svdvals(A - centre * A.mean(0))[:2]),
        call=lambda p, x, name=name: p.concat([getattr(p.linalg, name)(x, 3)[1][:2], p.rand([1], x.dtype)]),
        random=True,
    )
