"""The orders in which a dataset is read. As in Paddle, they draw from NumPy's global stream."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from to_static.io.datasets import IterableDataset
from to_static.tensor import ranks

Item = TypeVar("Item")


def require_count(**counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"{name} must be a positive integer, not {count!r}")


def in_batches(items: Iterable[Item], size: int, drop_last: bool) -> Iterator[list[Item]]:
    left = iter(items)
    while len(batch := list(itertools.islice(left, size))) >= (size if drop_last else 1):
        yield batch


class Sampler(Generic[Item]):
    """A subclass defines `__iter__`, which gives indices, and `__len__`."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__} does not define `__iter__`")


class SequenceSampler(Sampler[int]):
    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`generator` is an iterator of the indices."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator
        require_count(num_samples=self.num_samples)
        if not replacement and self.num_samples > len(data_source):
            raise ValueError(f"{num_samples} of {len(data_source)} samples can be drawn only with replacement")

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            yield from itertools.islice(self.generator, self.num_samples)
        else:
            yield from np.random.choice(len(self.data_source), self.num_samples, self.replacement).tolist()

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    def __init__(self, weights: ArrayLike, num_samples: int, replacement: bool = True) -> None:
        require_count(num_samples=num_samples)
        self.weights, self.num_samples, self.replacement = weights, num_samples, replacement

    def __iter__(self) -> Iterator[int]:
        weights = np.asarray(self.weights, np.float64)
        if weights.ndim != 1 or not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
            raise ValueError("the weights must be a vector of finite numbers, none negative and not all zero")
        return iter(
            np.random.choice(len(weights), self.num_samples, self.replacement, weights / weights.sum()).tolist()
        )

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    def __init__(self, indices: Sequence[int]) -> None:
        require_count(**{"the number of indices": len(indices)})
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[k] for k in np.random.permutation(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class BatchSampler(Sampler[list[int]]):
    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        require_count(batch_size=batch_size)
        if (dataset is None) == (sampler is None) or (shuffle and dataset is None):
            raise ValueError("give either a dataset, which may be shuffled, or a sampler")
        if isinstance(dataset, IterableDataset):
            raise ValueError("an IterableDataset has no indices to sample")
        self.sampler = sampler if dataset is None else RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        self.batch_size, self.shuffle, self.drop_last = batch_size, shuffle, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def _batches_of(self, count: int) -> int:
        return count // self.batch_size if self.drop_last else -(-count // self.batch_size)

    def __len__(self) -> int:
        return self._batches_of(len(self.sampler))


class DistributedBatchSampler(BatchSampler):
    """Each rank's own batches. Early samples come again, if that is needed to give all ranks as many."""

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.nranks = ranks.get_world_size() if num_replicas is None else num_replicas
        self.local_rank = ranks.get_rank() if rank is None else rank
        require_count(batch_size=batch_size, num_replicas=self.nranks)
        if not 0 <= self.local_rank < self.nranks:
            raise ValueError(f"there is no rank {self.local_rank} among {self.nranks}")
        self.dataset, self.batch_size, self.shuffle, self.drop_last = dataset, batch_size, shuffle, drop_last
        self.epoch, self.num_samples = 0, -(-len(dataset) // self.nranks)

    def set_epoch(self, epoch: int) -> None:
        """The order depends on the epoch alone, which each pass also counts up."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.num_samples * self.nranks)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        for together in in_batches(order.tolist(), self.batch_size * self.nranks, self.drop_last):
            each = len(together) // self.nranks
            yield together[self.local_rank * each : (self.local_rank + 1) * each]

    def __len__(self) -> int:
        return self._batches_of(self.num_samples)
