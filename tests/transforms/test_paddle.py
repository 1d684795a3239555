"""Paddle's functional derivatives: against closed forms, and against Paddle where it is installed."""

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import oracle

A, B = np.array([[0.3, -0.7], [1.1, 0.5]]), np.array([[1.0, 2.0], [-1.0, 0.25]])


def pair(a, b):
    return a @ b, (a * a).sum()


def total(a, b):
    return (a * a * b).sum()


def whole(found):
    return [whole(part) for part in found] if isinstance(found, tuple) else found[:]


CALLS = [
    (lambda p, a, b: p.incubate.autograd.vjp(p.sin, a), [np.sin(A), np.cos(A)]),
    (lambda p, a, b: p.incubate.autograd.jvp(p.sin, a, b), [np.sin(A), np.cos(A) * B]),
    (lambda p, a, b: p.incubate.autograd.vjp(total, [a, a])[1], [2 * A * A, A * A]),
    (lambda p, a, b: p.incubate.autograd.vjp(pair, (a, b), (b, a[0, 0]))[1], [B @ B.T + 0.6 * A, A.T @ B]),
    (lambda p, a, b: p.incubate.autograd.jvp(pair, (a, b), (b, a))[1], [B @ B + A @ A, 2 * (A * B).sum()]),
    (lambda p, a, b: p.incubate.autograd.jvp(lambda a, b: a * 2, (a, b))[1], [np.full((2, 2), 2.0)]),
    (lambda p, a, b: p.incubate.autograd.vjp(lambda a, b: a * 2, (a, b))[1], [np.full((2, 2), 2.0), 0 * B]),
    (lambda p, a, b: p.grad(p.incubate.autograd.jvp(lambda a: a * a * a, a)[1].sum(), a), [6 * A]),
    (lambda p, a, b: whole(p.autograd.jacobian((x := a[0]) * x, x)), [np.diag(2 * A[0])]),
    (lambda p, a, b: whole(p.autograd.jacobian(((x := a[0]) * x).sum(), x)), [2 * A[0]]),
    (lambda p, a, b: whole(p.autograd.jacobian((x := a[0, 0]) * b[0], x)), [B[0]]),
    (lambda p, a, b: whole(p.autograd.jacobian((a * b).sum(1), a, 0)), [B[:, None]]),
    (lambda p, a, b: whole(p.autograd.hessian((x := a[0]) ** 3, x, 0)), [6 * A[0]]),
    (lambda p, a, b: whole(p.autograd.jacobian(a * b, (a, b), 0)), [x[:, None] * np.eye(2) for x in (B, A)]),
    (lambda p, a, b: whole(p.autograd.hessian(((x := a[0]) ** 3).sum(), x)), [np.diag(6 * A[0])]),
    (lambda p, a, b: whole(p.autograd.hessian((a**3).sum(1), a, 0)), [6 * A[:, None] * np.eye(2)]),
    (
        lambda p, a, b: whole(p.autograd.hessian(total(x := a[0], y := b[0]) ** 1 + (y**3).sum(), (x, y))),
        [np.diag(x) for x in (2 * B[0], 2 * A[0], 2 * A[0], 6 * B[0])],
    ),
]


def arrays(call, package):
    found = call(*(package.to_tensor(x, stop_gradient=False) for x in (A, B)))
    return [leaf.numpy() for leaf in oracle.leaves(found)]


def assert_same(got, want):
    for own, wanted in zip(got, want, strict=True):
        np.testing.assert_allclose(own, wanted, atol=1e-12, strict=True)


@pytest.mark.parametrize(("call", "want"), CALLS)
def test_eagerly_and_compiled(call, want):
    for run in (lambda a, b: call(ts, a, b), ts.to_static(lambda a, b: call(ts, a, b), backend="interpreter")):
        assert_same(arrays(run, ts), want)


@pytest.mark.paddle
@pytest.mark.parametrize(("call", "want"), CALLS)
def test_paddle_gives_the_same(call, want):
    paddle = pytest.importorskip("paddle")
    assert_same(arrays(lambda a, b: call(paddle, a, b), paddle), want)
