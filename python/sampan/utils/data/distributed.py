"""Dividing a dataset among processes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized

import sampan
from sampan.utils.data.sampler import Sampler

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """One rank's share of the indices. Call `set_epoch` before each pass to get a new order.

    The shares are made equal by repeating some indices, or with `drop_last` by leaving some out.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        count = sampan.distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = sampan.distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < count:
            raise ValueError(f"DistributedSampler: rank must be from 0 to {count - 1}, not {rank}")
        self.dataset, self.num_replicas, self.epoch = dataset, count, 0
        self.shuffle, self.seed, self.drop_last = shuffle, seed, drop_last
        self.num_samples = (len(dataset) + (0 if drop_last else count - 1)) // count
        self.total_size = self.num_samples * count

    def set_epoch(self, epoch: int) -> None:
        """Choose the order, which depends on the seed and the epoch alone."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        order = list(range(len(self.dataset)))
        if self.shuffle:
            generator = sampan.Generator().manual_seed(self.seed + self.epoch)
            order = sampan.randperm(len(order), generator=generator).tolist()
        return itertools.islice(
            itertools.cycle(order), self.rank, self.total_size, self.num_replicas
        )

    def __len__(self) -> int:
        return self.num_samples
