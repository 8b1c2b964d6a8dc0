"""Conversions, crops, flips and changes of colour."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageEnhance

import sampan
from sampan import Tensor
from sampan.nn import functional as F

__all__ = [
    "InterpolationMode",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "center_crop",
    "convert_image_dtype",
    "crop",
    "erase",
    "get_image_size",
    "hflip",
    "normalize",
    "pad",
    "pil_to_tensor",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "to_grayscale",
    "to_pil_image",
    "to_tensor",
    "vflip",
]

_Image: TypeAlias = Tensor | Image.Image
_Sizes: TypeAlias = int | Sequence[int]
_Fill: TypeAlias = float | Sequence[float] | None


class InterpolationMode(enum.Enum):
    """How to resample. The last three are only for Pillow images."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


_Mode: TypeAlias = InterpolationMode | int


def _mode(mode: _Mode) -> InterpolationMode:
    """Pillow's constants are accepted too."""
    return InterpolationMode[Image.Resampling(mode).name] if isinstance(mode, int) else mode


def _filter(mode: _Mode) -> Image.Resampling:
    return Image.Resampling[_mode(mode).name.removesuffix("_EXACT")]


def _pair(size: _Sizes) -> tuple[int, int]:
    sizes = list(size) if isinstance(size, Sequence) else [size]
    if len(sizes) not in (1, 2):
        raise ValueError(f"a size is one number, or a height and a width, but got {size}")
    return int(sizes[0]), int(sizes[-1])


def _highest(dtype: sampan.dtype) -> float:
    return 1.0 if dtype.is_floating_point else sampan.iinfo(dtype).max


def _as_batch(image: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a function of floating-point (batch, channels, height, width)."""
    batch = image.reshape(-1, *image.shape[-3:])
    if image.is_floating_point():
        result = change(batch)
    else:
        limits = sampan.iinfo(image.dtype)
        result = change(batch.float()).round().clamp(limits.min, limits.max).to(image.dtype)
    return result.reshape(*image.shape[:-2], *result.shape[-2:])


def get_image_size(img: _Image) -> list[int]:
    """The width and the height."""
    if not isinstance(img, Tensor | Image.Image):
        raise TypeError(f"expected a Pillow image or a Tensor, got {type(img).__name__}")
    return [img.shape[-1], img.shape[-2]] if isinstance(img, Tensor) else list(img.size)


def _channels_first(pic: Any) -> Tensor:
    if not isinstance(pic, Image.Image | np.ndarray):
        raise TypeError(f"expected a Pillow image or an array, got {type(pic).__name__}")
    if (pixels := np.asarray(pic)).ndim not in (2, 3):
        raise ValueError(f"an image has 2 or 3 dimensions, but the shape is {pixels.shape}")
    return sampan.from_numpy(np.atleast_3d(pixels).transpose(2, 0, 1).copy())


def pil_to_tensor(pic: Image.Image) -> Tensor:
    """The pixels as (channels, height, width), unscaled."""
    return _channels_first(pic)


def to_tensor(pic: Any) -> Tensor:
    """An image or an array of (height, width, channels) as a tensor. Bytes are divided by 255."""
    pixels = _channels_first(pic)
    if isinstance(pic, Image.Image) and pic.mode == "1":
        return pixels.to(sampan.get_default_dtype())
    return pixels / 255 if pixels.dtype == sampan.uint8 else pixels


def to_pil_image(pic: Any, mode: str | None = None) -> Image.Image:
    """A tensor or an array as an image. Floats are multiplied by 255, unless `mode` is "F"."""
    if isinstance(pic, Tensor):
        pic = (pic.movedim(0, -1) if pic.ndim == 3 else pic).detach().cpu().numpy()
    if pic.ndim == 3 and pic.shape[2] == 1:
        pic = pic[..., 0]
    if pic.dtype.kind == "f" and mode != "F":
        pic = (pic * 255).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(np.ascontiguousarray(pic))
    if mode is None or mode == image.mode:
        return image
    if Image.getmodebands(mode) != len(image.getbands()):
        raise ValueError(f"to_pil_image: mode {mode!r} does not fit shape {pic.shape}")
    return Image.frombytes(mode, image.size, image.tobytes())


def convert_image_dtype(image: Tensor, dtype: sampan.dtype = sampan.float32) -> Tensor:
    """The same picture in another dtype, whose full range is 0 to 1 if it is floating."""
    old, new = _highest(image.dtype), _highest(dtype)
    if dtype.is_floating_point:
        return image.to(dtype) / old
    if image.is_floating_point():
        return (image.double() * (new + 0.999)).to(dtype)
    return (
        (image // ((old + 1) // (new + 1))).to(dtype)
        if old > new
        else image.to(dtype) * ((new + 1) // (old + 1))
    )


def normalize(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """(tensor - mean) / std, with one value of each, or one for every channel."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point() or tensor.ndim < 3:
        raise TypeError("normalize: needs a floating-point tensor of (channels, height, width)")
    mean, std = (sampan.as_tensor(v, dtype=tensor.dtype, device=tensor.device) for v in (mean, std))
    if not std.all():
        raise ValueError(f"normalize: std {std.tolist()} has a zero")
    mean, std = (v.reshape(-1, 1, 1) if v.ndim == 1 else v for v in (mean, std))
    return (tensor if inplace else tensor.clone()).sub_(mean).div_(std)


def resize(
    img: _Image,
    size: _Sizes,
    interpolation: _Mode = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """Resizes to (height, width), or the shorter side to one number and the longer to `max_size`.

    Pillow images are always antialiased.
    """
    (width, height), shape = get_image_size(img), _pair(size)
    if not isinstance(size, Sequence) or len(size) == 1:
        short, long = shape[0], int(shape[0] * max(width, height) / min(width, height))
        if max_size is not None and long > max_size:
            short, long = int(max_size * short / long), max_size
        shape = (long, short) if width <= height else (short, long)
    elif max_size is not None:
        raise ValueError("resize: max_size goes only with the size of the shorter side")
    if not isinstance(img, Tensor):
        return img.resize(shape[::-1], _filter(interpolation))
    mode = _mode(interpolation).value
    smooth = bool(antialias) and not mode.startswith("nearest")
    return _as_batch(img, lambda batch: F.interpolate(batch, shape, mode=mode, antialias=smooth))


def pad(img: _Image, padding: _Sizes, fill: _Fill = 0, padding_mode: str = "constant") -> Any:
    """Pads all sides, (left and right, top and bottom), or (left, top, right, bottom).

    `padding_mode` is "constant", "edge", "reflect" or "symmetric".
    """
    amounts = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(amounts) not in (1, 2, 4) or padding_mode not in (
        "constant",
        "edge",
        "reflect",
        "symmetric",
    ):
        raise ValueError(f"pad: cannot pad by {padding} in mode {padding_mode!r}")
    left, top, right, bottom = amounts * (4 // len(amounts))
    width, height = get_image_size(img)
    if padding_mode == "constant":
        if isinstance(img, Tensor):
            return F.pad(img, (left, right, top, bottom), value=fill)  # type: ignore[arg-type]
        canvas = Image.new(
            img.mode, (left + width + right, top + height + bottom), _colour(img, fill)
        )
        canvas.paste(img, (left, top))
        return _with_palette(canvas, img)

    def sources(size: int, before: int, after: int) -> Any:
        kept = np.arange(max(-before, 0), size - max(-after, 0))
        return np.pad(kept, (max(before, 0), max(after, 0)), padding_mode)  # type: ignore[call-overload]

    rows, columns = sources(height, top, bottom), sources(width, left, right)
    if isinstance(img, Tensor):
        return img[..., rows, :][..., columns]
    pixels = Image.fromarray(np.asarray(img)[rows][:, columns])
    return _with_palette(Image.frombytes(img.mode, pixels.size, pixels.tobytes()), img)


def _colour(image: Image.Image, fill: _Fill) -> Any:
    values = list(fill) if isinstance(fill, Sequence) else [fill or 0]
    if len(values) == 1:
        values *= len(image.getbands())
    return values[0] if image.mode == "F" else tuple(map(int, values))


def _with_palette(image: Image.Image, original: Image.Image) -> Image.Image:
    if original.mode == "P":
        image.putpalette(original.getpalette() or [])
    return image


def crop(img: _Image, top: int, left: int, height: int, width: int) -> Any:
    """That rectangle, with zeros where it leaves the image."""
    if not isinstance(img, Tensor):
        return img.crop((left, top, left + width, top + height))
    margins = -left, left + width - img.shape[-1], -top, top + height - img.shape[-2]
    if max(margins) > 0:
        img = F.pad(img, [max(margin, 0) for margin in margins])
    return img.narrow(-2, max(top, 0), height).narrow(-1, max(left, 0), width)


def center_crop(img: _Image, output_size: _Sizes) -> Any:
    """The middle of the image, padded with zeros if it is too small."""
    shape = _pair(output_size)
    spare = (old - new for old, new in zip(get_image_size(img)[::-1], shape, strict=True))
    top, left = (round(each / 2) if each >= 0 else -(-each // 2) for each in spare)
    return crop(img, top, left, *shape)


def resized_crop(
    img: _Image,
    top: int,
    left: int,
    height: int,
    width: int,
    size: _Sizes,
    interpolation: _Mode = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def hflip(img: _Image) -> Any:
    """Swaps left and right."""
    return (
        img.flip(-1) if isinstance(img, Tensor) else img.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    )


def vflip(img: _Image) -> Any:
    """Swaps top and bottom."""
    return (
        img.flip(-2) if isinstance(img, Tensor) else img.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    )


def rotate(
    img: _Image,
    angle: float,
    interpolation: _Mode = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: _Fill = None,
) -> Any:
    """Turns anticlockwise by degrees. `expand`, for Pillow images, keeps the corners in view."""
    if not isinstance(img, Tensor):
        pivot = None if center is None else (center[0], center[1])
        return img.rotate(
            angle, _filter(interpolation), expand, pivot, fillcolor=_colour(img, fill)
        )
    if expand:
        raise NotImplementedError("rotate: expand=True needs a Pillow image")
    (w, h), cos, sin = (
        get_image_size(img),
        math.cos(math.radians(angle)),
        math.sin(math.radians(angle)),
    )
    x, y = (0, 0) if center is None else (2 * center[0] / w - 1, 2 * center[1] / h - 1)
    across, down = -sin * h / w, sin * w / h
    matrix = [[cos, across, x - cos * x - across * y], [down, cos, y - down * x - cos * y]]

    def turn(batch: Tensor) -> Tensor:
        grid = F.affine_grid(sampan.tensor(matrix).to(batch).expand(len(batch), 2, 3), batch.shape)
        ground = sampan.tensor(fill or 0).to(batch).reshape(-1, 1, 1)
        return F.grid_sample(batch - ground, grid, _mode(interpolation).value) + ground

    return _as_batch(img, turn)


def rgb_to_grayscale(img: _Image, num_output_channels: int = 1) -> Any:
    """The luma, in one channel or three."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"rgb_to_grayscale: {num_output_channels=} is neither 1 nor 3")
    if not isinstance(img, Tensor):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    if img.shape[-3] != 1:
        red, green, blue = img.split(1, -3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return sampan.cat([img] * num_output_channels, -3)


def to_grayscale(img: Image.Image, num_output_channels: int = 1) -> Any:
    """The older `rgb_to_grayscale`."""
    return rgb_to_grayscale(img, num_output_channels)


def erase(
    img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False
) -> Tensor:
    """Writes `v` to the `h` rows from `i` and the `w` columns from `j`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"erase needs a Tensor, got {type(img).__name__}")
    img = img if inplace else img.clone()
    img[..., i : i + h, j : j + w] = v
    return img


def _enhance(img: _Image, factor: float, enhancer: Any, plain: Callable[[Tensor], Any]) -> Any:
    if factor < 0:
        raise ValueError(f"the factor must not be negative, got {factor}")
    if not isinstance(img, Tensor):
        return enhancer(img).enhance(factor)
    return (factor * img + (1 - factor) * plain(img)).clamp(0, _highest(img.dtype)).to(img.dtype)


def adjust_brightness(img: _Image, brightness_factor: float) -> Any:
    """0 gives black, and 1 the image."""
    return _enhance(img, float(brightness_factor), ImageEnhance.Brightness, lambda x: 0)


def adjust_contrast(img: _Image, contrast_factor: float) -> Any:
    """0 gives an even grey, and 1 the image."""
    return _enhance(
        img,
        float(contrast_factor),
        ImageEnhance.Contrast,
        lambda x: (rgb_to_grayscale(x) * 1.0).mean((-2, -1), True),
    )


def adjust_saturation(img: _Image, saturation_factor: float) -> Any:
    """0 gives shades of grey, and 1 the image."""
    return _enhance(img, float(saturation_factor), ImageEnhance.Color, rgb_to_grayscale)


def adjust_hue(img: _Image, hue_factor: float) -> Any:
    """Moves hues by up to half a turn of the colour wheel."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: hue_factor must be from -0.5 to 0.5, got {hue_factor}")
    if not isinstance(img, Tensor):
        if img.mode in ("1", "L", "I", "F"):
            return img
        hues, *others = img.convert("HSV").split()
        moved = hues.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
        return Image.merge("HSV", [moved, *others]).convert(img.mode)
    if img.shape[-3] == 1:
        return img
    x = convert_image_dtype(img, img.dtype if img.is_floating_point() else sampan.float32)
    (red, green, blue), top = x.split(1, -3), x.amax(-3, True)
    chroma = top - x.amin(-3, True)
    sixths = sampan.where(
        top == red,
        green - blue,
        sampan.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    hue = sixths / chroma.masked_fill(chroma == 0, 1) + 6 * hue_factor
    place = sampan.cat([hue + 5, hue + 3, hue + 1], -3) % 6
    return convert_image_dtype(
        top - chroma * sampan.minimum(place, 4 - place).clamp(0, 1), img.dtype
    )
