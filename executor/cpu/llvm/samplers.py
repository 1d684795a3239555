"""One random number at a time, from the very state that NumPy or Python draws from.

NumPy exports the samplers of `Generator`. Those of `RandomState` and of Python are the published algorithms, with their
arithmetic in the same order, since the streams must agree to the last bit.
"""

import math

import numpy as np

from to_static.executor.cpu.llvm.branching import either, until_accepted
from to_static.executor.cpu.llvm.code import Argument, Code, Int, scalar_type
from to_static.executor.cpu.llvm.numbers import Number, Variable, from_libm
from to_static.executor.cpu.runtime import ziggurat
from to_static.executor.cpu.runtime.generators import BITGEN_WORDS, TWISTER_WORDS, linked
from to_static.ir import BOOL, FLOAT64, INT64

UINT32, UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
# Their state is a `bitgen_t` that is followed by the real one's address, a word, and whether that is still to be given.
_RESUMED = """
define internal i64 @resumed_word(ptr %self) nounwind {
  %flag = getelementptr i64, ptr %self, i64 7
  %is_waiting = load i64, ptr %flag
  store i64 0, ptr %flag
  %is_first = icmp ne i64 %is_waiting, 0
  br i1 %is_first, label %kept, label %fresh
kept:
  %place = getelementptr i64, ptr %self, i64 6
  %word = load i64, ptr %place
  ret i64 %word
fresh:
  %link = getelementptr ptr, ptr %self, i64 5
  %real = load ptr, ptr %link
  %state = load ptr, ptr %real
  %entry = getelementptr ptr, ptr %real, i64 1
  %next = load ptr, ptr %entry
  %drawn = call i64 %next(ptr %state)
  ret i64 %drawn
}
define internal double @resumed_double(ptr %self) nounwind {
  %link = getelementptr ptr, ptr %self, i64 5
  %real = load ptr, ptr %link
  %state = load ptr, ptr %real
  %entry = getelementptr ptr, ptr %real, i64 3
  %next = load ptr, ptr %entry
  %drawn = call double %next(ptr %state)
  ret double %drawn
}"""


def _log(x: Number) -> Number:
    return from_libm("log", x)


def _exp(x: Number) -> Number:
    return from_libm("exp", x)


def _power(x: Number, exponent: Number) -> Number:
    return from_libm("pow", x, exponent)


def _root(x: Number) -> Number:
    return x.intrinsic("sqrt")


def _bit_length(x: Number) -> Number:
    return 64 - x.named(x.code.call("i64", "llvm.ctlz.i64", ("i64", x.text), ("i1", "false")))


def covering_mask(x: Number) -> Number:
    """The least of the form 2**k - 1 that is no less than a uint64."""
    return x.compare("eq", 0).where(0, x.like(2**64 - 1) >> ((64 - _bit_length(x)) & 63))


def _range_of(low: Number, high: Number) -> tuple[Number, Number]:
    """Its start, and how far its end is from that, without signs."""
    unsigned = np.dtype(f"u{low.dtype.itemsize}")
    start, end = (x.convert("zext", unsigned) if x.dtype == BOOL else x.named(x.text, unsigned) for x in (low, high))
    return start, end - start


class Sampler:
    """Its methods are named as the generator's are."""

    def __init__(self, code: Code, state: str) -> None:
        self.code, self.state = code, state

    def sample(self, method: str, dtype: np.dtype, *parameters: Number) -> Number:
        return getattr(self, method)(*parameters)

    def up_to(self, most: Number) -> Number:
        """As a shuffle draws it."""
        raise NotImplementedError

    def _read(self, pointer: str, dtype: np.dtype) -> Number:
        return Number(self.code, self.code.load(scalar_type(dtype), pointer), dtype)


class GeneratorSampler(Sampler):
    # Whether a bounded integer is found by masking and rejecting, and not by Lemire's multiplication.
    is_masked = False

    def __init__(self, code: Code, state: str) -> None:
        super().__init__(code, state)
        self.bitgen = state
        # The bits that narrow integers have left over, within one call of NumPy's.
        self._leftover = code.variable("i32", 0), code.variable("i32", 0)

    def call(self, name: str, dtype: np.dtype | None, *arguments: Number | Argument) -> Number:
        given = [(x.type, x.text) if isinstance(x, Number) else x for x in arguments]
        result = "void" if dtype is None else scalar_type(dtype)
        text = self.code.call(result, linked(f"random_{name}"), ("ptr", self.bitgen), *given, attributes="nounwind")
        return Number(self.code, text, INT64 if dtype is None else dtype)

    def sample(self, method: str, dtype: np.dtype, *parameters: Number) -> Number:
        if dtype == np.float32:
            return self.call(f"{'standard_uniform' if method == 'random' else method}_f", dtype, *parameters)
        return getattr(self, method)(*parameters) if hasattr(self, method) else self.call(method, dtype, *parameters)

    def _next(self, name: str, dtype: np.dtype) -> Number:
        code, position = self.code, BITGEN_WORDS.index(name)
        state, function = code.load("ptr", self.bitgen), code.load("ptr", code.offset(self.bitgen, "ptr", position))
        return Number(code, code.let(f"call {scalar_type(dtype)} {function}(ptr {state}) nounwind"), dtype)

    def random(self) -> Number:
        return self._next("next_double", FLOAT64)

    def standard_normal(self) -> Number:
        """The usual case is written here, with no branch on the sign. NumPy is given any other word to start from."""
        if (tables := ziggurat.tables()) is None:
            return self.call("standard_normal", FLOAT64)
        code, word = self.code, self._next("next_uint64", UINT64)
        layer, magnitude = (
            word & (ziggurat.LAYERS - 1),
            (word >> (ziggurat.SIGN_BIT + 1)) & (2**ziggurat.MAGNITUDE_BITS - 1),
        )
        width, limit = (
            self._read(code.offset(code.module.constant(table.tobytes()), "i64", layer.text), dtype)
            for table, dtype in zip(tables, (FLOAT64, UINT64))
        )
        sign = (word >> ziggurat.SIGN_BIT) << 63
        result = Variable(((magnitude.convert("sitofp", FLOAT64) * width).bits() ^ sign).convert("bitcast", FLOAT64))
        with code.when(magnitude.compare("ge", limit).text, rare=True):
            result.set(self._resumed(word).call("standard_normal", FLOAT64))
        return result.get()

    def _resumed(self, word: Number) -> "GeneratorSampler":
        """On a `bitgen_t` that gives this word once more, and then goes on with the real one."""
        code, stand_in = self.code, self.code.slot("[8 x i64]")
        code.module.declarations.setdefault("resumed", _RESUMED)
        parts = [stand_in, "@resumed_word", "null", "@resumed_double", "null", self.bitgen]
        for position, (type, part) in enumerate([*(("ptr", x) for x in parts), ("i64", word.text), ("i64", "1")]):
            code.store(type, part, code.offset(stand_in, "i64", position))
        return GeneratorSampler(code, stand_in)

    def binomial_setup(self) -> Argument:
        """Room for NumPy's `binomial_t`, which keeps what the last parameters needed. Its first int says if it does."""
        slot = self.code.slot("[32 x i64]")
        self.code.slots.append(f"store i64 0, ptr {slot}")
        return "ptr", slot

    def binomial(self, n: Number, p: Number) -> Number:
        return self.call("binomial", INT64, p, n, self.binomial_setup())

    def up_to(self, most: Number) -> Number:
        return self.call("interval", INT64, most)

    def flag(self) -> Argument:
        return "i1 zeroext", str(self.is_masked).lower()

    def fill_integers(self, low: Number, high: Number, count: Int, target: str) -> None:
        name, bounds = "bool" if low.dtype.kind == "b" else f"u{low.dtype.name.lstrip('u')}", _range_of(low, high)
        given = [(x.type + " zeroext" * (x.dtype.itemsize < 4), x.text) for x in bounds]
        self.call(f"bounded_{name}_fill", None, *given, ("i64", count), self.flag(), ("ptr", target))

    def integers(self, low: Number, high: Number) -> Number:
        start, span = _range_of(low, high)
        is_boolean, unsigned = low.dtype.kind == "b", span.dtype
        wide = span if unsigned == UINT64 else span.convert("zext", UINT64)
        if unsigned.itemsize >= 4:
            offset = self._bounded(wide)
            return low + (offset if unsigned == UINT64 else offset.convert("trunc", unsigned))
        narrow = [(f"{x.type} zeroext", x.text) for x in (start, span, covering_mask(wide).convert("trunc", unsigned))]
        name, leftover = "bool" if is_boolean else unsigned.name, [("ptr", slot) for slot in self._leftover]
        result = self.call(f"buffered_bounded_{name}", unsigned, *narrow, self.flag(), *leftover)
        return result.compare("ne", 0) if is_boolean else low.named(result.text)

    def _bounded(self, span: Number) -> Number:
        """The usual case is written here, where LLVM can see a constant span."""

        def multiplied() -> tuple[Number, Number]:
            product = self._next("next_uint32", UINT32).convert("zext", UINT64) * (span + 1)
            rest = product & 0xFFFFFFFF
            is_fair = either(
                rest > span,
                lambda: rest > span,
                lambda: rest.compare("ge", (0xFFFFFFFF - span).instruction("urem", span + 1)),
            )
            return product >> 32, is_fair

        def masked() -> tuple[Number, Number]:
            bits = self._next("next_uint32", UINT32).convert("zext", UINT64) & covering_mask(span)
            return bits, bits.compare("le", span)

        return either(
            (span - 1) < 0xFFFFFFFE,
            lambda: until_accepted(self.code, masked if self.is_masked else multiplied),
            lambda: self.call("bounded_uint64", UINT64, span.like(0), span, covering_mask(span), self.flag()),
        )


class LegacySampler(GeneratorSampler):
    is_masked = True

    def __init__(self, code: Code, state: str) -> None:
        super().__init__(code, state)
        self.bitgen = code.load("ptr", state)

    def standard_normal(self) -> Number:
        """Marsaglia's polar method. It makes two at a time, and the generator keeps the second."""
        code = self.code
        flag, kept = (code.offset(self.state, "i64", k) for k in (1, 2))
        is_waiting, waiting = self._read(flag, UINT32).compare("ne", 0), self._read(kept, FLOAT64)
        code.store("i32", (~is_waiting).convert("zext", UINT32).text, flag)
        code.store("double", "0.0", kept)
        point: list[Number] = []

        def in_disc() -> tuple[Number, Number]:
            point.extend(2 * self.random() - 1 for _ in range(2))
            square = point[0] * point[0] + point[1] * point[1]
            return square, (square < 1) & (square > 0)

        def fresh() -> Number:
            square = until_accepted(code, in_disc)
            stretch = _root(-2 * _log(square) / square)
            code.store("double", (stretch * point[0]).text, kept)
            return stretch * point[1]

        return either(is_waiting, lambda: waiting, fresh)

    def standard_exponential(self) -> Number:
        return -_log(1 - self.random())

    def standard_gamma(self, shape: Number) -> Number:
        def small() -> tuple[Number, Number]:
            uniform, exponential = self.random(), self.standard_exponential()
            is_low = uniform.compare("le", 1 - shape)
            excess = is_low.where(0, -_log((1 - uniform) / shape))
            candidate = _power(is_low.where(uniform, 1 - shape + shape * excess), 1 / shape)
            return candidate, candidate.compare("le", exponential + excess)

        def large() -> tuple[Number, Number]:
            """By Marsaglia and Tsang."""
            centre = shape - 1 / 3
            spread = 1 / _root(9 * centre)
            x = until_accepted(self.code, lambda: (x := self.standard_normal(), ~(1 + spread * x).compare("le", 0)))
            cube, uniform = (side := 1 + spread * x) * side * side, self.random()
            is_sure = uniform < 1 - 0.0331 * (x * x) * (x * x)
            return centre * cube, either(
                is_sure, lambda: is_sure, lambda: _log(uniform) < 0.5 * x * x + centre * (1 - cube + _log(cube))
            )

        def other() -> Number:
            return either(shape < 1, lambda: until_accepted(self.code, small), lambda: until_accepted(self.code, large))

        is_zero, is_one = shape.compare("eq", 0), shape.compare("eq", 1)
        return either(is_zero, lambda: shape.like(0), lambda: either(is_one, self.standard_exponential, other))

    def beta(self, a: Number, b: Number) -> Number:
        def small() -> tuple[Number, Number]:
            """By Jöhnk."""
            u, v = self.random(), self.random()
            x, y = _power(u, 1 / a), _power(v, 1 / b)

            def from_logarithms() -> Number:
                first, second = _log(u) / a, _log(v) / b
                top = (first > second).where(first, second)
                return _exp(first - top - _log(_exp(first - top) + _exp(second - top)))

            return either(x + y > 0, lambda: x / (x + y), from_logarithms), (x + y).compare("le", 1)

        return either(
            a.compare("le", 1) & b.compare("le", 1),
            lambda: until_accepted(self.code, small),
            lambda: (first := self.standard_gamma(a)) / (first + self.standard_gamma(b)),
        )

    def chisquare(self, freedom: Number) -> Number:
        return 2 * self.standard_gamma(freedom / 2)

    def f(self, above: Number, below: Number) -> Number:
        return self.chisquare(above) * below / (self.chisquare(below) * above)

    def standard_t(self, freedom: Number) -> Number:
        return _root(freedom / 2) * self.standard_normal() / _root(self.standard_gamma(freedom / 2))

    def standard_cauchy(self) -> Number:
        return self.standard_normal() / self.standard_normal()

    def pareto(self, a: Number) -> Number:
        return _exp(self.standard_exponential() / a) - 1

    def weibull(self, a: Number) -> Number:
        return either(a.compare("eq", 0), lambda: a.like(0), lambda: _power(self.standard_exponential(), 1 / a))

    def power(self, a: Number) -> Number:
        return _power(1 - _exp(-self.standard_exponential()), 1 / a)

    def rayleigh(self, scale: Number) -> Number:
        return scale * _root(-2 * from_libm("log1p", -self.random()))

    def geometric(self, p: Number) -> Number:
        def inverted() -> Number:
            trials = (from_libm("log1p", -self.random()) / _log(1 - p)).intrinsic("ceil")
            return (trials.intrinsic("fabs") < 2.0**63).where(trials, -(2.0**63)).convert("fptosi", INT64)

        return either(p < 1 / 3, inverted, lambda: self.call("geometric_search", INT64, p))

    def binomial(self, n: Number, p: Number) -> Number:
        """Unlike a Generator, it draws even when the result is certain."""
        with self.code.when((n.compare("eq", 0) | p.compare("eq", 0)).text):
            self.random()
        return super().binomial(n, p)


class PythonSampler(Sampler):
    """The Mersenne Twister of Matsumoto and Nishimura."""

    def _word(self, position: Number) -> str:
        return self.code.offset(self.state, "i32", (position + 1).text)

    def _twist(self) -> None:
        with self.code.uninterrupted(), self.code.loop(TWISTER_WORDS) as index:
            here = Number(self.code, str(index), INT64)
            ahead = ((moved := here + k, moved - TWISTER_WORDS) for k in (0, 1, 397))
            own, following, far = (self._read(self._word((b < 0).where(a, b)), UINT32) for a, b in ahead)
            mixed = (own & 0x80000000) | (following & 0x7FFFFFFF)
            self.code.store("i32", (far ^ (mixed >> 1) ^ (-(mixed & 1) & 0x9908B0DF)).text, self._word(here))

    def _next(self) -> Number:
        code, module = self.code, self.code.module
        if "twist" not in module.declarations:
            module.declarations["twist"] = ""
            PythonSampler(apart := Code(module), "%state")._twist()
            apart.finish("internal i32 @twist(ptr %state) noinline")
        # Read once, so that it stays in range whatever another thread does.
        position = Number(code, code.let(f"load volatile i32, ptr {self.state}"), UINT32)
        with code.when((is_spent := position.compare("ge", TWISTER_WORDS)).text, rare=True):
            code.let(f"call i32 @twist(ptr {self.state})")
        position = is_spent.where(0, position)
        code.store("i32", (position + 1).text, self.state)
        word = self._read(self._word(position.convert("zext", INT64)), UINT32)
        word ^= word >> 11
        word ^= (word << 7) & 0x9D2C5680
        word ^= (word << 15) & 0xEFC60000
        return (word ^ (word >> 18)).convert("zext", UINT64)

    def random(self) -> Number:
        return (((self._next() >> 5) << 26) | (self._next() >> 6)).convert("sitofp", FLOAT64) * 2.0**-53

    def getrandbits(self, count: Number) -> Number:
        """From 1 to 63 of them."""
        first = self._next()
        bits = either(count > 32, lambda: first | (self._next() >> (64 - count)) << 32, lambda: first >> (32 - count))
        return bits.named(bits.text, INT64)

    def up_to(self, most: Number) -> Number:
        count = _bit_length(most + 1)
        return until_accepted(self.code, lambda: (bits := self.getrandbits(count), bits.compare("le", most)))

    def integers(self, low: Number, high: Number) -> Number:
        return low + self.up_to(high - low)

    def gauss(self, generator: str) -> Number:
        """By Box and Muller. The second of each pair waits in an attribute, which only Python's C API can reach."""
        code, name = self.code, ("ptr", self.code.module.constant(b"gauss_next\0"))

        def api(result: str, function: str, *arguments: Argument) -> str:
            return code.call(result, linked(function), *arguments)

        def keep(*value: Argument) -> None:
            """None, or a float."""
            made = api("ptr", "PyFloat_FromDouble", *value) if value else "@_Py_NoneStruct"
            api("i32", "PyObject_SetAttrString", ("ptr", generator), name, ("ptr", made))
            api("void", "Py_DecRef", ("ptr", made if value else "null"))

        def waiting() -> Number:
            number = Number(code, api("double", "PyFloat_AsDouble", ("ptr", kept)), FLOAT64)
            keep()
            return number

        def fresh() -> Number:
            angle, radius = self.random() * math.tau, _root(-2 * _log(1 - self.random()))
            keep(("double", (from_libm("sin", angle) * radius).text))
            return from_libm("cos", angle) * radius

        lock = api("i32", "PyGILState_Ensure")
        code.module.declarations["none"] = f"@{linked('_Py_NoneStruct')} = external global i8"
        kept = api("ptr", "PyObject_GetAttrString", ("ptr", generator), name)
        result = either(Number(code, code.let(f"icmp eq ptr {kept}, @_Py_NoneStruct"), BOOL), fresh, waiting)
        api("void", "Py_DecRef", ("ptr", kept))
        api("void", "PyGILState_Release", ("i32", lock))
        return result
