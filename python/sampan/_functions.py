"""Top-level functions whose arguments or results the schema cannot express."""

from __future__ import annotations

import functools
import string
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from sampan import _C, _types
from sampan._C import _ops
from sampan._tensor import Tensor

if TYPE_CHECKING:
    import numpy as np

__all__ = [
    "allclose",
    "as_tensor",
    "einsum",
    "equal",
    "from_numpy",
    "hash_tensor",
    "is_complex",
    "is_conj",
    "is_floating_point",
    "is_inference",
    "is_neg",
    "is_nonzero",
    "is_signed",
    "is_tensor",
    "nonzero",
    "numel",
    "tensor",
    "typename",
    "where",
]


def _is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")  # if it has not been imported, nothing is one of its arrays
    return numpy is not None and isinstance(value, numpy.ndarray)


def _unpacked(data: Any) -> Any:
    """Another library's array as a tensor, if DLPack is the way to read it."""
    if not hasattr(data, "__dlpack__") or isinstance(data, Tensor) or _is_array(data):
        return data
    from sampan._interop import from_dlpack

    return from_dlpack(data)


def tensor(
    data: object,
    *,
    dtype: _types.dtype | None = None,
    device: _C.device | str | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of a number, an array, a tensor, or nested sequences of them, with no history."""
    if device is None:
        device = _C._default_device()
    if isinstance(data := _unpacked(data), Tensor):
        result = data.detach().to(device, dtype, copy=True)
    else:
        result = _C._tensor_from_data(data, dtype)
        if device is not None:
            result = result.to(device)
    if pin_memory:
        result = result.pin_memory()
    return result.requires_grad_() if requires_grad else result


def as_tensor(
    data: Any, dtype: _types.dtype | None = None, device: _C.device | str | None = None
) -> Tensor:
    """`data` as a tensor, sharing its memory and keeping its history where that is possible."""
    if device is None:
        device = _C._default_device()
    if _is_array(data):
        data = _C._from_buffer(data, True)
    if isinstance(data := _unpacked(data), Tensor):
        return data.to(device, dtype)
    return tensor(data, dtype=dtype, device=device)


def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """A tensor that shares the array's memory. A read-only array is copied."""
    if not _is_array(ndarray):
        raise TypeError(f"from_numpy: expected a NumPy array, but got {type(ndarray).__name__}")
    return _C._from_buffer(ndarray, False)


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    """Whether the tensor has a floating-point dtype."""
    return input.is_floating_point()


def is_complex(input: Tensor) -> bool:
    """Whether the tensor has a complex dtype."""
    return input.is_complex()


def is_conj(input: Tensor) -> bool:
    """Whether the tensor's values are the conjugates of those stored."""
    return input.is_conj()


def is_neg(input: Tensor) -> bool:
    """Whether the tensor's values are the negatives of those stored."""
    return input.is_neg()


def is_inference(input: Tensor) -> bool:
    """See `Tensor.is_inference`."""
    return input.is_inference()


def is_signed(input: Tensor) -> bool:
    """Whether the tensor's dtype has negative numbers."""
    return input.is_signed()


def typename(obj: object) -> str:
    """A tensor's `type()`, or the qualified name of a class, a function or an object's class."""
    if isinstance(obj, Tensor):
        return str(obj.type())
    named: Any = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(named, "__module__", None)
    return f"{'' if module in (None, 'builtins') else f'{module}.'}{named.__qualname__}"


def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(input)


def numel(input: Tensor) -> int:
    """The number of elements."""
    return input.numel()


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all the elements are equal."""
    if not is_tensor(input) or not is_tensor(other):
        raise TypeError(
            f"equal: expected Tensors, but got {type(input).__name__} and {type(other).__name__}"
        )
    return input.shape == other.shape and bool(input.eq(other).all())


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(_ops.isclose(input, other, rtol, atol, equal_nan).all())


def nonzero(input: Tensor, *, out: Tensor | None = None, as_tuple: bool = False) -> Any:
    """The positions of the non-zero elements: one row each, or one tensor per dimension."""
    if not as_tuple:
        return _ops.nonzero(input, out=out)
    if out is not None:
        raise TypeError("nonzero: out cannot be given with as_tuple=True")
    return _ops.nonzero(input if input.ndim else input[None]).unbind(1)


def where(
    condition: Tensor,
    input: Tensor | float | None = None,
    other: Tensor | float | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """`input` where `condition` is true and `other` elsewhere; with neither, where it is true."""
    if input is None and other is None:
        return nonzero(condition, out=out, as_tuple=True)
    if getattr(condition, "dtype", None) is _types.uint8:  # as masks were before bool
        condition = condition.bool()
    return _ops.where(condition, input, other, out=out)  # type: ignore[arg-type]


def _letters(subscripts: Sequence[Any]) -> str:
    letters: dict[object, str] = dict(enumerate(string.ascii_uppercase + string.ascii_lowercase))
    letters[...] = "..."
    if any(subscript not in letters for subscript in subscripts):
        raise ValueError(f"einsum: subscripts must be from 0 to 51 or ..., but got {subscripts}")
    return "".join(letters[subscript] for subscript in subscripts)


def einsum(equation: str | Tensor, *operands: Any) -> Tensor:
    """Sums of products of the operands, as an equation such as 'ij,jk->ik' describes them.

    The same with numbers for letters is `einsum(a, [0, 1], b, [1, 2], [0, 2])`.
    """
    if isinstance(equation, Tensor):
        tensors: list[Any] = [equation, *operands[1::2]]
        result = f"->{_letters(tensors.pop())}" if operands and len(operands) % 2 == 0 else ""
        return _ops.einsum(",".join(map(_letters, operands[::2])) + result, tensors)
    given: Any = operands[0] if len(operands) == 1 and not is_tensor(operands[0]) else operands
    return _ops.einsum(equation, given)


def hash_tensor(
    input: Tensor, dim: int | Sequence[int] | None = None, *, keepdim: bool = False, mode: int = 0
) -> Tensor:
    """The exclusive or of the elements' bits along `dim`, each widened to 64, as uint64."""
    if mode != 0:
        raise RuntimeError(f"hash_tensor: the only mode is 0, for exclusive or, but got {mode}")
    if input.is_complex():
        raise NotImplementedError(f"hash_tensor: {input.dtype} tensors are not supported")
    bits = input.detach().double().view(_types.int64) if input.is_floating_point() else input.long()
    # Each bit of the result is the parity of a sum.
    parities = ((((bits >> place) & 1).sum(dim, keepdim) & 1) << place for place in range(64))
    return functools.reduce(_ops.bitwise_or, parities).view(_types.uint64)
