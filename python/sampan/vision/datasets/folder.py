"""Datasets with a folder for each class."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from PIL import Image

from sampan.vision.datasets.vision import VisionDataset, _Root, _Transform

__all__ = ["IMG_EXTENSIONS", "DatasetFolder", "ImageFolder", "default_loader", "pil_loader"]

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def pil_loader(path: _Root) -> Image.Image:
    """The image of a file, in RGB."""
    with Image.open(path) as image:
        return image.convert("RGB")


default_loader = pil_loader


class DatasetFolder(VisionDataset):
    """The files under root/CLASS/, chosen by their `extensions` or by `is_valid_file`."""

    def __init__(
        self,
        root: _Root,
        loader: Callable[[str], Any],
        extensions: tuple[str, ...] | None = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("give either extensions or is_valid_file")
        wanted = is_valid_file or (lambda path: path.lower().endswith(extensions or ()))
        self.loader = loader
        self.extensions = extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples: list[tuple[str, int]] = []
        for name, label in sorted(self.class_to_idx.items()):
            walk = sorted(os.walk(top := os.path.join(self.root, name), followlinks=True))
            paths = [os.path.join(at, file) for at, _, files in walk for file in sorted(files)]
            found = [(path, label) for path in paths if wanted(path)]
            if not found and not allow_empty:
                raise FileNotFoundError(f"{top} holds no file of a wanted kind")
            self.samples += found
        self.targets = [label for _, label in self.samples]

    def find_classes(self, directory: _Root) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and each one's label."""
        with os.scandir(directory) as entries:
            classes = sorted(entry.name for entry in entries if entry.is_dir())
        if not classes:
            raise FileNotFoundError(f"{directory} holds no folders of classes")
        return classes, {name: label for label, name in enumerate(classes)}

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return self._item(self.loader(path), label)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(DatasetFolder):
    """The images under root/CLASS/."""

    def __init__(
        self,
        root: _Root,
        transform: _Transform = None,
        target_transform: _Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.imgs = self.samples
