"""Transforms of whole samples: an image among labels, in any nest of containers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from PIL import Image

import sampan
from sampan import Tensor, _pytree
from sampan.vision.transforms import _fixed, _random, _random_effects

__all__ = ["Compose", "Identity", "Lambda", "RandomApply", "RandomOrder"]

_T = TypeVar("_T", bound=_fixed._Transform)


def _sample(inputs: tuple[Any, ...]) -> Any:
    return inputs[0] if len(inputs) == 1 else inputs


def _find_image(leaves: list[Any], kinds: type | tuple[type, ...] = Tensor) -> int | None:
    """The position of a Pillow image, or else of the first of `kinds` that could be an image."""
    pictures = [i for i, leaf in enumerate(leaves) if isinstance(leaf, Image.Image)]
    arrays = [i for i, leaf in enumerate(leaves) if isinstance(leaf, kinds)]
    candidates = sorted(pictures + [i for i in arrays if leaves[i].ndim >= 2]) or arrays
    # Once a picture has become a plain tensor, only its being first marks it as the image.
    if pictures and pictures != candidates[:1]:
        raise NotImplementedError(
            "transforms.v2 takes one image in a sample, ahead of any tensor with two dimensions or "
            "more; change a second image or a mask with transforms.functional"
        )
    return candidates[0] if candidates else None


def on_samples(transform: type[_T], kinds: type | tuple[type, ...] = Tensor) -> type[_T]:
    """A subclass that changes a sample's image, a Pillow one or of `kinds`, and keeps the rest."""

    def forward(self: _T, *inputs: Any) -> Any:
        leaves = _pytree.leaves(sample := _sample(inputs))
        if (place := _find_image(leaves, kinds)) is not None:
            leaves[place] = transform.forward(self, leaves[place])
        return _pytree.refill(sample, leaves)

    members = {"forward": forward, "__doc__": transform.__doc__, "__module__": __package__}
    return cast(type[_T], type(transform.__name__, (transform,), members))


def _chain(transforms: Iterable[Callable[..., Any]], inputs: tuple[Any, ...]) -> Any:
    sample = _sample(inputs)
    for transform in transforms:
        sample = transform(sample) if len(inputs) == 1 else transform(*sample)
    return sample


class Identity(_fixed._Transform):
    """Changes nothing."""

    def forward(self, *inputs: Any) -> Any:
        return _sample(inputs)


class Compose(_fixed.Compose):
    """`transforms`, one after another. Each is given as many arguments as this one was."""

    def forward(self, *inputs: Any) -> Any:
        return _chain(self.transforms, inputs)


class RandomApply(_random.RandomApply):
    """Applies all of `transforms` with probability `p`."""

    def forward(self, *inputs: Any) -> Any:
        return _chain(self.transforms if _random._uniform() < self.p else (), inputs)


class RandomOrder(_random_effects.RandomOrder):
    """Applies all of `transforms`, shuffled."""

    def forward(self, *inputs: Any) -> Any:
        order = sampan.randperm(len(self.transforms)).tolist()
        return _chain([self.transforms[i] for i in order], inputs)


class Lambda(_fixed._Transform):
    """Applies a function to the parts of a sample of `types`; among tensors, only to the image."""

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        super().__init__(lambd=lambd, types=types or (object,))

    def forward(self, *inputs: Any) -> Any:
        leaves = _pytree.leaves(sample := _sample(inputs))
        image = _find_image(leaves)
        for place, leaf in enumerate(leaves):
            if isinstance(leaf, self.types) and (place == image or not isinstance(leaf, Tensor)):
                leaves[place] = self.lambd(leaf)
        return _pytree.refill(sample, leaves)
