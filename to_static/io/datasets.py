"""Datasets, and those that are made of others. A trace follows them as it does a user's code."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from to_static.tensor import FUNCTIONS, Tensor
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)
Sample = TypeVar("Sample")


class Dataset(Generic[Sample]):
    """A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define `__getitem__`")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define `__len__`")


class IterableDataset(Dataset[Sample]):
    """A subclass defines `__iter__`. Each worker runs it, and `get_worker_info` tells it which part is its own."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} does not define `__iter__`")

    def __len__(self) -> int:
        # A TypeError, since `list` asks and then does without.
        raise TypeError(f"{type(self).__name__} is an IterableDataset, which has no length")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        if len({len(x) for x in tensors}) != 1:
            raise ValueError(f"the Tensors must have one length, but have {[len(x) for x in tensors]}")
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return tuple([x[index] for x in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


def _indexable(datasets: Iterable[Dataset[Sample]], kind: str) -> list[Dataset[Sample]]:
    found = list(datasets)
    if not found or any(isinstance(dataset, IterableDataset) for dataset in found):
        raise ValueError(f"{kind} takes at least one dataset, and no IterableDataset")
    return found


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Each sample has the fields of all the datasets."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _indexable(datasets, "ComposeDataset")
        if len({len(dataset) for dataset in self.datasets}) != 1:
            raise ValueError(f"the datasets must have one length, but have {list(map(len, self.datasets))}")

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = [dataset[idx] for dataset in self.datasets]
        return tuple([field for x in samples for field in (x if isinstance(x, (list, tuple)) else [x])])

    def __len__(self) -> int:
        return len(self.datasets[0])


class ConcatDataset(Dataset[Sample]):
    def __init__(self, datasets: Iterable[Dataset[Sample]]) -> None:
        self.datasets = _indexable(datasets, "ConcatDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Sample:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"index {idx} is out of range for {len(self)} samples")
        which = bisect.bisect_right(self.cumulative_sizes, idx % len(self))
        return self.datasets[which][idx % len(self) - (self.cumulative_sizes[which - 1] if which else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Sample]):
    def __init__(self, datasets: Iterable[IterableDataset[Sample]]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[Sample]:
        return itertools.chain.from_iterable(self.datasets)


class Subset(Dataset[Sample]):
    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> Sample:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Dataset[Sample], lengths: Sequence[float], generator: None = None) -> list[Subset[Sample]]:
    """`lengths` are counts, or fractions that add up to 1. `seed` decides the split."""
    if generator is not None:
        raise ValueError("random_split takes no generator; call `seed` first")
    sizes = [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(len(dataset) * share) for share in lengths]
        left = len(dataset) - sum(sizes)
        sizes = [size + (k < left) for k, size in enumerate(sizes)]
    if sum(sizes) != len(dataset) or min(sizes) < 0:
        raise ValueError(f"the lengths must add up to 1, or to the dataset's {len(dataset)}, not to {sum(lengths)}")
    order = FUNCTIONS["randperm"](len(dataset)).tolist()
    return [Subset(dataset, order[end - size : end]) for end, size in zip(itertools.accumulate(sizes), sizes)]
