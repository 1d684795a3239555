"""The transforms, which take plain or static functions."""

from to_static.function.transforms.custom_rules import custom_jvp, custom_vjp, stop_gradient
from to_static.function.transforms.derivatives import grad, hessian, jacobian, jvp
from to_static.function.transforms.fixed_points import fixed_point
from to_static.function.transforms.mapping import vmap
from to_static.function.transforms.pullbacks import vjp

__all__ = [
    "custom_jvp",
    "custom_vjp",
    "fixed_point",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "stop_gradient",
    "vjp",
    "vmap",
]
