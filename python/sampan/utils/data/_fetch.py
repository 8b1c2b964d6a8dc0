"""Making batches, in the main process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import sampan
from sampan.utils.data._collate import default_collate
from sampan.utils.data.dataset import Subset, TensorDataset
from sampan.utils.data.sampler import _batches


class WorkerInfo(NamedTuple):
    """A worker's number, how many there are, its seed and its copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a DataLoader's worker, its `id`, `num_workers`, `seed` and `dataset`; elsewhere None."""
    return this_worker


def _indexes_like(dataset: object, kind: type[Any]) -> bool:
    inherited = getattr(type(dataset), "__getitem__", None) is kind.__getitem__
    return inherited and not hasattr(dataset, "__getitems__")


class Fetcher(NamedTuple):
    """What a process needs of a DataLoader to make its batches."""

    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    batch_size: int | None
    drop_last: bool

    def stream(self) -> Iterator[Any]:
        """One pass over an iterable dataset."""
        if self.batch_size is None:
            return map(self.collate, self.dataset)
        return map(self.collate, _batches(self.dataset, self.batch_size, self.drop_last))

    def fetch(self, indices: Any) -> Any:
        """The batch at `indices`, or without batching the sample at one index."""
        try:
            return self._batch(indices) if self.batched else self.collate(self.dataset[indices])
        except StopIteration as error:
            raise RuntimeError("a dataset raised StopIteration while it was indexed") from error

    def _batch(self, indices: Any) -> Any:
        dataset = self.dataset
        while _indexes_like(dataset, Subset) and _plain_integers(indices):
            dataset, indices = dataset.dataset, [dataset.indices[i] for i in indices]
        if (
            self.collate is default_collate
            and _indexes_like(dataset, TensorDataset)
            and _plain_integers(indices)
        ):
            rows = sampan.tensor(indices)
            return [tensor[rows] for tensor in dataset.tensors]
        if fetch_many := getattr(dataset, "__getitems__", None):
            return self.collate(fetch_many(indices))
        return self.collate([dataset[index] for index in indices])


def _plain_integers(indices: Any) -> bool:
    return isinstance(indices, list) and set(map(type, indices)) == {int}
