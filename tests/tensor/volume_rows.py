"""More rows of the op table for networks: volumes, resampling, activations and margins. The references are loops."""

import functools
import itertools

import numpy as np
import scipy.ndimage
import scipy.special as sp
import scipy.stats

from tests.tensor.function_rows import WIDE, drawn
from tests.tensor.network_rows import LABELS, PICTURE, RANKS, SEQUENCE, filters, surprise
from tests.tensor.op_table import CUBE, POSITIVE, UNIT, A, B, row

_rng = np.random.default_rng(3)
VOLUME = _rng.permutation(96).reshape(1, 2, 4, 3, 4) / 16 - 3
SIGNS, GRID = np.where(B > 0, 1.0, -1.0), _rng.uniform(-1.3, 1.3, (2, 2, 3, 2))
THIRD = _rng.standard_normal((3, 4))


def windows(x, size, stride=1):
    """`[batch, channels, *positions, *taps]`."""
    axes = tuple(range(2, x.ndim))
    return np.lib.stride_tricks.sliding_window_view(x, size, axes)[:, :, *[slice(None, None, stride)] * len(axes)]


def spread_back(x, w, stride):
    y = np.zeros((len(x), w.shape[1], *((np.array(x.shape[2:]) - 1) * stride + w.shape[2:])))
    for at in np.ndindex(x.shape[2:]):
        y[:, :, *(slice(k * stride, k * stride + n) for k, n in zip(at, w.shape[2:]))] += np.tensordot(
            x[:, :, *at], w, 1
        )
    return y


def with_places(x, size, stride):
    flat = windows(x, size, stride).reshape(*windows(x, size, stride).shape[: x.ndim], -1)
    numbers = np.broadcast_to(np.arange(x[0, 0].size, dtype="int32").reshape(x.shape[2:]), x.shape)
    places = windows(numbers, size, stride).reshape(flat.shape)
    return flat.max(-1), np.take_along_axis(places, flat.argmax(-1)[..., None], -1)[..., 0]


def only_peaks(x, size):
    kept = np.zeros((*x.shape[:2], x[0, 0].size))
    np.put_along_axis(kept, *(part.reshape(*x.shape[:2], -1) for part in with_places(x, size, 2)[::-1]), -1)
    return kept.reshape(x.shape)


def functional(name):
    return lambda p: getattr(p.nn.functional, name)


row(
    "conv3d",
    (VOLUME, filters(3, 2, 2, 2, 3)),
    lambda x, w: np.einsum("ncdhwijk,ocijk->nodhw", windows(np.pad(x, [(0, 0)] * 2 + [(1, 1)] * 3), (2, 2, 3), 2), w),
    None,
    2,
    1,
)
row("conv3d_transpose", (VOLUME[..., :2, :2, :2], filters(2, 1, 2, 3, 2)), lambda x, w: spread_back(x, w, 2), None, 2)
row(
    "conv1d_transpose",
    (SEQUENCE, filters(3, 2, 3)),
    lambda x, w: spread_back(x, w, 2)[..., 1:],
    None,
    2,
    1,
    named={"output_size": [14]},
)
row("max_pool3d", VOLUME, lambda x: with_places(x, (2, 2, 2), 1), 2, 1, 0, True)
row("max_pool2d", RANKS, lambda x: with_places(x, (3, 2), 2), (3, 2), 2, 0, True)
row(
    "max_pool1d",
    RANKS[0, :, :, :5],
    lambda x: np.pad(x[..., ::3], [(0, 0), (0, 0), (0, 1)], constant_values=np.finfo("f").min),
    1,
    3,
    0,
    False,
    True,
    differentiable=False,
    half_precision=False,
)
row("avg_pool3d", VOLUME, lambda x: windows(x, (2, 2, 2), 2).mean((-3, -2, -1)), 2)
row("adaptive_avg_pool3d", VOLUME, lambda x: windows(x, (2, 3, 2), 2).mean((-3, -2, -1)), [2, 1, 2])
row("adaptive_max_pool3d", VOLUME, lambda x: with_places(x, (2, 3, 2), 2), [2, 1, 2], True)
WIDE("lp_pool1d", SEQUENCE, lambda x: np.linalg.norm(windows(x, 3, 3), axis=-1), 2.0, 3)
WIDE("lp_pool2d", RANKS, lambda x: np.linalg.norm(windows(x, (2, 2), 2), axis=(-2, -1)), 2.0, 2)
for rank, given in {1: RANKS[0], 2: RANKS[:, :, :4], 3: VOLUME[:, :, :, :2]}.items():
    pool, unpool = functional(f"max_pool{rank}d"), functional(f"max_unpool{rank}d")
    row(
        f"max_unpool{rank}d",
        given,
        functools.partial(only_peaks, size=(2,) * rank),
        call=lambda p, x, pool=pool, unpool=unpool: unpool(p)(*pool(p)(x, 2, return_mask=True), 2),
    )


def patches(x):
    return (
        windows(np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)]), (2, 3), 2).transpose(0, 1, 4, 5, 2, 3).reshape(2, 12, -1)
    )


def folded(columns):
    images = np.zeros(RANKS.size + 1)
    np.add.at(images, patches(np.arange(1, RANKS.size + 1).reshape(RANKS.shape)), columns)
    return images[1:].reshape(RANKS.shape)


row("functional.unfold", RANKS, patches, [2, 3], 2, [1, 0])
row("fold", patches(RANKS), folded, [5, 6], [2, 3], 2, [1, 0])
row("zeropad2d", RANKS, lambda x: np.pad(x, [(0, 0), (0, 0), (2, 0), (0, 1)]), [0, 1, 2, 0])
row(
    "pixel_unshuffle",
    RANKS[:, :, :4],
    lambda x: windows(x, (2, 2), 2).transpose(0, 1, 4, 5, 2, 3).reshape(2, 8, 2, 3),
    2,
)
row("channel_shuffle", PICTURE, lambda x: x[:, [0, 2, 1, 3]], 2)
row("maxout", RANKS.reshape(1, 4, 5, 6), lambda x: np.maximum(x[:, ::2], x[:, 1::2]), 2)
row(
    "temporal_shift",
    PICTURE,
    lambda x: np.concatenate([[x[0, :1] * 0, x[0, :1]], [x[1, 1:2], x[0, :1] * 0], x[:, 2:]], 1),
    2,
)
row("upsample", SEQUENCE[..., None], lambda x: x.repeat(2, 2), [14, 1])
row(
    "interpolate",
    VOLUME,
    lambda x: scipy.ndimage.zoom(x, [1, 1, 1.25, 2 / 3, 0.75], order=1),
    [5, 2, 3],
    None,
    "trilinear",
    True,
)
row("interpolate", RANKS, lambda x: x.mean(2, keepdims=True), [1, 6], None, "area")


def cubic(size, count):
    """Keys' kernel as a matrix."""
    at, near = (np.arange(count) + 0.5) * size / count - 0.5, np.arange(-2, size + 2)
    t = abs(at[:, None] - near)
    weights = np.where(t < 1, 1.25 * t**3 - 2.25 * t**2 + 1, np.where(t < 2, -0.75 * (t**3 - 5 * t**2 + 8 * t - 4), 0))
    return weights @ np.eye(size)[near.clip(0, size - 1)]


WIDE("interpolate", RANKS[:1], lambda x: cubic(5, 8) @ x @ cubic(6, 3).T, [8, 3], None, "bicubic")


def looked_up(x, grid, mode, order=1, corners=True):
    def pixels(at, size):
        return (at + 1) / 2 * (size - 1) if corners else ((at + 1) * size - 1) / 2

    places = [[pixels(g[..., 1], x.shape[2]), pixels(g[..., 0], x.shape[3])] for g in grid]
    return np.array(
        [[scipy.ndimage.map_coordinates(c, at, order=order, mode=mode) for c in image] for image, at in zip(x, places)]
    )


WIDE("grid_sample", (RANKS, GRID), functools.partial(looked_up, mode="grid-constant"))
WIDE(
    "grid_sample",
    (RANKS, GRID),
    functools.partial(looked_up, mode="reflect", corners=False),
    "bilinear",
    "reflection",
    False,
)
WIDE("grid_sample", (RANKS, GRID), functools.partial(looked_up, mode="nearest", order=0), "nearest", "border")
row(
    "affine_grid",
    CUBE[:, :2, :3],
    lambda theta: np.einsum("nij,jhw->nhwi", theta, [*np.meshgrid([-1, 0, 1], [-1, 1]), np.ones((2, 3))]),
    [2, 1, 2, 3],
)

row("functional.softmax", CUBE, lambda x: sp.softmax(x, -1))
row("softmax", CUBE, lambda x: sp.softmax(x, 0))
row("logsigmoid", A, sp.log_expit)
row("hardshrink", A, lambda x: x * (abs(x) > 0.5))
row("softshrink", A, lambda x: x - x.clip(-0.5, 0.5))
row("thresholded_relu", A, lambda x: np.where(x > 0.25, x, 2), 0.25, 2.0)
row("rrelu", A, lambda x: np.maximum(x, 0.25 * x), 0.125, 0.375, False)
for name in "dropout1d dropout3d alpha_dropout feature_alpha_dropout".split():
    row(name, VOLUME[0, 0] if name == "dropout1d" else VOLUME, np.copy, 0.5, False)
drawn("dropout1d", 1, 1, inputs=np.ones((50, 20, 1)))
drawn("dropout3d", 1, 1, inputs=np.ones((50, 20, 1, 1, 1)))
for name in "alpha_dropout feature_alpha_dropout".split():
    drawn(name, 0, 1, 0.3, inputs=_rng.standard_normal((50, 20, 2)))
drawn("rrelu", -0.5, 12**-0.5, 0, 1, inputs=-np.ones(999))
row(
    "gumbel_softmax",
    np.log([[0.2, 0.8]] * 999),
    lambda x: abs(x[:, 1].mean() - 0.8) < 0.05 and {*x.flat} == {0, 1},
    1.0,
    True,
    random=True,
)
row("bilinear", (A, B[:, :2], filters(2, 4, 2)), lambda x, y, w: np.einsum("bi,oij,bj->bo", x, w, y))
row(
    "local_response_norm",
    PICTURE,
    lambda x: x / (1 + 0.5 * scipy.ndimage.uniform_filter1d(x * x, 3, 1, mode="constant")) ** 0.75,
    3,
    0.5,
)
row("one_hot", LABELS, lambda k: np.eye(4, dtype="float32")[k])
row(
    "gather_tree",
    (np.arange(6).reshape(3, 1, 2), np.array([[[0, 0]], [[1, 0]], [[1, 1]]])),
    lambda ids, parents: [[[0, 0]], [[3, 3]], [[4, 5]]] * np.ones((3, 1, 2), int),
)


def with_labels(name, expected, labels, *arguments, inputs=(A,), **options):
    """The labels are no input, since they have no gradient."""

    def call(p, *x):
        return functional(name)(p)(*x, p.to_tensor(labels, x[0].dtype if labels.dtype == float else None), *arguments)

    WIDE(name, inputs, expected, call=call, **options)


def gap(x, y):
    return np.linalg.norm(x - y + 1e-6, axis=-1)


def hinge(x):
    return np.maximum(x, 0)


def cosine(x, y):
    return np.vecdot(x, y) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)


def focal(x):
    right = sp.expit(x * SIGNS)
    return (-np.where(SIGNS > 0, 0.25, 0.75) * (1 - right) ** 2 * np.log(right)).sum()


def dice(x):
    return (1 - 2 * x[range(3), LABELS] / (x.sum(1) + 1 + 1e-5)).mean()


def n_pairs(x, y):
    targets = np.array([[0.5, 0, 0.5], [0, 1, 0], [0.5, 0, 0.5]])
    return -(targets * sp.log_softmax(x @ y.T, 1)).sum(1).mean() + 0.0005 * (x * x + y * y).sum(1).mean()


def spelled(x, label, frames):
    """By going through every path."""
    chances = sp.softmax(x[:frames], -1)
    paths = itertools.product(range(x.shape[1]), repeat=frames)
    right = (path for path in paths if [k for k, _ in itertools.groupby(path) if k] == label)
    return -np.log(sum(chances[range(frames), path].prod() for path in right))


row("pairwise_distance", (A, B), gap)
row("softmax_with_cross_entropy", (A, LABELS[:, None]), lambda x, y: surprise(x, y[:, 0])[:, None])
with_labels(
    "log_loss",
    lambda x: -np.log(np.where(SIGNS[:, :1] > 0, x, 1 - x) + 1e-4),
    hinge(SIGNS[:, :1]),
    inputs=(abs(UNIT[:, :1]),),
    paddle_differs="it has no float64",
)
with_labels("sigmoid_focal_loss", focal, hinge(SIGNS))
with_labels("dice_loss", dice, LABELS[:, None], inputs=(POSITIVE,))
WIDE("poisson_nll_loss", (A, POSITIVE), lambda x, y: (np.exp(x) - y * x).mean())
WIDE(
    "gaussian_nll_loss",
    (A, B, POSITIVE),
    lambda x, y, v: -scipy.stats.norm.logpdf(x, y, v**0.5).mean(),
    True,
    paddle_differs="gradient",
)
with_labels("margin_ranking_loss", lambda x, y: hinge(0.2 - SIGNS * (x - y)).mean(), SIGNS, 0.2, inputs=(A, THIRD))
with_labels("hinge_embedding_loss", lambda x: np.where(SIGNS > 0, x, hinge(1 - x)).mean(), SIGNS)
with_labels("soft_margin_loss", lambda x: np.logaddexp(0, -x * SIGNS).mean(), SIGNS)
with_labels("multi_label_soft_margin_loss", lambda x: np.logaddexp(0, -x * SIGNS).mean(), hinge(SIGNS))
with_labels(
    "cosine_embedding_loss",
    lambda x, y: np.where([True, False, False], 1 - cosine(x, y), hinge(cosine(x, y) + 0.5)).mean(),
    np.array([1, -1, -1]),
    -0.5,
    inputs=(A, B),
)
with_labels("multi_margin_loss", lambda x: hinge(1 - x[range(3), LABELS][:, None] + x).mean() - 0.25, LABELS)
with_labels(
    "multi_label_margin_loss",
    lambda x: sum(hinge(1 - x[:, k] + x[:, other]) for k in (3, 0) for other in (1, 2)).mean() / 4,
    np.array([[3, 0, -1, 1]] * 3),
)
with_labels("npair_loss", n_pairs, np.array([1, 2, 1]), inputs=(A, B), paddle_differs="it has no float64")
for name in "triplet_margin_loss triplet_margin_with_distance_loss".split():
    WIDE(
        name,
        (A, B, THIRD),
        lambda x, y, z: hinge(gap(x, y) - np.minimum(gap(x, z), gap(y, z)) + 1).mean(),
        named={"swap": True},
    )
WIDE(
    "ctc_loss",
    (_rng.standard_normal((4, 2, 3)), np.array([[1, 1], [2, 9]], "int32"), np.array([4, 3]), np.array([2, 1])),
    lambda x, *_: (spelled(x[:, 0], [1, 1], 4) / 2 + spelled(x[:, 1], [2], 3)) / 2,
)
