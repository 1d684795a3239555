"""NumPy's own semantics: aliasing, indexing, promotion, special values and layouts."""

import math

import numpy as np

from tests.dy2static.registry import case, rand, scenario

UP = np.array([0.6, 1.4, 2.3, -0.2, 0.9])
DOWN = np.array([-0.8, -1.7, 0.4, 1.1, -0.5])
BOTH = (UP,), (DOWN,)
GRIDS = (rand(3, 4, seed=1),), (rand(3, 4, seed=2),), (rand(3, 4, seed=3),)
NAN = np.nan


# Views and aliasing


@case(*BOTH, grad=True)
def slice_and_its_base_see_each_others_writes(x):
    y = x * 2
    middle, odd = y[1:4], y[::-1][1::2]
    if x.sum() > 0:
        middle[0] = x[0] * x[4]
    else:
        y[3] = np.sin(x[1])
    odd *= 3
    return y, middle + 0, odd + 0


@case(*GRIDS, grad=True)
def write_through_transposed_and_reshaped_views(m):
    y = m.copy()
    columns, flat = y.T, y.reshape(-1)
    if m.sum() > 0:
        columns[1] = columns[0] * columns[2]
    flat[5] += flat[0] ** 2
    return y, columns.sum(axis=1)


@case(*GRIDS, grad=True)
def row_taken_in_a_loop_is_a_view(m):
    y = m * 1.0
    for row in y:
        while np.abs(row).max() > 0.6:
            row *= 0.5
    for i in range(np.argmax(m[0])):
        column = y[:, i]
        column += y[:, i + 1]
    return y


@case(*GRIDS, grad=True)
def copies_do_not_write_back(m):
    y = m * 1.0
    element, picked, flat, gathered = y[0, 0], y[[0, 1]], y.flatten(), y.T.reshape(-1)
    if m.sum() > 0:
        y[0] = 7.0
    picked[1] = 0.0
    flat[-1] = 0.0
    gathered[2] = 0.0
    element += 1
    return y, element, picked, flat, gathered


@case((UP, np.array(2)), (DOWN, np.array(0)), (DOWN, np.array(3)), grad=True)
def augmented_assignment_mutates_but_plain_assignment_rebinds(x, n):
    a, b = x * 1.0, x * 1.0
    old_a, old_b = a, b
    for _ in range(n):
        a += np.sin(a)
        b = b + np.sin(b)
    return a, old_a, b, old_b


@case(*BOTH, grad=True)
def overlapping_slice_assignment(x):
    y = x * x
    if x.sum() > 0:
        y[1:] = y[:-1]
    else:
        y[:-2] = y[2:]
    y[1:] += y[:-1]
    y[:] = y[::-1]
    return y


@case(*GRIDS, grad=True)
def tuple_swap_of_rows_is_not_a_swap(m):
    """Rows are views, so only the fancy-index form exchanges them."""
    naive, proper, pivot = m.copy(), m.copy(), np.argmax(np.abs(m[:, 0]))
    if pivot != 0:
        naive[0], naive[pivot] = naive[pivot], naive[0]
        proper[[0, pivot]] = proper[[pivot, 0]]
    return naive, proper


@case(*BOTH, refused="may be the same object")
def branch_chooses_which_array_is_written(x):
    a, b = x * 2, x * 3
    target = a if x.sum() > 0 else b[::-1]
    target[0] = x[1] * x[2]
    return a, b


@case((UP, np.zeros((2, 5))), (DOWN, np.ones((2, 5))))
def arguments_are_mutated(x, table):
    if x.sum() > 0:
        x *= 2
        table[0] = x
    else:
        table[1, ::2] -= x[::2]
    x[0] = 5.0
    x = x - 1
    x[1] = 6.0


@case((UP, np.zeros(5)), (DOWN, np.ones(5)))
def out_keyword_writes_and_returns_its_target(x, buffer):
    result = np.multiply(x, 2, out=buffer)
    if x.sum() > 0:
        np.exp(result[:2], out=result[:2])
    np.add(buffer, x, out=buffer, where=x > 0)
    result[-1] = 0.0
    return buffer + result


@scenario()
def arguments_that_overlap_in_memory(jit):
    @jit
    def accumulate(source, target):
        for i in range(source.shape[0]):
            if source[i] > 0:
                target[i] += source[i]
        return source.sum()

    seen = []
    for x, overlap in ((UP, False), (UP, True), (DOWN, True)):
        base = x.copy()
        target = base[1:] if overlap else base[1:].copy()
        seen.append((accumulate(base[:-1], target), base, target))
    return seen


@scenario()
def returned_view_still_refers_to_the_argument(jit):
    @jit
    def tail(x):
        return x[2:], x.sum() if x[0] > 0 else x.max()

    seen = []
    for x in (UP.copy(), DOWN.copy()):
        view, summary = tail(x)
        view[0] = 50.0
        seen.append((x, summary))
    return seen


# Indexing


@case((UP, np.array([0, 0, -1, 3])), (DOWN, np.array([-5, 4, -1, 4])), grad=True)
def fancy_read_with_duplicate_and_negative_indices(x, index):
    table = np.outer(x, x + 1)
    return x[index], table[index, index[::-1]], table[index[:, None], index[:2]], table[1:3, index]


@case((UP, np.array([1, 1, -1, 4])), (DOWN, np.array([0, -5, 2, 0])), grad=True)
def fancy_write_keeps_the_last_duplicate_and_add_at_keeps_all(x, index):
    assigned, incremented, accumulated = x.copy(), x.copy(), x.copy()
    values = np.sin(x[:4])
    assigned[index] = values
    incremented[index] += values
    np.add.at(accumulated, index, values)
    return assigned, incremented, accumulated


@case(*BOTH, (-np.abs(UP),), grad=True)
def boolean_mask_read_has_a_data_dependent_size(x):
    positive = x[x > 0]
    if positive.size == 0:
        return positive, x.sum()
    return positive / positive.mean(), x[np.nonzero(x > 0)[0][-1]]


@case(*GRIDS, grad=True)
def boolean_mask_write(m):
    y = m.copy()
    y[y < -0.5] = 0.0
    large = y > 0.4
    y[large] = np.sqrt(y[large])
    y[m.sum(axis=1) > 0] *= m[0]
    return y


@case(
    (UP, np.array(1), np.array(4)),
    (UP, np.array(-2), np.array(99)),
    (DOWN, np.array(3), np.array(1)),
    (DOWN, np.array(-99), np.array(-1)),
    grad=True,
)
def slice_bounds_are_data_dependent_and_clamped(x, start, stop):
    y = x.copy()
    y[start:stop] = x[start:stop] ** 2
    return y, x[start:stop].sum(), x[stop:start:-1] * 2


@case((UP, np.array(4)), (UP, np.array(5)), (DOWN, np.array(-5)), (DOWN, np.array(-6)))
def out_of_range_read_raises_even_if_unused(x, i):
    x[i]
    return x * 2


@case((UP, np.array([0, 4])), (UP, np.array([1, 5])), (DOWN, np.array([-6, 0])))
def out_of_range_fancy_write_raises(x, index):
    y = np.zeros_like(x)
    y[index] = x[:2]
    return y


# Types and promotion


@case(*((x.astype("float32"), np.array(2.0)) for x in (UP, DOWN)))
def python_scalars_are_weak_and_numpy_scalars_are_not(x, zero_d):
    y = x * 2.5 if x.sum() > 0 else x + 1
    counts = (x > 0).astype(np.int32)
    weak = y, y.sum() / 3, y**2, np.where(x > 0, y, 0.0), counts + 1
    strong = y * np.float64(2.5), y * zero_d, y + counts, counts * 0.5, counts.sum()
    return weak, strong


@case(
    (np.array([7, -7, 7, -7, 0]), np.array([2, 2, -2, -2, 3])),
    (np.array([-1, 9, -9, 5, -6]), np.array([5, -4, 0, 0, 3])),
)
def division_and_modulo_of_negative_numbers(a, b):
    halves = a + 0.5
    return a / b, a // b, a % b, halves // 2, halves % -2, np.fmod(a, 4), a >> 1


@case(
    (np.array([250, 3, 128], dtype="uint8"), np.array(2)),
    (np.array([0, 255, 17], dtype="uint8"), np.array(5)),
)
def uint8_wraps_around(pixels, n):
    for _ in range(n):
        pixels = pixels * 3 + 200
    return pixels, pixels - 201, -pixels, pixels.sum(), pixels.astype(np.int8), pixels.mean()


@case((np.array([2.5, -2.5, 3.5, -0.7]),), (np.array([0.5, 1.5, -1.9, 7.99]),))
def casts_truncate_and_rounding_goes_to_even(x):
    stored = np.zeros(4, dtype=np.int64)
    stored[:] = x
    narrow = np.ones(4, dtype=np.float32)
    narrow += x
    return stored, narrow, x.astype(np.int32), np.round(x), np.floor(x), round(x[0]), int(x[1])


@case((np.array([1, 2, 3]),), (np.array([4, 5, 6]),))
def in_place_float_update_of_an_int_array_raises(counts):
    counts = counts * 2
    if counts.sum() > 20:
        counts += 0.5
    return counts


@case(*BOTH)
def boolean_arithmetic(x):
    a, b = x > 0, x > 1
    return a + b, a * b, a ^ b, ~a, a.sum(), a.mean(), a * 2, np.cumsum(a), a.any() & ~b.all()


# Special values, shapes and layouts


@case(
    (np.array([1.0, NAN, 3.0, NAN]),),
    (np.array([NAN, -np.inf, np.inf, 0.0]),),
    (np.array([2.0, 5.0, 5.0, 2.0]),),
)
def nan_and_ties_in_max_argmax_where_and_sort(x):
    reductions = x.max(), x.min(), x.argmax(), x.argmin(), np.nanmax(x)
    elementwise = np.maximum(x, 2), np.minimum(2, x), np.where(x > 1, x, -1), np.clip(x, 0, 2)
    ordered = np.sort(x), np.argsort(x, kind="stable")
    return reductions, elementwise, ordered, max(x[0], x[1]), min(x[1], x[0])


@case((np.zeros((0, 3)), UP), (np.zeros((0, 3)), DOWN))
def empty_arrays(empty, x):
    for row in empty:
        x = x + row.sum()
    if x.sum() > 0:
        x = x + empty.prod()
    joined = np.concatenate([empty.ravel(), x])
    return joined, empty.sum(axis=0), empty.mean(), empty.T @ empty, empty * 2, (empty > 0).all()


@case(*BOTH, (-np.abs(UP),))
def max_of_an_empty_selection_raises(x):
    return x[x > 0].max()


@scenario()
def fortran_strided_broadcast_and_read_only_inputs(jit):
    @jit
    def summarise(m):
        if m[0, 1] > m[1, 0]:
            m = m + m[::-1]
        return m.reshape(-1) * 2, m.sum(axis=0), m @ m.T, np.cumsum(m)

    frozen = rand(3, 4, seed=5)
    frozen.flags.writeable = False
    layouts = [
        rand(3, 4, seed=1),
        np.asfortranarray(rand(3, 4, seed=2)),
        rand(6, 12, seed=3)[::2, 1::3],
        rand(3, 4, seed=4)[::-1, ::-1],
        np.broadcast_to(rand(4), (3, 4)),
        frozen,
    ]
    return [summarise(m) for m in layouts]


@scenario()
def write_to_a_strided_argument_reaches_its_base(jit):
    @jit
    def rectify(v):
        for i in range(v.shape[0]):
            if v[i] < 0:
                v[i] = i

    base = rand(4, 4, seed=2)
    seen = []
    for view in (base[:, 1], base[2, ::-1], base.reshape(-1)[::5], base[0]):
        rectify(view)
        seen.append(base.copy())
    return seen


@case((np.array(1.7),), (np.array(-0.4),), grad=True)
def zero_d_array_is_mutable_and_a_scalar_is_not(x):
    box, scalar = x.copy(), x * 1.0
    same_box, same_scalar = box, scalar
    if x > 0:
        box += x * x
        scalar += x * x
    return same_box, same_scalar, scalar, x[None] * box[()], x.ndim


@case(*BOTH)
def math_module_on_array_scalars(x):
    radius = math.hypot(x[0], x[1])
    if math.sin(x[0]) > 0 and not math.isnan(x[2]):
        radius = math.sqrt(radius) + math.exp(x[2])
    return x * radius / math.pi, math.floor(x[1]), math.ceil(x[3]), math.atan2(x[0], x[4])


@case(*BOTH)
def math_raises_where_numpy_gives_nan(x):
    return np.sqrt(x) + math.sqrt(x[0])


@case(
    (np.array([1.5, 0.0, -2.0, 0.5]),),
    (np.array([0.0, 3.0, 0.0, 2.0]),),
    (np.array([0.5, -1.0, 2.0, 3.0]),),
    grad=True,
)
def cumprod_and_prod_with_zeros(x):
    return np.cumprod(x), x.prod(), np.cumsum(x[::-1])


@case(*GRIDS, grad=True)
def einsum_and_broadcasting(m):
    gram = np.einsum("ik,jk->ij", m, m)
    if np.einsum("ii", gram) > 10:
        gram = gram / np.einsum("ii->i", gram)[:, None]
    outer = m[:, None, :] * m.mean(axis=1, keepdims=True)
    return np.einsum("ij,jk,kl->li", gram, m, m.T), np.einsum("...k,k", outer, m[0])


@case(*((rand(3, 3, seed=k), rand(3, seed=k + 10)) for k in (1, 2, 3)), grad=True)
def linalg_solve_and_norm(a, b):
    a = a + 4 * np.eye(3)
    x = np.linalg.solve(a, b)
    if np.linalg.norm(x) > 0.45:
        x = x / np.linalg.norm(x, ord=1)
    return x, np.linalg.norm(a), np.linalg.norm(np.linalg.solve(a, a.T), axis=0)


@case(*((rand(size, seed=size),) for size in (4, 1, 7, 2, 12)), grad=True)
def one_function_called_with_five_sizes(x):
    n = len(x)
    y = x - x.sum() / (n + 1) + np.arange(n)
    if n > 2 and x[2] < 0:
        y = y[: n // 2]
    while np.abs(y).max() > 1:
        y = y * 0.5
    return y


@case((rand(4, 3), np.int64(1)), (rand(4, 3), np.int64(3)), grad=True)
def view_chosen_by_a_branch_or_a_loop_is_still_a_view(table, k):
    if k > 2:
        row = table[k, :2]
    else:
        row = table[k + 1, 1:]
    for i in range(k):
        row *= 2
        row = table[i, 1:]
    row += table[0, 0]
    return table * row[0]
