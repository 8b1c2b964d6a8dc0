"""Linear layers whose weights are 8-bit or 4-bit integers, for faster and smaller decoding."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from sampan import Tensor
from sampan._C import _private
from sampan.nn.modules.linear import Linear
from sampan.nn.modules.module import Module

__all__ = ["QuantizedLinear", "quantize"]

_M = TypeVar("_M", bound=Module)


class QuantizedLinear(Module):
    """What `quantize` makes of a `Linear`. Its input, arithmetic and output are floating point."""

    in_features: int
    out_features: int
    bits: int
    codes: Tensor
    scales: Tensor
    bias: Tensor | None

    def __init__(self) -> None:
        raise TypeError("make a QuantizedLinear with quantize(nn.Linear(...))")

    @property
    def weight(self) -> Tensor:
        """A new tensor of the weights that the layer multiplies by."""
        return _private._dequantize_rows(self.codes, self.scales, self.bits, self.in_features)

    def forward(self, input: Tensor) -> Tensor:
        if input.shape[-1:] != (self.in_features,):
            raise RuntimeError(
                f"QuantizedLinear: expected {self.in_features} features, but input has shape "
                f"{list(input.shape)}"
            )
        return _private._quantized_linear(input, self.codes, self.scales, self.bias, self.bits)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, bits={self.bits}"
        )


def quantize(
    model: _M, bits: int = 8, *, group_size: int | None = None, skip: Iterable[str] = ()
) -> _M:
    """Turn each `Linear` of `model` into a `QuantizedLinear`, in place, and return `model`.

    `group_size` neighbours in a row share a scale. It is a multiple of 32: by default the whole row
    with 8 bits, and 32 with 4. `skip` names the submodules to leave alone. So are subclasses of
    `Linear`, and layers whose weight is computed from other parameters.
    """
    spared = {
        module
        for name in ([skip] if isinstance(skip, str) else skip)
        for module in model.get_submodule(name).modules()
    }
    layers = [
        module
        for module in model.modules()
        if type(module) is Linear and "weight" in module._parameters and module not in spared
    ]
    if not layers:
        raise ValueError(f"quantize: {type(model).__name__} has no Linear layer to quantize")

    def group_of(layer: Linear) -> int:
        whole_row = -(-max(layer.in_features, 1) // 32) * 32
        return group_size if group_size is not None else 32 if bits == 4 else whole_row

    # Nothing changes until every layer has been accepted.
    packed = [_private._quantize_rows(layer.weight, bits, group_of(layer)) for layer in layers]
    for layer, (codes, scales) in zip(layers, packed, strict=True):
        _convert(layer, bits, codes, scales)
    return model


def _convert(layer: Module, bits: int, codes: Tensor, scales: Tensor) -> None:
    """The layer stays the same object, so that it keeps its hooks and its other owners."""
    del layer.weight
    layer.__class__ = QuantizedLinear
    layer.bits = bits
    layer.register_buffer("codes", codes)
    layer.register_buffer("scales", scales)
