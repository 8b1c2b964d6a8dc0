"""MNIST, Fashion-MNIST and CIFAR, in the folders where torchvision keeps them."""

from __future__ import annotations

import gzip
import math
import pickle
import struct
import tarfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from PIL import Image

import sampan
from sampan import Tensor
from sampan._download import fetch
from sampan.vision.datasets.vision import VisionDataset, _Root, _Transform


class _Benchmark(VisionDataset):
    mirrors: Sequence[str]
    # The MD5 checksum of each file to download.
    resources: Mapping[str, str]
    classes: list[str]
    data: Any
    targets: Any

    def __init__(
        self,
        root: _Root,
        train: bool = True,
        transform: _Transform = None,
        target_transform: _Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.train = train
        self._read(download)
        if len(self.data) != len(self.targets):
            raise ValueError(f"{root} has {len(self.data)} images but {len(self.targets)} labels")

    def _read(self, download: bool) -> None:
        raise NotImplementedError

    def _archive(self, path: Path, download: bool) -> Path:
        if download:
            return fetch(self.mirrors, path, "md5", self.resources[path.name])
        if not path.exists():
            raise RuntimeError(f"{path} is missing; pass download=True to fetch it")
        return path

    @property
    def class_to_idx(self) -> dict[str, int]:
        """Each class's label."""
        return {name: label for label, name in enumerate(self.classes)}

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._item(Image.fromarray(np.asarray(self.data[index])), int(self.targets[index]))

    def __len__(self) -> int:
        return len(self.data)


def _read_idx(path: Path, rank: int) -> Tensor:
    """The bytes of an IDX file: two zeros, the type 8, the rank, and big-endian sizes."""
    body = bytearray()
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        try:
            magic, *shape = struct.unpack(f">{1 + rank}I", file.read(4 + 4 * rank))
            # In pieces, since the header may claim far more than there is, or far less.
            size = math.prod(shape) if magic == 0x800 + rank else 0
            while len(body) <= size and (piece := file.read(1 << 20)):
                body += piece
        except (gzip.BadGzipFile, EOFError, zlib.error, struct.error) as error:
            raise ValueError(f"{path} is damaged: {error}") from None
    if size == 0 or len(body) != size:
        raise ValueError(f"{path} is not a whole IDX file of bytes in {rank} dimensions")
    return sampan.from_numpy(np.frombuffer(body, np.uint8).reshape(shape))


class MNIST(_Benchmark):
    """Handwritten digits of 28 by 28 pixels."""

    mirrors: Sequence[str] = ("https://ossci-datasets.s3.amazonaws.com/mnist/",)
    resources: Mapping[str, str] = {
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    }
    _names = (
        "0 - zero,1 - one,2 - two,3 - three,4 - four,5 - five,6 - six,7 - seven,8 - eight,9 - nine"
    )

    def _read(self, download: bool) -> None:
        def read(kind: str, rank: int) -> Tensor:
            name = f"{'train' if self.train else 't10k'}-{kind}-idx{rank}-ubyte"
            path = Path(self.raw_folder, name)
            return _read_idx(
                path if path.exists() else self._archive(path.with_suffix(".gz"), download), rank
            )

        self.classes = self._names.split(",")
        self.data, self.targets = read("images", 3), read("labels", 1).long()

    @property
    def raw_folder(self) -> str:
        """Where the files are."""
        return str(Path(self.root, type(self).__name__, "raw"))

    train_data = test_data = property(lambda self: self.data, doc="The older name of `data`.")
    train_labels = test_labels = property(
        lambda self: self.targets, doc="The older name of `targets`."
    )


class FashionMNIST(MNIST):
    """Clothes in the format of MNIST."""

    mirrors = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
    resources: Mapping[str, str] = {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    }
    _names = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


class _ArraysOnly(pickle.Unpickler):
    """CIFAR's files are pickles, which could otherwise run any code."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "_reconstruct": np.empty(0).__reduce__()[0],
            "ndarray": np.ndarray,
            "dtype": np.dtype,
        }
        if module.partition(".")[0] != "numpy" or name not in allowed:
            raise pickle.UnpicklingError(f"a CIFAR file has no use for {module}.{name}")
        return allowed[name]


class CIFAR10(_Benchmark):
    """Colour photographs of 32 by 32 pixels, in 10 classes."""

    mirrors = ("https://www.cs.toronto.edu/~kriz/",)
    resources: Mapping[str, str] = {"cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"}
    base_folder = "cifar-10-batches-py"
    _training: Sequence[str] = tuple(f"data_batch_{i}" for i in range(1, 6))
    _test, _meta, _label = "test_batch", "batches.meta", "label"

    def _records(self, names: Sequence[str], download: bool) -> list[Any]:
        folder, records = Path(self.root, self.base_folder), {}
        if all((folder / name).exists() for name in names):
            for name in names:
                with (folder / name).open("rb") as file:
                    records[name] = _ArraysOnly(file).load()
        else:
            path = self._archive(Path(self.root, *self.resources), download)
            with tarfile.open(path, "r|gz") as archive:
                for member in archive:
                    name = PurePosixPath(member.name).name
                    if name in names and (stream := archive.extractfile(member)):
                        records[name] = _ArraysOnly(stream).load()
            if missing := sorted(set(names) - set(records)):
                raise ValueError(f"{path} lacks {missing}")
        return [records[name] for name in names]

    def _read(self, download: bool) -> None:
        names = self._training if self.train else [self._test]
        meta, *batches = self._records([self._meta, *names], download)
        planes = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
        self.data = planes.transpose(0, 2, 3, 1)
        self.targets = [label for batch in batches for label in batch[f"{self._label}s"]]
        self.classes = meta[f"{self._label}_names"]


class CIFAR100(CIFAR10):
    """Colour photographs of 32 by 32 pixels, in 100 classes."""

    resources: Mapping[str, str] = {"cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"}
    base_folder = "cifar-100-python"
    _training = ("train",)
    _test, _meta, _label = "test", "meta", "fine_label"
