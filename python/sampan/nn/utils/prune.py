"""Pruning: a tensor becomes the product of the parameter `NAME_orig` and the buffer `NAME_mask`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, TypeVar

import sampan
from sampan import Tensor
from sampan.nn.modules.module import Module

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]

_M = TypeVar("_M", bound=Module)


def _methods(module: Module) -> dict[str, tuple[int, BasePruningMethod]]:
    """For each pruned tensor of the module, its hook's key and its method."""
    hooks = ((key, hook.function) for key, hook in module._forward_pre_hooks.items())
    return {f._tensor_name: (key, f) for key, f in hooks if isinstance(f, BasePruningMethod)}


class BasePruningMethod:
    """Subclasses define `compute_mask`, and PRUNING_TYPE: unstructured, structured or global."""

    PRUNING_TYPE: ClassVar[str]
    _tensor_name: str

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros for the further elements of `t` to prune."""
        raise NotImplementedError(f"{type(self).__name__} has no compute_mask")

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original: Tensor = getattr(module, f"{self._tensor_name}_orig")
        mask: Tensor = getattr(module, f"{self._tensor_name}_mask")
        return original * mask.to(original.dtype)

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of `t`."""
        mask = sampan.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> BasePruningMethod:
        """Prune a tensor of `module`, or prune it further."""
        method = cls(*args, **kwargs)
        method._tensor_name = name
        key, earlier = _methods(module).get(name, (0, None))
        if earlier is None:
            present: Tensor = module.get_parameter(name)
            mask = sampan.ones_like(present)
        else:
            present, mask = earlier.apply_mask(module), module.get_buffer(f"{name}_mask").clone()
            before = earlier if isinstance(earlier, PruningContainer) else [earlier]
            method = PruningContainer(*before, method)
        mask = method.compute_mask(_scores(present, importance_scores), mask)
        if earlier is None:
            delattr(module, name)
            module.register_parameter(f"{name}_orig", present)  # type: ignore[arg-type]
        else:
            del module._forward_pre_hooks[key]
        module.register_buffer(f"{name}_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method


def _scores(t: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != t.shape:
        raise ValueError(f"prune: scores of shape {list(given.shape)} do not fit {list(t.shape)}")
    return (t if given is None else given).detach()


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor. The last sees only what the others left."""

    def __init__(self, *methods: BasePruningMethod) -> None:
        self._pruning_methods = methods
        if methods and hasattr(methods[0], "_tensor_name"):
            self._tensor_name = methods[0]._tensor_name

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Append a method."""
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, index: int) -> BasePruningMethod:
        return self._pruning_methods[index]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        method: Any = self[-1]
        mask = default_mask.to(t.dtype, copy=True)
        left: object
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * (method.dim % t.ndim), _slices(mask, method.dim).any(1))
        elif method.PRUNING_TYPE == "global":
            left = ...
        else:
            raise ValueError(f"prune: there is no PRUNING_TYPE {method.PRUNING_TYPE!r}")
        mask[left] = method.compute_mask(t[left], mask[left].clone()).to(mask.dtype)
        return mask


def _slices(t: Tensor, dim: int) -> Tensor:
    if t.ndim < 2:
        raise ValueError(f"prune: slices need two dimensions or more, not shape {list(t.shape)}")
    return t.movedim(dim, 0).flatten(1)


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != t.shape:
            raise ValueError(f"prune: a mask of {list(self.mask.shape)} for {list(t.shape)}")
        return default_mask * self.mask.to(default_mask.dtype)


class _Lowest(BasePruningMethod):
    """Prunes the units that score least: an int `amount` of them, or a float share."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        if amount < 0 or (isinstance(amount, float) and amount > 1):
            raise ValueError(f"prune: amount must be a count, or a share up to 1, not {amount}")
        self.amount = amount

    def _score(self, t: Tensor) -> Tensor:
        """One for each unit, in a shape that broadcasts to that of `t`."""
        raise NotImplementedError

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        scores = self._score(t)
        count = round(self.amount * (scores.numel() if isinstance(self.amount, float) else 1))
        if count > scores.numel():
            raise ValueError(f"prune: cannot prune {count} of {scores.numel()}")
        lowest = scores.flatten().topk(count, largest=False).indices
        kept = default_mask.new_ones(scores.numel()).index_fill(0, lowest, 0)
        return default_mask * kept.view(scores.shape)


class RandomUnstructured(_Lowest):
    """Prunes elements at random."""

    def _score(self, t: Tensor) -> Tensor:
        return sampan.rand(t.shape, device=t.device)


class L1Unstructured(_Lowest):
    """Prunes the elements that are nearest to zero."""

    def _score(self, t: Tensor) -> Tensor:
        return t.abs()


class RandomStructured(_Lowest):
    """Prunes slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def _score_rows(self, rows: Tensor) -> Tensor:
        return sampan.rand(len(rows), device=rows.device)

    def _score(self, t: Tensor) -> Tensor:
        scores = self._score_rows(_slices(t, self.dim))
        return scores.view(-1, *[1] * (t.ndim - 1)).movedim(0, self.dim)


class LnStructured(RandomStructured):
    """Prunes the slices along `dim` whose n-norm is least."""

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _score_rows(self, rows: Tensor) -> Tensor:
        return rows.norm(2 if self.n == "fro" else float(self.n), 1)


def identity(module: _M, name: str) -> _M:
    """Adds a mask of ones."""
    Identity.apply(module, name)
    return module


def custom_from_mask(module: _M, name: str, mask: Tensor) -> _M:
    """Applies `CustomFromMask`."""
    CustomFromMask.apply(module, name, mask)
    return module


def random_unstructured(module: _M, name: str, amount: float) -> _M:
    """Applies `RandomUnstructured`."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: _M, name: str, amount: float, importance_scores: Tensor | None = None
) -> _M:
    """Applies `L1Unstructured`, to the tensor itself or by the given scores."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: _M, name: str, amount: float, dim: int) -> _M:
    """Applies `RandomStructured`."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: _M,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Tensor | None = None,
) -> _M:
    """Applies `LnStructured`, to the tensor itself or by the given scores."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: dict[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Applies an unstructured method to several tensors as if they were one."""
    if pruning_method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is not unstructured")
    places, given = list(parameters), importance_scores or {}
    scores = [_scores(getattr(*place), given.get(place)) for place in places]
    masks = [
        getattr(module, f"{name}_mask", sampan.ones_like(score))
        for (module, name), score in zip(places, scores, strict=True)
    ]
    joined = (sampan.cat([t.flatten() for t in tensors]) for tensors in (scores, masks))
    mask = PruningContainer(pruning_method(**kwargs)).compute_mask(*joined)
    parts = mask.split([score.numel() for score in scores])
    for (module, name), part, score in zip(places, parts, scores, strict=True):
        custom_from_mask(module, name, part.view(score.shape))


def remove(module: _M, name: str) -> _M:
    """Makes the pruned values an ordinary parameter again."""
    if name not in _methods(module):
        raise ValueError(f"{name!r} of {type(module).__name__} is not pruned")
    key, method = _methods(module)[name]
    parameter = module.get_parameter(f"{name}_orig")
    parameter.data = method.apply_mask(module).detach()
    for suffix in ("", "_orig", "_mask"):
        delattr(module, name + suffix)
    module.register_parameter(name, parameter)
    del module._forward_pre_hooks[key]
    return module


def is_pruned(module: Module) -> bool:
    """Whether a tensor of the module or of a descendant is pruned."""
    return any(map(_methods, module.modules()))
