"""torchvision's published weights, which share its cache."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import sampan
from sampan import hub
from sampan._download import fetch
from sampan.vision import transforms

MIRRORS = ("https://download.pytorch.org/models/",)

_M = TypeVar("_M", bound=sampan.nn.Module)


class Weights(enum.Enum):
    """A member is a file's name, which ends in the start of its SHA-256, and an image size."""

    def get_state_dict(self, progress: bool = True) -> Any:
        """The weights, downloaded if they are not in the cache."""
        name = self.value[0]
        path = Path(hub.get_dir(), "checkpoints", name)
        if progress and not path.exists():
            print(f"Downloading {name} to {path.parent}", file=sys.stderr)
        return sampan.load(fetch(MIRRORS, path, "sha256", path.stem.rpartition("-")[2]))

    def transforms(self) -> transforms.Compose:
        """What makes a Pillow image or a tensor the input that these weights expect."""
        resize, crop = transforms.Resize(self.value[1]), transforms.CenterCrop(224)
        normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        return transforms.Compose([resize, crop, _to_floats, normalize])

    @classmethod
    def builder(cls, make: Callable[..., _M], *arguments: Any, **fixed: Any) -> Callable[..., _M]:
        """The function that makes this model, and loads the member that `weights` is or names."""

        def build(
            pretrained: bool = False, progress: bool = True, *, weights: Any = None, **kwargs: Any
        ) -> _M:
            if weights is None and pretrained:
                weights = "IMAGENET1K_V1"
            if isinstance(weights, str):
                weights = cls[weights.rpartition(".")[2]]
            if not isinstance(weights, cls | None):
                raise TypeError(f"expected {cls.__name__}, got {weights!r}")
            model = make(*arguments, **fixed, **kwargs)
            if weights is not None:
                model.load_state_dict(weights.get_state_dict(progress))
            return model

        build.__name__ = build.__qualname__ = cls.__name__.removesuffix("_Weights").lower()
        build.__doc__ = f"The model, with one of {cls.__name__}; `pretrained` means the first."
        build.__module__ = cls.__module__
        return build


def initialize(layer: sampan.nn.Module) -> None:
    """Gives a convolution or a linear layer the initial values that these models train from."""
    if isinstance(layer, sampan.nn.Conv2d):
        sampan.nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    elif isinstance(layer, sampan.nn.Linear):
        sampan.nn.init.normal_(layer.weight, 0, 0.01)
    else:
        return
    if layer.bias is not None:
        sampan.nn.init.zeros_(layer.bias)


def _to_floats(image: Any) -> sampan.Tensor:
    if isinstance(image, sampan.Tensor):
        return transforms.functional.convert_image_dtype(image)
    return transforms.functional.to_tensor(image)
