"""SciPy's solvers, given the user's functions. Values come from SciPy, and gradients from central differences."""

import dataclasses
import math

import numpy as np
import pytest
import scipy.sparse
from scipy import integrate, optimize
from scipy.sparse import linalg

import to_static as ts
from tests.dy2static import oracle
from tests.library.reports import host_calls_of
from tests.sampling import some

RATES = np.array([1.1, 0.4, 0.9, 0.2])
TIGHT = {"rtol": 1e-9, "atol": 1e-12}
ROWS = []


def row(*calls, gradient=True, is_quick=False):
    """`calls` are the routines that are left to the host. Most rows take seconds, and are left to the sweep."""

    def register(function):
        marks = [] if is_quick else [pytest.mark.sweep]
        ROWS.append(pytest.param(function, list(calls), gradient, marks=marks, id=function.__name__))
        return function

    return register


def predation(t, y, rates):
    return np.array([rates[0] * y[0] - rates[1] * y[0] * y[1], rates[3] * y[0] * y[1] - rates[2] * y[1]])


def lands(t, y, gravity):
    return y[0]


lands.terminal, lands.direction = True, -1


@row()
def whole_report_of_rk23(r):
    return integrate.solve_ivp(predation, (0, 5), [5, 2], "RK23", np.linspace(0, 5, 9), args=(r,), rtol=1e-7)


@row()
def dop853_backwards(r):
    return integrate.solve_ivp(predation, (3 * r[0], 0), r[:2] + 2, "DOP853", [2.0, 1.0], args=(r,), **TIGHT).y


@row("brentq")
def flight_until_an_event(r):
    def fall(t, y, gravity):
        return [y[1], -gravity - r[1] * y[1]]

    events = lands, lambda t, y, gravity: y[1]
    flight = integrate.solve_ivp(fall, (0, 50), [0.0, 10.0], t_eval=[1, 2], events=events, args=(r[0],), **TIGHT)
    return flight.t_events[0], flight.y_events[1], flight.y, flight.status, flight.message


@row()
def dense_output(r):
    between = integrate.solve_ivp(predation, (0, 5), [5.0, 2.0], args=(r,), dense_output=True, **TIGHT).sol
    return between(1.3), between(np.array([4.0, 0.1, 0.11, 2.0]))


@dataclasses.dataclass
class Decay:
    rate: float

    def __call__(self, t, y):
        return -1j * self.rate * y


@row()
def stepping_a_complex_model(r):
    solver = integrate.RK45(Decay(r[0]), 0, r + 0j, 2, **TIGHT)
    while solver.status == "running":
        solver.step()
    return solver.y.real


@row(gradient=False)
def a_solution_that_blows_up(r):
    result = integrate.solve_ivp(lambda t, y: r[0] * y * y, (0, 5), [1.0])
    return result.success, result.status, result.message


@row("brentq", gradient=False, is_quick=True)
def time_of_an_event(r):
    """The README's example, which the tests run, takes the gradient of a solve."""
    return integrate.solve_ivp(lambda t, y, g: [y[1], -g], (0, 50), [0, 9], "RK23", events=lands, args=(r[0],)).t_events


@row("solve_ivp", gradient=False)
def a_stiff_method(r):
    return integrate.solve_ivp(predation, (0, 5), [5.0, 2.0], "LSODA", args=(r,), **TIGHT).y[:, -1]


@row("brentq")
def shooting(r):
    def miss(speed):
        return integrate.solve_ivp(lambda t, y: [y[1], -r[0] * y[0]], (0, 1), [0.0, speed], **TIGHT).y[0, -1] - r[1]

    return optimize.brentq(miss, -5, 5)


@row(is_quick=True)
def roots(r):
    # The first starts at its answer, so its steps say nothing of the gradient.
    at_once = optimize.newton(lambda x: x - r[0], 1.1, lambda x: 1.0)
    return at_once, optimize.newton(lambda x, a: x**3 - a, 1.0, args=(r[1],), full_output=True)


@row()
def many_roots(r):
    return optimize.newton(lambda x: x * x - r, np.ones(4)), optimize.newton(lambda x: x * x - r, r, lambda x: 2 * x)


@row(is_quick=True)
def minimum(r):
    found = optimize.minimize_scalar(lambda x: np.cosh(x - r[0]) + r[1] * x)
    return found.x, found.fun, found.success


@row()
def minima_inside_and_at_a_bound(r):
    def cost(x):
        return np.cosh(x - r[0]) + r[1] * x

    inside, pressed = (optimize.minimize_scalar(cost, bounds=(-1, top), options={"xatol": 1e-9}) for top in (3, r[3]))
    return inside.x, pressed.x, pressed.fun, optimize.minimize_scalar(cost, (0, 1), method="golden").fun


@row(is_quick=True)
def fixed_point(r):
    return optimize.fixed_point(lambda x: np.sqrt(r[:2] / (x + x[::-1] + r[2:])), [1.2, 1.3])


@row(is_quick=True)
def sampled_integrals(r):
    return integrate.simpson(r * r, x=np.cumsum(r)), integrate.cumulative_trapezoid(r, np.cumsum(r), initial=0)


@row(is_quick=True)
def conjugate_gradients_from_an_eigenvector(r):
    return linalg.cg(np.eye(4) + np.diag(r - RATES), RATES, rtol=1e-12)


@row()
def conjugate_gradients_cut_short(r):
    return linalg.cg(np.diag(r + 1) + 0.1, r, maxiter=2)


@row()
def conjugate_gradients_on_operators(r):
    matrix = linalg.LinearOperator((4, 4), matvec=lambda v: (r + 1) * v + 0.1 * v.sum())
    return linalg.cg(matrix, r, rtol=1e-12, M=linalg.LinearOperator((4, 4), matvec=lambda v: v / (r + 1)))


@row()
def gmres_with_restarts(r):
    return linalg.gmres(np.diag(r + 1) + np.triu(np.outer(r, r)), r, rtol=1e-12, restart=2)


@row(gradient=False)
def gmres_in_single_and_complex_precision(r):
    single, turned = (np.diag(r) + 1).astype("f4"), np.diag(r) + 1j
    return linalg.gmres(single, r.astype("f4"))[0].round(2), linalg.gmres(turned, r + 0j, rtol=1e-12)


@row()
def bicgstab_on_a_long_sparse_matrix(r):
    matrix = scipy.sparse.diags_array([-r[1], 2 + r[0], -1], offsets=[-1, 0, 1], shape=(300, 300)).tocsr()
    return linalg.bicgstab(matrix, np.full(300, r[2]), rtol=1e-12)[0][:3]


@row("quad", "quad", "brentq", is_quick=True)
def integrals_and_a_bracketed_root(r):
    bounded = integrate.quad(lambda x: max(x - r[3], 0) * math.exp(-r[0] * x), r[3] / 2, r[2])[0]
    endless = integrate.quad(lambda x, a: np.exp(-a * x * x), 0, np.inf, args=(r[1],))[0]
    return bounded, endless, optimize.brentq(lambda x: x**3 - r[0], 0, 5)


@row("quad", "quad")
def weighted_and_double_integrals(r):
    weighted = integrate.quad(lambda x: np.exp(-r[0] * x), 0, np.inf, weight="cos", wvar=2.0)[0]
    return weighted, integrate.dblquad(lambda y, x: np.exp(-r[0] * x * y), 0, 1, 0, lambda x: r[1] * x)[0]


@row("minimize", is_quick=True)
def search_with_a_jacobian(r):
    found = optimize.minimize(
        lambda x: (np.cosh(x - r).sum() + x[0] * r[0], np.sinh(x - r) + [r[0], 0, 0, 0]),
        np.zeros(4),
        jac=True,
        tol=1e-12,
    )
    return found.x, found.fun


@row("least_squares", "fsolve")
def fits(r):
    t = np.linspace(0, 1, 30)
    seen, exactly = r[0] * np.exp(-r[1] * t) + r[2] * t * t, {"xtol": 1e-15, "ftol": 1e-15}
    fit = optimize.least_squares(
        lambda p: p[0] + p[1] * t - seen, [1, 1], lambda p: np.c_[t**0, t], method="lm", **exactly
    )
    return fit.x, fit.cost, optimize.fsolve(lambda x: [x[0] ** 2 - r[0], x[1] * x[0] - r[1]], [1.0, 1.0], xtol=1e-13)


@row("brentq", gradient=False, is_quick=True)
def a_function_that_counts_records_and_prints(r):
    calls, seen = 0, []

    def cubic(x):
        nonlocal calls
        calls += 1
        seen.append(x)
        print(f"{x:.4f}")
        if calls > 5:
            raise KeyError("enough")
        return x**3 - r[0]

    try:
        return optimize.brentq(cubic, 0, 5)
    except KeyError:
        return calls, seen


@row("minimize", gradient=False)
def a_search_that_reports_its_steps(r):
    costs = []

    def note(intermediate_result):
        costs.append(intermediate_result.fun)

    optimize.minimize(
        lambda x: ((x - r) ** 4).sum(), 0 * r, jac=lambda x: 4 * (x - r) ** 3, method="L-BFGS-B", callback=note
    )
    return costs[:3]


@row("odeint", gradient=False)
def a_routine_with_a_fortran_core(r):
    return integrate.odeint(lambda y, t: predation(t, y, r), [5.0, 2.0], np.linspace(0, 5, 4), **TIGHT)


@pytest.mark.parametrize("function, calls, has_gradient", ROWS)
def test_solver(function, calls, has_gradient):
    static = ts.to_static(function)
    for rates in (RATES, RATES * 1.1):
        oracle.assert_same_call(oracle.observe(static, [rates]), oracle.observe(function, [rates]), "call", 1e-6)
    assert static.cache_info().misses == 1
    assert sorted(set(host_calls_of(static, RATES))) == sorted(set(calls))
    if has_gradient:
        got = ts.value_and_grad(lambda r: oracle.weighted_sum(function(r)))(RATES)[1]
        want = oracle.central_differences(lambda r: oracle.weighted_sum(function(r)), [RATES], 1e-3)
        np.testing.assert_allclose(got, want, rtol=0, atol=3e-4 * np.abs(want).max())


@pytest.mark.parametrize("function", some([row.values[0] for row in ROWS if row.values[2]][::-1], 99))
def test_solver_in_forward_mode(function):
    def loss(r):
        return oracle.weighted_sum(function(r))

    want = oracle.central_differences(loss, [RATES], 1e-3)
    np.testing.assert_allclose(ts.jacobian(loss, mode="forward")(RATES), want, rtol=0, atol=3e-4 * np.abs(want).max())


@pytest.mark.usefixtures("backend")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda r: optimize.brentq(lambda x: x * x + r[0], 0, 5),
        lambda r: optimize.brentq(lambda x: np.sqrt(x - r[0]), 0, 5),
        lambda r: optimize.newton(lambda x: x * x + r[0], 1.0, lambda x: 2 * x, maxiter=3),
        lambda r: integrate.quad(lambda x: math.sqrt(x - r[0]), 0, 5),
        lambda r: integrate.solve_ivp(predation, (0, 1), [[1.0]], args=(r,)),
    ],
)
def test_errors_are_scipys(function):
    got, want = oracle.observe(ts.to_static(function), [RATES]), oracle.observe(function, [RATES])
    assert (type(got.error), str(got.error)) == (type(want.error), str(want.error))


@pytest.fixture(params=["reverse", pytest.param("forward", marks=pytest.mark.sweep)])
def slope(request):
    return lambda function, x: ts.jacobian(function, mode=request.param)(x)


def dosed(start, rate, until, **options):
    return integrate.solve_ivp(
        lambda t, y: -rate * y + (1.0 if t < until else 0.0), (0, 2), [start], "RK23", **options
    ).y[0, -1]


def test_a_jump_in_an_ode_that_stays_has_a_gradient(slope):
    assert slope(lambda start: dosed(start, 1.0, 1.0, **TIGHT), 0.5) == pytest.approx(math.exp(-2), rel=1e-4)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "function",
    [
        lambda until: dosed(0.5, 1.0, until),
        lambda start: integrate.solve_ivp(lambda t, y: [1.0 if y[0] < 2 else 3.0], (0, 2), [start]).y[0, -1],
    ],
)
def test_the_gradient_of_a_moving_jump_is_refused(function, slope):
    with pytest.raises(ts.ConversionError, match="jumps at a point that moves") as caught:
        slope(function, 1.0)
    assert caught.value.location.file == __file__


@pytest.mark.sweep
def test_the_gradient_at_rest_needs_short_steps(slope):
    def driven(force, **options):
        return integrate.solve_ivp(lambda t, y: force - 3 * y, (0, 5), [0], **options).y[0, -1]

    with pytest.raises(ts.ConversionError, match="at rest"):
        slope(driven, 0.0)
    assert slope(lambda force: driven(force, max_step=0.3), 0.0) == pytest.approx(1 / 3, rel=1e-4)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "field",
    [
        lambda t, y, k: [y[1], -k * max(y[0], 0.0) - np.clip(y[0], -0.3, 0.3)],
        lambda t, y, k: [y[1], -y[0] - k * np.abs(y[1]) * y[1] - np.maximum(y[0], 0)],
        lambda t, y, k: -np.array([k, 2 * k, 0.2])[np.searchsorted([1.0, 2.0], t)] * y,
    ],
)
def test_kinks_do_not_spoil_the_gradient_of_an_ode(field, slope):
    def end(k):
        return integrate.solve_ivp(field, (0, 9), [1.0, 0.0], args=(k,), **TIGHT).y[0, -1]

    assert slope(end, 0.5) == pytest.approx((end(0.501) - end(0.499)) / 0.002, rel=1e-3)


def split_at_its_jump(a):
    return sum(integrate.quad(lambda x: x if x < a else 3 * x, *ends)[0] for ends in ((0, a), (a, 5)))


LAPLACIAN = 2 * np.eye(3) - np.eye(3, k=1) - np.eye(3, k=-1)
SLOW = pytest.mark.sweep


@pytest.mark.parametrize(
    ("function", "want"),
    [
        (split_at_its_jump, -4),
        (lambda m: integrate.quad(lambda x: np.exp(-1e4 * (x - m) ** 2) * x, 1, 3)[0], math.sqrt(math.pi) / 100),
        (lambda a: optimize.newton(lambda x: x * x - 2 * a, 2.0, lambda x: 2 * x, disp=False), 0.5),
        pytest.param(lambda a: optimize.minimize(lambda x: (x[0] + x[1] - a) ** 2 + a, np.zeros(2)).fun, 1, marks=SLOW),
        pytest.param(lambda a: linalg.lsqr(LAPLACIAN, np.array([a, 2, 2]))[0][0], 0.75, marks=SLOW),
        pytest.param(lambda a: linalg.cg(np.diag([1.0, 4.0]), np.array([1, a]))[0][1], 0.25, marks=SLOW),
    ],
)
def test_slopes_at_awkward_points(function, want, slope):
    assert slope(function, 2.0) == pytest.approx(want, rel=1e-5)


def test_a_large_parameter_hides_no_jump_from_quad(slope):
    def area(p):
        return integrate.quad(lambda t: p[0] * np.exp(-t / 20) + (t < p[1]), 0, 10, points=[p[1]])[0]

    with pytest.raises(ts.ConversionError, match="jumps"):
        slope(area, np.array([100.0, 3.0]))


def test_the_second_derivative_of_a_root(slope):
    def root(a):
        return optimize.brentq(lambda x: x**3 - a, 0, 5)

    first = ts.value_and_grad(root)
    assert slope(lambda a: first(a)[1], 2.0) == pytest.approx(-2 / 9 * 2 ** (-5 / 3))


def test_explain_gives_the_users_line_and_the_reason():
    def area(r):
        return integrate.quad(lambda x: r[0] * x, 0, 1)[0]

    line = area.__code__.co_firstlineno + 1
    assert f"quad at {__file__}:{line}: its core is compiled code" in ts.to_static(area).explain(RATES)
