"""torchvision's published weights, which share its cache."""

from __future__ import annotations

import enum
import os
import sys
from pathlib import Path
from typing import Any, TypeVar

import sampan
from sampan.vision import transforms
from sampan.vision._download import fetch

MIRRORS = ("https://download.pytorch.org/models/",)

_M = TypeVar("_M", bound=sampan.nn.Module)


class Weights(enum.Enum):
    """A member is a file's name, which ends in the start of its SHA-256, and an image size."""

    def get_state_dict(self, progress: bool = True) -> Any:
        """The weights, downloaded if they are not in the cache."""
        name = self.value[0]
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch")
        path = Path(os.environ.get("TORCH_HOME") or cache, "hub", "checkpoints", name).expanduser()
        if progress and not path.exists():
            print(f"Downloading {name} to {path.parent}", file=sys.stderr)
        return sampan.load(fetch(MIRRORS, path, "sha256", path.stem.rpartition("-")[2]))

    def transforms(self) -> transforms.Compose:
        """What makes a Pillow image or a tensor the input that these weights expect."""
        resize, crop = transforms.Resize(self.value[1]), transforms.CenterCrop(224)
        normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        return transforms.Compose([resize, crop, _to_floats, normalize])

    @classmethod
    def fill(cls, model: _M, weights: Any, pretrained: bool, progress: bool) -> _M:
        """Loads the member that `weights` is or names. `pretrained` means the first version."""
        if weights is None and pretrained:
            weights = "IMAGENET1K_V1"
        if isinstance(weights, str):
            weights = cls[weights.rpartition(".")[2]]
        if weights is not None:
            if not isinstance(weights, cls):
                raise TypeError(f"expected {cls.__name__}, got {weights!r}")
            model.load_state_dict(weights.get_state_dict(progress))
        return model


def _to_floats(image: Any) -> sampan.Tensor:
    if isinstance(image, sampan.Tensor):
        return transforms.functional.convert_image_dtype(image)
    return transforms.functional.to_tensor(image)
