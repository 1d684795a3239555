"""Distributions of one real number."""

import math

import numpy as np

from to_static.distribution.base import Distribution, Given, Shape, parameters, register_kl, x_log_y
from to_static.tensor import FUNCTIONS, Tensor

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def open_unit(shape: Shape, like: Tensor) -> Tensor:
    """Uniform, and never 0 or 1."""
    margin = float(np.finfo(like.dtype).eps) / 2
    return FUNCTIONS["rand"](list(shape), like.dtype).clip(margin, 1 - margin)


class _Shifted(Distribution):
    """`loc + scale * z`. A subclass describes `z`."""

    _mean: float = 0.0
    _variance: float
    _entropy: float

    def __init__(self, loc: Given, scale: Given, name: str | None = None) -> None:
        self.loc, self.scale = parameters(loc, scale)
        super().__init__(self.loc.shape)

    def _log_density(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _cdf(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _quantile(self, share: Tensor) -> Tensor:
        raise NotImplementedError

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * self._mean if self._mean else self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale * self.scale * self._variance

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(open_unit(self._extend_shape(shape), self.loc))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density((value - self.loc) / self.scale) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._cdf((value - self.loc) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._quantile(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + self._entropy


class Normal(_Shifted):
    _variance, _entropy = 1.0, 0.5 + _LOG_ROOT_TWO_PI

    def _log_density(self, z: Tensor) -> Tensor:
        return z * z * -0.5 - _LOG_ROOT_TWO_PI

    def _cdf(self, z: Tensor) -> Tensor:
        return ((z * math.sqrt(0.5)).erf() + 1) * 0.5

    def _quantile(self, share: Tensor) -> Tensor:
        return (share * 2 - 1).erfinv() * math.sqrt(2)

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """As in Paddle, it has a gradient."""
        return self.loc + self.scale * FUNCTIONS["gaussian"](self._extend_shape(shape), seed=seed, dtype=self.loc.dtype)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.sample(shape)

    def probs(self, value: Tensor) -> Tensor:
        return self.prob(value)


@register_kl(Normal, Normal)
def _between_normals(p: Normal, q: Normal) -> Tensor:
    ratio, gap = (p.scale / q.scale).square(), ((p.loc - q.loc) / q.scale).square()
    return (ratio + gap - 1 - ratio.log()) * 0.5


class Laplace(_Shifted):
    _variance, _entropy = 2.0, 1 + math.log(2)

    def _log_density(self, z: Tensor) -> Tensor:
        return z.abs().neg() - math.log(2)

    def _cdf(self, z: Tensor) -> Tensor:
        return z.sign() * z.abs().neg().expm1() * -0.5 + 0.5

    def _quantile(self, share: Tensor) -> Tensor:
        return (share - 0.5).sign().neg() * ((share - 0.5).abs() * -2).log1p()


@register_kl(Laplace, Laplace)
def _between_laplaces(p: Laplace, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc).abs()
    return (p.scale * (gap / p.scale).neg().exp() + gap) / q.scale + (q.scale / p.scale).log() - 1


class Cauchy(_Shifted):
    _entropy = math.log(4 * math.pi)

    @property
    def mean(self) -> Tensor:
        raise ValueError("a Cauchy distribution has no mean")

    @property
    def variance(self) -> Tensor:
        raise ValueError("a Cauchy distribution has no variance")

    def _log_density(self, z: Tensor) -> Tensor:
        return (z * z).log1p().neg() - math.log(math.pi)

    def _cdf(self, z: Tensor) -> Tensor:
        return z.atan() / math.pi + 0.5

    def _quantile(self, share: Tensor) -> Tensor:
        return ((share - 0.5) * math.pi).tan()


@register_kl(Cauchy, Cauchy)
def _between_cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale + q.scale).square() + (p.loc - q.loc).square()) / (p.scale * q.scale * 4)).log()


class Gumbel(_Shifted):
    _mean, _variance, _entropy = float(np.euler_gamma), math.pi**2 / 6, 1 + float(np.euler_gamma)

    def _log_density(self, z: Tensor) -> Tensor:
        return z.neg() - z.neg().exp()

    def _cdf(self, z: Tensor) -> Tensor:
        return z.neg().exp().neg().exp()

    def _quantile(self, share: Tensor) -> Tensor:
        return share.log().neg().log().neg()


class LogNormal(Distribution):
    def __init__(self, loc: Given, scale: Given) -> None:
        self._base = Normal(loc, scale)
        self.loc, self.scale = self._base.loc, self._base.scale
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self._base.variance / 2).exp()

    @property
    def variance(self) -> Tensor:
        return self._base.variance.expm1() * self.mean.square()

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._base.rsample(shape).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        return self._base.log_prob(value.log()) - value.log()

    def probs(self, value: Tensor) -> Tensor:
        return self.prob(value)

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc


@register_kl(LogNormal, LogNormal)
def _between_log_normals(p: LogNormal, q: LogNormal) -> Tensor:
    return _between_normals(p._base, q._base)


class Uniform(Distribution):
    def __init__(self, low: Given, high: Given, name: str | None = None) -> None:
        self.low, self.high = parameters(low, high)
        super().__init__(self.low.shape)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """As in Paddle, it has a gradient."""
        share = FUNCTIONS["uniform"](self._extend_shape(shape), self.low.dtype, seed=seed)
        return self.low + (self.high - self.low) * share

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.sample(shape)

    def probs(self, value: Tensor) -> Tensor:
        """As in Paddle, both ends lie outside."""
        return ((self.low < value) & (value < self.high)).astype(self.low.dtype) / (self.high - self.low)  # type: ignore[operator]

    def log_prob(self, value: Tensor) -> Tensor:
        return ((self.low < value) & (value < self.high)).where(self.entropy().neg(), -math.inf)  # type: ignore[operator]

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


@register_kl(Uniform, Uniform)
def _between_uniforms(p: Uniform, q: Uniform) -> Tensor:
    return q.low.less_equal(p.low).logical_and(p.high.less_equal(q.high)).where(q.entropy() - p.entropy(), math.inf)


def standard_gamma(concentration: Tensor, shape: Shape) -> Tensor:
    return concentration.expand(list(shape)).standard_gamma().clip(min=float(np.finfo(concentration.dtype).tiny))


class Gamma(Distribution):
    def __init__(self, concentration: Given, rate: Given) -> None:
        self.concentration, self.rate = parameters(concentration, rate)
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, shape: Shape = ()) -> Tensor:
        """As in Paddle, its gradient reaches only the rate."""
        return standard_gamma(self.concentration, self._extend_shape(shape)) / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        k = self.concentration
        return k * self.rate.log() + x_log_y(k - 1, value) - self.rate * value - k.lgamma()

    def entropy(self) -> Tensor:
        k = self.concentration
        return k - self.rate.log() + k.lgamma() - (k - 1) * k.digamma()


@register_kl(Gamma, Gamma)
def _between_gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b = p.concentration, q.concentration
    return b * (p.rate / q.rate).log() + b.lgamma() - a.lgamma() + (a - b) * a.digamma() + (q.rate - p.rate) * p.mean


class Chi2(Gamma):
    def __init__(self, df: Given) -> None:
        self.df = parameters(df)[0]
        super().__init__(self.df / 2, 0.5)


class Exponential(Gamma):
    def __init__(self, rate: Given) -> None:
        super().__init__(1.0, rate)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(open_unit(self._extend_shape(shape), self.rate))

    def cdf(self, value: Tensor) -> Tensor:
        return (self.rate * value).neg().expm1().neg()

    def icdf(self, value: Tensor) -> Tensor:
        return value.neg().log1p().neg() / self.rate


class StudentT(Distribution):
    def __init__(self, df: Given, loc: Given, scale: Given, name: str | None = None) -> None:
        self.df, self.loc, self.scale = parameters(df, loc, scale)
        super().__init__(self.df.shape)

    @property
    def mean(self) -> Tensor:
        return self.df.greater_than(1).where(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        lacking = self.df.greater_than(1).where(self.df.full_like(math.inf), math.nan)
        return self.df.greater_than(2).where(self.scale.square() * self.df / (self.df - 2), lacking)

    def sample(self, shape: Shape = ()) -> Tensor:
        spread = (standard_gamma(self.df / 2, self._extend_shape(shape)) * 2 / self.df).rsqrt()
        return self.loc + self.scale * spread.randn_like() * spread

    def _log_normalizer(self) -> Tensor:
        return self.scale.log() + (self.df * math.pi).log() / 2 + (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()

    def log_prob(self, value: Tensor) -> Tensor:
        return (((value - self.loc) / self.scale).square() / self.df).log1p() * (
            self.df + 1
        ) * -0.5 - self._log_normalizer()

    def entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        return self._log_normalizer() + half * (half.digamma() - (self.df / 2).digamma())
