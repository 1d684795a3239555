"""Distributions of choices and counts."""

import math

import numpy as np

from to_static.distribution.base import Distribution, Given, Shape, parameters, register_kl, x_log_y
from to_static.distribution.continuous import open_unit
from to_static.tensor import FUNCTIONS, Tensor


def _rest(chance: Tensor) -> Tensor:
    return chance.neg() + 1


def _log_choose(n: Tensor, k: Tensor) -> Tensor:
    return (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()


def _counts_up_to(most: Tensor, rank: int) -> Tensor:
    """Along a new first axis, before so many others."""
    return FUNCTIONS["arange"](most.max().detach() + 1, dtype=most.dtype).reshape([-1, *[1] * rank])


def _entropy_of(logs: Tensor) -> Tensor:
    """From the logarithms themselves: that of a tiny chance has a slope that overflows."""
    return (logs.exp() * logs.isinf().where(0.0, logs)).sum(0).neg()


class Bernoulli(Distribution):
    def __init__(self, probs: Given, name: str | None = None) -> None:
        (given,) = parameters(probs)
        margin = float(np.finfo(given.dtype).eps)
        self.probs = given.clip(margin, 1 - margin)
        self.logits = self.probs.logit()
        super().__init__(given.shape)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * _rest(self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        return self.probs.expand(self._extend_shape(shape)).bernoulli()

    def rsample(self, shape: Shape = (), temperature: float = 1.0) -> Tensor:
        """The logit of a relaxed sample."""
        return (open_unit(self._extend_shape(shape), self.probs).logit() + self.logits) / temperature

    def log_prob(self, value: Tensor) -> Tensor:
        return self.probs.log() * value + self.probs.neg().log1p() * _rest(value)

    def cdf(self, value: Tensor) -> Tensor:
        return value.less_than(0).where(0.0, value.less_than(1).where(_rest(self.probs), 1.0))

    def entropy(self) -> Tensor:
        return self.log_prob(self.probs).neg()


@register_kl(Bernoulli, Bernoulli)
def _between_bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    return p.log_prob(p.probs) - q.log_prob(p.probs)


class Categorical(Distribution):
    """As in Paddle, `probs` and `log_prob` take `logits` for weights, and all else takes them for logarithms."""

    def __init__(self, logits: Given, name: str | None = None) -> None:
        (self.logits,) = parameters(logits)
        super().__init__(self.logits.shape[:-1])

    def sample(self, shape: Shape = ()) -> Tensor:
        count = 1
        for size in shape:
            count *= size
        chosen = self.logits.softmax(-1).multinomial(count, replacement=True)
        return chosen.moveaxis(-1, 0).reshape(self._extend_shape(shape))

    def probs(self, value: Tensor) -> Tensor:
        shares = self.logits / self.logits.sum(-1, keepdim=True)
        if shares.ndim == 1:
            return shares.take(value)
        return shares.take_along_axis(value.reshape([*[1] * (shares.ndim - 1), -1]) if value.ndim == 1 else value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.probs(value).log()

    def entropy(self) -> Tensor:
        chances = self.logits.softmax(-1)
        return x_log_y(chances, chances).sum(-1).neg()


@register_kl(Categorical, Categorical)
def _between_categoricals(p: Categorical, q: Categorical) -> Tensor:
    own, other = p.logits.log_softmax(-1), q.logits.log_softmax(-1)
    return (own.exp() * own.equal(-math.inf).where(0.0, own - other)).sum(-1, keepdim=True)


class Geometric(Distribution):
    """The number of failures before the first success."""

    def __init__(self, probs: Given) -> None:
        (self.probs,) = parameters(probs)
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return _rest(self.probs) / self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def rsample(self, shape: Shape = ()) -> Tensor:
        return (open_unit(self._extend_shape(shape), self.probs).log() / self.probs.neg().log1p()).floor()

    def pmf(self, k: int | Tensor) -> Tensor:
        return _rest(self.probs).pow(k) * self.probs

    def log_pmf(self, k: int | Tensor) -> Tensor:
        return self.log_prob(k)

    def log_prob(self, value: int | Tensor) -> Tensor:
        return x_log_y(self.probs.zeros_like() + value, _rest(self.probs)) + self.probs.log()

    def cdf(self, k: int | Tensor) -> Tensor:
        return _rest(_rest(self.probs).pow(k + 1))

    def entropy(self) -> Tensor:
        return self.log_prob(self.mean).neg()


@register_kl(Geometric, Geometric)
def _between_geometrics(p: Geometric, q: Geometric) -> Tensor:
    """As in Paddle, that of one trial."""
    return x_log_y(p.probs, p.probs / q.probs) + x_log_y(_rest(p.probs), _rest(p.probs) / _rest(q.probs))


class Binomial(Distribution):
    def __init__(self, total_count: Given, probs: Given) -> None:
        self.probs, self.total_count = parameters(probs, total_count)
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * _rest(self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        return FUNCTIONS["binomial"](self.total_count.expand(self._extend_shape(shape)), self.probs).astype(
            self.probs.dtype
        )

    def log_prob(self, value: Tensor) -> Tensor:
        n, is_possible = self.total_count, value.less_equal(self.total_count)
        k = value.astype(n.dtype).minimum(n)
        return is_possible.where(
            _log_choose(n, k) + x_log_y(k, self.probs) + x_log_y(n - k, _rest(self.probs)), -math.inf
        )

    def _chances(self) -> tuple[Tensor, Tensor]:
        counts = _counts_up_to(self.total_count, self.probs.ndim)
        return counts, self.prob(counts)

    def entropy(self) -> Tensor:
        return _entropy_of(self.log_prob(_counts_up_to(self.total_count, self.probs.ndim)))


@register_kl(Binomial, Binomial)
def _between_binomials(p: Binomial, q: Binomial) -> Tensor:
    counts, chances = p._chances()
    return (chances * chances.equal(0).where(0.0, p.log_prob(counts) - q.log_prob(counts))).sum(0)


class Multinomial(Distribution):
    def __init__(self, total_count: int, probs: Tensor) -> None:
        if total_count < 1 or not probs.ndim:
            raise ValueError("a Multinomial needs at least one trial, and an axis of classes")
        self.total_count, self.probs = total_count, probs / probs.sum(-1, keepdim=True)
        super().__init__(probs.shape[:-1], probs.shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * _rest(self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        chances = self.probs.detach().expand(self._extend_shape(shape))
        return chances.zeros_like().put_along_axis(chances.multinomial(self.total_count, True), 1.0, -1, "add")

    def log_prob(self, value: Tensor) -> Tensor:
        counts = value.astype(self.probs.dtype)
        return (counts.sum(-1) + 1).lgamma() + (x_log_y(counts, self.probs) - (counts + 1).lgamma()).sum(-1)

    def entropy(self) -> Tensor:
        counts, chances = Binomial(self.total_count, self.probs)._chances()
        orders = (chances * (counts + 1).lgamma()).sum([0, -1]) - math.lgamma(self.total_count + 1)
        return orders - x_log_y(self.mean, self.probs).sum(-1)


class Poisson(Distribution):
    def __init__(self, rate: Given) -> None:
        (self.rate,) = parameters(rate)
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, shape: Shape = ()) -> Tensor:
        return self.rate.expand(self._extend_shape(shape)).poisson()

    def log_prob(self, value: Tensor) -> Tensor:
        counts = value.astype(self.rate.dtype)
        return x_log_y(counts, self.rate) - self.rate - (counts + 1).lgamma()

    def entropy(self) -> Tensor:
        # Nothing is left thirty deviations past the mean.
        return _entropy_of(self.log_prob(_counts_up_to(self.rate + (self.rate + 1).sqrt() * 30, self.rate.ndim)))


@register_kl(Poisson, Poisson)
def _between_poissons(p: Poisson, q: Poisson) -> Tensor:
    return x_log_y(p.rate, p.rate / q.rate) + q.rate - p.rate
