"""The models by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any

from sampan.nn import Module
from sampan.vision.models import mobilenet, mobilenetv3, resnet, vgg
from sampan.vision.models._weights import Weights

__all__ = ["get_model", "get_model_builder", "get_model_weights", "get_weight", "list_models"]

# A builder is named after its weights.
_MODELS: dict[str, tuple[ModuleType, type[Weights]]] = {
    name.removesuffix("_Weights").lower(): (family, getattr(family, name))
    for family in (mobilenet, mobilenetv3, resnet, vgg)
    for name in family.__all__
    if name.endswith("_Weights")
}


def _find(name: str) -> tuple[ModuleType, type[Weights]]:
    if name.lower() not in _MODELS:
        raise ValueError(f"unknown model {name!r}; there are {', '.join(list_models())}")
    return _MODELS[name.lower()]


def _matching(patterns: Iterable[str] | str) -> set[str]:
    each = [patterns] if isinstance(patterns, str) else patterns
    return {name for pattern in each for name in _MODELS if fnmatchcase(name, pattern)}


def list_models(
    module: ModuleType | None = None,
    include: Iterable[str] | str | None = None,
    exclude: Iterable[str] | str | None = None,
) -> list[str]:
    """The names of the models in the package `module`, filtered by patterns such as "resnet*"."""
    if module is not None and module.__name__ != __package__:
        return []
    return sorted(_matching(include or "*") - _matching(exclude or ()))


def get_model_builder(name: str) -> Callable[..., Module]:
    """The function that makes the model of this name."""
    builder: Callable[..., Module] = getattr(_find(name)[0], name.lower())
    return builder


def get_model(name: str, **config: Any) -> Module:
    """The model of this name; `config` goes to its builder."""
    return get_model_builder(name)(**config)


def get_model_weights(name: Callable[..., Module] | str) -> type[Weights]:
    """The published weights of a model, given by its name or its builder."""
    return _find(name if isinstance(name, str) else name.__name__)[1]


def get_weight(name: str) -> Weights:
    """The weights with a name such as "ResNet18_Weights.DEFAULT"."""
    kind, _, member = name.partition(".")
    weights = get_model_weights(kind.removesuffix("_Weights"))
    if member not in weights.__members__:
        raise ValueError(f"get_weight: {name!r} must end in one of {list(weights.__members__)}")
    return weights[member]
