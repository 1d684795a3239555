"""Every supported NumPy function, against NumPy itself and finite differences, with static and dynamic sizes."""

import importlib.util
import re

import numpy as np
import pytest
import scipy.ndimage
import scipy.special

import to_static as ts
from tests.dy2static import oracle
from tests.sampling import in_turns, some
from tests.systems import skip_if_numpy_lacks
from tests.transforms.checks import assert_transforms
from to_static.numpy_api.functions import registry, special, ufuncs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Each line is an expression of m (3 by 4), v (4), s (3 by 3) and i (4 integers in [0, 3)).
EXPRESSIONS = """
np.array([v, v * 2]), np.array([[v[0], 1], [2, v[1]]]), np.array(m, np.float64, ndmin=3), np.asarray(m), np.asanyarray([v[0]])
np.ascontiguousarray(m.T), np.copy(m), np.astype(m, np.int32), m.astype(bool), np.float64(v[0]), np.int8(i)
np.full(len(v), v[0]), np.full_like(m, v[1]), np.zeros(m.shape), np.ones((2, i[0] + 1), int), np.empty(m.shape).shape
np.zeros_like(m), np.ones_like(i, float), np.empty_like(m).shape, np.full_like(i, 2.7)
np.arange(len(v)), np.arange(i[0] + 5, -2, -2), np.arange(0.5, len(v), 0.75), np.linspace(v[0], v[1], 5), np.logspace(v[0], 1, 3)
np.eye(len(v), 3, 1), np.identity(len(v)), np.tri(len(v)), np.tril(m, 1), np.triu(m, 1), np.vander(v + 3, 3)
np.diagonal(m, 1), np.diag(v, -1), np.diag(s), np.diagflat(v), np.meshgrid(v, s[0]), np.trace(m)
np.shape(m), np.ndim(m), np.size(m), np.result_type(m, i).name, np.isscalar(v[0]), np.iscomplexobj(m), np.isrealobj(m)
np.reshape(m, (2, -1)), m.reshape(-1, order="F"), np.ravel(m.T), m.flatten(), np.transpose(m), np.permute_dims(m, (1, 0))
np.swapaxes(m[None], 0, 2), np.moveaxis(m[None], 0, -1), np.matrix_transpose(m), np.linalg.matrix_transpose(m)
np.expand_dims(m, (0, 2)), np.squeeze(m[None], 0), np.atleast_1d(v[0]), np.atleast_2d(v), np.atleast_3d(m)
np.broadcast_to(v, m.shape), np.broadcast_arrays(m, v), np.flip(m), np.flipud(m), np.fliplr(m), np.rot90(m, 3)
np.roll(m, 5), np.roll(m, (1, i[0]), (0, 1)), np.tile(v, (2, 2)), np.repeat(m, 2, 1), np.repeat(v, i)
np.concatenate([m, s], 1), np.concat((m, v), None), np.stack([v, i], 1), np.vstack([m, v]), np.hstack([v, 1])
np.dstack([m, m]), np.column_stack([v, m.T]), np.append(v, m), np.block([[s, m], [m.T, np.eye(4)]]), np.r_[v, 1.0]
np.split(m, 2, 1), np.array_split(v, 3), np.vsplit(m, [1]), np.hsplit(m, [1, 3]), np.dsplit(m[None], 2), np.unstack(m[[0, 1]])
np.take(m, i, 1), np.take(v, i + 5, mode="wrap"), np.take_along_axis(m, i[None], 0), np.compress(v > 0, m, 1), np.extract(m > 0, m)
np.delete(m, 1, 0), np.delete(v, i), np.insert(v, 1, 9.0), np.insert(m, 2, v, 0)
[np.pad(m, ((1, 2), (5, 0)), mode) for mode in ("constant", "edge", "wrap", "reflect", "symmetric")]
(y := m.copy(), np.put(y, i, v), np.putmask(y, m > 1, 0), np.put_along_axis(y, i[None], 2.0, 0), np.fill_diagonal(y, v[0]))
(y := m.copy(), np.copyto(y, v, where=m > 0), np.maximum.at(y, (i, i), v + 0.1), np.subtract.at(y, 0, v), y.sort())
np.sum(m), np.sum(m, 0, where=m > 0, initial=2), np.prod(m, 1, keepdims=True), np.sum(i > 0), np.add.reduce(m), np.subtract.outer(v, m)
np.cumsum(m), np.cumprod(m, 0), np.cumulative_sum(v), np.cumulative_prod(v), np.maximum.accumulate(m, 1)
np.max(m), np.min(m, 0), np.amax(m, (0, 1)), np.amin(v, initial=-9), np.argmax(m), np.argmin(m, 0, keepdims=True), np.ptp(m, 1)
np.any(m > 1, 0), np.all(m), np.count_nonzero(i), np.mean(i), np.var(m, 1, ddof=1), np.std(m), np.average(m, 1, v * v)
(y := np.where(m > 1, np.nan, m)).shape, np.nansum(y), np.nanprod(y), np.nancumsum(y), np.nancumprod(y), np.nan_to_num(y)
(y := np.where(m > 1, np.nan, m)).shape, np.nanmax(y, 1), np.nanmin(y), np.nanargmax(y), np.nanargmin(y), np.nanmean(y), np.nanvar(y), np.nanstd(y)
np.sort(m, 0), np.argsort(v), np.lexsort((v, i)), np.searchsorted(np.sort(v), m), np.digitize(m, [2, 0, -1])
np.partition(m, 2), np.argpartition(v, [i[0], -1]), np.partition(m, (0, 1), 0), np.sort(v + 1j, stable=True).real
np.nonzero(m > 0), np.flatnonzero(i), np.argwhere(m > 0), np.where(m > 0), np.where(m > 0, v, 0), np.unravel_index(i, m.shape)
np.select([m > 1, m < 0], [m, v], 3), np.choose(i, [v, -v, v * v]), np.clip(m, -0.5, v * v), m.clip(max=0)
np.unique(i, True, True, True), np.isin(i, [0, 2]), np.union1d(i, [7]), np.intersect1d(i, [0, 2]), np.setdiff1d(i, [1])
np.unique_all(i), np.unique_inverse(m), np.unique_counts(i), np.unique(m > 0, axis=1)
np.bincount(i), np.bincount(i, v, 6), np.histogram(m, 3), np.histogram(v, [-9, 0, 9], density=True), np.histogram(v, 4, (-1, 1))
np.quantile(m, [0.2, 1], 1), np.percentile(v, 30), np.median(m), np.median(m, 0)
np.nanmedian(y := np.where(m > 0.8, np.nan, m), 1), np.nanquantile(y, [0.2, 1], 1), np.nanpercentile(y, 30), np.polyfit(v, m.T, 2)
np.histogram2d(v, m[0], 3), np.histogramdd(m[[0, 1]].T, (2, [-1, 0, 1]), weights=v)
np.isclose(m, v, atol=0.5), np.allclose(m, m), np.array_equal(m, s), np.array_equal(v, v)
np.round(m, 1), np.around(v * 50, -1), np.fix(m), np.isposinf(m), np.isneginf(m), np.sinc(m)
np.real(v * 1j + 1), np.imag(v * 1j), np.angle(v + 1j), np.abs(v + 2j), np.exp(v * 1j).real
np.diff(m, 2), np.diff(v, prepend=0), np.ediff1d(m), np.gradient(m, 0.5), np.trapezoid(m, v)
np.interp(m, np.sort(v), v * v), np.polyval(v[[0, 1, 2]], m), np.cov(m[[0, 1]]), np.cov(v, m[0]), np.corrcoef(m[[0, 1, 2]])
[(np.convolve(a, b, k), np.correlate(a, b, k)) for k in ("full", "same", "valid") for a, b in ((v, v[:2]), (v[:2], v))]
np.lib.stride_tricks.sliding_window_view(v, 2).sum(1), np.lib.stride_tricks.sliding_window_view(m, (2, 3)), np.lib.stride_tricks.as_strided(v[[0, 1, 2]], (2, 2), (8, 8))
np.asfortranarray(m), np.isfortran(m), np.require(m, None, "F"), np.asarray_chkfinite(m), np.rollaxis(m, 1), np.linalg.diagonal(m), np.real_if_close(m)
np.einsum("ij,kj,k->i", m, m, s[0]), np.einsum("ii", s), np.tensordot(m, s, (0, 1)), np.linalg.tensordot(m, m), np.dot(s, m)
np.inner(m, v), np.vdot(m, m), np.outer(v, m), np.linalg.outer(v, v), np.kron(s, v), np.linalg.multi_dot([s, m, v])
np.cross(s[:, [0, 1, 2]], s[0, [0, 1, 2]]), np.linalg.cross(v[[0, 1, 2]], v[[1, 2, 3]]), np.linalg.matmul(i, m.T), i @ i
np.matmul(m[None], m.T), np.vecdot(m, v), np.matvec(m, v), np.vecmat(s[0], m)
np.linalg.solve(s, m), np.linalg.inv(s), np.linalg.det(s), np.linalg.slogdet(s), np.linalg.matrix_power(s, -3)
np.linalg.cholesky(s + 3 * np.eye(3)), np.linalg.eigh(s)[1] ** 2, np.linalg.eigvalsh(s), np.linalg.det(m[[0, 0, 1], :3])
np.linalg.qr(m), np.linalg.lstsq(m.T, v), np.linalg.pinv(m), np.linalg.matrix_rank(m), np.linalg.cond(s), np.linalg.trace(s)
np.abs(np.linalg.eigvals(s)), np.abs(np.linalg.eig(s)[1]), np.linalg.tensorsolve(s, s[0]), np.linalg.tensorinv(s, 1), np.linalg.vecdot(m, v)
[part**2 for part in np.linalg.svd(m, full_matrices=False)], np.linalg.svdvals(m.T)
[np.linalg.norm(m, p) for p in (None, 1, np.inf, 2, "nuc")], np.linalg.vector_norm(m, ord=3), np.linalg.matrix_norm(m)
np.fft.fft(m, 6).real, np.fft.ifft(v, norm="ortho").imag, np.fft.fftn(m).real, np.fft.ifftn(m).imag, np.fft.fft2(m).imag, np.fft.ifft2(m).real
np.fft.rfft(m).imag, np.fft.irfft(m + 1j * v, 5), np.fft.rfft2(m).real, np.fft.irfft2(m * (1 + 2j))
np.fft.rfftn(m, (2, 5), (0, 1)).imag, np.fft.irfftn(m * (1 + 2j), norm="ortho"), np.fft.hfft(m + 1j * v), np.fft.ihfft(m, 3).imag
np.fft.fftfreq(len(v), v[0]), np.fft.rfftfreq(len(v), v[0]), np.fft.fftshift(m), np.fft.ifftshift(m, 0)
scipy.special.logsumexp(m, 1), scipy.special.softmax(m), scipy.special.log_softmax(m, 0)
m[i[:2], None, i[2:]], m[None, :, i], m[None][i * 0, :, i], m[..., ::-2], m[m[:, 0] > 0, 1:], m[True], m[[]]
np.interp(v, [-1, 0, 1], [v[0], 1, 0]), np.diff(v, prepend=[v[1]]), np.flip([v[0], v[1]]), np.inner([v[0], 1], [2, v[1]]), np.diag([v[0], 1])
m.item(2), v.tolist(), m.T.copy(), divmod(m, 0.3), m.nbytes, v[0].is_integer()
""".strip().splitlines()

_rng = np.random.default_rng(1)
M, V, S = _rng.standard_normal((3, 4)), _rng.standard_normal(4), _rng.standard_normal((3, 3)) + 3 * np.eye(3)
I = np.array([2, 0, 2, 1])
PACKED = np.concatenate([M.ravel(), V, S.ravel()])


def define(folder, source):
    skip_if_numpy_lacks(source)
    (path := folder / "generated.py").write_text(f"import numpy as np, scipy.special\n{source}\n")
    spec = importlib.util.spec_from_file_location("generated", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.f


def runs_in_numpy(compiled, *arguments):
    return "pure_host" in str(compiled.get_concrete_program(*arguments).main_program)


def test_every_registered_function_is_tried():
    used = set(re.findall(r"np\.([\w.]+)", " ".join(EXPRESSIONS)))
    assert set(registry.NAMES.values()) <= used
    assert len(registry.NAMES) + len(ufuncs.UFUNCS) >= 200


@pytest.mark.parametrize("expression, dynamic", in_turns(EXPRESSIONS, [False], [True]), ids=lambda x: str(x)[:30])
def test_values(expression, dynamic, backend, tmp_path):
    function = define(tmp_path, f"def f(m, v, s, i): return {expression}")
    specs = [ts.static.InputSpec([None] * x.ndim, x.dtype) for x in (M, V, S, I)]
    compiled = ts.to_static(function, specs if dynamic else None)
    oracle.assert_same(compiled(M, V, S, I), function(M, V, S, I), "result")
    assert not runs_in_numpy(compiled, M, V, S, I)


@pytest.mark.parametrize("expression", some(EXPRESSIONS, 3), ids=lambda text: text[:30])
def test_gradients(expression, tmp_path):
    function = define(tmp_path, f"def f(m, v, s, i): return {expression}")

    def loss(x):
        return oracle.weighted_sum(function(x[:12].reshape(3, 4), x[12:16], x[16:].reshape(3, 3), I))

    want = oracle.central_differences(loss, (PACKED,))
    np.testing.assert_allclose(ts.value_and_grad(loss)(PACKED)[1], want, atol=1e-5 * (1 + np.abs(want).max()))


def samples(dtype):
    if dtype == "bool":
        return np.array([True, False])
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, 7, 33, limits.max, limits.min, *[-1, -7] * (limits.min < 0)], dtype)
    return np.array([0.0, -0.0, 0.4, -0.7, 1.0, 2.5, -3.0, 30.0, np.inf, -np.inf, np.nan]).astype(dtype)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (TypeError, ValueError) as error:
        return next(kind.__name__ for kind in (TypeError, ValueError) if isinstance(error, kind))


ALL_UFUNCS = [getattr(np, name) for name in ufuncs.UFUNCS if hasattr(np, name) and not getattr(np, name).signature]


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "uint64", "float16", "float32", "float64", "complex128"]
)
def test_ufuncs_on_special_values(dtype):
    x = samples(dtype)[: 8 if dtype == "complex128" else None]
    works = [u for u in ALL_UFUNCS if not isinstance(outcome(u, *[x[:, None], x][: u.nin]), str)]

    def apply_all(a, b):
        return [ufunc(*[a, b][: ufunc.nin]) for ufunc in tuple(works)]

    for ufunc, got, want in zip(works, ts.to_static(apply_all)(x[:, None], x), apply_all(x[:, None], x)):
        oracle.assert_same(got, want, ufunc.__name__)


@pytest.mark.parametrize(
    "ufunc",
    [u for u in ALL_UFUNCS if "d->d" in "".join(u.types)] + [getattr(scipy.special, name) for name in special.UFUNCS],
    ids=lambda u: u.__name__,
)
def test_ufunc_gradients(ufunc):
    x = np.array([[0.3, 0.62, 0.9], [0.7, 0.25, 0.41]]) + (ufunc is np.arccosh)

    def loss(x):
        return oracle.weighted_sum(ufunc(*[x[0], x[1]][: ufunc.nin]))

    value, gradient = ts.value_and_grad(loss)(x)
    np.testing.assert_allclose(value, loss(x), rtol=1e-12)
    np.testing.assert_allclose(gradient, oracle.central_differences(loss, (x,)), atol=1e-6)


def test_other_pure_functions_run_in_numpy_and_refuse_a_gradient(backend):
    def solve(m, v):
        return scipy.ndimage.median_filter(m, 2).sum() + v[0]

    oracle.assert_same(ts.to_static(solve)(M, V), solve(M, V), "result")
    with pytest.raises(ts.ConversionError, match=r"test_functions.py:\d+: the gradient of `median_filter`"):
        ts.value_and_grad(solve)(M, V)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: scipy.special.softmax(x),
        lambda x: scipy.special.log_softmax(x, 0),
        lambda x: np.ptp(x > 0),
    ],
)
def test_empty_arrays_have_no_peak(function, backend):
    with pytest.raises(ValueError, match="zero-size array"):
        ts.to_static(function, [ts.static.InputSpec([None, 3], "float64")])(np.ones((0, 3)))


def test_softmax_of_infinite_logits(backend):
    def weigh(x):
        return scipy.special.softmax(x, 1), scipy.special.log_softmax(x, 1)

    x = np.array([[np.inf, 1], [-np.inf, 1], [-np.inf, -np.inf], [np.nan, 1], [2, 1]], np.float32)
    oracle.assert_same(ts.to_static(weigh)(x), weigh(x), "result")


@pytest.mark.parametrize("shape", [(0, 0), (0, 2), (2, 0), (2, 2)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.average(x, 0),
        lambda x: np.percentile(x > 0, 30, 1),
        lambda x: np.take(x, [0, 7], 1),
        lambda x: scipy.special.logsumexp(x),
        lambda x: np.tensordot(x.ravel(), x.ravel()),
    ],
)
def test_empty_axes_raise_just_what_numpy_does(function, shape, backend):
    compiled = ts.to_static(function, [ts.static.InputSpec([None, None], "float64")])
    got, want = (oracle.observe(each, (np.ones(shape),)) for each in (compiled, function))
    oracle.assert_same_call(got, want, "call")
    assert type(got.error) is type(want.error)


@pytest.mark.parametrize("way", ["interpreter", pytest.param("native", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("expression", some(EXPRESSIONS, 8), ids=lambda text: text[:30])
def test_forward_mode_and_vmap(expression, way, tmp_path):
    function = define(tmp_path, f"def f(m, v, s, i): return {expression}")

    def loss(x):
        return oracle.weighted_sum(function(x[:12].reshape(3, 4), x[12:16], x[16:].reshape(3, 3), I)) + 0 * x[0]

    assert_transforms(loss, PACKED, way)
