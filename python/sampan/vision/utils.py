"""Looking at batches of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from PIL import Image

import sampan
from sampan import Tensor
from sampan.nn import functional as F

__all__ = ["make_grid", "save_image"]


def _stretched(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    low, high = value_range or (float(images.min()), float(images.max()))
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One colour image that holds the batch, `nrow` images to a row."""
    images = (tensor if isinstance(tensor, Tensor) else sampan.stack(list(tensor))).detach()
    if not 2 <= images.ndim <= 4 or images.numel() == 0 or nrow < 1:
        raise ValueError(f"make_grid: cannot lay out shape {list(images.shape)} with {nrow=}")
    images = images[(None,) * (4 - images.ndim)]
    if images.shape[1] == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        groups = images.split(1) if scale_each else [images]
        images = sampan.cat([_stretched(group, value_range) for group in groups])
    if len(images) == 1:
        return images[0]
    columns = min(nrow, len(images))
    cells = F.pad(
        images, (padding, 0, padding, 0, 0, 0, 0, -len(images) % columns), value=pad_value
    )
    grid = cells.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    return F.pad(grid, (0, padding, 0, padding), value=pad_value)


def save_image(
    tensor: Tensor | Sequence[Tensor], fp: Any, format: str | None = None, **kwargs: Any
) -> None:
    """Writes `make_grid(tensor, **kwargs)`, whose values run from 0 to 1, to a path or a file."""
    levels = (make_grid(tensor, **kwargs).float() * 255 + 0.5).clamp(0, 255).to("cpu", sampan.uint8)
    Image.fromarray(levels.permute(1, 2, 0).contiguous().numpy()).save(fp, format=format)
