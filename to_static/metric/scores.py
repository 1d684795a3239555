"""The scores of classifiers. Their counts are NumPy's, which are inputs of a compiled step, and cause no retrace."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.tensor import Tensor


def _array(given: Tensor | np.ndarray) -> np.ndarray:
    return given.numpy() if isinstance(given, Tensor) else np.asarray(given)


def _share(part: Any, whole: Any) -> float:
    return float(part / whole) if whole > 0 else 0.0


def _hits(scores: Tensor, label: Tensor, k: int) -> Tensor:
    """For each of the `k` best classes, whether it is the label, which may be one-hot."""
    if label.ndim < scores.ndim:
        label = label.unsqueeze(-1)
    elif label.shape[-1] != 1:
        label = label.argmax(-1, keepdim=True)
    return scores.argsort(-1, descending=True)[..., :k] == label.astype("int64")


def accuracy(input: Tensor, label: Tensor, k: int = 1, *, name: str | None = None) -> Tensor:
    """The share of rows whose label is among the `k` highest scores."""
    return _hits(input, label, k).any(-1).astype("float32").mean()


class Metric(abc.ABC):
    @abc.abstractmethod
    def reset(self) -> None: ...

    @abc.abstractmethod
    def update(self, *args: Any) -> Any: ...

    @abc.abstractmethod
    def accumulate(self) -> Any: ...

    @abc.abstractmethod
    def name(self) -> Any: ...

    def compute(self, *args: Any) -> Any:
        """From a model's outputs and the labels, what `update` takes."""
        return args


class Accuracy(Metric):
    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk, self.maxk, self._name = tuple(topk), max(topk), name or "acc"
        self.reset()

    def reset(self) -> None:
        self.total, self.count = np.zeros(len(self.topk)), np.zeros(len(self.topk), np.int64)

    def compute(self, pred: Tensor, label: Tensor, *args: object) -> Tensor:  # type: ignore[override]
        return _hits(pred, label, self.maxk).astype("float32")

    def update(self, correct: Tensor | np.ndarray, *args: object) -> float | list[float]:  # type: ignore[override]
        """Gives the accuracy of this batch."""
        hits = _array(correct)
        right, count = np.array([hits[..., :k].sum(dtype=np.float64) for k in self.topk]), hits[..., 0].size
        self.total, self.count = self.total + right, self.count + count
        return self._one_or_all([_share(right[k], count) for k in range(len(self.topk))])

    def accumulate(self) -> float | list[float]:
        return self._one_or_all([_share(self.total[k], self.count[k]) for k in range(len(self.topk))])

    def _one_or_all(self, shares: list[float]) -> float | list[float]:
        return shares[0] if len(self.topk) == 1 else shares

    def name(self) -> list[str]:
        return [self._name] if self.maxk == 1 else [f"{self._name}_top{k}" for k in self.topk]


class _Named(Metric):
    def __init__(self, name: str | None = None) -> None:
        self._name = type(self).__name__.lower() if name is None else name
        self.reset()

    def name(self) -> str:
        return self._name


def _flat(preds: np.ndarray, labels: Tensor | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if preds.size != (given := _array(labels)).size:
        raise ValueError(f"there are {preds.size} predictions, but {given.size} labels")
    return preds.reshape(-1), given.reshape(-1)


class Precision(_Named):
    """Of the samples whose chance is at least a half, the share whose label is 1."""

    def reset(self) -> None:
        self.tp = self.fp = np.int64(0)

    def update(self, preds: Tensor | np.ndarray, labels: Tensor | np.ndarray) -> None:  # type: ignore[override]
        chosen, truth = _flat(np.floor(_array(preds) + 0.5) == 1, labels)
        self.tp, self.fp = self.tp + (chosen & (truth == 1)).sum(), self.fp + (chosen & (truth != 1)).sum()

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fp)


class Recall(_Named):
    """Of the samples whose label is 1, the share whose chance is over a half."""

    def reset(self) -> None:
        self.tp = self.fn = np.int64(0)

    def update(self, preds: Tensor | np.ndarray, labels: Tensor | np.ndarray) -> None:  # type: ignore[override]
        chosen, truth = _flat(np.rint(_array(preds)) == 1, labels)
        self.tp, self.fn = self.tp + (chosen & (truth == 1)).sum(), self.fn + (~chosen & (truth == 1)).sum()

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fn)


class Auc(_Named):
    """The area under the ROC curve. The second column of a prediction is the chance of a 1."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        if curve != "ROC":
            raise ValueError(f"the only curve is 'ROC', not {curve!r}")
        self._num_thresholds = num_thresholds
        super().__init__(name)

    def reset(self) -> None:
        # The negatives and the positives, by threshold.
        self._counts = np.zeros((2, self._num_thresholds + 1))

    def update(self, preds: Tensor | np.ndarray, labels: Tensor | np.ndarray) -> None:  # type: ignore[override]
        chances, truth = _flat(_array(preds)[:, 1], labels)
        if not ((chances >= 0) & (chances <= 1)).all():
            raise ValueError("the predictions must be probabilities, from 0 to 1")
        np.add.at(self._counts, ((truth != 0).astype(np.int64), (chances * self._num_thresholds).astype(np.int64)), 1)

    def accumulate(self) -> float:
        negatives, positives = self._counts[0], self._counts[1]
        # A pair that ties counts half.
        return _share((positives * (np.cumsum(negatives) - negatives / 2)).sum(), positives.sum() * negatives.sum())
