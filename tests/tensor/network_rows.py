"""The rows of the op table for convolution, pooling, attention and losses. The references are plain loops."""

import math

import numpy as np
import scipy.ndimage
import scipy.special as sp

from tests.tensor.op_table import CUBE, IMAGES, POSITIVE, ROW, A, B, normalized, row

_rng = np.random.default_rng(1)
PICTURE, SEQUENCE = _rng.standard_normal((2, 4, 5, 4)), _rng.standard_normal((2, 3, 7))
# Far enough apart that half precision keeps their order.
RANKS = _rng.permutation(120).reshape(2, 2, 5, 6) / 16 - 4
LABELS, CHANCES = np.array([1, 3, 0]), sp.softmax(B, -1)


def filters(*shape):
    return _rng.standard_normal(shape) / 3


def convolved(x, w, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1), groups=1):
    x = np.pad(x, [(0, 0), (0, 0), *padding])
    sizes = [(n - (k - 1) * d - 1) // s + 1 for n, k, d, s in zip(x.shape[2:], w.shape[2:], dilation, stride)]
    y = np.zeros((len(x), len(w), *sizes))
    for o, i, j in np.ndindex(y.shape[1:]):
        first = o // (len(w) // groups) * w.shape[1]
        window = x[:, first : first + w.shape[1], i * stride[0] :: dilation[0], j * stride[1] :: dilation[1]]
        y[:, o, i, j] = (window[:, :, : w.shape[2], : w.shape[3]] * w[o]).sum((1, 2, 3))
    return y


def scattered_back(x, w, stride, groups):
    y = np.zeros((len(x), w.shape[1] * groups, *[(n - 1) * stride + k + 1 for n, k in zip(x.shape[2:], w.shape[2:])]))
    for c, i, j in np.ndindex(x.shape[1:]):
        part = y[:, c // (len(w) // groups) * w.shape[1] :, i * stride :, j * stride :]
        part[:, : w.shape[1], : w.shape[2], : w.shape[3]] += x[:, c, i, j, None, None, None] * w[c]
    return y[:, :, 1:-1, 1:-1]


def pooled(x, combine, rows, columns):
    """`rows` and `columns` are each window's start and end."""
    cells = [[combine(x[..., max(a, 0) : b, max(c, 0) : d], (-2, -1)) for c, d in columns] for a, b in rows]
    return np.moveaxis(np.array(cells), (0, 1), (-2, -1))


def sliding(count, size, stride, padding=0):
    return [(k * stride - padding, k * stride - padding + size) for k in range(count)]


def adaptive(size, count):
    return [(k * size // count, math.ceil((k + 1) * size / count)) for k in range(count)]


def attention(q, k, v):
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) / 3**0.5
    return np.einsum("bhqk,bkhd->bqhd", sp.softmax(np.where(np.tri(4, dtype=bool), scores, -np.inf), -1), v)


def surprise(x, labels):
    return -sp.log_softmax(x, -1)[np.arange(len(x)), labels]


ONE = [(0, 1)]
row(
    "conv2d",
    (PICTURE, filters(3, 4, 3, 3), ROW[:3]),
    lambda x, w, b: convolved(x, w, padding=[(1, 1)] * 2) + b[:, None, None],
    1,
    1,
)
row(
    "conv2d",
    (PICTURE, filters(6, 2, 2, 2)),
    lambda x, w: convolved(x, w, (2, 1), [(0, 1), (2, 1)], (1, 2), 2),
    None,
    [2, 1],
    [0, 1, 2, 1],
    [1, 2],
    2,
)
row(
    "conv2d",
    (PICTURE, filters(4, 1, 3, 3)),
    lambda x, w: convolved(x, w, (2, 2), [(1, 1), (0, 1)], groups=4),
    None,
    2,
    "SAME",
    1,
    4,
)
row(
    "conv2d",
    (PICTURE, filters(2, 4, 2, 1)),
    lambda x, w: convolved(x.transpose(0, 3, 1, 2), w, (3, 3)).transpose(0, 2, 3, 1),
    named={"stride": 3, "data_format": "NHWC"},
)
row(
    "conv1d",
    (SEQUENCE, filters(2, 3, 3)),
    lambda x, w: convolved(x[:, :, None], w[:, :, None], (1, 2), [(0, 0), (1, 1)])[:, :, 0],
    None,
    2,
    1,
)
row(
    "conv2d_transpose",
    (IMAGES, filters(4, 3, 3, 2)),
    lambda x, w: scattered_back(x, w, 2, 2),
    named={"stride": 2, "padding": 1, "output_padding": 1, "groups": 2},
)
row("max_pool2d", RANKS, lambda x: pooled(x, np.max, sliding(2, 2, 2), sliding(3, 2, 2)), 2)
row(
    "max_pool2d",
    RANKS,
    lambda x: pooled(x, np.max, sliding(3, 3, 2, 1), sliding(4, 3, 2, 1)),
    3,
    2,
    1,
    named={"ceil_mode": True},
)
row("max_pool1d", RANKS[0], lambda x: pooled(x[:, :, None], np.max, ONE, sliding(2, 3, 2))[:, :, 0], 3, 2)
row("avg_pool2d", RANKS, lambda x: pooled(x, np.mean, sliding(3, 3, 2, 1), sliding(3, 3, 2, 1)), 3, 2, 1)
row(
    "avg_pool2d",
    RANKS,
    lambda x: pooled(x, np.sum, sliding(3, 3, 2, 1), sliding(3, 3, 2, 1)) / 9,
    3,
    2,
    1,
    named={"exclusive": False},
)
row(
    "avg_pool2d",
    RANKS,
    lambda x: pooled(x, np.mean, sliding(3, 2, 2), sliding(2, 4, 4)),
    [2, 4],
    named={"ceil_mode": True},
)
row("avg_pool1d", SEQUENCE, lambda x: pooled(x[:, :, None], np.mean, ONE, sliding(3, 2, 2))[:, :, 0], 2)
row("adaptive_avg_pool2d", RANKS, lambda x: pooled(x, np.mean, adaptive(5, 3), adaptive(6, 2)), [3, 2])
row("adaptive_avg_pool2d", RANKS, lambda x: x.mean((2, 3), keepdims=True), 1)
row("adaptive_max_pool2d", RANKS, lambda x: pooled(x, np.max, adaptive(5, 2), adaptive(6, 4)), [2, 4])
row("adaptive_avg_pool1d", SEQUENCE, lambda x: pooled(x[:, :, None], np.mean, ONE, adaptive(7, 9))[:, :, 0], 9)
row("adaptive_max_pool1d", RANKS[0], lambda x: pooled(x[:, :, None], np.max, ONE, adaptive(6, 3))[:, :, 0], 3)

row("mish", A, lambda x: x * np.tanh(np.logaddexp(x, 0)))
row("hardtanh", A, lambda x: x.clip(-1, 1))
row("tanhshrink", A, lambda x: x - np.tanh(x))
row("celu", A, lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2)), 2.0)
row("selu", A, lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)))
row("prelu", (IMAGES, ROW), lambda x, w: np.where(x > 0, x, x * w[:, None, None]))
row("glu", A, lambda x: x[:, :2] * sp.expit(x[:, 2:]))
row("normalize", A, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True))
row("cosine_similarity", (A, B), lambda x, y: (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1))
row(
    "rms_norm",
    (CUBE, ROW),
    lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w,
    call=lambda p, x, w: p.nn.functional.rms_norm(x, [4], w),
    paddle_differs="it has no CPU kernel",
)
row("embedding", (np.array([[2, 0], [1, 2]]), A), lambda ids, w: w[ids] * (ids != 1)[..., None], 1)
row("scaled_dot_product_attention", (IMAGES, IMAGES[::-1].copy(), np.cos(IMAGES)), attention, named={"is_causal": True})
row(
    "dropout2d", np.ones((6, 8, 2, 2)), lambda y: set(map(tuple, y.reshape(-1, 4))) == {(0,) * 4, (2,) * 4}, random=True
)
row("multinomial", np.array([[0.0, 1, 3, 2, 0, 5]] * 9), lambda y: (np.sort(y) == [1, 2, 3, 5]).all(), 4, random=True)
row(
    "multinomial",
    np.array([1.0, 0, 3]),
    lambda y: set(y) == {0, 2} and 0.7 < y.mean() / 2 < 0.8,
    2000,
    True,
    random=True,
)

row("square_error_cost", (A, B), lambda x, y: (x - y) ** 2)
row("l1_loss", (A, B), lambda x, y: abs(x - y).sum(), "sum")
row("smooth_l1_loss", (A, B), lambda x, y: sp.huber(0.7, x - y).mean(), "mean", 0.7)
row(
    "kl_div",
    A,
    lambda x: (CHANCES * (np.log(CHANCES) - x)).sum() / 3,
    call=lambda p, x: p.nn.functional.kl_div(x, p.to_tensor(CHANCES).astype(x.dtype), "batchmean"),
)
row(
    "binary_cross_entropy",
    sp.expit(A),
    lambda x: -(CHANCES * np.log(x) + (1 - CHANCES) * np.log1p(-x)).mean(),
    call=lambda p, x: p.nn.functional.binary_cross_entropy(x, p.to_tensor(CHANCES).astype(x.dtype)),
)
row(
    "binary_cross_entropy_with_logits",
    A,
    lambda x: -(POSITIVE[0] * CHANCES * sp.log_expit(x) + (1 - CHANCES) * sp.log_expit(-x)).mean(),
    call=lambda p, x: p.nn.functional.binary_cross_entropy_with_logits(
        x, p.to_tensor(CHANCES).astype(x.dtype), pos_weight=p.to_tensor(POSITIVE[0]).astype(x.dtype)
    ),
)
row("nll_loss", (A, LABELS), lambda x, y: -(x[0, 1] + x[2, 0]) / 2, None, 3)
row("cross_entropy", (A, LABELS), lambda x, y: surprise(x, y).mean())
row("cross_entropy", (A, LABELS[:, None]), lambda x, y: surprise(x, y[:, 0])[:, None] * (y != 3), None, 3, "none")
row(
    "cross_entropy",
    (A, LABELS),
    lambda x, y: np.average(surprise(x, y), weights=POSITIVE[0, y]),
    call=lambda p, x, y: p.nn.functional.cross_entropy(x, y, p.to_tensor(POSITIVE[0]).astype(x.dtype)),
)
row(
    "cross_entropy",
    (A, LABELS),
    lambda x, y: (0.8 * surprise(x, y) - 0.2 * sp.log_softmax(x, -1).mean(-1)).mean(),
    named={"label_smoothing": 0.2},
)
row(
    "cross_entropy",
    A,
    lambda x: -(CHANCES * sp.log_softmax(x, -1)).sum(-1).mean(),
    call=lambda p, x: p.nn.functional.cross_entropy(x, p.to_tensor(CHANCES).astype(x.dtype), soft_label=True),
)
row(
    "cross_entropy",
    (CUBE, np.array([[0, 1, 2, 1], [2, 2, 0, 1]])),
    lambda x, y: surprise(x.transpose(0, 2, 1).reshape(8, 3), y.ravel()).mean(),
    named={"axis": 1},
)
row(
    "cross_entropy",
    (A, np.array([1, -100, 0])),
    lambda x, y: surprise(x[::2], y[::2]).sum() / 3,
)
row("nll_loss", (A, LABELS[:, None]), lambda x, y: -x[np.arange(3), y[:, 0]].mean())
row("label_smooth", CHANCES, lambda x: 0.9 * x + 0.1 / 4)
row("sequence_mask", LABELS, lambda x: (np.arange(3) < x[:, None]).astype("int64"))
row("instance_norm", PICTURE, lambda x: normalized(x, (2, 3)))
row("rand_like", np.ones(400), lambda y: 0 <= y.min() < y.max() <= 1 and 0.4 < y.mean() < 0.6, random=True)
row("randn_like", np.ones(400), lambda y: abs(y.mean()) < 0.2 and 0.8 < y.std() < 1.2, random=True)


def zoomed(x, *sizes, corners=False):
    factors = [1, 1, *np.divide(sizes, x.shape[2:])]
    return scipy.ndimage.zoom(x, factors, order=1, mode="nearest", grid_mode=not corners)


row("interpolate", PICTURE, lambda x: x.repeat(2, 2).repeat(2, 3), None, 2)
row("interpolate", PICTURE, lambda x: x[:, :, [0, 1, 3]][..., [0, 0, 1, 1, 2, 2, 3]], [3, 7])
row("interpolate", PICTURE, lambda x: zoomed(x, 10, 2), None, [2, 0.5], "bilinear")
row("interpolate", PICTURE, lambda x: zoomed(x, 3, 7, corners=True), [3, 7], None, "bilinear", True)
row("interpolate", SEQUENCE, lambda x: zoomed(x, 14), [14], None, "linear")
row("pixel_shuffle", PICTURE, lambda x: x.reshape(2, 2, 2, 5, 4).transpose(0, 3, 1, 4, 2).reshape(2, 1, 10, 8), 2)
