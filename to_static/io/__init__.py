"""Datasets, the orders in which they are read, and loading them in batches."""

from to_static.io.datasets import ChainDataset, ComposeDataset, ConcatDataset, Dataset, IterableDataset, Subset
from to_static.io.datasets import TensorDataset, random_split
from to_static.io.loader import DataLoader, batch, default_collate_fn
from to_static.io.samplers import BatchSampler, DistributedBatchSampler, RandomSampler, Sampler, SequenceSampler
from to_static.io.samplers import SubsetRandomSampler, WeightedRandomSampler
from to_static.io.workers import get_worker_info

__all__ = [
    "BatchSampler", "ChainDataset", "ComposeDataset", "ConcatDataset", "DataLoader", "Dataset",
    "DistributedBatchSampler", "IterableDataset", "RandomSampler", "Sampler", "SequenceSampler", "Subset",
    "SubsetRandomSampler", "TensorDataset", "WeightedRandomSampler", "batch", "default_collate_fn", "get_worker_info",
    "random_split",
]  # fmt: skip
