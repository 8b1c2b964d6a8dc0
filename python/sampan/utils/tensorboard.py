"""Event files that TensorBoard reads, written without its package."""

from __future__ import annotations

import io
import itertools
import os
import socket
import struct
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

import sampan

__all__ = ["SummaryWriter"]

_serials = itertools.count()


def _crc_step(value: int) -> int:
    for _ in range(8):
        value = (value >> 1) ^ (0x82F63B78 * (value & 1))
    return value


_CRC_TABLE = [_crc_step(byte) for byte in range(256)]


def _checked(data: bytes) -> bytes:
    """The bytes and their CRC-32C, masked as TFRecord files have it."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 255] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(value: int) -> bytes:
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _message(*fields: tuple[int, Any]) -> bytes:
    """A protocol buffer of numbered fields. A Python float is a double."""
    parts = []
    for number, value in fields:
        if isinstance(value, np.float32):
            parts += [_varint(number << 3 | 5), struct.pack("<f", value)]
        elif isinstance(value, float):
            parts += [_varint(number << 3 | 1), struct.pack("<d", value)]
        elif isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def _tensor(value: Any) -> sampan.Tensor:
    return sampan.as_tensor(value, device="cpu").detach()


class SummaryWriter:
    """Appends to a new file in `log_dir`, by default `runs/DATE_HOST` and `comment`.

    Each event is written at once, which satisfies any `max_queue` and `flush_secs`.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        host = socket.gethostname()
        self.log_dir = os.fspath(
            log_dir or f"runs/{time.strftime('%b%d_%H-%M-%S')}_{host}{comment}"
        )
        name = f"events.out.tfevents.{int(time.time())}.{host}.{os.getpid()}.{next(_serials)}"
        self._path = Path(self.log_dir, name + filename_suffix).absolute()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._runs: dict[str, SummaryWriter] = {}
        self._event((3, "brain.Event:2"), None, None)
        if purge_step is not None:
            self._event((7, _message((1, 1))), purge_step, None)  # a session starts

    def _event(self, content: tuple[int, Any], step: int | None, walltime: float | None) -> None:
        when = float(time.time() if walltime is None else walltime)
        event = _message((1, when), (2, int(step or 0)), content)
        with self._path.open("ab") as file:
            file.write(_checked(struct.pack("<Q", len(event))) + _checked(event))

    def _summary(
        self, tag: str, step: int | None, walltime: float | None, *fields: tuple[int, Any]
    ) -> None:
        self._event((5, _message((1, _message((1, tag), *fields)))), step, walltime)

    def get_logdir(self) -> str:
        """The folder."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """A point of a curve."""
        number = scalar_value.item() if hasattr(scalar_value, "item") else scalar_value
        self._summary(tag, global_step, walltime, (2, np.float32(number)))

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """A point of several curves in one chart. Each is a run of its own."""
        for tag, value in tag_scalar_dict.items():
            name = f"{main_tag}_{tag}".replace("/", "_")
            if name not in self._runs:
                self._runs[name] = SummaryWriter(self._path.parent / name)
            self._runs[name].add_scalar(main_tag, value, global_step, walltime)

    def add_text(
        self,
        tag: str,
        text_string: str,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Markdown."""
        strings = _message((1, 7), (2, _message((2, _message((1, 1))))), (8, text_string))
        plugin = _message((1, _message((1, "text"))))
        self._summary(f"{tag}/text_summary", global_step, walltime, (9, plugin), (8, strings))

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
    ) -> None:
        """The spread of some numbers. `bins` is NumPy's, and "tensorflow" means 64."""
        x = _tensor(values).double().flatten().numpy()
        counts, edges = np.histogram(
            x, 64 if isinstance(bins, str) and bins == "tensorflow" else bins
        )
        totals = map(float, (x.min(), x.max(), x.size, x.sum(), x @ x))
        buckets = (np.asarray(part, "<f8").tobytes() for part in (edges, [0, *counts]))
        self._summary(tag, global_step, walltime, (5, _message(*enumerate([*totals, *buckets], 1))))

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Bytes, or floats from 0 to 1, in the dimensions of NCHW that `dataformats` names."""
        from sampan.vision import transforms, utils

        image = _tensor(img_tensor)
        order = dataformats + "".join(axis for axis in "NC" if axis not in dataformats)
        if sorted(order) != sorted("NCHW") or len(dataformats) != image.ndim:
            raise ValueError(f"add_image: {dataformats!r} does not describe {list(image.shape)}")
        image = image.reshape(*image.shape, *[1] * (4 - image.ndim))
        grid = utils.make_grid(image.permute([order.index(axis) for axis in "NCHW"]), padding=0)
        picture = transforms.functional.to_pil_image(
            grid if grid.dtype == sampan.uint8 else grid.float()
        )
        picture.save(file := io.BytesIO(), "PNG")
        fields = picture.height, picture.width, len(grid), file.getvalue()
        self._summary(tag, global_step, walltime, (4, _message(*enumerate(fields, 1))))

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """A batch of images, eight to a row."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: int | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """A Matplotlib figure, as an image."""
        from matplotlib import image, pyplot

        figure.savefig(file := io.BytesIO(), format="png")
        file.seek(0)
        self.add_image(tag, image.imread(file)[..., :3], global_step, walltime, "HWC")
        if close:
            pyplot.close(figure)

    def add_graph(self, *args: Any, **kwargs: Any) -> None:
        """Warns that graphs are not written, and lets the training go on."""
        warnings.warn("add_graph: graphs are not written; see sampan.onnx.export", stacklevel=2)

    def flush(self) -> None:
        """Nothing waits to be written."""

    close = flush

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
