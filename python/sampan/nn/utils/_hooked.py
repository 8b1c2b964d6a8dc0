"""The older weight and spectral normalisation. Their state-dict keys are in published weights."""

from __future__ import annotations

from typing import TypeVar

from sampan import Tensor
from sampan.nn.modules.module import Module
from sampan.nn.parameter import Parameter
from sampan.nn.utils._normed import PowerIteration, norm_except, with_length

_M = TypeVar("_M", bound=Module)


class _Recomputed:
    """A hook that sets a plain attribute of its module from the tensors with these suffixes."""

    suffixes: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.name = name

    def compute(self, training: bool, *sources: Tensor) -> Tensor:
        raise NotImplementedError

    def value(self, module: Module, training: bool) -> Tensor:
        return self.compute(training, *(getattr(module, self.name + s) for s in self.suffixes))

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self.name, self.value(module, module.training))

    def attach(self, module: _M, *sources: Tensor) -> _M:
        delattr(module, self.name)
        for suffix, source in zip(self.suffixes, sources, strict=True):
            if isinstance(source, Parameter):
                module.register_parameter(self.name + suffix, source)
            else:
                module.register_buffer(self.name + suffix, source)
        # Initialisers that write to the attribute must reach the tensor that is trained.
        setattr(module, self.name, self.initial(module))
        module.register_forward_pre_hook(self)
        return module

    def initial(self, module: Module) -> Tensor:
        return self.value(module, False).detach()

    @classmethod
    def remove(cls, module: _M, name: str) -> _M:
        for key, entry in module._forward_pre_hooks.items():
            hook = entry.function
            if isinstance(hook, cls) and hook.name == name:
                weight = hook.value(module, False).detach()
                for suffix in ("", *cls.suffixes):
                    delattr(module, name + suffix)
                module.register_parameter(name, Parameter(weight))
                del module._forward_pre_hooks[key]
                return module
        raise ValueError(f"{name!r} of {type(module).__name__} is not normalised that way")


class _WeightNorm(_Recomputed):
    suffixes = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        super().__init__(name)
        self.dim = dim

    def compute(self, training: bool, *sources: Tensor) -> Tensor:
        return with_length(sources[0], sources[1], self.dim)


class _SpectralNorm(_Recomputed):
    suffixes = ("_orig", "_u", "_v")

    def __init__(self, name: str, iteration: PowerIteration) -> None:
        super().__init__(name)
        self.iteration = iteration

    def compute(self, training: bool, *sources: Tensor) -> Tensor:
        weight, u, v = sources
        if training:
            self.iteration.improve(weight, u, v, left_first=False)
        return self.iteration.divided(weight, u, v)

    def initial(self, module: Module) -> Tensor:
        return module.get_parameter(self.name + "_orig").data


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Replaces the weight with lengths `weight_g` and directions `weight_v`."""
    weight = module.get_parameter(name).detach()
    return _WeightNorm(name, dim).attach(
        module, Parameter(norm_except(weight, dim)), Parameter(weight)
    )


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _M:
    """Replaces the weight with `weight_orig` over its largest singular value."""
    weight = module.get_parameter(name)
    iteration = PowerIteration(module, n_power_iterations, eps, dim)
    return _SpectralNorm(name, iteration).attach(module, weight, *iteration.start(weight))


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Undoes `weight_norm`, and keeps the present weight."""
    return _WeightNorm.remove(module, name)


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Undoes `spectral_norm`, and keeps the present weight."""
    return _SpectralNorm.remove(module, name)
