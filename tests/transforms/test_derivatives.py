"""`grad`, `jvp`, `vjp`, `jacobian` and `hessian`, against finite differences and closed forms."""

import collections
import dataclasses
import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse
from scipy import integrate, optimize

import to_static as ts
from tests.library.comparing import calls_into_python
from tests.sampling import some
from tests.transforms.checks import assert_close, differences
from to_static.ir import ListType

X = np.array([0.3, -0.7, 1.1])
MODES = "forward", "reverse", None


def writes_in_a_while(x):
    y = x.copy()
    while np.abs(y).sum() < 9:
        y[0] += np.sin(y[1]) ** 2 + 0.5
        y = y * 1.2 if y[0] > y[2] else y + 0.1 * np.roll(y, 1) ** 2
    return y


def recursion(x, depth=0):
    return x if np.abs(x).sum() > 20 else np.sin(x) + recursion(x * 1.7, depth + 1)


def containers(x):
    queue, seen = collections.deque([x]), {}
    while len(seen) < 4 + int(x[0] > 0):
        item = queue.popleft()
        seen[len(seen)] = item.prod()
        queue.append(np.cos(item) * x)
    return np.array([value for value in seen.values()])[:4]


def ragged(x):
    parts = [x[x > limit] ** 2 for limit in x - 0.01]
    return np.stack([np.concatenate(parts).sum(), parts[-1][0] * x[0]])


def handled(x):
    try:
        return np.linalg.cholesky(np.diag(x))[0]
    except np.linalg.LinAlgError:
        return x * x[::-1]


FUNCTIONS = [writes_in_a_while, recursion, containers, ragged, handled]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_first_derivatives(function, backend):
    want, weights = differences(function, X), np.cos(np.arange(len(function(X))))
    for mode in MODES[:2]:
        assert_close(ts.jacobian(function, mode=mode)(X), want)
    value, tangent = ts.jvp(function, (X,), (X[::-1],))
    assert_close(value, function(X), 1e-12)
    assert_close(tangent, want @ X[::-1])
    value, back = ts.vjp(function, X)
    for scale in (1, -2):
        assert_close(back(scale * weights)[0], scale * weights @ want)


@pytest.mark.parametrize("function", some(FUNCTIONS, 5))
def test_hessians(function, backend):
    def loss(x):
        return np.sin(function(x)).sum()

    assert_close(ts.hessian(loss)(X), differences(ts.grad(loss), X))


@pytest.mark.parametrize("mode", MODES)
def test_many_directions_and_sizes_that_change(mode):
    def smoothed(x):
        y = x.copy()
        for i in range(1, len(x)):
            y[i] = np.sin(y[i - 1]) * x[i] if x[i] > 0 else y[i - 1] + x[i]
        return y[1:] if len(x) < 40 else y[-3:]

    jacobian = ts.jacobian(smoothed, mode=mode)
    for size in (37, 5, 50, 1):
        x = np.cos(np.arange(size) * 1.3)
        assert_close(jacobian(x), differences(smoothed, x))
    assert jacobian.cache_info().misses == 2


def by_rows(function):
    return lambda x: ts.vmap(function)(np.stack([x, x * x])).prod(0)


def by_differences(function):
    return lambda x: differences(function, x, 2e-4)


def pulled(function):
    def pull(x):
        value, back = ts.vjp(function, x)
        return back(np.ones_like(value))[0]

    return pull


# Each transform, and the same in plain Python.
LAYERS = {
    "forward": (lambda f: ts.jacobian(f, mode="forward"), by_differences),
    "reverse": (lambda f: ts.jacobian(f, mode="reverse"), by_differences),
    "jvp": (lambda f: lambda x: ts.jvp(f, (x,), (x,))[1], lambda f: lambda x: by_differences(f)(x) @ x),
    "vjp": (pulled, lambda f: by_differences(lambda x: f(x).sum())),
    "vmap": (by_rows, lambda f: lambda x: f(x) * f(x * x)),
}


def grows(x):
    while x.sum() < 2:
        x = x + 0.2 * np.exp(x[::-1] / 2)
    return np.sin(x) * x[0]


@pytest.mark.parametrize("names", some(list(itertools.product(LAYERS, repeat=2)), 3), ids="-".join)
def test_any_two_nest(names, backend):
    (outer, plain_outer), (inner, plain_inner) = (LAYERS[name] for name in names)
    assert_close(ts.to_static(outer(inner(grows)))(X), plain_outer(plain_inner(grows))(X), 1e-5)


@pytest.mark.parametrize("names", some(list(itertools.product(LAYERS, repeat=3)), 41), ids="-".join)
def test_any_three_nest(names):
    (outer, plain_outer), (middle, _), (inner, _) = (LAYERS[name] for name in names)
    twice = ts.to_static(middle(inner(grows)), backend="interpreter")
    assert_close(ts.to_static(outer(twice), backend="interpreter")(X), plain_outer(twice)(X), 1e-5)


def test_an_inner_derivative_does_not_see_the_outer_one(backend):
    def outer(x):
        return x * ts.jvp(lambda y: x + y, (x,), (1.0,))[1]

    assert ts.jvp(outer, (3.0,), (1.0,)) == (3, 1) and ts.grad(outer)(3.0) == 1


def circle(x, radius):
    return np.array([x[0] ** 2 + x[1] ** 2 - radius**2, x[0] - 2 * x[1]])


def newton(radius):
    x = np.ones(2)
    while np.abs(circle(x, radius)).max() > 1e-13:
        slope = ts.jacobian(circle)(x, radius) if x[0] > 0 else np.eye(2)
        x -= np.linalg.solve(slope, circle(x, radius))
    return x


def test_a_newton_solver_is_one_program_and_has_derivatives(backend):
    static, unit = ts.to_static(newton), np.array([2, 1]) / np.sqrt(5)
    assert_close(static(np.float64(3)), 3 * unit, 1e-12)
    assert static.cache_info().misses == 1 and not calls_into_python(static, np.float64(3))
    for mode in MODES[:2]:
        assert_close(ts.jacobian(newton, mode=mode)(3.0), unit, 1e-9)


def test_a_derivative_in_a_loop_is_of_that_trip_alone(backend):
    def descend(x, steps):
        carried = x
        for _ in range(steps):
            slope = ts.jvp(lambda y, other=carried: y * y * other, (x,), (1.0,))[1]
            carried, x = carried + slope, x - 0.01 * slope
        return carried

    want, x = 0.5, 0.5
    for _ in range(12):
        want, x = want + 2 * x * want, x - 0.02 * x * want
    assert ts.to_static(descend)(np.float64(0.5), np.int64(12)) == pytest.approx(want)


@dataclasses.dataclass
class Model:
    weight: np.ndarray
    bias: float


def predict(model, options, count):
    return {"y": model.weight * model.bias * options["gain"], "pair": (count, [model.bias**2, 0])}


def test_containers(backend):
    model, options = Model(X, 2.0), {"gain": 3.0, "name": "a"}
    tangents = Model(np.zeros(3), 1), {"name": None, "gain": None}
    moved = ts.jvp(lambda *given: predict(*given, np.arange(2)), (model, options), tangents)[1]
    assert (
        moved["y"].tolist() == (3 * X).tolist() and moved["pair"][0].tolist() == [0, 0] and moved["pair"][1] == [4, 0]
    )
    slopes = ts.jacobian(predict, (0, 1))(model, options, 1.0)
    assert_close(slopes["y"][0].weight, 6 * np.eye(3))
    assert_close(slopes["y"][1]["gain"], 2 * X)
    assert slopes["pair"][1][0][0].bias == 4 and slopes["pair"][1][1][0].weight.tolist() == [0] * 3
    back = ts.vjp(lambda *given: predict(*given, 1), model, options)[1]
    of_model, of_options = back({"y": np.ones(3), "pair": (None, [1.0, None])})
    assert of_model.bias == pytest.approx(3 * X.sum() + 4) and of_options["gain"] == pytest.approx(2 * X.sum())
    (xx, xy), (yx, yy) = ts.hessian(lambda x, y: (x**2).sum() * y, (0, 1))(X, 2.0)
    assert_close(xx, 4 * np.eye(3)), assert_close(xy, 2 * X), assert_close(yx, 2 * X), assert_close(yy, 0)
    assert ts.grad(lambda x, y: (x * y, {"n": 1}), (1, 0), has_aux=True)(2.0, 3.0) == ((2, 3), {"n": 1})


def test_shapes_and_dtypes():
    x = np.ones((2, 3), np.float32)
    for mode in MODES:
        found = ts.jacobian(lambda x: x.T[:, :, None] * x[0], mode=mode)(x)
        assert (found.shape, found.dtype) == ((3, 2, 3, 2, 3), np.float32)
        assert ts.jacobian(lambda x: x[:0], mode=mode)(X).shape == (0, 3)
        assert ts.jacobian(lambda x: np.ones(2), mode=mode)(X[:0]).shape == (2, 0)
    assert_close(ts.jacobian(lambda x: np.exp(1j * x))(X), np.diag(1j * np.exp(1j * X)))
    assert_close(ts.jacobian(lambda z: np.abs(z) ** 2)(X + 1j), np.diag(2 * (X - 1j)))
    assert ts.jvp(np.sin, (1j,), (2j,))[1] == pytest.approx(2j * np.cos(1j))


def test_a_sparse_matrix_has_a_tangent():
    matrix = scipy.sparse.csr_array(np.diag(X))
    assert_close(ts.jvp(lambda a, x: a @ x, (matrix, X), (matrix * 2, X))[1], 3 * X * X)
    assert_close(ts.vjp(lambda a: a @ X, matrix)[1](np.ones(3))[0].toarray(), np.diag(X))


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("size", [3, 20])
def test_effects_happen_once(size, mode, capsys):
    def noisy(x, log, rng):
        print("called")
        log[0] += 1
        return x * (1 if rng is None else rng.random(len(x)))

    for rng, scale in ((None, 1), (np.random.default_rng(0), np.random.default_rng(0).random(size))):
        found = ts.jacobian(noisy, mode=mode)(np.ones(size), log := np.zeros(1), rng)
        assert_close(found, np.eye(size) * scale)
        assert capsys.readouterr().out == "called\n" and log[0] == 1


def test_back_keeps_what_its_own_call_saw(backend):
    def noisy(x, rng):
        return writes_in_a_while(x) * rng.random(3)

    rng, x, other = np.random.default_rng(0), X.copy(), np.random.default_rng(0)
    backs = [ts.vjp(lambda x: noisy(x, rng), x * scale)[1] for scale in (1, 3, 0.1)]
    x[:] = 0
    for back, scale in zip(backs, (1, 3, 0.1)):
        want = differences(writes_in_a_while, X * scale) * other.random((3, 1))
        assert_close(back(np.ones(3))[0], want.sum(0))
    assert_close(ts.vmap(back)(np.eye(3))[0], want)
    assert len({back.func for back in backs}) == 1 and back.func.cache_info().misses == 1


def test_the_cheaper_mode_is_chosen():
    def saves(function, x):
        program = ts.jacobian(function).get_concrete_program(x).forward_program
        return any(isinstance(x.type, ListType) for op in program.block.walk() for x in op.results)

    assert saves(lambda x: writes_in_a_while(x)[:2], np.ones(40) / 9)
    assert not saves(lambda x: writes_in_a_while(np.tile(x, 9)), X)


def test_forward_mode_saves_nothing():
    program = ts.jacobian(writes_in_a_while).get_concrete_program(X).forward_program
    assert sum(op.primitive.is_loop for op in program.block.walk()) == 1
    assert not [x for op in program.block.walk() for x in op.results if isinstance(x.type, ListType)]


def test_a_checkpointed_loop(monkeypatch):
    def long(x):
        for _ in range(3000):
            x = x + 1e-3 * np.sin(x * x[::-1])
        return x.prod()

    monkeypatch.setattr("to_static.autograd.reverse.residuals.Budget.bytes", 4096)
    want = differences(ts.jacobian(long, mode="forward"), X)
    assert_close(ts.hessian(long)(X), want)
    assert "in_chunks" in str(ts.hessian(long).get_concrete_program(X).main_program)
    assert_close(ts.vjp(long, X)[1](1.0)[0], differences(long, X))


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MODES[:2], repeat=2)))
def test_a_second_derivative_at_a_kink_is_right_or_nan(outer, inner):
    def curvature(function, x):
        return ts.to_static(ts.jacobian(ts.jacobian(function, mode=inner), mode=outer), backend="interpreter")(x)

    for function in (
        lambda x: np.cos(np.abs(x)).sum(),
        lambda x: np.cos(np.linalg.norm(x)),
        lambda x: np.cos(np.hypot(*x)),
    ):
        assert np.isnan(np.diag(curvature(function, np.zeros(2)))).all()
    assert_close(curvature(lambda x: np.linalg.norm(x) ** 2 + (np.abs(x) ** 2).sum(), np.zeros(2)), 4 * np.eye(2))
    assert_close(curvature(lambda x: np.where(np.abs(x) < 1, x * x, np.abs(x)).sum(), np.zeros(2)), 2 * np.eye(2))


def test_a_zero_tangent_stays_zero():
    assert ts.jacobian(np.sqrt, mode="forward")(np.array([0.0, 4])).tolist() == [[np.inf, 0], [0, 0.25]]


def test_a_call_that_no_derivative_needs_is_no_obstacle():
    def stepped(x):
        return x * np.floor(ts.callback(np.exp, x, x))

    assert_close(ts.jvp(stepped, (X,), (np.ones(3),))[1], np.floor(np.exp(X)))
    with pytest.raises(ts.ConversionError, match=r"test_derivatives.py:\d+: the gradient of `exp`"):
        ts.jvp(lambda x: ts.callback(np.exp, x, x), (X,), (X,))


def test_the_hessian_through_a_root_at_a_perfect_fit():
    def misfit(a):
        return (optimize.brentq(lambda x: x * x - a, 0, 4) - 2) ** 2

    assert ts.hessian(misfit)(4.0) == pytest.approx(1 / 8) and ts.grad(ts.grad(misfit))(4.0) == pytest.approx(1 / 8)


def test_tensors_and_the_tape(backend):
    x = ts.to_tensor(X, stop_gradient=False)
    slopes = ts.jacobian(lambda x: x**3)(x)
    (slopes.sum() + ts.jvp(ts.sin, (x,), (ts.ones_like(x),))[1].sum() + ts.vmap(lambda a: a * a)(x).sum()).backward()
    assert_close(x.grad.numpy(), 8 * X - np.sin(X))
    assert_close(ts.grad(ts.sin(x).sum(), x)[0].numpy(), np.cos(X))
    assert_close(ts.grad(outputs=[x.sum()], inputs=[x])[0].numpy(), np.ones(3))
    (slope,) = ts.vjp(ts.sin, x)[1](ts.ones_like(x))
    assert_close(slope.numpy(), np.cos(X))
    with pytest.raises(ts.ConversionError, match="pass through `back`"):
        slope.sum().backward()


def test_what_is_compiled_is_reused_and_stays_right():
    def scaled(factor):
        return lambda x: np.sin(x * factor)

    for factor in (-X, 2 * X, 3 * X):
        assert_close(ts.jacobian(scaled(factor))(X), np.diag(factor * np.cos(X * factor)))
    assert ts.jacobian(scaled(X)).cache_info().misses == 1
    assert_close(ts.jacobian(scaled(2.0))(X), np.diag(2 * np.cos(2 * X)))


def test_they_can_be_pickled_saved_and_exported(tmp_path):
    jacobian, want = ts.jacobian(grows), differences(grows, X)
    assert_close(pickle.loads(pickle.dumps(jacobian))(X), want)
    ts.jit.save(ts.vmap(jacobian), str(tmp_path / "slopes"), [np.stack([X, X])])
    assert_close(ts.jit.load(str(tmp_path / "slopes"))(np.stack([X, X]))[1], want)
    ts.onnx.export(jacobian, str(tmp_path / "slopes"), [X])
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "slopes.onnx")
    assert_close(session.run(None, {session.get_inputs()[0].name: X})[0], want)


def rosenbrock(x, steepness):
    return (steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def robertson(t, y, rate):
    return [-rate * y[0] + 1e4 * y[1] * y[2], rate * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]


def test_scipy_takes_them_as_they_are():
    def product(x, direction, steepness):
        return ts.jvp(lambda x: ts.grad(rosenbrock)(x, steepness), (x,), (direction,))[1]

    for method, curvature in (("trust-exact", {"hess": ts.hessian(rosenbrock)}), ("trust-constr", {"hessp": product})):
        assert_close(
            optimize.minimize(rosenbrock, X, (10.0,), method, ts.grad(rosenbrock), **curvature).x, np.ones(3), 1e-4
        )
    for solve in (optimize.least_squares, optimize.root):
        assert_close(solve(circle, np.ones(2), jac=ts.jacobian(circle), args=(3.0,)).x, np.array([6, 3]) / np.sqrt(5))
    for method in ("BDF", "Radau", "LSODA"):
        ends = [
            integrate.solve_ivp(robertson, (0, 10), [1, 0, 0], method, args=(0.04,), rtol=1e-6, atol=1e-10, jac=jac).y[
                :, -1
            ]
            for jac in (ts.jacobian(robertson, 1), None)
        ]
        assert_close(*ends, 1e-5)


def test_scipy_takes_them_inside_a_static_function():
    made_outside = ts.jacobian(circle)

    def solve(radius):
        first = optimize.root(circle, np.ones(2), (radius,), jac=ts.jacobian(circle)).x
        return first + optimize.fsolve(circle, np.ones(2), (radius,), made_outside)

    assert_close(ts.to_static(solve)(np.float64(3)), np.array([12, 6]) / np.sqrt(5))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ts.grad(grows)(X), TypeError, r"real scalar, not f64\[3\], which `grows` gives. .*`jacobian`"),
        (lambda: ts.hessian(grows)(X), TypeError, "hessian needs a function that returns a real scalar"),
        (lambda: ts.grad(circle, 1)(X, 3), TypeError, "not dtype int64, which `radius` is"),
        (lambda: ts.hessian(rosenbrock)(np.arange(3), 1.0), TypeError, "not dtype int64, which `x` is"),
        (lambda: ts.jacobian(predict)(Model(X, 1), {}, 1), TypeError, "`model.bias`"),
        (lambda: ts.jacobian(np.argsort)(X), TypeError, "`result` has dtype int64"),
        (lambda: ts.jacobian(grows, 1)(X), TypeError, "argnums is 1, but 1 positional"),
        (lambda: ts.jacobian(grows, "x"), TypeError, "argnums must be"),
        (lambda: ts.jacobian(grows, mode="fwd"), ValueError, "mode must be"),
        (lambda: ts.jacobian(lambda z: z * z)(1j), TypeError, "`z` and `result` are both complex"),
        (lambda: ts.jacobian(lambda x: (x, print))(X), TypeError, r"`result\[1\]` is a builtin"),
        (lambda: ts.jvp(grows, X, X), TypeError, "`primals` must be a tuple"),
        (
            lambda: ts.jvp(grows, (X,), (X[:2],)),
            ValueError,
            r"`tangents\[0\]` has shape \(2,\), but `primals\[0\]` has shape \(3,\)",
        ),
        (
            lambda: ts.jvp(grows, (X,), (X, X)),
            ValueError,
            "`tangents` must be a container of the same form as `primals`",
        ),
        (lambda: ts.jvp(grows, (X,), (X * 1j,)), TypeError, r"`tangents\[0\]` is complex"),
        (lambda: ts.jvp(circle, (X, 1), (X, 0)), TypeError, r"which `primals\[1\]` is"),
        (lambda: ts.vjp(grows, X)[1](1.0), ValueError, r"`cotangent` has shape \(\), but `value` has shape \(3,\)"),
        (lambda: ts.vjp(X, X), TypeError, "vjp takes something callable"),
        (lambda: ts.grad(X), TypeError, "grad takes something callable, or Tensors"),
    ],
)
def test_misuse_names_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_arguments_are_told_apart_whatever_their_names():
    def function(args, *rest):
        return args[1] * 2 + rest[0] * 3

    assert ts.grad(function, (0, 1))([1.0, 2.0], 5.0) == ([0, 2], 3)
    assert_close(ts.vmap(function)([X, X], X * X), 2 * X + 3 * X * X)


def test_forward_mode_over_paddles_grad():
    def slope(x):
        return ts.grad((x**3).sum(), x, create_graph=True)[0]

    assert_close(ts.jacobian(slope)(ts.to_tensor(X)).numpy(), np.diag(6 * X))


@pytest.mark.parametrize("transform", [ts.grad, ts.jacobian])
def test_changes_to_a_differentiated_container_reach_it(transform):
    def function(state):
        state["list"].append(state["model"].bias * 2)
        state["model"].bias, state["new"] = 5.0, state["model"].weight
        state["tensor"][0] = 7
        del state["old"]
        return state["list"][-1] * state["list"][0].sum()

    state = {"list": [X], "model": Model(weight := X.copy(), 2.0), "old": 1.0, "tensor": ts.zeros([2])}
    assert transform(function)(state)["model"].bias == pytest.approx(2 * X.sum())
    assert state["list"][0] is X and state["list"][1:] == [4] and "old" not in state
    assert state["new"] is weight and state["model"].bias == 5 and state["tensor"].tolist() == [7, 0]


def test_one_array_that_is_passed_twice_sees_its_writes(backend):
    def function(a, b):
        a[0] = 5
        return (a * b).sum()

    for argnums in (0, (0, 1)):
        value, slopes = ts.value_and_grad(function, argnums)(x := X.copy(), x)
        assert value == pytest.approx(25 + X[1:] @ X[1:]) and x[0] == 5
        assert_close(np.reshape(slopes, (-1, 3))[0], [0, *X[1:]])


def squares_of_two(weights):
    total = 0.0
    for _ in range(50_000):
        total = total + 2e-5 * np.sum(np.asarray(weights["w1"]) ** 2 * np.asarray(weights["w30"]))
    return total


@pytest.mark.parametrize("entry", [np.float64, float, lambda x: np.full(2, x), lambda x: [x, x]])
def test_a_dict_of_many_parameters_is_differentiated_like_a_small_one(entry):
    weights = {f"w{k}": entry(k / 10) for k in range(80)}
    slopes = {key: np.zeros(np.shape(x)) for key, x in weights.items()}
    slopes["w1"], slopes["w30"] = slopes["w1"] + 2 * 0.1 * 3, slopes["w30"] + 0.1**2
    value, found = ts.value_and_grad(squares_of_two)(weights)
    assert list(found) == list(weights)
    assert_close(list(found.values()), list(slopes.values()))
    assert_close(ts.jvp(squares_of_two, (weights,), (weights,))[1], 3 * value)


def test_a_dict_of_many_batches_is_mapped():
    batches = {f"b{k}": X * k for k in range(40)}
    assert_close(ts.vmap(lambda row: row["b2"] * row["b39"])(batches), 78 * X * X)
