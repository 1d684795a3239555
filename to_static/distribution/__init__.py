"""Probability distributions on Tensors. A trace follows them as it does a user's code."""

from to_static.distribution.base import Distribution, Independent, kl_divergence, register_kl
from to_static.distribution.continuous import Cauchy, Chi2, Exponential, Gamma, Gumbel, Laplace, LogNormal, Normal
from to_static.distribution.continuous import StudentT, Uniform
from to_static.distribution.discrete import Bernoulli, Binomial, Categorical, Geometric, Multinomial, Poisson
from to_static.distribution.multivariate import Beta, Dirichlet, MultivariateNormal
from to_static.distribution.transforms import AffineTransform, ChainTransform, ExpTransform, PowerTransform
from to_static.distribution.transforms import SigmoidTransform, TanhTransform, Transform, TransformedDistribution
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)
__all__ = [name for name in dir() if name[0].isupper() and name != "Role"] + ["kl_divergence", "register_kl"]
