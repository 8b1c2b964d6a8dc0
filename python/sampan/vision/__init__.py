"""Image transforms, datasets and models, with torchvision's API. It needs Pillow."""

from sampan.vision import datasets, models, transforms, utils

__all__ = ["datasets", "models", "transforms", "utils"]
