"""The control-flow workloads rewritten with `lax`, as JAX requires.

JAX cannot reverse a `while_loop`, so the gradient runs a `scan` with a bound a little
above the true trip count and skips the spare trips. A real user would not know that bound.
"""

import jax.numpy as jnp
from jax import lax

from benchmarks import workloads


def loop(test, body, state, bound):
    if bound is None:
        return lax.while_loop(test, body, state)
    return lax.scan(lambda s, _: (lax.cond(test(s), body, lambda s: s, s), None), state, length=bound)[0]


def tiny_branch(x, reverse):
    y = jnp.tanh(x)
    return jnp.where(y.sum() > 0, (y * x).sum(), (y - x).sum())


def adaptive_ode_state(y, reverse):
    def step(state):
        t, h, y = state
        h = jnp.minimum(h, 4.0 - t + 1e-12)
        proposal, error = workloads.rk23_attempt(y, h)
        t, y = jnp.where(error <= 1, t + h, t), jnp.where(error <= 1, proposal, y)
        return t, h * jnp.clip(0.9 * (error + 1e-9) ** (-1 / 3), 0.2, 2.0), y

    y = loop(lambda s: s[0] < 4.0, step, (0.0, 0.05, y), BOUNDS["adaptive_ode"] if reverse else None)[2]
    return y


def adaptive_ode(y, reverse):
    y = adaptive_ode_state(y, reverse)
    return (y * y).sum()


def sinkhorn_state(cost, reverse):
    kernel = jnp.exp(-cost / 0.01)

    def step(state):
        u = 1.0 / (kernel @ state[1])
        return u, 1.0 / (u @ kernel), lax.stop_gradient(jnp.abs(u / state[0] - 1.0).max())

    start = jnp.ones_like(cost[0]), jnp.ones_like(cost[0]), 1.0
    u, v, _ = loop(lambda s: s[2] > 1e-8, step, start, BOUNDS["sinkhorn"] if reverse else None)
    return u, v, kernel


def sinkhorn(cost, reverse):
    u, v, kernel = sinkhorn_state(cost, reverse)
    return u @ ((kernel * cost) @ v)


def gauss_seidel_state(source, reverse):
    """Scans rows and then cells, which JAX runs far faster than indexed updates."""

    def cell(left, others):
        new = 0.25 * (left + others)
        return new, new

    def row(above, rows):
        here, below, force = rows
        others = above[1:-1] + below[1:-1] + here[2:] + force[1:-1]
        new = jnp.pad(lax.scan(cell, 0.0, others)[1], 1)
        return new, new

    def sweep(state):
        u = state[0]
        new = jnp.pad(lax.scan(row, u[0], (u[1:-1], u[2:], source[1:-1]))[1], ((1, 1), (0, 0)))
        return new, lax.stop_gradient(jnp.abs(new - u).max())

    start = jnp.zeros_like(source), 1.0
    u = loop(lambda s: s[1] > 1e-3, sweep, start, BOUNDS["gauss_seidel"] if reverse else None)[0]
    return u


def gauss_seidel(source, reverse):
    u = gauss_seidel_state(source, reverse)
    return (u * u).sum()


def time_warp_state(a, b, reverse):
    def cell(left, item):
        new = jnp.minimum(left, item[0]) + item[1]
        return new, new

    def row(above, value):
        cells = lax.scan(cell, 1e30, (jnp.minimum(above[:-1], above[1:]), (value - b) ** 2))[1]
        return jnp.pad(cells, (1, 0), constant_values=1e30), None

    return lax.scan(row, jnp.full(len(b) + 1, 1e30).at[0].set(0.0), a)[0]


def time_warp(a, b, reverse):
    return time_warp_state(a, b, reverse)[-1]


def gru_state(w, xs, reverse):
    h = lax.scan(lambda h, x: (workloads.gru_cell(w, h, x), None), jnp.zeros_like(xs[0]), xs)[0]
    return h


def gru(w, xs, reverse):
    h = gru_state(w, xs, reverse)
    return (h * h).sum()


def heat_stencil(u, reverse):
    def sweep(_, u):
        return u.at[1:-1, 1:-1].set(0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))

    u = lax.fori_loop(0, 50, sweep, u)
    return (u * u).sum()


def particles(position, reverse):
    def step(_, state):
        x, y, vx, vy = state
        dx, dy = x[:, None] - x[None, :], y[:, None] - y[None, :]
        square = dx * dx + dy * dy + 0.1
        pull = 0.001 / (square * jnp.sqrt(square))
        vx, vy = vx - (dx * pull).sum(axis=1), vy - (dy * pull).sum(axis=1)
        return x + 0.1 * vx, y + 0.1 * vy, vx, vy

    x, y, _, _ = lax.fori_loop(0, 20, step, (*position, *jnp.zeros_like(position)))
    return (x * x + y * y).sum()


def conjugate_gradient(b, a, reverse):
    def step(state):
        x, r, p, rho = state
        q = a @ p
        length = rho / (p @ q)
        x, r = x + length * p, r - length * q
        return x, r, r + (r @ r) / rho * p, r @ r

    start = jnp.zeros_like(b), b, b, b @ b
    return loop(lambda s: s[3] > 1e-20, step, start, BOUNDS["conjugate_gradient"] if reverse else None)[0] @ b


# For the sizes at scale 1. Where a larger size needs more trips, JAX's gradient fails its check and is left out.
BOUNDS = {"adaptive_ode": 2048, "sinkhorn": 448, "gauss_seidel": 640, "conjugate_gradient": 96}
