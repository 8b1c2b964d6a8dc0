"""The DataLoader."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from sampan import Generator, _pytree
from sampan.utils.data._collate import default_collate, default_convert
from sampan.utils.data._fetch import Fetcher, get_worker_info
from sampan.utils.data.dataset import Dataset, IterableDataset
from sampan.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    _batch_count,
    _draw_seed,
    _positive,
)

if TYPE_CHECKING:
    from sampan.utils.data._workers import WorkerPool

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_T_co = TypeVar("_T_co", covariant=True)
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


def _refuse(reason: str, **given: object) -> None:
    if names := [name for name, value in given.items() if value]:
        raise ValueError(f"DataLoader: {' and '.join(names)} cannot be used {reason}")


class DataLoader(Generic[_T_co]):
    """Iterates over a dataset in batches.

    With `num_workers` above zero, that many processes make batches ahead of their use, and the
    batches arrive in order. A worker that raises, dies or exceeds `timeout` seconds is reported.
    """

    def __init__(
        self,
        dataset: Dataset[_T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        if num_workers < 0 or timeout < 0:
            raise ValueError(f"DataLoader: {num_workers=} and {timeout=} must not be negative")
        if num_workers == 0:
            _refuse(
                "with num_workers=0",
                prefetch_factor=prefetch_factor is not None,
                persistent_workers=persistent_workers,
                multiprocessing_context=multiprocessing_context,
                timeout=timeout,
            )
        else:
            prefetch_factor = 2 if prefetch_factor is None else prefetch_factor
            _positive("prefetch_factor", prefetch_factor)
        order = {"shuffle": shuffle, "sampler": sampler is not None}
        if sampler is not None:
            _refuse("with a sampler", shuffle=shuffle)
        if batch_sampler is not None:
            _refuse(
                "with a batch_sampler", **order, batch_size=batch_size != 1, drop_last=drop_last
            )
            batch_size = None
        elif batch_size is None:
            _refuse("with batch_size=None", drop_last=drop_last)
        else:
            batch_size = _positive("batch_size", batch_size)

        source: Any = dataset
        if isinstance(dataset, IterableDataset):
            _refuse("with an IterableDataset", **order, batch_sampler=batch_sampler is not None)
        else:
            if sampler is None and shuffle:
                sampler = RandomSampler(source, generator=generator)
            elif sampler is None:
                sampler = SequentialSampler(source)
            if batch_size is not None:
                batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self._batched = batch_size is not None or batch_sampler is not None
        if collate_fn is None:
            collate_fn = default_collate if self._batched else default_convert

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self._pool: WorkerPool | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "_pool" in self.__dict__:
            raise ValueError(f"DataLoader: {name} cannot be changed once the loader is made")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pool": None}

    def _tasks(self) -> Any:
        """The indices of each batch; None for an iterable dataset."""
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if (tasks := self._tasks()) is not None:
            return len(tasks)
        return _batch_count(self.dataset, self.batch_size or 1, self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        # Drawn without workers too, so that their number does not change later random numbers.
        seed = _draw_seed(self.generator)
        tasks = self._tasks()
        fetcher = Fetcher(
            self.dataset, self.collate_fn, self._batched, self.batch_size, self.drop_last
        )
        if self.num_workers == 0:
            return _Pass(self, fetcher.stream() if tasks is None else map(fetcher.fetch, tasks))

        from sampan.utils.data._workers import WorkerBatches, WorkerPool

        pool = self._pool
        if pool is None or not pool.is_open():
            pool = WorkerPool(
                fetcher, self.num_workers, seed, self.worker_init_fn, self.multiprocessing_context
            )
        if self.persistent_workers:
            self._pool = pool
        ahead = self.prefetch_factor or 2
        return _Pass(self, WorkerBatches(pool, tasks, ahead, self.timeout, self.persistent_workers))


def _pinned(value: Any) -> Any:
    return value.pin_memory() if hasattr(value, "pin_memory") else value


class _Pass(Iterator[Any]):
    """One pass over a loader, which also knows its length."""

    def __init__(self, loader: DataLoader[Any], batches: Iterator[Any]) -> None:
        self._loader = loader
        self._batches = batches

    def __next__(self) -> Any:
        batch = next(self._batches)
        return _pytree.tree_map(_pinned, batch) if self._loader.pin_memory else batch

    def __len__(self) -> int:
        return len(self._loader)
