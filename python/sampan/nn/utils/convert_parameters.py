"""Parameters as one flat vector."""

from __future__ import annotations

from collections.abc import Iterable

import sampan
from sampan import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the parameters' elements, one after another."""
    return sampan.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a view of its part of `vec`."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters: vec must be a Tensor, not {type(vec).__name__}")
    targets = list(parameters)
    parts = vec.detach().split([target.numel() for target in targets])
    for target, part in zip(targets, parts, strict=True):
        target.data = part.view(target.shape)
