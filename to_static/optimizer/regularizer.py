"""Penalties that an optimizer adds to a parameter's gradient."""

from to_static.tensor import Tensor


class L2Decay:
    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = float(coeff)

    def __call__(self, param: Tensor, grad: Tensor) -> Tensor:
        return grad + param * self._coeff


class L1Decay(L2Decay):
    def __call__(self, param: Tensor, grad: Tensor) -> Tensor:
        return grad + param.sign() * self._coeff


def coefficient_of(penalty: L2Decay) -> float:
    return penalty._coeff
