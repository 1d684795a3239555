"""The samplers of RandomState, which NumPy does not export.

They are the published algorithms, with their arithmetic in NumPy's order, since the streams must agree to the last bit.
"""

from to_static.executor.cpu.llvm.branching import either, until_accepted
from to_static.executor.cpu.llvm.code import Code
from to_static.executor.cpu.llvm.numbers import Number, from_libm
from to_static.executor.cpu.llvm.samplers import UINT32, GeneratorSampler
from to_static.ir import FLOAT64, INT64


def _log(x: Number) -> Number:
    return from_libm("log", x)


def _exp(x: Number) -> Number:
    return from_libm("exp", x)


def _power(x: Number, exponent: Number) -> Number:
    return from_libm("pow", x, exponent)


def _root(x: Number) -> Number:
    return x.intrinsic("sqrt")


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
