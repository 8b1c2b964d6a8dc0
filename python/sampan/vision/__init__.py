"""Image transforms, datasets and models, with torchvision's API. It needs Pillow."""

from sampan.vision import datasets, io, models, transforms, utils

__all__ = ["datasets", "io", "models", "transforms", "utils"]
