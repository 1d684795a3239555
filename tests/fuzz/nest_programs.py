"""Loop nests whose reads and writes are shifted, strided and overlapping, so that only some have independent trips."""

from tests.fuzz.grammar import Grammar, indent, module, rules

SIZE = 40
# A loop takes at most 18 trips, and its variable stays between 1 and 18, so that most indices are in range.
CORE = rules(
    loop="range | range | range | prange",
    bounds="1, 19 | 1, 19 | 2, 18 | 18, 0, -1 | 1, 19, 2 | 1, n | n | 2, n - 1",
    inner_bounds="$bounds | $bounds | i | 1, i + 1 | i, 19 | i + 1, n",
    own="i | i | i | i | i + 1 | i - 1 | 2 * i | 2 * i + 1 | 38 - i | i + 19 | i + n | i // 2 | -i",
    index="$own | $own | $own | $own | 0 | 39 | order[i] | bins[i] | i * i % 7 | 3 * i",
    inner="j | j | j | j | j + 1 | j - 1 | 2 * j | j + 19 | i + j | 20 + i - j | order[j]",
    span="1:19 | 2:20 | 0:18 | 0:36:2 | 1:37:2 | 18:0:-1 | 20:38 | i:i + 18",
    vector="a | a | b | x | x | w",
    written="a | a | a | b",
    matrix="m | m | g",
    element="$vector[$index] | $vector[i] | x[i] | $matrix[$own, $index] | $matrix[i, 3] | 0.1 * i | s",
    inner_element="$vector[$inner] | $matrix[i, j] | $matrix[$own, $inner] | $matrix[$inner, $own] | g[j, i] | x[j]",
    unary="math.sin | np.tanh | math.cos | np.sin | abs | math.erf",
    number="""
        $element | $element * 0.5 - $element | $unary($element) | $unary($element) * x[i] | math.sqrt($element + 0.99)
        $row.sum() * 0.1 | $row @ g[1:19, 2] * 0.1 | max($element, 0.2) | (x[i] if $element > 0 else 0.25)
        math.log(2 + $unary($element)) | $matrix[:i, $own] @ w[:i] * 0.1
    """,
    inner_number="""
        $inner_element | $inner_element * 0.5 - $element | $unary($inner_element) * x[i] | math.sqrt(g[i, j] + 0.999)
        $unary($inner_element - $inner_element) | $matrix[$span, $inner] @ w[1:19] * 0.1 | g[i, :i] @ m[:i, j] * 0.1
    """,
    row="$vector[$span] | $matrix[$own, $span] | $matrix[$span, $own] | g[i, $span]",
    rare="0.9 | 0.97 | 2",
    leave="raise ValueError(i) | raise ValueError(i) | break | continue",
    assign="= | = | += | -=",
    test="$element > 0.1 | i > 7 | i % 3 | x[i] < 0 | bins[i] == 2",
    simple="""
        $written[$index] $assign $number | $written[$own] $assign $number | m[$own, $index] $assign $number
        m[$own, $span] $assign 0.5 * $row | m[$span, $own] $assign np.tanh($row) * x[i]
        $written[$span] $assign 0.5 * $row
        total += $number | whole += $number | count += int(bins[i]) | best = max(best, $number) | last = $number
        wave += $number * 1j + x[i]
        b[bins[i]] += $number | a[order[i]] = $number | b[1:19] += 0.1 * $row | b[$own] = a[$own] = $number
        if (candidate := $number) < least:
            least, place = candidate, i
        if (candidate := $number) < least:
            least, place = candidate if i % 2 else least, i
        wins = x[i] < least; least = x[i] if wins else least; place = (i if wins else place) if i % 3 else place
    """,
    inner_simple="""
        m[i, j] $assign $inner_number | m[$own, $inner] $assign $inner_number | m[$inner, $own] $assign $inner_number
        $written[$inner] $assign $inner_number | $written[i] += 0.1 * $inner_number | total += $inner_number
        whole += $inner_number | m[i, j] = m[j, i] = $inner_number | m[$span, j] $assign 0.25 * $row
        m[order[i], j] = $inner_number | count += 1 | wave += 1j * $inner_number | best = max(best, $inner_number)
        if $inner_element > 0:
            m[i, $inner] $assign $inner_number
        for k in range(9):
            m[i, j] += 0.1 * g[i, k] * $matrix[k, $inner]
    """,
)
STATEMENTS = """
    $simple
    $simple
    $simple
    if $test:
        $simple
    if $test:
        $simple
    else:
        $simple
    for j in $loop($inner_bounds):
        $inner_simple
    for j in $loop($inner_bounds):
        $inner_simple
    for j in $loop($inner_bounds):
        $inner_simple
        $inner_simple
    if x[i] > $rare:
        $leave
    a[1:-1] = 0.5 * (a[:-2] + $vector[2:])
    m[1:, :-1] -= 0.25 * ($matrix[1:, 1:] - $matrix[1:, :-1]) * m[3, 1:]
    b[$vector > 0.2] *= 0.5
    picked = $vector > 0; b[picked] = x[picked] * a[picked]; total += w[picked].sum()
"""
CALLS = f"""
def calls():
    rng = np.random.default_rng({{seed}})
    for n in ({{count}}, {{count}}):
        x, a, b, w, m, g = (rng.uniform(-1, 1, [{SIZE}] * rank) for rank in (1, 1, 1, 1, 2, 2))
        yield x, {{arrays}}, w, m, g, rng.permutation({SIZE}), rng.integers(0, 5, {SIZE}), {{n}}
"""


def _statement(grammar):
    lines = []
    for line in grammar.random.choice(rules(any=STATEMENTS)["any"]).split("\n"):
        margin = " " * (len(line) - len(line.lstrip()))
        lines.append(grammar.expand(line).replace("\n", "\n" + margin))
    return "\n".join(lines)


def source(seed, has_gradient):
    grammar = Grammar(f"nest {seed}", CORE)
    choose, nests = grammar.random.choice, []
    for _ in range(choose([1, 1, 2])):
        body = "\n".join(_statement(grammar) for _ in range(choose([1, 1, 1, 2, 2, 3])))
        nests.append(grammar.expand("for i in $loop($bounds):\n") + indent(body))
        nests[-1] = "for _ in range(n // 8):\n" + indent(nests[-1]) if grammar.random.random() < 0.15 else nests[-1]
        if grammar.random.random() < 0.15:
            nests[-1] = f"try:\n{indent(nests[-1])}\nexcept (ValueError, IndexError):\n    count = -1"
    start = choose(["", "a, b, m = a.copy(), b.copy(), m.copy()", "a, m = a * x, m + x", "b = np.zeros(40)"])
    start += "\nwave = 0j\ntotal, whole, count, best, last, least, place, s = 0.0, 0, 0, -9.0, x[0], 9.0, -1, x[1]"
    loss = "wave.imag + total + whole + best + last + least + (a * w).sum() + np.sin(b).sum() + (m * g).sum()"
    results = "(wave, total, whole, count, best, last, least, place, a, b, m)"
    ending = f"return {loss}, (count, place)" if has_gradient else f"return {results}"
    function = "def f(x, a, b, w, m, g, order, bins, n):\n" + indent("\n".join([start, *nests, ending]).strip())
    arrays = choose(["a, b"] * 7 + ["a, a", "a, a[::-1]", "m[3], b"])
    calls = CALLS.format(seed=seed, count=choose([19, 17, 9]), arrays=arrays, n=choose(["n", "n", "np.int64(n)"]))
    return "from to_static import prange\n" + module(function, calls.strip())
