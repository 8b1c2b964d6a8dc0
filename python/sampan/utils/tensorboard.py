"""Event files that TensorBoard reads, written without its package."""

from __future__ import annotations

import io
import itertools
import math
import os
import socket
import struct
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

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


def _plugin(name: str, *fields: tuple[int, Any]) -> tuple[int, bytes]:
    """The field of a summary that names the dashboard which shows it, with data for that one."""
    return 9, _message((1, _message((1, name), (2, _message(*fields)))))


def _setting(value: Any) -> tuple[int, bytes]:
    """The number of a hyperparameter's type, and its value as a `google.protobuf.Value`."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, str):
        return 1, _message((3, value))
    if isinstance(value, bool):
        return 2, _message((4, value))
    if isinstance(value, int | float):
        return 3, _message((2, float(value)))
    raise ValueError(f"add_hparams: {value!r} is not a number, a bool or a string")


def _write_table(path: Path, rows: Sequence[Any]) -> None:
    """Tab-separated values, a format with no way to quote a tab or a line break."""
    spaces = str.maketrans("\t\r\n", "   ")
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            cells = row if isinstance(row, list | tuple) else [row]
            print(*(str(cell).translate(spaces) for cell in cells), sep="\t", file=file)


def _write_sprite(path: Path, images: sampan.Tensor) -> None:
    """The projector finds an image by its place in a square grid."""
    from sampan.vision import utils

    side = math.ceil(math.sqrt(len(images)))
    levels = images / 255 if images.dtype == sampan.uint8 else images
    blanks = levels.new_zeros(side * side - len(images), *images.shape[1:])
    utils.save_image(sampan.cat([levels, blanks]), path, nrow=side, padding=0)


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
        self._summary(f"{tag}/text_summary", global_step, walltime, _plugin("text"), (8, strings))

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

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Precision against recall, for labels of 0 or 1, at even thresholds from 0 to 1."""
        truth, scores = _tensor(labels).double(), _tensor(predictions).double()
        if truth.shape != scores.shape or not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError(
                f"add_pr_curve: predictions of shape {list(scores.shape)} must be from 0 to 1, and "
                f"one for each of the labels, of shape {list(truth.shape)}"
            )
        shares = _tensor(1 if weights is None else weights)
        passed = (scores * (num_thresholds - 1)).long().flatten()
        hits, alarms = (
            passed.bincount((part * shares).flatten(), num_thresholds).numpy()[::-1].cumsum()[::-1]
            for part in (truth, 1 - truth)
        )
        ratios = [hits / np.maximum(total, 1e-7) for total in (hits + alarms, hits[0])]
        rows = np.array([hits, alarms, alarms[0] - alarms, hits[0] - hits, *ratios], "<f4")
        shape = _message(*((2, _message((1, size))) for size in rows.shape))
        table = _message((1, 1), (2, shape), (4, rows.tobytes()))
        plugin = _plugin("pr_curves", (2, num_thresholds))
        self._summary(tag, global_step, walltime, plugin, (8, table))

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Settings and their results, as a run of their own. A setting of None is left out."""
        columns, values = [], []
        for name, given in hparam_dict.items():
            if given is None:
                continue
            kind, value = _setting(given)
            choices = [(1, _setting(x)[1]) for x in (hparam_domain_discrete or {}).get(name, ())]
            domain = [(5, _message(*choices))] if choices else []
            columns.append((4, _message((1, name), (4, kind), *domain)))
            values.append((1, _message((1, name), (2, value))))
        columns += [(5, _message((1, _message((2, name))))) for name in metric_dict]
        run = SummaryWriter(self._path.parent / (run_name or str(time.time())))
        records: dict[str, Sequence[tuple[int, Any]]] = {
            "experiment": columns,
            "session_start_info": values,
            "session_end_info": [(1, 1)],  # it succeeded
        }
        for number, (name, fields) in enumerate(records.items(), 2):
            plugin = _plugin("hparams", (number, _message(*fields)))
            run._summary(f"_hparams_/{name}", global_step, None, plugin)
        for name, result in metric_dict.items():
            run.add_scalar(name, result, global_step)

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: int | None = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Points for the projector. Each may have a label, or a row of them, and an NCHW image."""
        points = _tensor(mat)
        counts = [len(part) for part in (metadata, label_img) if part is not None]
        if points.ndim != 2 or any(count != len(points) for count in counts):
            raise ValueError(
                f"add_embedding: expected a matrix with a row for each label and image, but got "
                f"shape {list(points.shape)} and {counts} of those"
            )
        if metadata is None and metadata_header is not None:
            raise ValueError("add_embedding: metadata_header needs metadata")
        step, name = f"{int(global_step or 0):05}", quote(tag, safe="")
        root, folder = self._path.parent, f"{step}/{name}"
        (root / folder).mkdir(parents=True, exist_ok=True)
        _write_table(root / folder / "tensors.tsv", points.tolist())
        entry = f'tensor_name: "{name}:{step}" tensor_path: "{folder}/tensors.tsv"'
        if metadata is not None:
            labels = [x.tolist() if hasattr(x, "tolist") else x for x in metadata]
            header = [] if metadata_header is None else [list(metadata_header)]
            _write_table(root / folder / "metadata.tsv", header + labels)
            entry += f' metadata_path: "{folder}/metadata.tsv"'
        if label_img is not None:
            _write_sprite(root / folder / "sprite.png", images := _tensor(label_img))
            sizes = [images.size(-1), images.size(-2)]
            entry += f' sprite {{ image_path: "{folder}/sprite.png" single_image_dim: {sizes} }}'
        with (root / "projector_config.pbtxt").open("a") as config:
            config.write(f"embeddings {{ {entry} }}\n")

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
