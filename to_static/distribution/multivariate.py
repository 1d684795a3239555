"""Distributions of vectors, and of the shares of a whole."""

import math

from to_static.distribution.base import Distribution, Given, Shape, parameters, register_kl, x_log_y
from to_static.distribution.continuous import standard_gamma
from to_static.tensor import FUNCTIONS, Tensor


def _log_beta(concentration: Tensor) -> Tensor:
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


class Dirichlet(Distribution):
    def __init__(self, concentration: Tensor) -> None:
        if not concentration.ndim:
            raise ValueError("the concentration needs an axis of classes")
        (self.concentration,) = parameters(concentration)
        super().__init__(concentration.shape[:-1], concentration.shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return (self.mean - self.mean.square()) / (self.concentration.sum(-1, keepdim=True) + 1)

    def sample(self, shape: Shape = ()) -> Tensor:
        parts = standard_gamma(self.concentration, self._extend_shape(shape))
        return parts / parts.sum(-1, keepdim=True)

    def log_prob(self, value: Tensor) -> Tensor:
        return x_log_y(self.concentration - 1, value).sum(-1) - _log_beta(self.concentration)

    def _mean_logarithms(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def entropy(self) -> Tensor:
        return _log_beta(self.concentration) - ((self.concentration - 1) * self._mean_logarithms()).sum(-1)


@register_kl(Dirichlet, Dirichlet)
def _between_dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    gap = ((p.concentration - q.concentration) * p._mean_logarithms()).sum(-1)
    return gap + _log_beta(q.concentration) - _log_beta(p.concentration)


class Beta(Distribution):
    def __init__(self, alpha: Given, beta: Given) -> None:
        self.alpha, self.beta = parameters(alpha, beta)
        self._both = Dirichlet(FUNCTIONS["stack"]([self.alpha, self.beta], -1))
        super().__init__(self.alpha.shape)

    @property
    def mean(self) -> Tensor:
        return self._both.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._both.variance[..., 0]

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._both.sample(shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        return self._both.log_prob(FUNCTIONS["stack"]([value, value.neg() + 1], -1))

    def entropy(self) -> Tensor:
        return self._both.entropy()


@register_kl(Beta, Beta)
def _between_betas(p: Beta, q: Beta) -> Tensor:
    return _between_dirichlets(p._both, q._both)


class MultivariateNormal(Distribution):
    def __init__(
        self,
        loc: Given,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:
        given = [matrix for matrix in (covariance_matrix, precision_matrix, scale_tril) if matrix is not None]
        if len(given) != 1:
            raise ValueError("give exactly one of covariance_matrix, precision_matrix and scale_tril")
        matrix = given[0] if precision_matrix is None else given[0].inverse()
        self.scale_tril = matrix.cholesky() if scale_tril is None else matrix.tril()
        self.loc = parameters(loc)[0].to(matrix.dtype) + self.scale_tril[..., 0].zeros_like()
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:])

    @property
    def covariance_matrix(self) -> Tensor:
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Tensor:
        return self.scale_tril.cholesky_inverse()

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1).expand_as(self.loc)

    def rsample(self, shape: Shape = ()) -> Tensor:
        noise = FUNCTIONS["randn"]([*self._extend_shape(shape), 1], self.loc.dtype)
        return self.loc + (self.scale_tril @ noise)[..., 0]

    def _squared_length(self, columns: Tensor) -> Tensor:
        """In the units of this distribution. The factor is inverted once, for however many columns."""
        return (self.scale_tril.inverse() @ columns).square().sum([-2, -1])

    def _log_volume(self) -> Tensor:
        return self.scale_tril.diagonal(0, -2, -1).log().sum(-1) + self.event_shape[0] * math.log(2 * math.pi) / 2

    def log_prob(self, value: Tensor) -> Tensor:
        return self._squared_length((value - self.loc).unsqueeze(-1)) * -0.5 - self._log_volume()

    def entropy(self) -> Tensor:
        return (self._log_volume() + self.event_shape[0] / 2).expand_as(self.loc[..., 0])


@register_kl(MultivariateNormal, MultivariateNormal)
def _between_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    return q._squared_length(p.scale_tril) / 2 - q.log_prob(p.loc) - p.entropy()
