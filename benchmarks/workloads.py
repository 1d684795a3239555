"""The speed workloads, as a user writes them: plain NumPy that returns a scalar.

Each is timed alone, and with its gradient with respect to the first argument.
"""

import numpy as np


def tiny_branch(x):
    y = np.tanh(x)
    if y.sum() > 0:
        return (y * x).sum()
    return (y - x).sum()


def lorenz96(y):
    return (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + 4.0


def rk23_attempt(y, h):
    k1 = lorenz96(y)
    k2 = lorenz96(y + 0.5 * h * k1)
    k3 = lorenz96(y + 0.75 * h * k2)
    proposal = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
    k4 = lorenz96(proposal)
    error = h * (-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8)
    return proposal, np.sqrt((error * error).mean()) / 1e-7


def adaptive_ode_state(y):
    t, h = 0.0, 0.05
    while t < 4.0:
        h = min(h, 4.0 - t + 1e-12)
        proposal, error = rk23_attempt(y, h)
        if error <= 1.0:
            t, y = t + h, proposal
        h = h * min(2.0, max(0.2, 0.9 * (error + 1e-9) ** (-1 / 3)))
    return y


def adaptive_ode(y):
    y = adaptive_ode_state(y)
    return (y * y).sum()


def sinkhorn_state(cost):
    kernel = np.exp(-cost / 0.01)
    u, v = np.ones_like(cost[0]), np.ones_like(cost[0])
    change = 1.0
    while change > 1e-8:
        previous = u
        u = 1.0 / (kernel @ v)
        v = 1.0 / (u @ kernel)
        change = np.abs(u / previous - 1.0).max()
    return u, v, kernel


def sinkhorn(cost):
    u, v, kernel = sinkhorn_state(cost)
    return u @ ((kernel * cost) @ v)


def gauss_seidel_state(source):
    n = source.shape[0]
    u = np.zeros_like(source)
    change = 1.0
    while change > 1e-3:
        change = 0.0
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                new = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + source[i, j])
                change = max(change, abs(new - u[i, j]))
                u[i, j] = new
    return u


def gauss_seidel(source):
    u = gauss_seidel_state(source)
    return (u * u).sum()


def time_warp_state(a, b):
    table = np.full((len(a) + 1, len(b) + 1), 1e30)
    table[0, 0] = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            best = table[i, j]
            if table[i, j + 1] < best:
                best = table[i, j + 1]
            if table[i + 1, j] < best:
                best = table[i + 1, j]
            table[i + 1, j + 1] = best + (a[i] - b[j]) ** 2
    return table[-1]


def time_warp(a, b):
    return time_warp_state(a, b)[-1]


def gru_cell(w, h, x):
    n = h.shape[1]
    from_x, from_h = x @ w[0], h @ w[1]
    gates = 1 / (1 + np.exp(-(from_x[:, : 2 * n] + from_h[:, : 2 * n])))
    fresh = np.tanh(from_x[:, 2 * n :] + gates[:, :n] * from_h[:, 2 * n :])
    return fresh + gates[:, n:] * (h - fresh)


def gru_state(w, xs):
    h = np.zeros_like(xs[0])
    for x in xs:
        h = gru_cell(w, h, x)
    return h


def gru(w, xs):
    h = gru_state(w, xs)
    return (h * h).sum()


def normalize(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.79788456 * (x + 0.044715 * x * x * x)))


def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def norm_gelu_softmax(x, target):
    return (softmax(gelu(normalize(x))) * target).sum()


def mlp(w, x, target):
    for layer in range(3):
        x = gelu(x @ w[layer])
    return ((x - target) ** 2).mean()


def attention_block(w, x, target):
    z = normalize(x)
    q, k, v = [np.swapaxes((z @ w[i]).reshape(-1, 128, 4, 64), 1, 2) for i in range(3)]
    mixed = softmax(q @ np.swapaxes(k, 2, 3) / 8) @ v
    x = x + np.swapaxes(mixed, 1, 2).reshape(-1, 128, 256) @ w[3]
    x = x + gelu(normalize(x) @ w[4]) @ w[5]
    return ((x - target) ** 2).mean()


def heat_stencil(u):
    u = u.copy()
    for _ in range(50):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return (u * u).sum()


def cholesky(a):
    a = a.copy()
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return np.tril(a).sum()


def lu(a):
    a = a.copy()
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        for j in range(i, a.shape[0]):
            a[i, j] -= a[i, :i] @ a[:i, j]
    return (a * a).sum()


def particles(position):
    x, y = position[0], position[1]
    vx, vy = np.zeros_like(x), np.zeros_like(y)
    for _ in range(20):
        dx, dy = x[:, None] - x[None, :], y[:, None] - y[None, :]
        square = dx * dx + dy * dy + 0.1
        pull = 0.001 / (square * np.sqrt(square))
        vx, vy = vx - (dx * pull).sum(axis=1), vy - (dy * pull).sum(axis=1)
        x, y = x + 0.1 * vx, y + 0.1 * vy
    return (x * x + y * y).sum()


def conjugate_gradient(b, a):
    x, r, p = np.zeros_like(b), b, b
    rho = r @ r
    while rho > 1e-20:
        q = a @ p
        step = rho / (p @ q)
        x, r = x + step * p, r - step * q
        rho, previous = r @ r, rho
        p = r + rho / previous * p
    return x @ b


def escape_time(points):
    total = 0.0
    for k in range(points.shape[0]):
        x, y, trips = 0.0, 0.0, 0
        while x * x + y * y < 4.0 and trips < 12:
            x, y = x * x - y * y + points[k, 0], 2 * x * y + points[k, 1]
            trips += 1
        total += np.log(1 + x * x + y * y)
    return total


def arguments(name, scale=1):
    """`scale` multiplies the number of elements in the main array."""
    rng = np.random.default_rng(0)

    def side(n):
        return round(n * scale**0.5)

    def single(*shape, spread=1.0):
        return (spread * rng.standard_normal(shape)).astype("float32")

    def distances(n):
        return ((rng.random((n, 1, 2)) - rng.random((1, n, 2))) ** 2).sum(-1)

    def definite(n):
        a = rng.standard_normal((n, n))
        return a @ a.T / n + 0.1 * np.eye(n)

    return {
        "tiny_branch": lambda: (rng.standard_normal(4 * scale),),
        "adaptive_ode": lambda: (4 + rng.standard_normal(16 * scale),),
        "sinkhorn": lambda: (distances(side(96)),),
        "gauss_seidel": lambda: (rng.random((side(32), side(32))),),
        "time_warp": lambda: (rng.standard_normal(side(400)), rng.standard_normal(side(400))),
        "gru": lambda: (single(2, 32, 96, spread=0.2), single(200, 4 * scale, 32)),
        "norm_gelu_softmax": lambda: (single(2048 * scale, 1024), single(2048 * scale, 1024) + 2),
        "mlp": lambda: (single(3, 512, 512, spread=0.06), single(256 * scale, 512), single(256 * scale, 512)),
        "attention_block": lambda: (
            single(6, 256, 256, spread=0.06),
            single(4 * scale, 128, 256),
            single(4 * scale, 128, 256),
        ),
        "heat_stencil": lambda: (rng.random((side(128), side(128))),),
        "cholesky": lambda: (definite(side(120)),),
        "lu": lambda: (definite(side(100)),),
        "particles": lambda: (rng.standard_normal((2, side(200))),),
        "conjugate_gradient": lambda: (rng.standard_normal(side(128)), definite(side(128))),
        "escape_time": lambda: (rng.uniform(-1, 1, (10_000 * scale, 2)),),
    }[name]()


CONTROL_FLOW = ["tiny_branch", "adaptive_ode", "sinkhorn", "gauss_seidel", "time_warp", "gru"]
DENSE = ["norm_gelu_softmax", "mlp", "attention_block"]
MORE = ["heat_stencil", "cholesky", "lu", "particles", "conjugate_gradient", "escape_time"]
