"""Scores that add up over batches. A trace follows them as it does a user's code, so a static step can update them."""

from to_static.metric.scores import Accuracy, Auc, Metric, Precision, Recall, accuracy
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)
__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]
