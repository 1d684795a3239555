"""The templates of Python programs, by feature, and the declarations of the names that they use.

Every vector is as long as `x`, values stay bounded, and every loop ends. A computed float is only ever compared
with an odd threshold, so that rounding decides no branch.
"""

from tests.fuzz.grammar import rules

CORE = rules(
    number="0.5 | -0.75 | 1.25 | 0.3 | -1.1 | 2.0",
    odd="0.01237 | -0.41239 | 0.71233",
    digit="0 | 1 | 2 | 3",
    v="a | a | b",
    index="0 | -1 | 0 | -1 | $integer % len(x) | $integer % len(x) | n % len(x) | $integer",
    integer_leaf="n | n | p | $digit",
    integer="""
        ($integer + $integer) | ($integer * 3 % 5) | ($integer // 2) | ($integer - 2) | min($integer, 2) | len(x)
        ($vector > $odd).sum() | int(2 * np.tanh($scalar) + 0.01237) | np.argmax(x)
    """,
    scalar_leaf="s | s | x[0] | x[-1] | $v[$index] | $number",
    scalar="""
        ($scalar + $scalar) | ($scalar * np.sin($scalar)) | $vector.sum() | ($integer * 0.25) | float($scalar)
        ($scalar if $test else $scalar) | ($v @ x) | $v[$integer:].sum() | max($scalar, $odd)
    """,
    vector_leaf="x | $v | $v",
    vector="""
        ($vector + $vector) | ($vector * np.cos($scalar)) | np.tanh($vector) | $vector[::-1] | np.cumsum($vector)
        np.where(x > $odd, $vector, $scalar) | ($vector if $test else $vector)
    """,
    test_leaf="x[0] > $odd | x.sum() < $odd | n > 1 | n % 2 == 0 | s > $odd",
    test="$scalar > $odd | $integer % 2 == 0 | ($test and $test) | ($test or $test) | (not $test) | (0 < $integer < 3)",
    simple="""
        $v = np.tanh($vector) | s = np.sin($scalar) | s += np.cos($scalar) | p = $integer % 5 | $v[$index] = $scalar
        $v *= 0.5 | print('at', $integer) | print(f'{s + 0.0000123:.3f}')
    """,
    exit="return RESULT | raise ValueError('stop')",
    compound="""
        if $test:
            BLOCK
        if $test:
            BLOCK
        else:
            BLOCK
        for p in range(n):
            LOOP
        for p in range(2):
            LOOP
        for s in x:
            LOOP
        for p in range($integer % 4):
            LOOP
        else:
            BLOCK
        for COUNTER, s in enumerate(x[:n]):
            LOOP
        if True:
            COUNTER = 0
            while COUNTER < 3 and $test:
                COUNTER += 1
                LOOP
    """,
)

FEATURES = {
    "objects": rules(
        o="box | box | own | BOX",
        scalar_leaf="$o.total | $o.rate | $o.double | Box.rate | point.u | pair.first | slotted.value",
        scalar="$o.scaled($scalar) | Box.half($scalar) | $o($scalar) | getattr($o, 'extra', $number) | point.norm()",
        vector="($vector * $o.rate) | (point + Point($scalar, $vector)).w | $o.scaled($vector) | point.w",
        integer_leaf="$o.count",
        test="$o.flag | hasattr($o, 'extra') | isinstance($o, Child) | $o.mode == 'fast' | own is box",
        simple="""
            $o.total = np.sin($scalar) | $o.total += np.cos($scalar) | $o.count += 1 | $o.rate = np.tanh($scalar)
            $o.double = np.sin($scalar) | $o.add($scalar) | s = $o.add($scalar) | $o.flag = bool($test)
            $o.mode = 'slow' | $o.data[$integer % 3] = np.sin($scalar) | $o.data *= 0.5 | Box.made += 1
            $o.data = $o.data + np.tanh($scalar) | point.u = np.sin($scalar) | point.w[$index] = $number
            point = Point(np.sin($scalar), np.tanh($vector)) | point = dataclasses.replace(point, u=np.sin($scalar))
            pair = pair._replace(first=np.sin($scalar)) | s, p = pair | slotted.value += np.sin($scalar)
            setattr($o, 'total', np.cos($scalar)) | own = Child(np.sin($scalar)) | box.extra = $number | Box.tick()
        """,
    ),
    "closures": rules(
        scalar="bump($scalar) | peek() | counter($scalar) | SHARED($scalar) | (lambda z, k=s: z * k + s)($scalar)",
        scalar_leaf="peek() | bump($number) | SHARED(x[0])",
        vector="functools.partial(blend, w=$vector)($vector) | twice(np.sin)($vector) | shrink($vector) | late[0]()",
        simple="""
            bump($scalar) | s = s + bump($scalar) | rebind($vector) | counter($scalar) | SHARED($scalar)
            s = sum(g() for g in [lambda k=k: k * s for k in range(3)]) | a = blend(*[a], **{'w': $vector})
            s = np.sin((t := $scalar) + bump(t))
        """,
    ),
    "globals": rules(
        scalar_leaf="SCALE | TOTAL | CONFIG['rate'] | TABLE[$integer % 3] | Box.rate | BOX.total | HISTORY[-1]",
        integer_leaf="STEPS | len(HISTORY) | CONFIG['depth']",
        vector="ACTIVATION($vector) | ($vector * SCALE) | ($vector + TABLE.sum()) | defaulted($vector)",
        test="FLAG | LIMIT is None | CONFIG.get('mode') == 'fast' | 'extra' in CONFIG | (FLAG and $test)",
        simple="""
            TOTAL += np.sin($scalar) | STEPS += 1 | TABLE[$integer % 3] += np.sin($scalar) | FLAG = not FLAG
            HISTORY.append(np.sin($scalar)) | CONFIG['rate'] = np.cos($scalar) | TABLE = TABLE * 0.5 | note($scalar)
            s = s if LIMIT is None else min(s, LIMIT) | a = ACTIVATION(a) * SCALE
        """,
    ),
    "containers": rules(
        l="items | items | given",
        d="table | options",
        scalar_leaf="$l[-1] | $l[0] | $d['u'] | both[0] | sum($l)",
        scalar="""
            $l[$integer % len($l)] | $l[$integer] | $d.get('w', $scalar) | sum($d.values()) | max($l) | both[n % 2]
            sum(z * z for z in $vector if z > $odd) | sorted($l)[0] | np.array($l).sum() | nested['in'][0]
        """,
        vector="rows[-1] | np.array([z * 2 for z in $vector]) | sum(rows) | np.stack(rows).mean(axis=0)",
        integer_leaf="len($l) | len($d) | len(seen) | len(rows)",
        test="'w' in $d | $integer in seen | $integer in (1, 3) | bool($l) | any(z > $odd for z in $l)",
        simple="""
            $l.append(np.sin($scalar)) | $l.append(np.sin($scalar)) | s = $l.pop() | $l[$integer % 2] = np.cos($scalar)
            $l.extend([$number, np.sin($scalar)]) | $l.insert(0, np.sin($scalar)) | $l.reverse() | del $l[0]
            items = items[1:] + [np.sin($scalar)] | $l += [np.sin($scalar)] | $l.sort() | $l[:] = $l[::-1]
            $d['u'] += np.sin($scalar) | $d.update(u=np.sin($scalar)) | $d['v'] = np.cos($scalar)
            s = $d.setdefault('v', $number) | table = {key: z * 0.5 for key, z in $d.items()} | s = $d.pop('w', s)
            both = (both[1], np.sin($scalar)) | s, *_ = both | seen.add($digit) | seen.discard(1)
            rows.append(np.tanh($vector)) | rows[-1] = rows[0] * 0.5 | nested['in'][0] += np.sin($scalar)
        """,
        compound="""
            for s in list($l)[:3]:
                LOOP
            for s, COUNTER in zip(both, range(n)):
                LOOP
        """,
    ),
    "exceptions": rules(
        caught="""
            IndexError | ValueError | ZeroDivisionError | Failure | LookupError | Exception | Exception
            (ArithmeticError, KeyError) | np.linalg.LinAlgError | (Failure, IndexError, ValueError)
        """,
        error="Failure($scalar) | Worse($scalar) | ValueError('bad') | KeyError('k') | IndexError | StopIteration",
        risky="""
            s = x[n] | s = x[$integer + 2] | a[n + 1] = $scalar | s = 1.5 / int(n) | p = 7 // int($integer)
            s = checked($scalar) | s = outer($scalar) | s = [0.5, s][n] | s = x[x > $odd].max() | assert $test, 'no'
            s = np.linalg.cholesky(np.eye(2) * ($scalar + 0.01237))[1, 1] | s = math.sqrt(x[0] + 0.01237)
            s = np.linalg.solve(np.eye(2) * (n % 2), np.ones(2))[0] | s = {'u': s}['u' if $test else 'v']
            a = a + x[:n] | s = math.log(n) | s = items.pop() + items.pop() | a = x[[0, n]].sum() * a
            if $test: raise $error
            if $test: raise $error
        """,
        simple="$risky",
        exit="raise $error | raise $error | return RESULT | raise Failure(s) from None",
        compound="""
            try:
                RISKY
            except $caught:
                BLOCK
            try:
                RISKY
            except Failure as error:
                s = error.value
            except $caught as error:
                print(isinstance(error, LookupError))
            else:
                BLOCK
            try:
                RISKY
            finally:
                BLOCK
            try:
                RISKY
            except $caught:
                BLOCK
                raise
            try:
                RISKY
            except $caught as error:
                raise Worse(s) from error
            try:
                RISKY
            except $caught:
                BLOCK
            finally:
                print('left', p)
            with contextlib.suppress($caught):
                RISKY
            with Scope(box, $caught) as p:
                RISKY
            with managed(box):
                RISKY
            for p in range(n + 1):
                try:
                    RISKY
                except $caught:
                    continue
        """,
    ),
    "views": rules(
        w="a | b | view | alias | x | grid[0] | grid[n % 2] | m[1]",
        vector_leaf="view | alias | grid[1] | m[0] | grid.T[:, 0]",
        scalar_leaf="view[0] | grid[n % 2, -1] | alias[-1] | flat[$integer % 2]",
        simple="""
            $w[$index] = np.sin($scalar) | $w += np.sin($vector) | $w[1:] = $w[:-1] | $w[::2] *= 0.5
            $w[:] = $w[::-1] | $w[$integer:] = $number | $w[x > $odd] = np.sin($scalar) | $w[[0, 0, -1]] += 0.25
            np.add($w, $w[::-1], out=$w) | np.tanh($vector, out=$w) | $w.fill($number) | $w[1:] += $w[:-1]
            view = $v[::-1] | alias = $v | a, b = b, a | $v = $v.copy() | alias = np.asarray($v) | view = grid[n % 2]
            grid.T[$index] *= 0.5 | flat[$integer % 2] = np.sin($scalar) | m[:, $index] = $number | grid += $w
            halve($w) | np.copyto($w, $vector) | np.add.at($w, [0, 0], np.sin($scalar)) | m.reshape(-1)[0] += 1
            m.ravel()[-1] = $number | grid[[0, 1]] = grid[[1, 0]] | $w[0], $w[-1] = $w[-1], $w[0] | $w[None][0, 0] = s
        """,
        compound="""
            for row in grid:
                row *= np.cos($scalar)
                LOOP
        """,
    ),
    "numpy": rules(
        vector="""
            np.roll($vector, $integer) | np.clip($vector, -0.41239, 0.71233) | np.flip($vector) | np.sort(x)
            np.diff($vector, prepend=$number) | np.pad($vector, 1, mode='edge')[2:] | np.cumprod(np.tanh($vector))
            np.convolve($vector, [0.5, 0.25])[1:] | np.outer($vector, x).sum(axis=0) | np.tile($vector, 2)[1::2]
            np.repeat($vector, 2)[:len(x)] | np.fft.ifft(np.fft.fft($vector) * 2).real | np.polyval([s, 1, 2], x)
            scipy.special.softmax($vector) | scipy.special.expit($vector) | np.einsum('i,j->i', $vector, x)
            np.linspace(0, $scalar, len(x)) | np.full_like(x, $scalar) | np.take($vector, np.argsort(x, kind='stable'))
            np.interp($vector, [-0.41239, 0.01237, 0.71233], [s, 1, 0]) | np.append($vector, s)[1:]
            np.diag(np.diag($vector)) | np.tril(np.outer(x, $vector)).sum(1) | np.insert($vector, 0, s)[:-1]
        """,
        scalar="""
            np.var($vector) | np.mean($vector) | np.prod(np.tanh($vector)) | np.trapezoid($vector) | np.median(x)
            scipy.special.logsumexp($vector) | np.average($vector, weights=x * x + 1) | np.nansum($vector)
            np.trace(np.outer($vector, x)) | np.vdot($vector, x) | np.delete($vector, $index).sum() | math.cos($scalar)
        """,
        integer="np.count_nonzero(x) | np.searchsorted([-0.41239, 0.71233], $scalar) | len(np.unique(x))",
        simple="$v = np.tanh($vector) | s = np.sin($scalar)",
    ),
    "host": rules(
        q="recent | queue",
        vector="""
            scipy.ndimage.gaussian_filter1d($vector, 1.0) | np.unwrap($vector) | np.resize($vector[:2], len(x))
            scipy.linalg.toeplitz($vector)[0] | np.partition($vector, 0)[0] * x | rng.permutation($vector)
            rng.normal(size=len(x)) | np.random.rand(*x.shape) | np.i0(np.tanh($vector))
        """,
        scalar="""
            scipy.special.j0($scalar) | statistics.fmean($vector) | math.fsum($vector) | rng.uniform(-2, 2) * $scalar
            np.linalg.pinv(np.eye(2) * (2 + np.sin($scalar)))[0, 0] | np.random.default_rng(abs(n)).random()
        """,
        scalar_leaf="rng.random() | np.random.randn() | random.random() | $q[-1] | sum($q)",
        integer_leaf="rng.integers(4) | np.random.randint(3) | random.randrange(3) | len($q)",
        simple="""
            $q.append(np.sin($scalar)) | $q.appendleft($number) | s = $q.popleft() | $q.rotate(1) | rng.shuffle($v)
            heapq.heappush(given, np.sin($scalar)) | bisect.insort(given, np.sin($scalar)) | tally[int(n)] += 1
            text.write(str($integer)) | print($integer, file=text) | np.random.seed(abs($integer))
            $v = np.tanh($vector) | s = np.sin($scalar) | rng.standard_normal(out=$v)
        """,
    ),
}

LOCALS = {
    "a": "a = x * 0.5",
    "b": "b = np.cos(x)",
    "s": "s = $start",
    "p": "p = 1",
    "own": "own = Box(x.sum())",
    "point": "point = Point(x.sum(), x + 1)",
    "pair": "pair = Pair(x.sum(), 2)",
    "items": "items = [0.25, x.sum()]",
    "rows": "rows = [x * 2]",
    "table": "table = {'u': x.sum(), 'v': 1.5}",
    "nested": "nested = {'in': [x.sum(), 1], 'out': (2,)}",
    "both": "both = (x.sum(), 0.5)",
    "seen": "seen = {1, 2}",
    "view": "view = a[::-1]",
    "alias": "alias = b",
    "grid": "grid = np.stack([x, x * x])",
    "flat": "flat = grid.reshape(-1)",
    "recent": "recent = collections.deque([0.5], maxlen=3)",
    "bump": "def bump(z):\n    nonlocal s\n    s = np.sin(s + z)\n    return s * 0.5",
    "peek": "def peek():\n    return s * 0.5",
    "rebind": "def rebind(z):\n    nonlocal a\n    if z.sum() > 0.01237:\n        a = np.sin(z)",
    "late": "late = [lambda: a * 0.5]",
    "counter": "counter = make_counter(0.0)",
}
# What a function returns of the locals that it has, and the term that each adds to a loss.
RESULTS = {
    "a": "np.sin(a + np.arange(len(a))).sum()",
    "b": "(b * b).sum()",
    "s": "1.3 * s",
    "own": "own.total",
    "point": "point.u + point.w.sum()",
    "pair": "pair.first",
    "items": "sum(items)",
    "rows": "rows[-1].sum()",
    "table": "table['u']",
    "nested": "nested['in'][0]",
    "both": "both[0] * both[1]",
    "view": "(view * x).sum()",
    "alias": "alias.sum()",
    "grid": "np.sin(grid).sum()",
    **dict.fromkeys(["p", "seen", "recent"]),
}
# The caller keeps these from call to call.
ARGUMENTS = {
    "box": "$box_class(0.25)",
    "slotted": "Slotted()",
    "given": "[0.5, -1.0, 0.75]",
    "options": "{'u': 0.5, 'v': np.float64(2)}",
    "queue": "collections.deque([1.0, 2.0], maxlen=4)",
    "tally": "collections.Counter()",
    "text": "io.StringIO()",
    "rng": "np.random.default_rng(3)",
}
GLOBALS = {"SCALE": "0.5", "TOTAL": "0.0", "STEPS": "0", "FLAG": "True", "LIMIT": "None", "HISTORY": "[0.5]"} | {
    "TABLE": "np.array([0.5, -1.0, 2.0])",
    "CONFIG": "{'rate': 0.5, 'depth': 2, 'mode': 'fast'}",
    "ACTIVATION": "np.tanh",
    "BOX": "Box(1.5)",
    "SHARED": "make_counter(0.5)",
}
# What the caller may do between two calls.
CHANGES = rules(
    SCALE="SCALE = 1.5 | SCALE = 2 | SCALE = np.float64(-1) | SCALE += 0.25",
    TOTAL="TOTAL = 0 | TOTAL = -1.5",
    STEPS="STEPS = 3 | STEPS = True",
    FLAG="FLAG = not FLAG | FLAG = 0",
    LIMIT="LIMIT = 0.31237 | LIMIT = None",
    HISTORY="HISTORY.append(2.0) | HISTORY = [1.0, 2.0] | HISTORY[-1] = -1.0",
    TABLE="TABLE[1] = 3 | TABLE = np.arange(4.0) | TABLE = TABLE[::-1] | TABLE *= 2",
    CONFIG="CONFIG['rate'] = 2.0 | CONFIG['mode'] = 'slow' | CONFIG['extra'] = 1 | CONFIG = {**CONFIG, 'depth': 1}",
    ACTIVATION="ACTIVATION = np.sin | ACTIVATION = lambda z: np.cos(z) * 0.5",
    BOX="BOX.total = -2.0 | BOX = Child(0.5) | BOX.rate = 3.0 | BOX.flag = False",
    SHARED="SHARED(1.0) | SHARED = make_counter(2.0)",
    Box="Box.rate = -0.25 | Box.mode = 'slow' | Box.scaled = lambda self, z: z - self.rate | Box.flag = False",
    box="box.rate = 1.5 | box.total = 2 | box = Child(1.0) | box.extra = 0.75 | vars(box).pop('rate', 0)",
    defaulted="defaulted.__defaults__ = (2.0,)",
    slotted="slotted.value = -1.0",
    given="given.append(1.5) | given[:] = [2.0] | given = [1, 2.5] | given.clear()",
    options="options['w'] = 1.5 | options['u'] = -1 | options = dict(reversed(options.items()))",
    queue="queue.append(-1.0) | queue.clear()",
    rng="rng.random() | rng = np.random.default_rng(4)",
)
