"""A Tensor and its views share their memory. NumPy's views, and Paddle where installed, give the values."""

import weakref

import numpy as np
import pytest

import to_static as ts

DATA = np.arange(24, dtype="float32").reshape(2, 3, 4) - 5
# Each is the Tensor's spelling and the array's.
VIEWS = {
    "row": (lambda x: x[1],) * 2,
    "element": (lambda x: x[1, 2, 3], lambda x: x[1, 2, 3, ...]),
    "strided": (lambda x: x[:, ::2, None, 1:],) * 2,
    "chained": (lambda x: x[1][1:][..., 0],) * 2,
    "reshape": (lambda x: x.reshape([4, 6])[1],) * 2,
    "reshaped row": (lambda x: x[1].reshape([-1]),) * 2,
    "flatten": (lambda x: x.flatten(1)[:, 5], lambda x: x.reshape(2, 12)[:, 5]),
    "unsqueeze": (lambda x: x[:, 1].unsqueeze(0).squeeze(0), lambda x: x[:, 1]),
    "transpose": (lambda x: x.transpose([2, 0, 1])[1:3],) * 2,
    "T": (lambda x: x[0].T[1],) * 2,
    "diagonal": (lambda x: x[1].diagonal(), lambda x: x[1].reshape(-1)[::5]),
    "unbind": (lambda x: x.unbind(1)[2], lambda x: x[:, 2]),
    "detach": (lambda x: x.detach()[0].data, lambda x: x[0]),
    "column as a matrix": (lambda x: x[0][:, 1].reshape([-1, 1]),) * 2,
    "narrow": (lambda x: x.narrow(2, 1, 2).permute(1, 2, 0), lambda x: x[..., 1:3].transpose(1, 2, 0)),
    "copy by list": (lambda x: x[[1]],) * 2,
    "copy by reshape": (lambda x: x[:, :, 1:].reshape([-1]),) * 2,
    "copy of transpose": (lambda x: x[0].T.reshape([-1]),) * 2,
}
WRITES = {
    "zero_": (lambda v: v.zero_(), lambda v: v.fill(0)),
    "add_": (lambda v: v.add_(v * 2), lambda v: np.add(v, v * 2, out=v)),
    "item": (lambda v: v.__setitem__((-1,) * v.ndim, 99.0),) * 2,
    "set_value": (lambda v: v.set_value(v * 0 + 7), lambda v: v.fill(7)),
}


def written(x, view, write):
    write(part := view(x))
    return x * 1, part * 1


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("view", VIEWS)
def test_writes_reach_the_source(view, write):
    want = written(DATA.copy(), VIEWS[view][1], WRITES[write][1])
    for function in (written, ts.to_static(written, backend="interpreter")):
        x = ts.to_tensor(DATA)
        for got, expected in zip([x, *function(x, VIEWS[view][0], WRITES[write][0])], [want[0], *want], strict=True):
            np.testing.assert_array_equal(got.numpy(), expected)


def seen_after(x, view, other):
    part = view(x)
    x[1, 1:] = 50.0
    first = part * 1
    other(x)[...] = -7.0
    return first, part * 1


@pytest.mark.parametrize("other", ["T", "strided", "detach"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_sees_later_writes(view, other):
    want = seen_after(DATA.copy(), VIEWS[view][1], VIEWS[other][1])
    for function in (seen_after, ts.to_static(seen_after, backend="interpreter")):
        np.testing.assert_array_equal(function(ts.to_tensor(DATA), VIEWS[view][0], VIEWS[other][0]), want)


def test_views_outlive_their_root():
    first, second = (lambda x: (x[:2], x[1:].detach()))(ts.zeros([3]))
    first.fill_(4)
    second[1] = 9
    assert (first.tolist(), second.tolist()) == ([4, 4], [4, 9])


def test_a_detached_tensor_keeps_no_graph_alive():
    y = ts.ones([2], requires_grad=True).exp()
    kept, gone = y.detach(), weakref.ref(y)
    del y
    assert gone() is None and kept.stop_gradient


def test_a_long_chain_of_views():
    x = rest = ts.zeros([1500])
    while len(rest) > 1:
        rest = rest[1:].detach()
    rest[0] = 1
    x.scale_(3.0)
    assert rest.tolist() == [3] and x.sum() == 3


def test_a_detached_parameter_follows_its_optimizer(backend):
    weight = ts.ones([2], requires_grad=True)
    optimizer, seen = ts.optimizer.SGD(0.5, [weight]), weight.detach()

    def step():
        before = seen.sum()
        weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        return before, seen.sum()

    assert [[float(x) for x in run()] for run in (step, *[ts.to_static(step)] * 2)] == [[2, 1], [1, 0], [0, -1]]
    assert seen.tolist() == [-0.5, -0.5]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.paddle
def test_paddle_shares_the_same_views(view):
    paddle = pytest.importorskip("paddle")
    got, want = (written(p.to_tensor(DATA), VIEWS[view][0], WRITES["zero_"][0])[0].numpy() for p in (ts, paddle))
    np.testing.assert_array_equal(got, want)


def both_modes(function):
    return pytest.mark.parametrize("run", [function, ts.to_static(function)], ids=["eager", "static"])


def clip_rows(x, count):
    flat = x.reshape([6, 4])
    for i in range(count):
        row = flat[i]
        if row.sum() > 10:
            row[0] = -1.0
            flat[i][1] += 100
    return flat + 0


@both_modes(clip_rows)
def test_views_in_run_time_control_flow(run):
    x, want = ts.to_tensor(DATA), DATA.copy()
    np.testing.assert_array_equal(run(x, ts.to_tensor(5)).numpy(), clip_rows(want, 5))
    np.testing.assert_array_equal(x.numpy(), want)


def loss_after_a_write(x):
    h = ts.tanh(x)
    h[0][1:].multiply_(x[1, 1:])
    return (h * h).sum()


@both_modes(loss_after_a_write)
def test_gradients_follow_the_write(run):
    x = ts.to_tensor(data := DATA[0] / 5, stop_gradient=False)
    run(x).backward()
    h, want = np.tanh(data), 2 * np.tanh(data) * (1 - np.tanh(data) ** 2)
    want[0, 1:] *= data[1, 1:] ** 2
    want[1, 1:] += 2 * h[0, 1:] ** 2 * data[1, 1:]
    np.testing.assert_allclose(x.grad.numpy(), want, rtol=1e-5, atol=1e-6)


def unrecorded_write(x):
    h = x * 3
    h.detach()[0] = 2.0
    return (h * h).sum()


@both_modes(unrecorded_write)
def test_a_write_through_detach_leaves_the_graph(run):
    x = ts.to_tensor([1.0, 2.0], stop_gradient=False)
    run(x).backward()
    assert x.grad.tolist() == [12, 36]


def test_parameters_are_initialized_through_views():
    layer = ts.nn.Linear(3, 2, ts.nn.initializer.Constant(1.0))
    layer.weight[0].zero_()
    ts.nn.initializer.Constant(5.0)(layer.weight[1:2])
    layer.bias.data -= 2
    layer.weight.data[2, 1] = 3
    assert (layer.weight.tolist(), layer.bias.tolist()) == ([[0, 0], [5, 5], [1, 3]], [-2, -2])
    layer(ts.ones([1, 3])).sum().backward()
    assert layer.weight.is_leaf and layer.weight.grad.tolist() == [[1, 1]] * 3


def test_views_as_arguments():
    @ts.to_static
    def bump(a, b):
        a[0] += 1
        b.scale_(2.0)
        return a.sum()

    x = ts.ones([3, 2])
    bump(x[0], x[2])
    assert x.tolist() == [[2, 1], [1, 1], [2, 2]]
    early, want = x[1], x.numpy()
    x[1, 1] = want[1, 1] = 9
    for pick in (lambda x: (x[0], x[0]), lambda x: (x, x.T[1]), lambda x: (x[1:, 0], x), lambda x: (x[2], x[0])):
        a, b = pick(want)
        a[0] += 1
        b *= 2
        assert bump(*pick(x)).item() == a.sum()
        assert x.tolist() == want.tolist() and early.tolist() == want[1].tolist()


def test_results_share_what_they_shared_inside(backend):
    @ts.to_static
    def parts(x, k):
        h = x + 1
        return x[k], x.T, h[0], h[:, 0]

    x = ts.zeros([2, 2])
    row, turned, across, down = parts(x, ts.to_tensor(1))
    row[0], across[0] = 5, 7
    assert (x.tolist(), turned.tolist(), down.tolist()) == ([[0, 0], [5, 0]], [[0, 5], [0, 0]], [7, 1])


def chosen_row(x):
    row = x[0] if x[0, 0] > 0 else x[1]
    x[1] = x[1] + 10
    return row * 1


def carried_row(x):
    last, total, k = x[0], x[0] * 0, 0
    while total.sum() < 40:
        x[k % 2] = x[k % 2] + 1
        total, last, k = total + last, x[k % 3], k + 1
    return total


def listed_rows(x):
    rows = []
    for k in range(40):
        rows.append(x[k % 2])
        x[0] = x[0] + 1
    return sum(rows)


@pytest.mark.parametrize("function", [chosen_row, carried_row, listed_rows])
def test_a_view_that_leaves_a_join_sees_later_writes(function, backend):
    static = ts.to_static(function)
    for data in (DATA[0], abs(DATA[0])):
        np.testing.assert_array_equal(static(ts.to_tensor(data)).numpy(), function(data.copy()))


def leaf_written_through_a_view(x):
    before = (x * x).sum()
    x[:1].scale_(3.0)
    loss = before + (x * x).sum()
    return ts.grad(loss, x)[0], x.is_leaf


@both_modes(leaf_written_through_a_view)
def test_a_leaf_that_is_written_through_a_view_stays_that_leaf(run):
    slope, is_leaf = run(x := ts.to_tensor([1.0, 2.0], stop_gradient=False))
    assert (x.tolist(), slope.tolist(), is_leaf, x.is_leaf) == ([3, 2], [8, 8], True, True)


def read_after_its_source_changed(x):
    h = x * 2
    part = h[1:]
    h.multiply_(x)
    return part.sum()


@both_modes(read_after_its_source_changed)
def test_a_view_has_the_gradient_of_what_it_holds(run):
    run(x := ts.to_tensor([1.0, 3.0], stop_gradient=False)).backward()
    assert x.grad.tolist() == [0, 12]


def test_a_flag_is_no_write():
    x = ts.ones([2, 2])

    @ts.to_static
    def descend(row):
        row.stop_gradient = False
        point = x.detach()
        while point.sum() > 0.5:
            point = (point / 2).detach()
        point.stop_gradient = False
        return point * row

    assert descend(x[0]).tolist() == [[0.125] * 2] * 2


def test_a_write_that_may_reach_another_tensor_is_refused():
    def either(x):
        row = x[0] if x.sum() > 0 else x[1]
        row[0] = 1.0
        return x * 1

    def leaves_together(x):
        while x.sum() < 100:
            x = x * 2 + 1
            row = x[0]
        row[0] = 1.0
        return x

    for function in (either, lambda x: either(x + 1), lambda x: leaves_together(x + 1)):
        with pytest.raises(ts.ConversionError, match=r"test_views.py:\d+"):
            ts.to_static(function)(ts.ones([2, 2]))


def rows_of_a_table(x, count):
    table, rows = ts.zeros([5, 2]), []
    for k in range(1, count):
        table[k] = table[k - 1] * 0.5 + x
        rows.append(table[k])
    return ts.stack(rows)


def rows_that_change_later(x, count):
    table, other = x.detach().tile([5, 1]), ts.ones([5, 2])
    rows = [table[0]]
    for k in range(1, count):
        table[k - 1] += 10
        table[k] = rows[-1] + 1
        rows.append(table[k] if k % 2 else other[k])
    other[2], table[:, 0] = 7, -1
    return ts.concat(rows) + sum(row.sum() for row in rows) + x.sum()


def rows_that_take_new_gradients(x, count):
    table, rows = x.tile([5, 1]), []
    for k in range(count):
        rows += [table[k], table[k].detach()]
        table[0] = table[k] * x
    return ts.stack(rows)


def a_returned_list(x, count):
    table, rows = x.detach().tile([5, 1]), []
    for k in range(count):
        rows.append(table[k])
        table += 1
    rows.pop(0)
    return rows


@pytest.mark.parametrize(
    "function", [rows_of_a_table, rows_that_change_later, rows_that_take_new_gradients, a_returned_list]
)
def test_views_in_a_list_of_run_time_length(function, backend):
    found = []
    for run in (function, ts.to_static(function, backend=backend)):
        result = run(x := ts.to_tensor([1.0, 2.0], stop_gradient=False), ts.to_tensor(4))
        found.append([[row.tolist() for row in result]])
        if ts.is_tensor(result):
            found[-1].append(ts.grad(result.square().sum(), x)[0].tolist())
    assert found[1] == found[0]
