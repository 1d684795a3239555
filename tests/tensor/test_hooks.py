"""A hook sees the whole gradient of its Tensor. The values are worked out by hand."""

import pytest

import to_static as ts


def both_modes(function):
    return pytest.mark.parametrize("run", [function, ts.to_static(function)], ids=["eager", "static"])


def leaf():
    return ts.to_tensor([1.0, 2.0], stop_gradient=False)


def registered_after_use(x):
    y = x + 4
    z = (y + x) ** 2
    y.register_hook(lambda grad: grad * 2)
    y.register_hook(lambda grad: grad + 1)
    x.register_hook(lambda grad: grad.clip(max=40.0))
    return z.sum()


@both_modes(registered_after_use)
def test_hooks_run_in_order_on_every_use(run):
    run(x := leaf()).backward()
    assert x.grad.tolist() == [12 * 2 + 1 + 12, 40]


def removed_again(x):
    y = x * 3
    y.register_hook(lambda grad: grad * 5).remove()
    return y.sum()


@both_modes(removed_again)
def test_a_removed_hook_does_nothing(run):
    run(x := leaf()).backward()
    assert x.grad.tolist() == [3, 3]


def backward_inside(x):
    y = x * x
    handle = y.register_hook(lambda grad: -grad)
    y.sum().backward()
    handle.remove()


@both_modes(backward_inside)
def test_the_hooks_of_a_leaf_outlast_its_updates(run):
    x, seen = leaf(), []
    handle = x.register_hook(lambda grad: seen.append(grad.tolist()) or grad / 2)
    optimizer = ts.optimizer.SGD(1.0, [x])
    for turn in range(3):
        run(x)
        optimizer.step()
        optimizer.clear_grad()
        assert turn != 1 or handle.remove()
    assert (seen, x.tolist()) == ([[-2, -4], [-4, -8]], [12, 24])


def test_what_cannot_be_done_is_said():
    def on_some_paths(x):
        if x.sum() > 0:
            x.register_hook(lambda grad: grad * 2)
        return x

    with pytest.raises(RuntimeError, match="stop_gradient"):
        ts.ones([1]).register_hook(print)
    with pytest.raises(ts.ConversionError, match=r"test_hooks.py:\d+: this hook is registered in a branch"):
        ts.to_static(on_some_paths)(leaf())
    (x := leaf()).register_hook(lambda grad: grad.sum())
    with pytest.raises(ValueError, match="shape of the gradient"):
        x.sum().backward()
