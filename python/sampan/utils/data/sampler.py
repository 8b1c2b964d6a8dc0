"""Orders in which to visit a dataset."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import sampan
from sampan import Generator, Tensor

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_T_co = TypeVar("_T_co", covariant=True)


def _positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value <= 0:
        raise ValueError(f"{name} should be a positive integer, got {name}={value!r}")
    return operator.index(value)


def _batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    source = iter(items)
    while len(batch := list(itertools.islice(source, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def _batch_count(items: Any, size: int, drop_last: bool) -> int:
    return (len(items) + (0 if drop_last else size - 1)) // size


class Sampler(Generic[_T_co]):
    """Yields indices. Subclasses define `__iter__`, and `__len__` if they can."""

    def __iter__(self) -> Iterator[_T_co]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in a new random order on each pass, or drawn with `replacement`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement should be a bool, got {replacement!r}")
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _positive("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices a pass yields."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, left = len(self.data_source), self.num_samples
        if left and not size:
            raise ValueError(f"RandomSampler: cannot draw {left} samples from an empty dataset")
        # A generator of its own: how far a loader reads ahead cannot disturb other random numbers.
        generator = Generator().manual_seed(_draw_seed(self.generator))
        while left > 0:
            if self.replacement:
                drawn = sampan.randint(0, size, (min(left, 4096),), generator=generator)
            else:
                drawn = sampan.randperm(size, generator=generator)[:left]
            left -= drawn.numel()
            yield from drawn.tolist()

    def __len__(self) -> int:
        return self.num_samples


def _draw_seed(generator: Generator | None) -> int:
    return int(sampan.randint(0, 2**62, (1,), generator=generator).item())


class SubsetRandomSampler(Sampler[int]):
    """The given indices in a new random order on each pass."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for i in sampan.randperm(len(self), generator=self.generator).tolist():
            yield self.indices[i]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Draws index `i` with a probability proportional to `weights[i]`."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = sampan.as_tensor(weights, dtype=sampan.float64)
        if self.weights.ndim != 1:
            raise ValueError(f"weights should be 1-D, got shape {list(self.weights.shape)}")
        self.num_samples = _positive("num_samples", num_samples)
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        yield from sampan.multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Groups another sampler's indices into lists of `batch_size`."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last should be a bool, got {drop_last!r}")
        self.sampler = sampler
        self.batch_size = _positive("batch_size", batch_size)
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return _batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return _batch_count(self.sampler, self.batch_size, self.drop_last)
