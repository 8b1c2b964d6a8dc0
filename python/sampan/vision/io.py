"""Reading and writing image files as uint8 tensors of (channels, height, width), with Pillow."""

from __future__ import annotations

import enum
import io
import os

from PIL import Image, ImageOps

import sampan
from sampan import Tensor
from sampan.vision.transforms.functional import pil_to_tensor, to_pil_image

__all__ = ["ImageReadMode", "decode_image", "read_file", "read_image", "write_jpeg", "write_png"]

_Path = str | os.PathLike[str]


class ImageReadMode(enum.Enum):
    """The channels to give: the file's own, or grey or colour, with or without opacity."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = RGB_ALPHA


def read_file(path: _Path) -> Tensor:
    """A file's bytes."""
    return sampan.from_file(path, size=os.path.getsize(path), dtype=sampan.uint8)


def decode_image(
    input: Tensor | _Path,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The pixels of a file, or of a file's bytes. An animation is refused."""
    wanted = ImageReadMode[mode.upper()] if isinstance(mode, str) else mode
    source = io.BytesIO(input.numpy().tobytes()) if isinstance(input, Tensor) else input
    with Image.open(source) as file:
        if file.format == "GIF" and getattr(file, "is_animated", False):
            raise NotImplementedError("decode_image: the file is an animation")
        image = (apply_exif_orientation and ImageOps.exif_transpose(file)) or file
        # A PNG's palette is kept as indices, as segmentation masks need.
        own = {"1": "L", "P": "RGB" if file.format == "GIF" else "P"}.get(image.mode, image.mode)
        return pil_to_tensor(image.convert((own, "L", "LA", "RGB", "RGBA")[wanted.value]))


def read_image(
    path: _Path,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """`decode_image` of a file."""
    return decode_image(path, mode, apply_exif_orientation)


def _write(input: Tensor, filename: _Path, format: str, **settings: int) -> None:
    if input.dtype != sampan.uint8 or input.ndim != 3 or len(input) not in (1, 3):
        raise RuntimeError(
            f"write_{format}: expected uint8 of 1 or 3 channels, a height and a width, but got "
            f"{input.dtype} of shape {list(input.shape)}"
        )
    to_pil_image(input).save(filename, format, **settings)


def write_png(input: Tensor, filename: _Path, compression_level: int = 6) -> None:
    """Writes a grey or colour image without loss. The level runs from 0 to 9."""
    _write(input, filename, "png", compress_level=compression_level)


def write_jpeg(input: Tensor, filename: _Path, quality: int = 75) -> None:
    """Writes a grey or colour image. The quality runs from 1 to 100."""
    _write(input, filename, "jpeg", quality=quality)
