"""Turning samples into tensors."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import sampan
from sampan import Tensor


def _is_numeric_numpy(value: object) -> bool:
    import numpy as np

    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "SUO"


def _like_mapping(model: Mapping[Any, Any], entries: dict[Any, Any]) -> Mapping[Any, Any]:
    if not isinstance(model, MutableMapping):
        return entries
    result = copy.copy(model)
    result.update(entries)
    return result


def _like_sequence(model: Sequence[Any], items: list[Any]) -> Any:
    kind: Any = type(model)
    return kind(*items) if hasattr(model, "_fields") else items


def default_convert(data: Any) -> Any:
    """Replace the NumPy arrays and scalars in a nested sample by tensors."""
    if _is_numeric_numpy(data):
        return sampan.as_tensor(data)
    if isinstance(data, Mapping):
        return _like_mapping(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _like_sequence(data, [default_convert(item) for item in data])
    return data


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, field by field. Strings stay as they are."""
    first = batch[0]
    if isinstance(first, Tensor):
        return sampan.stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if _is_numeric_numpy(first):
        return sampan.stack([sampan.as_tensor(sample) for sample in batch])
    if isinstance(first, int | float):
        return sampan.tensor(batch, dtype=sampan.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        columns = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _like_mapping(first, columns)
    if isinstance(first, Sequence):
        if len(sizes := set(map(len, batch))) > 1:
            raise RuntimeError(f"default_collate: samples should be of equal size, got {sizes}")
        fields = zip(*batch, strict=True)
        return _like_sequence(first, [default_collate(field) for field in fields])
    raise TypeError(
        "default_collate: a batch must contain tensors, numeric NumPy arrays, numbers, strings, "
        f"dicts or lists; found {type(first).__name__}. Pass a collate_fn for other samples"
    )
