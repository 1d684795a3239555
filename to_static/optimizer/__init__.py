"""Optimizers and learning-rate schedules. A trace follows this package as it does a user's code."""

from to_static.optimizer import lr
from to_static.optimizer.algorithms import SGD, Adam, AdamW, Momentum
from to_static.optimizer.optimizer import Optimizer
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)


__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer", "lr"]
