"""Pickling and deep copies of tensors."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Sequence
from typing import Any

import sampan
from sampan import Tensor


def view_of_bytes(
    data: Tensor, dtype: sampan.dtype, sizes: Sequence[int], strides: Sequence[int], offset: int
) -> Tensor:
    """A leaf tensor over the memory of the uint8 vector `data`."""
    if 0 in sizes:
        return sampan.empty(sizes, dtype=dtype, device=data.device)
    whole = data.numel() - data.numel() % dtype.itemsize
    return data[:whole].view(dtype).as_strided(sizes, strides, offset).detach()


def with_bits(stored: Tensor, conj: bool, neg: bool) -> Tensor:
    """A leaf view of `stored` with the given lazy bits."""
    view = stored.conj() if conj else stored
    return (sampan._C._private._negated(view) if neg else view).detach()


def as_class(kind: type[Tensor], plain: Tensor, requires_grad: bool) -> Tensor:
    """A leaf as an instance of `kind`."""
    if kind is Tensor:
        return plain.requires_grad_(requires_grad)
    return Tensor._make_subclass(kind, plain, requires_grad)


def _rebuild_tensor(
    kind: type[Tensor],
    data: bytes | None,
    dtype: str,
    device: str,
    sizes: list[int],
    order: list[int],
    requires_grad: bool,
) -> Tensor:
    """The inverse of `reduce_tensor`. Pickles name this function, so its arguments are fixed."""
    shape = [sizes[dim] for dim in order]
    place = device if data is None else "cpu"
    tensor = sampan.empty(shape, dtype=getattr(sampan, dtype), device=place)
    if data is not None:
        with tensor._buffer() as view:
            view[:] = data
    tensor = tensor.to(device).permute([order.index(dim) for dim in range(len(order))])
    return as_class(kind, tensor.detach(), requires_grad)


def reduce_tensor(tensor: Tensor, protocol: int) -> tuple[Any, ...]:
    """Pickle a tensor's own elements, in their memory order; a view leaves its base behind."""
    order = list(range(tensor.ndim))
    if not tensor.is_contiguous() and 0 not in (strides := tensor.stride()):
        order.sort(key=lambda dim: -strides[dim])
    data: object = None
    if tensor.device.type != "meta":
        dense = tensor.detach().permute(order).cpu().contiguous().resolve_conj().resolve_neg()
        with dense._buffer() as view:
            data = pickle.PickleBuffer(bytes(view)) if protocol >= 5 else bytes(view)
    dtype = str(tensor.dtype).rpartition(".")[2]
    layout = (dtype, str(tensor.device), list(tensor.shape), order)
    attributes = getattr(tensor, "__dict__", None) or None
    return _rebuild_tensor, (type(tensor), data, *layout, tensor.requires_grad), attributes


def deepcopy_tensor(tensor: Tensor, memo: dict[Any, Any]) -> Tensor:
    """Copy a leaf tensor. Tensors that share a storage and are copied together still share."""
    if not tensor.is_leaf:
        raise RuntimeError(
            "deepcopy: only leaf tensors can be copied, not the result of an operation that "
            "records gradients; detach() it first"
        )
    if tensor.device.type == "meta":
        plain = tensor.detach().clone()
    else:
        key = (Tensor, tensor._storage_id())
        if key not in memo:
            # The original is kept so that its identity is not reused during the copy.
            original = tensor._storage_bytes()
            memo[key] = (original.clone(), original)
        layout = (tensor.shape, tensor.stride(), tensor.storage_offset())
        stored = view_of_bytes(memo[key][0], tensor.dtype, *layout)
        plain = with_bits(stored, tensor.is_conj(), tensor.is_neg())
    result = memo[id(tensor)] = as_class(type(tensor), plain, tensor.requires_grad)
    if tensor.grad is not None and not isinstance(tensor, sampan.nn.Parameter):
        result.grad = copy.deepcopy(tensor.grad, memo)
    if attributes := getattr(tensor, "__dict__", None):
        result.__dict__.update(copy.deepcopy(attributes, memo))
    return result
