"""Whole small programs, written the way their users would write them."""

import numpy as np

from tests.dy2static.registry import case, rand


def positive_definite(n, seed, shift=1.0):
    a = rand(n, n, seed=seed)
    return a @ a.T / n + shift * np.eye(n)


def logistic_loss(w, features, labels):
    margins = labels * (features @ w)
    return np.log1p(np.exp(-margins)).sum() + 0.05 * (w @ w)


LABELS = np.array([1.0, -1.0, 1.0, 1.0, -1.0, -1.0])


@case(
    (rand(6, 2, seed=1), LABELS, np.zeros(2)),
    (rand(6, 2, seed=2), LABELS, np.array([6.0, -5.0])),
    (rand(6, 2, seed=3), -LABELS, np.array([-4.0, 9.0])),
    grad=True,
)
def newton_with_backtracking(features, labels, w):
    backtracks = 0
    for iteration in range(50):
        p = 1 / (1 + np.exp(labels * (features @ w)))
        gradient = -features.T @ (labels * p) + 0.1 * w
        if np.linalg.norm(gradient) < 1e-5:
            break
        hessian = (features.T * (p * (1 - p))) @ features + 0.1 * np.eye(len(w))
        direction = -np.linalg.solve(hessian, gradient)
        loss, slope, t = logistic_loss(w, features, labels), gradient @ direction, 1.0
        while logistic_loss(w + t * direction, features, labels) > loss + 0.25 * t * slope:
            t *= 0.5
            backtracks += 1
        w = w + t * direction
    else:
        raise RuntimeError("Newton's method did not converge")
    return w, iteration, backtracks


@case(
    (rand(6, seed=1), positive_definite(6, seed=1)),
    (rand(6, seed=2), positive_definite(6, seed=2, shift=60.0)),
    (rand(6, seed=3), 2 * np.eye(6)),
    grad=True,
)
def conjugate_gradient(b, a, tolerance=1e-4):
    x = np.zeros_like(b)
    residual = b - a @ x
    direction = residual.copy()
    rho = residual @ residual
    iterations = 0
    while np.sqrt(rho) > tolerance and iterations < 2 * len(b):
        product = a @ direction
        alpha = rho / (direction @ product)
        x += alpha * direction
        residual -= alpha * product
        rho, previous = residual @ residual, rho
        direction = residual + (rho / previous) * direction
        iterations += 1
    return x, iterations


@case((np.array([0.3, 1.1]),), (np.array([0.85, 0.2]),), (np.array([0.6, 5.3]),), grad=True)
def bisection_on_keplers_equation(orbit):
    eccentricity, mean_anomaly = orbit

    def mismatch(angle):
        return angle - eccentricity * np.sin(angle) - mean_anomaly

    low, high = 0.0, 1.0
    while mismatch(low) * mismatch(high) > 0:
        low, high = high, 2 * high
    while high - low > 1e-2:
        middle = (low + high) / 2
        if np.sign(mismatch(middle)) == np.sign(mismatch(low)):
            low = middle
        else:
            high = middle
    # One secant step across the final bracket.
    return low - mismatch(low) * (high - low) / (mismatch(high) - mismatch(low))


@case(
    (positive_definite(3, seed=1, shift=0.1),),
    (np.outer([-3, 2, 2.5], [-3, 2, 2.5]) + positive_definite(3, seed=2),),
    (positive_definite(3, seed=4, shift=40.0),),
    grad=True,
)
def power_iteration(a, tolerance=1e-4, max_iterations=40):
    n = a.shape[0]
    vector = np.ones(n) / np.sqrt(n)
    eigenvalue, converged = 0.0, False
    for _ in range(max_iterations):
        image = a @ vector
        eigenvalue = vector @ image
        if np.linalg.norm(image - eigenvalue * vector) < tolerance:
            converged = True
            break
        vector = image / np.linalg.norm(image)
    if vector[np.argmax(np.abs(vector))] < 0:
        vector = -vector
    return {"eigenvalue": eigenvalue, "vector": vector, "converged": converged}


def van_der_pol(y, damping):
    return np.array([y[1], damping * (1 - y[0] ** 2) * y[1] - y[0]])


@case(
    (np.array([2.0, 0.0]), np.array(0.5), np.array(1.5)),
    (np.array([0.5, 1.5]), np.array(3.0), np.array(2.0)),
    (np.array([0.1, -0.1]), np.array(1.0), np.array(0.2)),
    grad=True,
)
def adaptive_runge_kutta_with_rejected_steps(y, damping, end, tolerance=1e-3):
    t, h, rejected = 0.0, 0.5, 0
    path = [y]
    k1 = van_der_pol(y, damping)
    while end - t > 1e-12:
        h = min(h, end - t)
        k2 = van_der_pol(y + h / 2 * k1, damping)
        k3 = van_der_pol(y + 3 * h / 4 * k2, damping)
        proposal = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = van_der_pol(proposal, damping)
        error = np.linalg.norm(h * (-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8))
        if error <= tolerance:
            t += h
            y, k1 = proposal, k4
            path.append(y)
        else:
            rejected += 1
        h *= min(3.0, max(0.2, 0.9 * (tolerance / error) ** (1 / 3)))
    return y, np.array(path), rejected


def log_sum_exp(a, axis):
    peak = a.max(axis=axis, keepdims=True)
    return np.log(np.exp(a - peak).sum(axis=axis)) + peak.squeeze(axis)


SUPPLY, DEMAND = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.2, 0.3, 0.4])


@case(
    (rand(3, 4, seed=1) ** 2, SUPPLY, DEMAND, np.array(0.5)),
    (rand(3, 4, seed=2) ** 2, SUPPLY, DEMAND, np.array(1.0)),
    (rand(3, 4, seed=3) ** 2, SUPPLY, DEMAND, np.array(20.0)),
    grad=True,
)
def sinkhorn_to_tolerance(cost, supply, demand, epsilon):
    f, g = np.zeros(len(supply)), np.zeros(len(demand))
    violation, sweeps = np.inf, 0
    while violation > 1e-4:
        f = epsilon * (np.log(supply) - log_sum_exp((g[None, :] - cost) / epsilon, axis=1))
        g = epsilon * (np.log(demand) - log_sum_exp((f[:, None] - cost) / epsilon, axis=0))
        plan = np.exp((f[:, None] + g[None, :] - cost) / epsilon)
        violation = np.abs(plan.sum(axis=1) - supply).max()
        sweeps += 1
    return np.sum(plan * cost), plan, sweeps


@case(
    (rand(10, 2, seed=1), rand(3, 2, seed=11)),
    (rand(10, 2, seed=2), rand(3, 2, seed=12)),
    (rand(10, 2, seed=3), np.array([[0.0, 0.1], [0.3, 0.0], [50.0, 50.0]])),
    grad=True,
)
def k_means_to_convergence(points, centres):
    centres = centres.copy()
    labels = np.full(len(points), -1)
    rounds = 0
    while True:
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=-1)
        nearest = distances.argmin(axis=1)
        if np.array_equal(nearest, labels):
            break
        labels = nearest
        for k in range(len(centres)):
            members = points[labels == k]
            if len(members) > 0:
                centres[k] = members.mean(axis=0)
        rounds += 1
    return centres, labels, distances.min(axis=1).sum(), rounds


@case(
    (np.array([0.1, 0.5]), np.array([0.9, 2.1, 2.8, 4.2, 5.1, 5.8, 7.2])),
    (np.array([0.1, 0.5]), np.array([np.nan, 1.7, np.nan, np.nan, 5.3, 40.0, 6.6])),
    (np.array([0.4, 0.2]), np.array([-0.5, -1.2, -1.4, -2.3, np.nan, np.nan, np.nan])),
    grad=True,
)
def kalman_filter_with_gaps_and_outliers(noise, readings):
    process_noise, sensor_noise = noise
    transition = np.array([[1.0, 1.0], [0.0, 1.0]])
    sensor = np.array([1.0, 0.0])
    mean, covariance = np.zeros(2), 4 * np.eye(2)
    track = np.empty((len(readings), 2))
    log_likelihood, used = 0.0, 0
    for t, reading in enumerate(readings):
        mean = transition @ mean
        covariance = transition @ covariance @ transition.T + process_noise * np.eye(2)
        track[t] = mean
        if np.isnan(reading):
            continue
        innovation = reading - sensor @ mean
        variance = sensor @ covariance @ sensor + sensor_noise
        if innovation**2 > 25 * variance:
            continue
        gain = covariance @ sensor / variance
        mean = mean + gain * innovation
        covariance = covariance - np.outer(gain, sensor @ covariance)
        log_likelihood -= 0.5 * (np.log(2 * np.pi * variance) + innovation**2 / variance)
        track[t] = mean
        used += 1
    return track, log_likelihood, used


@case(*((rand(5, seed=k), rand(6, seed=k + 10)) for k in (1, 2, 3)), grad=True)
def dynamic_time_warping_with_traceback(a, b, band=3):
    n, m = len(a), len(b)
    table = np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(max(1, i - band), min(m, i + band) + 1):
            best = min(table[i - 1, j - 1], table[i - 1, j], table[i, j - 1])
            table[i, j] = (a[i - 1] - b[j - 1]) ** 2 + best
    i, j = n, m
    path = []
    while i > 0 and j > 0:
        path.append((i - 1, j - 1))
        move = np.argmin([table[i - 1, j - 1], table[i - 1, j], table[i, j - 1]])
        if move == 0:
            i, j = i - 1, j - 1
        elif move == 1:
            i -= 1
        else:
            j -= 1
    return np.sqrt(table[n, m]), np.array(path[::-1])


@case(
    (rand(4, seed=1), positive_definite(4, seed=1), np.zeros(4)),
    (rand(4, seed=2), positive_definite(4, seed=2, shift=9.0), np.ones(4)),
    (rand(4, seed=3), positive_definite(4, seed=3, shift=0.01), np.zeros(4)),
    grad=True,
)
def gauss_seidel_in_place(b, a, x, max_sweeps=15):
    n = len(b)
    for sweep in range(1, max_sweeps + 1):
        largest_change = 0.0
        for i in range(n):
            old = x[i]
            x[i] = (b[i] - a[i, :i] @ x[:i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
            largest_change = max(largest_change, abs(x[i] - old))
        if largest_change < 1e-4:
            return x, sweep
    return x, -1


END = 0
DECODER = {
    "embedding": rand(6, 4, seed=1),
    "recurrent": rand(4, 4, seed=2) * 0.7,
    "output": rand(4, 6, seed=3),
}


@case(*((rand(4, seed=k), DECODER, np.array(n)) for k, n in ((1, 9), (2, 9), (3, 2))), grad=True)
def greedy_decoding_with_early_stop(hidden, model, max_length):
    tokens = [1]
    score = 0.0
    while len(tokens) <= max_length:
        hidden = np.tanh(model["embedding"][tokens[-1]] + hidden @ model["recurrent"])
        logits = hidden @ model["output"]
        for earlier in tokens:
            logits[earlier] -= 1.5
        log_probabilities = logits - log_sum_exp(logits, axis=0)
        token = int(np.argmax(log_probabilities))
        score += log_probabilities[token]
        if token == END:
            break
        tokens.append(token)
    return np.array(tokens), score / len(tokens), hidden


def scattered_boxes(seed, spread):
    corners = rand(7, 2, seed=seed) * spread
    return np.hstack([corners, corners + 2 + np.abs(rand(7, 2, seed=seed + 10))])


@case(
    (scattered_boxes(1, spread=0.8), rand(7, seed=21)),
    (scattered_boxes(2, spread=0.1), rand(7, seed=22)),
    (scattered_boxes(3, spread=5.0), rand(7, seed=23)),
    grad=True,
)
def non_max_suppression(boxes, scores, threshold=0.3):
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    candidates = np.argsort(-scores)
    kept = []
    while candidates.size > 0:
        best, others = candidates[0], candidates[1:]
        kept.append(best)
        lower = np.maximum(boxes[best, :2], boxes[others, :2])
        upper = np.minimum(boxes[best, 2:], boxes[others, 2:])
        shared = np.clip(upper - lower, 0, None).prod(axis=1)
        overlap = shared / (areas[best] + areas[others] - shared)
        candidates = others[overlap <= threshold]
    kept = np.array(kept)
    return boxes[kept], scores[kept], kept
