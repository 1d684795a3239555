"""Reading a dataset in batches of Tensors."""

import functools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from to_static.boundary import require_eager
from to_static.io.datasets import IterableDataset
from to_static.io.samplers import BatchSampler, in_batches, require_count
from to_static.io.workers import Workers
from to_static.ir import is_device_array
from to_static.tensor import FUNCTIONS, Tensor, to_tensor
from to_static.tensor.places import Place, get_device

Collate = Callable[[Any], object]


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """The samples' fields, each stacked along a new first axis. Text stays a list."""
    first = batch[0]
    if isinstance(first, np.ndarray | np.generic | numbers.Number) and not isinstance(first, str | bytes):
        if len(shapes := {np.shape(item) for item in batch}) > 1:
            raise ValueError(f"the samples of a batch differ in shape: {sorted(shapes)}. Pad them in a `collate_fn`.")
        return np.array(batch)
    if isinstance(first, Tensor) or is_device_array(first):
        return FUNCTIONS["stack"](list(batch))
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, Mapping):
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        if len({len(sample) for sample in batch}) > 1:
            raise ValueError("the samples of a batch differ in their number of fields. Pad them in a `collate_fn`.")
        return [default_collate_fn(field) for field in zip(*batch)]
    raise TypeError(
        f"a sample holds Tensors, arrays, numbers and text, in dicts and lists, not a {type(first).__name__}"
    )


def _as_tensors(item: Any, place: str | Place) -> Any:
    if (isinstance(item, np.ndarray) and item.dtype.kind not in "OSU") or is_device_array(item):
        return to_tensor(item, place=place)
    if isinstance(item, Tensor):
        return item.to(place)
    if isinstance(item, Mapping):
        return {key: _as_tensors(part, place) for key, part in item.items()}
    return [_as_tensors(part, place) for part in item] if isinstance(item, list | tuple) else item


def _read(dataset: Any, collate: Collate | None, batch_size: int | None, drop_last: bool, indices: Any) -> Any:
    if batch_size is None:
        collate = collate or (lambda sample: sample)
        return map(collate, dataset) if indices is None else collate(dataset[indices])
    collate = collate or default_collate_fn
    if indices is None:
        return map(collate, in_batches(dataset, batch_size, drop_last))
    return collate([dataset[index] for index in indices])


class DataLoader:
    """With `batch_size=None`, each sample is a batch already.

    `use_buffer_reader`, `reader_buffer_size` and `use_shared_memory` only choose how Paddle moves the same batches.
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: None = None,
        places: str | Place | Sequence[str | Place] | None = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Collate | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if feed_list is not None or not return_list:
            raise ValueError("a DataLoader gives lists of Tensors, and cannot feed a hand-built program by name")
        if num_workers < 0 or timeout < 0:
            raise ValueError("num_workers and timeout must not be negative")
        require_count(prefetch_factor=prefetch_factor, batch_size=1 if batch_size is None else batch_size)
        self._is_iterable = isinstance(dataset, IterableDataset)
        if self._is_iterable and (shuffle or batch_sampler is not None):
            raise ValueError("an IterableDataset has no indices, so it takes neither shuffle nor a batch_sampler")
        if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
            raise ValueError("a batch_sampler decides the batch_size, shuffle and drop_last, so give none of those")
        if batch_size is None and shuffle:
            raise ValueError("shuffle needs a batch_size")
        if batch_sampler is None and batch_size is not None and not self._is_iterable:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.dataset, self.batch_sampler, self.collate_fn = dataset, batch_sampler, collate_fn
        self.batch_size, self.drop_last = batch_size, drop_last
        self.places: list[Any] = (
            list(places) if isinstance(places, list | tuple) else [] if places is None else [places]
        )
        if len(self.places) > 1:
            raise ValueError("a DataLoader fills one device; use a process for each")
        self.num_workers, self.prefetch_factor, self.timeout = num_workers, prefetch_factor, timeout
        self.worker_init_fn, self._is_persistent = worker_init_fn, persistent_workers
        self._workers: Workers | None = None

    def __len__(self) -> int:
        if self._is_iterable:
            raise TypeError("a DataLoader of an IterableDataset has no length")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        require_eager("going through a DataLoader", "Loop over it outside, and pass each batch to the static function.")
        return self._batches()

    def __call__(self) -> Iterator[Any]:
        return iter(self)

    def _batches(self) -> Iterator[Any]:
        read = functools.partial(_read, self.dataset, self.collate_fn, self.batch_size, self.drop_last)
        indices = self.batch_sampler if self._is_iterable or self.batch_sampler is not None else range(len(self))
        place = self.places[0] if self.places else get_device()
        if not self.num_workers:
            for batch in read(None) if indices is None else map(read, indices):
                yield _as_tensors(batch, place)
            return
        # A pass that begins while another is under way has workers of its own.
        workers, self._workers = self._workers, None
        workers = workers or Workers(self.num_workers, self.dataset, read, self.worker_init_fn)
        try:
            for batch in workers.batches(indices, self.prefetch_factor, self.timeout):
                yield _as_tensors(batch, place)
        finally:
            if self._is_persistent and workers.close.alive:
                self._workers = workers
            else:
                workers.close()


def batch(
    reader: Callable[[], Iterable[object]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[object]]]:
    """Paddle's older way: from a function that gives samples, one that gives lists of them."""
    require_count(batch_size=batch_size)
    return lambda: in_batches(reader(), batch_size, drop_last)
