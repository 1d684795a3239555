"""Optimizers and learning-rate schedules. A trace follows this package as it does a user's code."""

from to_static.optimizer import lr
from to_static.optimizer.algorithms import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, Lamb, Momentum, RMSProp
from to_static.optimizer.optimizer import Optimizer
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)


__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "Lamb", "Momentum", "Optimizer", "RMSProp", "lr"]
