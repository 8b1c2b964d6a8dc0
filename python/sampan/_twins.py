"""The top-level names that stand for a method, or for a function of `nn.functional`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan import _native, _pytree
from sampan._C import _ops
from sampan._tensor import Tensor
from sampan._types import contiguous_format
from sampan.nn import functional

_IN_PLACE = """abs acos acosh addmv arccos arccosh arcsin arcsinh arctan arctanh as_strided asin
asinh atan atanh ceil clamp clamp_max clamp_min clip conj_physical cos cosh deg2rad detach erf erfc
exp exp2 expm1 fill fix floor frac gcd i0 index_put lcm ldexp log log10 log1p log2 logit nan_to_num
neg negative rad2deg reciprocal relu resize_as round rsqrt sigmoid sin sinc sinh sqrt square tan
tanh trunc xlogy zero"""
_VIEWS = """as_strided detach diagonal expand permute select split split_with_sizes squeeze t
transpose unbind unfold unsqueeze view view_as_complex view_as_real"""
# These have the same arguments in both places.
_FUNCTIONAL = """adaptive_avg_pool1d avg_pool1d celu_ group_norm layer_norm max_pool1d_with_indices
rms_norm rrelu rrelu_ selu_ threshold_"""


def _copying(name: str, view: Callable[..., Any]) -> Callable[..., Any]:
    def copy(*args: Any, **kwargs: Any) -> Any:
        views = view(*args, **kwargs)
        return _pytree.tree_map(lambda x: x.clone(memory_format=contiguous_format), views)

    copy.__name__, copy.__doc__ = f"{name}_copy", f"A contiguous copy of what `{name}` views."
    return copy


def _dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`."""
    return functional.dropout(input, p, train)


def _embedding(weight: Tensor, indices: Tensor, padding_idx: int = -1) -> Tensor:
    """`nn.functional.embedding`, with the weight first and -1 for no padding."""
    return functional.embedding(indices, weight, None if padding_idx == -1 else padding_idx)


def find(name: str) -> Any:
    """What `sampan.NAME` is, or None."""
    if name.endswith("_") and name[:-1] in _IN_PLACE.split():
        return getattr(Tensor, name)
    if name.endswith("_copy") and (stem := name.removesuffix("_copy")) in _VIEWS.split():
        return _copying(stem, getattr(_ops, stem, None) or getattr(Tensor, stem))
    if name in _FUNCTIONAL.split():
        return getattr(functional, name)
    if name in _native.__all__:
        return getattr(_native, name)
    return {
        "alias_copy": _copying("alias", lambda input: input),
        "dropout": _dropout,
        "embedding": _embedding,
        "unsafe_chunk": _ops.chunk,
        "unsafe_split": _ops.split,
    }.get(name)
