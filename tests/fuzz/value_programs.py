"""Programs about records, times, arguments that overlap, and classes that are made inside the function."""

import random

from tests.fuzz.grammar import indent, module, rules
from tests.fuzz.statements import COMMON, CONTROL, Statements

_RECORDS = rules(
    simple="""
        $rows[$float_field] $update $vector | $rows[$index][$float_field] $update $number | $rows["k"][$index] += 1
        $rows[$float_field][$index] $update $number | $rows[$index] = $row | $rows[$index] = ($fields) | p = $row
        p[$float_field] $update $number | p = $row.copy() | total = total / 2 + $number | $rows[$mask] = $row
        $rows[1:] = $rows[:-1] | $rows[:] = $made | c = $made | $rows.sort(order=$field) | kept.append($row.copy())
        $rows[$index]["v"] $update $number | $rows["in"]["at"] += $rows["k"] | $rows[$index]["tag"] = "ab"
        $rows[["x", "y"]] = $rows[["y", "x"]] | $rows["x"][$mask] = $number | print($row["k"], $row["tag"])
        $rows.view(np.recarray).y $update $number | a[$index], c[$index] = c[$index], a[$index] | a, c = c, a
    """,
    rows="a | a | c | c | a[::-1] | TABLE",
    made="""
        $rows.copy() | np.roll($rows, $index) | np.sort($rows, order=$field) | np.where($mask, $rows, $rows)
        np.concatenate([$rows[2:], $rows[:2]]) | $rows[np.argsort($rows[$field], stable=True)] | np.ones_like(a)
        np.array([$row for _ in x]) | np.array([($fields) for i in range(len(x))], a.dtype)
    """,
    row="$rows[$index] | $rows[$index] | p",
    fields='$index, $number, $number, x[:2], (DAY + i, $test), "z"',
    field='"x" | "y" | "k"',
    float_field='"x" | "y"',
    vector='x | $rows[$float_field] / 2 | $number | $rows["v"][:, 1] | np.sin($rows["x"])',
    number='x[$index] | $row[$float_field] | $rows["y"].mean() | $row["v"][0] | $rows[$mask]["x"].sum() / 4 | 0.5',
    mask='x $sign 0 | $rows["k"] % 2 == 0 | $rows["in"]["ok"] | $rows["tag"] == "ab" | $rows["x"] $sign 0.1',
    test='$number $sign 0.13 | $row["k"] $sign 1 | $row["in"]["ok"] | $row["in"]["at"] $sign DAY + 2',
)
_RECORDS_AROUND = """
DAY = np.datetime64("2020-02-27")
FIELDS = [("k", "i2"), ("x", "f8"), ("y", "f8"), ("v", "f8", 2), ("in", [("at", "M8[D]"), ("ok", "?")]), ("tag", "U2")]


def _rows(rng, n):
    made = np.zeros(n, np.dtype(FIELDS, align={coin}))
    made["x"], made["y"] = rng.normal(size=(2, n))
    made["k"], made["v"] = rng.integers(0, 4, n), rng.normal(size=(n, 2))
    made["in"]["at"], made["in"]["ok"], made["tag"] = DAY + made["k"], made["x"] > 0, rng.choice(["ab", "c"], n)
    return made


def calls():
    global TABLE
    rng = np.random.default_rng({seed})
    for n in {sizes}:
        TABLE = _rows(rng, n)
        yield rng.normal(size=n), _rows(rng, 2 * n)[{layout}]


def f(x, a):
    total, i, fuel, c, kept = 0.0, 0, 5, a.copy(), []
    p = c[0]
{body}
    return total + c["x"].sum() + (a["y"] * x).sum(), (c, p, kept)
"""

_TIMES = rules(
    simple="""
        d[$index] = $date | t[$index] = $span | d += $whole_span | t[...] $update $whole_span
        day = $date | gap = $span
        d[$mask] = $date | d = $dates.astype(d.dtype) | t[:] = $spans | total = total / 2 + np.nan_to_num($number)
        kept.append($date) | d.sort() | print($date, $span) | day += $whole_span | total += x[$index] * ($test)
    """,
    date="""
        day | $dates[$index] | ($date + $span) | ($date - $index) | $date.astype("M8[$unit]") | $dates.$extreme()
        max($date, $date) | np.datetime64("$text") | np.datetime64($date, "$unit")
    """,
    date_leaf='day | d[$index] | np.datetime64("$text")',
    dates="""
        d | d[::-1] | ($dates + $span) | ($date - $spans) | $dates.astype("M8[$unit]") | np.sort($dates)
        np.where($mask, $dates, $date) | np.maximum($dates, $date) | d[np.argsort($dates)] | np.fmin($dates, $date)
    """,
    dates_leaf="d",
    span="""
        gap | ($date - day) | $spans[$index] | ($span * $index) | ($span / 3) | abs($span) | $spans.$total()
        ($span % $span) | np.timedelta64($index, "$fixed_unit") | $span.astype("m8[$fixed_unit]") | np.diff(d).max()
    """,
    span_leaf='gap | t[$index] | np.timedelta64(36, "h") | np.timedelta64("NaT", "m")',
    spans="t | ($dates - day) | (-$spans) | ($spans // 2) | ($spans * 0.75) | np.cumsum($spans) | ($spans + $span)",
    spans_leaf="t",
    whole_span='np.timedelta64($index, "W") | np.timedelta64(3, "D") | $index',
    number="""
        x[$index] * np.tanh(np.nan_to_num($span / np.timedelta64(9, "D"))) | np.searchsorted(np.sort(d), $date) / 9
    """,
    mask="x $sign 0 | $dates $sign $date | np.isnat($dates) | $spans != $span",
    test="$date $sign $date | $span $sign $span | np.isnat($date) | $date == day | x[$index] $sign 0.13",
    unit="Y | M | W | D | h | 15m | s",
    fixed_unit="W | D | h | s",
    extreme="min | max",
    total="sum | mean | max",
    text="2020-02-29 | 1969-12 | 1900 | 2001-09-09T01:46",
)
_TIMES_AROUND = """
def calls():
    rng = np.random.default_rng({seed})
    for n in {sizes}:
        d = (rng.integers(-30000, 30000, 2 * n).astype("M8[D]") + np.timedelta64(7, "h")).astype("M8[{unit}]")
        t = rng.integers(-99, 99, n).astype("m8[{unit}]")
        d[rng.random(2 * n) < 0.15 * {coin}] = t[rng.random(n) < 0.1 * {coin}] = "NaT"
        yield rng.normal(size=n), d[{layout}], t, d[1]


def f(x, d, t, day):
    total, i, fuel, gap, kept = 0.0, 0, 5, t[0], []
{body}
    return total + x[0], (d, day, gap, kept)
"""

_OVERLAPS = rules(
    simple="""
        $array[$index] $update $number | $array[:] = $array | $array[...] $update $vector | $array[1:] = $array[:-1]
        np.add($array, $number, out=$array) | total = total / 2 + $number | $array[$array $sign 0] = $number
        $array.sort() | a, b = b, a | kept.append($array.copy()) | m[$index] $update $number | m[:, 1] *= 0.5
    """,
    array="x | a | b | a | b | m[:, 0] | b[::-1] | SHARED",
    vector="$array / 2 | np.cumsum($array) / 4 | $number",
    number="$array[$index] | $array.mean() | m[$index, 1] | 0.25",
    test="$number $sign 0.13",
)
_OVERLAPS_AROUND = """
def calls():
    global SHARED
    rng = np.random.default_rng({seed})
    for n in {sizes}:
        whole = rng.normal(size=4 * n)
        views = [whole[:n], whole[1 : n + 1], whole[::2][:n], whole[::-3][:n], whole[n:][:n], whole[:n].copy()]
        x, a, b, SHARED = (views[k] for k in rng.integers(len(views), size=4))
        yield x, a, b, whole[: 2 * n].reshape(n, 2) if {coin} else whole.reshape(4, n)[1:3].T


def f(x, a, b, m):
    total, i, fuel, kept = 0.0, 0, 5, []
{body}
    return total, a, b[1:], kept
"""

_CLASSES = rules(
    simple="""
        $object.add($number) | $object.value $update $number | total = total / 2 + $number | Base.made += 1
        scale = $number | one = $class($number) | one, two = two, one | kept.append($object.value)
        $class.bias = $number
        one = $object + $object | total += Pair($number, $number).$part | print($object, Base.made)
        class Local($class):
            bias = $number
            def add(self, amount):
                super().add(amount * self.bias); two = Local($number)
        try:
            if $test:
                raise Stop($number)
        except Stop as stop:
            total += stop.args[0]
    """,
    object="one | two",
    part="first | second",
    number="x[$index] | $object.value / 2 | $object.scaled | $class.bias | $class.unit($index) | 0.5 | np.tanh(total)",
    test="$number $sign 0.13 | isinstance($object, Derived) | $object $sign $object | Base.made % 2",
    **{"class": "Base | Derived"},
)
_CLASSES_AROUND = """
def calls():
    rng = np.random.default_rng({seed})
    for n in {sizes}:
        yield (rng.normal(size=n),)


def f(x):
    total, i, fuel, scale, kept = 0.0, 0, 5, x[0], []

    class Base:
        made, bias = 0, x[1] if {coin} else 0.25

        def __init__(self, value):
            self.value = np.tanh(value + self.bias)
            Base.made += 1

        def add(self, amount):
            self.value = np.sin(self.value + amount)

        @property
        def scaled(self):
            return np.tanh(self.value * scale)

        @classmethod
        def unit(cls, k):
            return cls.bias * np.cos(k)

        def __add__(self, other):
            return type(self)(self.value + other.value)

        def __lt__(self, other):
            return self.value < other.value - 0.01

        def __str__(self):
            return type(self).__name__

    class Derived(Base):
        def add(self, amount):
            if amount > 0.13:
                super().add(amount * scale)

    @dataclasses.dataclass
    class Pair:
        first: float
        second: float = 1.0

    class Stop(Exception):
        pass

    one, two = Base(x[2]), Derived(x[-1])
{body}
    return total + one.scaled + two.value, (kept, Base.made, isinstance(one, Derived))
"""

SUBJECTS = {
    "records": (_RECORDS, _RECORDS_AROUND),
    "times": (_TIMES, _TIMES_AROUND),
    "overlaps": (_OVERLAPS, _OVERLAPS_AROUND),
    "classes": (_CLASSES, _CLASSES_AROUND),
}


def generate(seed, has_gradient):
    """The subject, the text, and whether it is differentiated."""
    choices = random.Random(f"values {seed}")
    subject = choices.choice(["records", "times"] * 2 + ["overlaps", "classes"])
    own, around = SUBJECTS[subject]
    grammar, body = Statements(seed, CONTROL | COMMON | own, budget=5), []
    for _ in range(choices.randint(2, 4)):
        grammar.spent = 0
        body += list(grammar.lines("$statement"))
    text = around.format(
        seed=seed,
        body=indent("\n".join(body)),
        sizes=choices.choice([(4, 4), (3, 5, 6), (4, 19, 4)]),
        layout=choices.choice([":n", ":n", "::2", "::-2"]),
        unit=choices.choice("Dhs"),
        coin=choices.random() < 0.5,
    )
    # Moving one entry of an argument would move the others that it overlaps.
    return subject, module(text.strip()), has_gradient and subject != "overlaps"
