"""Each part of the project does on a GPU what it does on the CPU.

A program takes `jit`, and `put`, which moves a NumPy array to where it runs. New Tensors go there by themselves.
"""

import collections
import copy
import heapq
import pickle
import random

import numpy as np
import pytest
from scipy import integrate, interpolate, linalg, optimize, sparse, special, stats

import to_static as ts
from tests.cuda import double
from tests.dy2static import oracle
from to_static import nn
from to_static.ir.devices import moved

X, A = np.array([0.3, -0.7, 1.1]), np.array([[2.0, 0.5, 0.1], [0.5, 3.0, 0.2], [0.1, 0.2, 4.0]])
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def leaf(data=X):
    return ts.to_tensor(data, stop_gradient=False)


def energy(x):
    total = 0.0
    for value in x:
        total += value**3 if value > 0 else np.sin(value)
    return total * x[0]


@program
def derivatives(jit, put):
    x = put(X)
    inside = jit(lambda x: (ts.grad(energy)(x), ts.value_and_grad(energy)(x)))
    return ts.value_and_grad(energy)(x), ts.hessian(energy)(x), ts.jvp(energy, (x,), (x,)), inside(x)


@program
def jacobians(jit, put):
    return [ts.jacobian(lambda x: np.tanh(x) * x[0], mode=mode)(put(X)) for mode in ("forward", "reverse")]


@program
def gradient_at_a_number(jit, put):
    return ts.value_and_grad(lambda a, x: (a * x).sum() * a, (0, 1))(put(X)[0], put(X))


@program
def mapping(jit, put):
    return ts.vmap(ts.grad(energy))(put(A)), ts.vmap(lambda v: v * 2 if v > 0 else -v)(put(X))


@program
def custom_rules(jit, put):
    clipped, soft = ts.custom_vjp(lambda x: x * 2), ts.custom_jvp(lambda x: np.log1p(np.exp(x)))
    clipped.defvjp(lambda x: (x * 2, x.max()), lambda top, g: (g * top,))
    soft.defjvp(lambda xs, dxs: (np.log1p(np.exp(xs[0])), dxs[0] * 3))
    return ts.value_and_grad(lambda x: (clipped(x) + soft(x) + ts.stop_gradient(x)).sum())(put(X))


@program
def fixed_points(jit, put):
    return ts.value_and_grad(lambda a: ts.fixed_point(lambda x, a: np.cos(x) * a / 2, a * 0, a).sum())(put(X))


@program
def parallel_range(jit, put):
    def rows(a):
        out, total = np.zeros_like(a[0]), 0.0
        for i in ts.prange(len(a)):
            out[i] = a[i].sum()
            total += a[i, i]
        return out, total

    return jit(rows)(put(A))


def _halved(x):
    return 0 if x.max() < 0.1 else 1 + _halved(x / 2)


@program
def recursion(jit, put):
    return jit(_halved)(put(X))


@program
def dicts_and_sets(jit, put):
    def count(labels):
        counts = collections.Counter()
        for label in labels:
            counts[label] += 1
        return len(counts), counts[1], len({int(label) for label in labels})

    return jit(count)(put(np.array([1, 4, 1, 2] * 3)))


@program
def heaps(jit, put):
    def smallest(x):
        heap = []
        for k, value in enumerate(x.ravel()):
            if value > 0.15:
                heapq.heappush(heap, (value, k))
        return heapq.heappop(heap), sorted(value for value, _ in heap)

    return jit(smallest)(put(A))


@program
def lists_of_lists(jit, put):
    def runs(x):
        found = [[]]
        for value in x:
            if found[-1] and value * found[-1][-1] < 0:
                found.append([])
            found[-1].append(value)
        return found

    return jit(runs)(put(np.tile(X, 4)))


@program
def generators(jit, put):
    def halves(x):
        while x.max() > 0.2:
            yield (x := x / 2)

    return jit(lambda x: (sum(y.sum() for y in halves(x)), next(halves(x))))(put(X))


@program
def draws(jit, put):
    def noisy(x, generator, other):
        y = x + generator.normal(0, x[0], 3) * other.random()
        generator.shuffle(y)
        return y, generator.choice(x)

    return jit(noisy)(put(X), np.random.default_rng(0), random.Random(0))


@program
def roots_and_integrals(jit, put):
    def solve(x):
        root = optimize.brentq(lambda t: t**3 - x[2], 0, 2)
        return root + integrate.quad(lambda t: np.exp(x[0] * t), 0, 1)[0]

    return jit(solve)(put(X)), ts.grad(solve)(put(X))


@program
def minima(jit, put):
    def fit(x):
        return optimize.minimize(lambda p: ((p - x) ** 2).sum(), np.zeros(3), tol=1e-10).x.round(5)

    return jit(fit)(put(X))


@program
def trajectories(jit, put):
    def last(x):
        return integrate.solve_ivp(lambda t, y: -y * x[0], (0, 1), x).y[:, -1].sum()

    return jit(last)(put(X)), ts.grad(last)(put(X))


@program
def scipy_functions(jit, put):
    def mixed(x, a):
        return special.logsumexp(x), special.j0(x), linalg.expm(a), stats.norm.cdf(x[0]), linalg.solve_triangular(a, x)

    return jit(mixed)(put(X), put(A))


@program
def sparse_matrices(jit, put):
    return jit(lambda x: sparse.diags([x, x[1:]], [0, 1], format="csr") @ x)(put(X))


@program
def splines(jit, put):
    return jit(lambda x: interpolate.CubicSpline(np.arange(3.0), x)(x[0]))(put(X))


@program
def records(jit, put):
    def table(x):
        rows = np.zeros(3, [("at", "i8"), ("weight", "f8")])
        rows["weight"] = x
        return rows, rows["weight"], np.sort(rows, order="weight")[0]["weight"]

    return jit(table)(put(X))


@program
def dates(jit, put):
    def later(days):
        return np.datetime64("2020-02-28") + days.astype("m8[D]"), np.datetime64("2020") + int(days[1])

    return jit(later)(put(np.arange(3)))


@program
def writes_and_views(jit, put):
    def smooth(a, x):
        a[1:] += a[:-1].copy()
        a.T[0] = x
        x *= 2
        return a[::-1, 1], np.diagonal(a), np.broadcast_to(x, (2, 3))

    a, x = put(A), put(X)
    column, *others = jit(smooth)(a, x)
    column[0] = column[1]
    return a, x, column, [other.shape for other in others]


@program
def handlers(jit, put):
    def careful(x, k):
        try:
            x[0] = 5
            return x[int(k[0])] * 2
        except IndexError:
            return -x[0]
        finally:
            x[1] = 7

    return [(jit(careful)(x := put(X), put(np.array([k]))), x) for k in (2, 3)]


@program
def host_calls(jit, put):
    return jit(lambda x: (ts.callback(np.cumsum, x, x), f"{x[0]:.2f} {x}", np.unwrap(x * 9)))(put(X))


@program
def reports(jit, put):
    static = ts.to_static(energy)
    return "guard" in static.explain(put(X)).lower(), static.picture(put(X)).source.startswith("digraph")


@program
def saved_programs(jit, put):
    layer = nn.Linear(3, 2)
    ts.jit.save(layer, "layer", [ts.static.InputSpec([None, 3])])
    ts.jit.save(ts.to_static(energy), "energy", [put(X)])
    ts.onnx.export(layer, "layer", [ts.ones([1, 3])])
    return ts.jit.load("layer")(ts.ones([2, 3])), ts.jit.load("energy")(put(X))


@program
def saved_state(jit, put):
    ts.save({"tensor": ts.to_tensor(X), "array": put(X)}, "state")
    state = ts.load("state")
    return state["tensor"], pickle.loads(pickle.dumps(leaf())), copy.deepcopy(leaf()), moved(state["array"], None)


def eager_and_static(function):
    """For a function of a leaf Tensor: its results, and the gradient of the first."""

    def run(jit, put):
        outcomes = []
        for version in (function, jit(function)):
            ts.seed(0)
            results = version(x := leaf(A))
            results[0].sum().backward()
            outcomes.append((results, x.grad))
        return outcomes

    run.__name__ = function.__name__
    return program(run)


@eager_and_static
def tensor_views(a):
    b = a * 1
    row = b[1]
    row.scale_(2.0)
    b.T[0] = a[2]
    b.reshape([-1])[4:6].zero_()
    return b * b, row


@eager_and_static
def tensor_hooks(a):
    b = a * a
    b.register_hook(lambda grad: grad * 3)
    return (b.exp(),)


class _Cube(ts.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensor()[0]


@eager_and_static
def py_layers(a):
    return (_Cube.apply(a) + ts.recompute(ts.tanh, a),)


@eager_and_static
def higher_gradients(a):
    (slope,) = ts.grad((a**3).sum(), a, create_graph=True)
    return slope, ts.autograd.jacobian(a[0] * 2, a)[:]


@eager_and_static
def tensor_linalg(a):
    return ts.linalg.matrix_exp(a / 4) + ts.linalg.pinv(a), ts.linalg.qr(a)[1], ts.linalg.lu(a)[0], ts.linalg.cond(a)


@eager_and_static
def tensor_special(a):
    return ts.digamma(a) + ts.i0(a) + ts.fft.ifft2(ts.fft.fft2(a)).real(), ts.fft.fftfreq(4), ts.polygamma(a, 1)


@eager_and_static
def distributions(a):
    normal, kinds = ts.distribution.Normal(a[0], a[1]), ts.distribution.Categorical(a[2])
    beta, joint = ts.distribution.Beta(a[0], a[1]), ts.distribution.MultivariateNormal(a[0], a)
    chances = normal.log_prob(normal.rsample([2]) + 1) + beta.entropy() + joint.log_prob(a[1])
    return chances, kinds.sample([4]), ts.distribution.kl_divergence(normal, ts.distribution.Normal(a[1], a[2]))


@program
def tensor_transforms(jit, put):
    x = ts.to_tensor(X)
    return ts.jacobian(ts.tanh)(x), ts.vmap(lambda v: v.exp())(x), ts.incubate.autograd.jvp(ts.sin, x)


@program
def optimizers(jit, put):
    def step(layer, optimizer, x):
        layer(x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    outcomes = []
    for name in "SGD Momentum Adagrad Adadelta RMSProp Adam AdamW Adamax Lamb".split():
        layer, rate = nn.Linear(3, 2), ts.optimizer.lr.StepDecay(0.1, 1)
        clip = nn.ClipGradByGlobalNorm(0.5)
        optimizer = getattr(ts.optimizer, name)(rate, parameters=layer.parameters(), grad_clip=clip)
        for version in (step, jit(step)):
            version(layer, optimizer, ts.to_tensor(A, "float32"))
            optimizer.set_state_dict(optimizer.state_dict())
            rate.step()
        outcomes.append(layer.weight)
    return outcomes


@program
def loss_scaling(jit, put):
    layer, scaler = nn.Linear(3, 1), ts.amp.GradScaler(init_loss_scaling=4.0, decr_every_n_nan_or_inf=1)
    optimizer = ts.optimizer.SGD(0.1, layer.parameters())

    def step(x):
        scaler.scale(layer(x).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    for version in (step, jit(step)):
        for size in (1.0, np.inf):
            version(ts.full([1, 3], size))
    return layer.weight, scaler.scale(ts.ones([]))


class _Rows(ts.io.Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, k):
        return self.rows[k], k, {"first": self.rows[k][0]}


@program
def data_loaders(jit, put):
    sets = _Rows(A), _Rows(put(A)), _Rows(ts.to_tensor(A)), ts.io.TensorDataset([ts.to_tensor(A)])
    # A forked worker cannot use the GPU, so only what is on the host goes through one.
    return [list(ts.io.DataLoader(rows, batch_size=2, num_workers=int(rows is sets[0]))) for rows in sets]


@program
def metrics(jit, put):
    accuracy, precision, labels = ts.metric.Accuracy(), ts.metric.Precision(), ts.to_tensor([[0], [1], [0]])
    accuracy.update(accuracy.compute(ts.to_tensor(A), labels))
    precision.update(ts.to_tensor(X), labels)
    return accuracy.accumulate(), precision.accumulate(), ts.metric.accuracy(ts.to_tensor(A), labels)


def on_host(item, place):
    if isinstance(item, ts.Tensor):
        assert item.place == place
        return "Tensor", item.numpy()
    if isinstance(item, dict):
        return {key: on_host(part, place) for key, part in item.items()}
    return [on_host(part, place) for part in item] if isinstance(item, list | tuple) else moved(item, None)


# The others take long to trace.
QUICK = derivatives, custom_rules, heaps, lists_of_lists, draws, records, handlers, saved_state, tensor_views


@pytest.mark.parametrize(
    "program",
    [pytest.param(each, marks=[pytest.mark.sweep] * (each not in QUICK), id=each.__name__) for each in PROGRAMS],
)
def test_cuda_feature(program, cupy, front_end, tmp_path, monkeypatch):
    monkeypatch.setenv("TO_STATIC_BACKEND", "interpreter" if cupy is double.cupy else "native")
    monkeypatch.chdir(tmp_path)
    outcomes = []
    for device, jit, put in (("cpu", lambda function: function, np.array), ("gpu", ts.to_static, cupy.asarray)):
        place = ts.set_device(device)
        ts.seed(0)
        outcomes.append(on_host(program(jit, put), place))
    oracle.assert_same(*outcomes[::-1], "result", 1e-7)


def test_cuda_a_profile_is_refused(cupy):
    with pytest.raises(ValueError, match="only on the CPU"):
        ts.to_static(energy).profile(cupy.asarray(X))
