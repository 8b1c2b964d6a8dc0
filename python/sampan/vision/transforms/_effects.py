"""Warps, filters and changes of tone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import sampan
from sampan import Tensor
from sampan.nn import functional as F
from sampan.vision.transforms._basic import (
    InterpolationMode,
    _as_batch,
    _colour,
    _enhance,
    _Fill,
    _filter,
    _highest,
    _Image,
    _Mode,
    _mode,
    _pair,
    _Sizes,
    center_crop,
    convert_image_dtype,
    crop,
    get_image_size,
    hflip,
    pil_to_tensor,
    to_pil_image,
    vflip,
)

__all__ = [
    "adjust_gamma",
    "adjust_sharpness",
    "affine",
    "autocontrast",
    "equalize",
    "five_crop",
    "gaussian_blur",
    "get_dimensions",
    "get_image_num_channels",
    "invert",
    "perspective",
    "posterize",
    "solarize",
    "ten_crop",
]


def get_dimensions(img: _Image) -> list[int]:
    """The channels, the height and the width."""
    channels = (1, *img.shape)[-3] if isinstance(img, Tensor) else len(img.getbands())
    return [channels, *get_image_size(img)[::-1]]


def get_image_num_channels(img: _Image) -> int:
    """The number of channels."""
    return get_dimensions(img)[0]


def five_crop(img: _Image, size: _Sizes) -> tuple[Any, ...]:
    """The four corners, from the top left, and the middle."""
    (height, width), (columns, rows) = _pair(size), get_image_size(img)
    if height > rows or width > columns:
        raise ValueError(f"a crop of {(height, width)} exceeds an image of {(rows, columns)}")
    corners = [(top, left) for top in (0, rows - height) for left in (0, columns - width)]
    return *(crop(img, *corner, height, width) for corner in corners), center_crop(img, size)


def ten_crop(img: _Image, size: _Sizes, vertical_flip: bool = False) -> tuple[Any, ...]:
    """`five_crop` of the image and of its mirror image."""
    return five_crop(img, size) + five_crop((vflip if vertical_flip else hflip)(img), size)


def _warp(img: _Image, source: Any, interpolation: _Mode, fill: _Fill) -> Any:
    """`source` is the projective matrix that takes a point of the result to where it is read."""
    if not isinstance(img, Tensor):
        kind, colour = Image.Transform.PERSPECTIVE, _colour(img, fill)
        entries = (source / source[2, 2]).ravel()[:8].tolist()
        return img.transform(img.size, kind, entries, _filter(interpolation), fillcolor=colour)
    width, height = get_image_size(img)
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    points = np.stack([x, y, np.ones_like(x)], -1) @ source.T
    grid = sampan.from_numpy(2 * points[..., :2] / points[..., 2:] / [width, height] - 1)

    def read(batch: Tensor) -> Tensor:
        ground = batch.new_tensor(fill or 0).reshape(-1, 1, 1)
        places = grid.to(batch).expand(len(batch), -1, -1, -1)
        return F.grid_sample(batch - ground, places, _mode(interpolation).value) + ground

    return _as_batch(img, read)


def affine(
    img: _Image,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: _Mode = InterpolationMode.NEAREST,
    fill: _Fill = None,
    center: Sequence[float] | None = None,
) -> Any:
    """Shears, scales and turns clockwise about `center`, in degrees, and then moves by pixels."""
    if not scale > 0 or len(translate) != 2:
        raise ValueError(f"affine: needs a positive scale and two shifts, not {scale}, {translate}")
    across, down = np.tan(np.radians([*np.atleast_1d(shear), 0][:2]))
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    pivot = np.divide(get_image_size(img), 2) if center is None else np.array(center)
    forward = np.eye(3)
    forward[:2, :2] = (
        scale * np.array([[cos, -sin], [sin, cos]]) @ [[1, 0], [-down, 1]] @ [[1, -across], [0, 1]]
    )
    forward[:2, 2] = pivot + translate - forward[:2, :2] @ pivot
    return _warp(img, np.linalg.inv(forward), interpolation, fill)


def perspective(
    img: _Image,
    startpoints: Sequence[Sequence[float]],
    endpoints: Sequence[Sequence[float]],
    interpolation: _Mode = InterpolationMode.BILINEAR,
    fill: _Fill = None,
) -> Any:
    """Takes four points (x, y) of the image to four others."""
    equations = []
    for (u, v), (x, y) in zip(startpoints, endpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    entries = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints))[0]
    return _warp(img, np.append(entries, 1).reshape(3, 3), interpolation, fill)


def _filtered(batch: Tensor, kernel: Tensor) -> Tensor:
    channels = batch.size(1)
    return F.conv2d(batch, kernel.to(batch).expand(channels, 1, -1, -1), groups=channels)


def gaussian_blur(
    img: _Image, kernel_size: _Sizes, sigma: float | Sequence[float] | None = None
) -> Any:
    """Blurs over an odd (width, height). By default each sigma is 0.15 of that size, plus 0.35."""
    if not isinstance(img, Tensor):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    sizes = _pair(kernel_size)
    sigmas = [0.15 * n + 0.35 for n in sizes] if sigma is None else np.resize(sigma, 2).tolist()
    if min(*sizes, *sigmas) <= 0 or not all(n % 2 for n in sizes):
        raise ValueError(f"gaussian_blur: sizes {sizes} must be odd, and sigmas {sigmas} positive")
    across, down = (
        sampan.signal.windows.gaussian(n, std=s, dtype=sampan.float64)
        for n, s in zip(sizes, sigmas, strict=True)
    )
    kernel, margins = sampan.outer(down, across), [n // 2 for n in sizes for _ in range(2)]
    return _as_batch(img, lambda x: _filtered(F.pad(x, margins, "reflect"), kernel / kernel.sum()))


def adjust_sharpness(img: _Image, sharpness_factor: float) -> Any:
    """0 gives a blurred image, and 1 the image. The outermost pixels stay."""

    def smooth(batch: Tensor) -> Tensor:
        result = batch.clone()
        if min(batch.shape[-2:]) > 2:
            kernel = batch.new_tensor([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
            result[..., 1:-1, 1:-1] = _filtered(batch, kernel)
        return result

    return _enhance(
        img, float(sharpness_factor), ImageEnhance.Sharpness, lambda x: _as_batch(x, smooth)
    )


def adjust_gamma(img: _Image, gamma: float, gain: float = 1) -> Any:
    """gain * img ** gamma, on the scale from 0 to 1."""
    if gamma < 0:
        raise ValueError(f"adjust_gamma: gamma must not be negative, got {gamma}")
    if not isinstance(img, Tensor):
        return to_pil_image(adjust_gamma(pil_to_tensor(img), gamma, gain), img.mode)
    x = img if img.is_floating_point() else convert_image_dtype(img)
    return convert_image_dtype((gain * x**gamma).clamp(0, 1), img.dtype)


def invert(img: _Image) -> Any:
    """The negative."""
    return _highest(img.dtype) - img if isinstance(img, Tensor) else ImageOps.invert(img)


def solarize(img: _Image, threshold: float) -> Any:
    """Inverts the values from `threshold` up."""
    if isinstance(img, Tensor):
        return sampan.where(img >= threshold, invert(img), img)
    return ImageOps.solarize(img, math.ceil(threshold))


def _require_bytes(name: str, img: Tensor) -> None:
    if img.dtype != sampan.uint8:
        raise TypeError(f"{name}: needs a uint8 tensor, got {img.dtype}")


def posterize(img: _Image, bits: int) -> Any:
    """Keeps the highest `bits` of each byte."""
    if not 0 <= bits <= 8:
        raise ValueError(f"posterize: bits must be from 0 to 8, got {bits}")
    if not isinstance(img, Tensor):
        return ImageOps.posterize(img, bits)
    _require_bytes("posterize", img)
    return img & (256 - (256 >> bits))


def autocontrast(img: _Image) -> Any:
    """Stretches each channel to the full range."""
    if not isinstance(img, Tensor):
        return ImageOps.autocontrast(img)
    low, high = img.amin((-2, -1), True), img.amax((-2, -1), True)
    stretched = (img - low) * (_highest(img.dtype) / (high - low))
    return sampan.where(high > low, stretched, img).clamp(0, _highest(img.dtype)).to(img.dtype)


def equalize(img: _Image) -> Any:
    """Evens out each channel's histogram."""
    if not isinstance(img, Tensor):
        return ImageOps.equalize(img)
    _require_bytes("equalize", img)
    planes = (equalize(to_pil_image(plane)) for plane in img.reshape(-1, *img.shape[-2:]))
    return sampan.cat([pil_to_tensor(plane) for plane in planes]).view(img.shape).to(img.device)
