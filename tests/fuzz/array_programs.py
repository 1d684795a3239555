"""Programs about arithmetic: every dtype, each small linear-algebra kernel at each size, and gradients at kinks."""

import numpy as np

from tests.fuzz.grammar import Grammar, indent, literal, module, options, rules

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split()
# Only the outermost operation may round, so that no later one magnifies the difference.
TYPED = rules(
    array="u | w | u | w | u[::-1] | u[0]",
    operand="$array | $array | $array | k | 2 | -3 | 0.5 | True | 300 | 1j | np.float32(1.5) | np.int8(3)",
    operator="+ | - | * | // | % | & | ^ | < | == | >= | != | >> | <<",
    binary="maximum | minimum | fmax | fmod | gcd | copysign | logical_xor | bitwise_or | heaviside | subtract",
    unary="negative | sign | square | floor | rint | invert | isnan | signbit | conj | real | imag | logical_not",
    wide="'bool' | 'float32' | 'float64' | 'complex128'",
    exact="""
        ($array $operator $operand) | ($operand $operator $array) | np.$binary($array, $operand) | np.$unary($array)
        np.where(u > w, $operand, $array) | $array.astype($wide) | np.clip($array, 1, 3) | np.concatenate([u, w])
        np.sort(u) | np.diff(u) | u[w > 1] | np.stack([u, w]) | np.array([u[0], k]) | np.maximum.accumulate(u)
    """,
    reduction="max | min | argmax | argmin | any | all | count_nonzero | unique | nonzero | ptp",
    rounding="sqrt | exp | tanh | sin | log1p | abs | sum | mean | cumsum | var | prod",
    value="""
        $exact | $exact | $exact | np.$reduction($exact) | np.$unary($exact) | np.$rounding($array)
        $array / $operand | $array ** 2 | u @ w | np.hypot(u, w) | u[0].item() | int(u[0]) | float(w[-1]) | u.tolist()
    """,
    update="+= | -= | *= | //= | ^= | %=",
    body="""
        r = $value
        r = $value, $value
        r = $value if n > 1 else $value
        r = u; u $update $operand
        r = u; u[n % 2] = $storable
        r = np.add($array, $operand, out=w)
        for r in [0] * 1:
            for i in range(n):
                r = r + $array
        for r in u:
            if r == w[0]:
                break
        else:
            r = k
    """,
    storable="k | 2 | 300 | -3 | 0.5 | True | u[-1] | w[0] > 1",
)


def _typed_values(rng, dtype, size, is_extreme):
    kind = np.dtype(dtype).kind
    values = rng.integers(0 if kind in "bu" else -6, 2 if kind == "b" else 7, size).astype(dtype)
    if kind in "fc":
        values = (values / 2 + (1j * rng.integers(1, 4, size) if kind == "c" else 0)).astype(dtype)
    if is_extreme and size and kind in "iuf":
        edges = [np.nan, np.inf, -np.inf, -0.0] if kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        values[rng.integers(size)] = edges[rng.integers(len(edges))]
    return values


def _program(parameters, body, calls):
    return module(
        f"def f({parameters}):\n{indent(body)}",
        "def calls():\n" + indent("\n".join(f"yield ({', '.join(call)},)" for call in calls)),
    )


def typed(seed):
    grammar, rng = Grammar(seed, TYPED), np.random.default_rng(seed)
    dtypes, size, calls = rng.choice(DTYPES, 2), rng.integers(1, 10), []
    number = grammar.random.choice(["2", "-1", "1.5", "True", "np.uint8(3)", "np.float16(0.5)"])
    for call in range(3):
        if call == 2 and rng.random() < 0.5:
            size = grammar.random.choice([0, 1, 2, 7, 17, 33])
        elif call == 2:
            dtypes[0], number = rng.choice(DTYPES), grammar.random.choice([number, "3", "2.5"])
        arrays = [literal(_typed_values(rng, dtype, size, call == 1)) for dtype in dtypes]
        calls.append([*arrays, number, f"np.int64({rng.integers(4)})"])
    return _program("u, w, k, n", grammar.expand("$body\nreturn r"), calls)


LIBRARY = rules(
    z="g | g | g.T | g[::-1] | g[:, :n] | u",
    axis="0 | -1 | None",
    along="0 | -1",
    reduction="""
        sum | prod | max | min | mean | var | std | any | all | argmax | argmin | ptp | median | nansum | nanmax
        nanmin | nanmean | nanprod | nanvar | count_nonzero | average | linalg.norm
    """,
    scan="cumsum | cumprod | nancumsum | sort | flip",
    whole="""
        ravel | unique | nonzero | argwhere | flatnonzero | tril | triu | diag | squeeze | round | nan_to_num | fix
        atleast_3d | ediff1d | zeros_like | isposinf | angle | sinc | diagflat | real_if_close | gradient
    """,
    pair="""
        outer | kron | convolve | correlate | union1d | intersect1d | setdiff1d | isin | append | dot | inner | vdot
        array_equal | isclose | polyval | meshgrid | extract | trapezoid | divmod | tensordot
    """,
    mode="'constant' | 'edge' | 'wrap' | 'reflect' | 'symmetric'",
    value="""
        np.$reduction($z, axis=$axis) | np.$reduction($z, axis=$axis, keepdims=True) | np.$reduction($z, axis=$axis)
        np.$scan($z, axis=$axis) | np.$whole($z) | np.$whole($z) | np.$pair(u, u[:n]) | np.$pair(u, g[0])
        np.roll($z, n, $axis) | np.repeat($z, n, $axis) | np.tile($z, n) | np.take($z, [0, n], $axis)
        np.delete($z, n, $axis) | np.insert($z, n, 1, $axis) | np.diff($z, axis=$along) | np.pad($z, n, $mode)
        np.concatenate([$z, $z], $axis) | np.stack([$z, $z], $along) | np.array_split($z, 2, $along) | np.rot90(g)
        $z.reshape(n, -1) | np.trace(g, 1) | np.diagonal(g, -1) | np.percentile($z, 30, $axis) | g @ u | g * u
        np.argsort($z, $axis, kind='stable') | np.searchsorted(np.sort(u), $z) | np.bincount(u[u < 9]) | g[n], g[:, -n]
        np.einsum('ij,j->i', g, u) | np.compress(u > 0, g, 1) | np.broadcast_to(u, (n, len(u))) | g[g > 0] | g[:, u > 0]
        np.linspace(u, 2, n) | np.vander(u, n) | np.select([g > 1, g < 0], [g, u]) | np.interp(u, [0, 2], [n, 1])
        np.unique($z, return_counts=True) | np.take_along_axis(g, np.argmax(g, 1, keepdims=True), 1) | np.cross(u, u)
        np.lib.stride_tricks.sliding_window_view(u, n) | np.digitize($z, [0, 1]) | np.fft.fft($z) | np.fft.rfft($z)
        scipy.special.softmax($z, $axis) | scipy.special.logsumexp($z, $axis) | np.eye(n, len(u), 1) * u
    """,
)


def library(seed):
    """One function of NumPy, along any axis, at sizes that include 0 and 1."""
    grammar, rng, calls = Grammar(seed, LIBRARY), np.random.default_rng(seed), []
    dtype = rng.choice(["float64"] * 6 + DTYPES)
    for _ in range(4):
        rows, columns = rng.choice([0, 1, 2, 3, 3, 5], 2)
        is_extreme = dtype == "float64" and rng.random() < 0.2
        g = _typed_values(rng, dtype, rows * columns, is_extreme).reshape(rows, columns)
        calls.append([literal(g), literal(_typed_values(rng, dtype, columns, False)), f"np.int64({rng.integers(4)})"])
    return _program("g, u, n", grammar.expand("return $value"), calls)


# `a` is square and well conditioned, `b` is n by m, `c` is m by k, and `v` has n elements.
KERNELS = options("""
    b @ c | a @ v | v @ b | b.T @ b | np.stack([b, -b]) @ c | np.einsum('ij,jk->ki', b, c) | np.outer(v, v) @ b
    np.linalg.solve(a, b) | np.linalg.solve(a, v) | np.linalg.solve(a.T, b).T | np.linalg.solve(np.stack([a, a.T]), b)
    np.linalg.inv(a) | np.linalg.det(a) | np.linalg.slogdet(a)[1] | np.linalg.cholesky(a @ a.T)
    np.linalg.cholesky(np.stack([a @ a.T, a.T @ a]), upper=True) | np.linalg.matrix_power(a, 3)
    np.linalg.eigvalsh(a + a.T) | np.linalg.svdvals(b) | np.linalg.norm(b, axis=0) + np.trace(a)
""")


def _square(rng, n):
    """Its rows are shuffled, so that elimination must pivot."""
    return rng.permutation(rng.uniform(-1, 1, (n, n)) / max(n, 1) + np.diag(rng.choice([-1.5, 1.5], n)))


def linear_algebra(index, has_gradient):
    """Consecutive indices go through every kernel at every n in 200 steps, and with every m in 2,000."""
    rng = np.random.default_rng(index)
    rest, kernel = divmod(index, len(KERNELS))
    n, m, k = (rest + kernel) % 10, (rest // 10 + 3 * rest + kernel // 2) % 10, rng.integers(10)
    dtype = "float64" if has_gradient else rng.choice(["float64"] * 4 + ["float32"] * 2 + ["complex128", "int64"])
    expression, calls = KERNELS[kernel], []
    names = [name for name in "abcv" if name in compile(expression, "", "eval").co_names]
    for call in range(3 if rng.random() < 0.25 else 2):
        if call == 2:
            n, m, k = rng.integers(10, size=3)
        shapes = {"b": (n, m), "c": (m, k), "v": (n,)}
        arrays = [_square(rng, n) if name == "a" else rng.uniform(-1, 1, shapes[name]) for name in names]
        if call == 1 and names[0] == "a" and not has_gradient and rng.random() < 0.3:
            arrays[0] *= 0
        scale = {"int64": 2, "complex128": 1 + 0.5j}.get(dtype, 1)
        calls.append([literal(np.round(array * scale, 3).astype(dtype)) for array in arrays])
    if dtype == "complex128":
        expression = expression.replace("a @ a.T", "a @ a.conj().T").replace("a.T @ a", "a.conj().T @ a")
    result = "np.sin(r + 0.5).sum(), r" if has_gradient else "r"
    return _program(", ".join(names), f"r = {expression}\nreturn {result}", calls)


# One kink to a program: the chain rule does not bound a sum of kinks that bend opposite ways.
KINKS = rules(
    z="x | x | x[::-1] | (x * 2) | (-x) | (x - 1)",
    kink="""
        np.abs($z) | np.abs($z) ** 2 | np.maximum($z, 0) | np.minimum(x, x[::-1]) | np.clip($z, 0, 1) | $z.max()
        $z.min() | np.sort($z) | np.median($z) | np.linalg.norm($z) | np.linalg.norm($z) ** 2 | np.linalg.norm($z, 1)
        np.linalg.norm($z, np.inf) | np.linalg.norm($z, 3) | np.hypot(x, x[::-1]) | np.std($z) | np.std($z) ** 2
        np.var($z) | np.prod($z) | np.cumprod($z) | $z ** 2 | $z ** 3 | $z ** 0 | $z ** 1 | $z ** n | np.sinc($z)
        np.fmax($z, 0) | np.where(x > 0, x, 0.1 * x) | max(x[0], x[-1]) | abs(x[0]) | np.ptp($z) | np.sqrt(x * x + 1)
        np.sqrt((x * x).sum()) ** 2 | np.logaddexp(x, x[::-1]) | scipy.special.logsumexp($z) | np.nanmax($z)
        scipy.special.softmax($z) | np.interp($z, [-1, 0, 1], [1, 0, 2]) | np.percentile($z, 30) | np.nanprod($z)
        np.arctan2($z, 1) | np.polyval(x, x[0]) | np.vander($z, 3).sum(1) | np.abs(x + 1j * x[::-1]) | 2.0 ** $z
        np.linalg.det(np.diag($z)) | np.linalg.det(np.outer(x, x) + np.diag(x)) | np.linalg.eigvalsh(np.diag($z))
        (np.linalg.eigvalsh(np.outer(x, x)) ** 2).sum() | (np.linalg.svdvals(np.diag($z)) ** 2).sum()
        np.linalg.norm(np.diag($z), 'nuc') | np.linalg.norm(np.diag($z), 2) | np.maximum.accumulate($z)[-1]
        np.abs($z) ** 1.5 | np.linalg.matrix_power(np.diag($z), 2).sum(0) | np.expm1($z) | np.multiply.reduce($z)
        np.abs(np.fft.fft($z)) ** 2 | np.cov(x, x[::-1])[0] | (x * x + 1) ** x | np.nanstd($z) ** 2 | np.copysign(x, 1)
    """,
    body="""
        r = $kink
        r = $kink
        r = $kink if n > 0 else x
        for r in [x.sum()]:
            for i in range(n):
                r = r * 0.5 + np.sum($kink)
    """,
)


def kinks(seed):
    grammar, rng = Grammar(seed, KINKS), np.random.default_rng(seed)
    size = rng.integers(2, 6)
    points = [rng.choice([0.0, 0.0, 1.0, -1.0, 0.5], size), np.zeros(size), np.ones(size)]
    points.append(rng.choice([0.0, 1.0, -0.5], size if rng.random() < 0.6 else rng.integers(1, 10)))
    body = "$body\nreturn np.sum(r * (1 + 0.3 * np.arange(np.size(r))) + 0.1 * r * r), r"
    return _program("x, n", grammar.expand(body), [[literal(x), f"np.int64({rng.integers(4)})"] for x in points])
