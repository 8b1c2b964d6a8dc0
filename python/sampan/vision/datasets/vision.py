"""What datasets of images share."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeAlias

import sampan
from sampan.utils.data import Dataset
from sampan.vision.transforms.functional import to_pil_image

__all__ = ["FakeData", "VisionDataset"]

_Root: TypeAlias = str | os.PathLike[str]
_Transform: TypeAlias = Callable[..., Any] | None


class VisionDataset(Dataset[Any]):
    """Pairs of an image and a target, which go through `transforms` together, or one each."""

    def __init__(
        self,
        root: _Root | None = None,
        transforms: _Transform = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
    ) -> None:
        if transforms is not None and (transform is not None or target_transform is not None):
            raise ValueError("give transforms, or transform and target_transform, but not both")
        self.root: Any = None if root is None else os.path.expanduser(root)
        self.transforms = transforms
        self.transform = transform
        self.target_transform = target_transform

    def _item(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def __len__(self) -> int:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"Dataset {type(self).__name__} of {len(self)} items in {self.root}"


class FakeData(VisionDataset):
    """Random images and labels, which depend only on their index plus `random_offset`."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: _Transform = None,
        target_transform: _Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(None, None, transform, target_transform)
        self.size = size
        self.image_size = image_size
        self.num_classes = num_classes
        self.random_offset = random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        generator = sampan.Generator().manual_seed(range(self.size)[index] + self.random_offset)
        image = to_pil_image(sampan.rand(self.image_size, generator=generator))
        return self._item(image, int(sampan.randint(self.num_classes, (), generator=generator)))

    def __len__(self) -> int:
        return self.size
