"""The Tensor class: the extension's base, and the methods that are only conveniences."""

from __future__ import annotations

import builtins
import functools
import numbers
import operator
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeVar

import sampan
from sampan import _C, _geometry, _types
from sampan._C import _ops
from sampan._handles import RemovableHandle
from sampan._types import preserve_format

if TYPE_CHECKING:
    import numpy as np

    from sampan._devices.streams import Stream

_T = TypeVar("_T", bound="Tensor")

_DLPACK_CPU = (1, 0)

_TYPE_NAMES = {
    _types.bool: "Bool",
    _types.uint8: "Byte",
    _types.int8: "Char",
    _types.int16: "Short",
    _types.int32: "Int",
    _types.int64: "Long",
    _types.float16: "Half",
    _types.bfloat16: "BFloat16",
    _types.float32: "Float",
    _types.float64: "Double",
    _types.complex64: "ComplexFloat",
    _types.complex128: "ComplexDouble",
}


def _conversion(dtype: _types.dtype) -> Callable[..., Tensor]:
    def convert(self: Tensor, memory_format: _types.memory_format = preserve_format) -> Tensor:
        return self.to(dtype, memory_format=memory_format)

    convert.__doc__ = f"This tensor as {dtype}."
    return convert


def _construct(args: tuple[Any, ...], dtype: _types.dtype) -> Tensor:
    """The old way to make a tensor: from sizes, from a sequence, or as a view of a tensor."""
    if len(args) == 1 and isinstance(args[0], Tensor):
        if args[0].dtype != dtype:
            raise TypeError(f"expected a {dtype} tensor, but got a {args[0].dtype} one")
        return args[0].view_as(args[0])
    if len(args) == 1 and not isinstance(args[0], numbers.Integral | _types.Size):
        return _C._tensor_from_data(args[0], dtype)
    return _ops.empty(*args or (0,), dtype=dtype, device="cpu")


class Tensor(_C.TensorBase):
    """A strided array that can record how it was computed.

    `Tensor(2, 3)` is uninitialised and `Tensor([1, 2])` a copy, both in the default dtype; see
    `sampan.tensor` and `sampan.empty` for more choice.
    """

    __module__ = "sampan"
    __array_priority__ = 1000  # so that NumPy leaves `array * tensor` to the tensor
    layout = _types.strided
    is_ipu = is_mps = is_xla = is_xpu = False
    is_mkldnn = is_nested = is_quantized = is_sparse = is_sparse_csr = False

    def __new__(cls, *args: Any, device: _C.device | str | None = None) -> Self:
        if len(args) == 1 and isinstance(args[0], Tensor):
            data = args[0]
            if cls is Tensor and device is None:
                return data.view_as(data)  # type: ignore[return-value]
        else:
            data = _construct(args, _C.get_default_dtype())
        return _C._make_subclass(cls, data.to(device), False)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if callable(getattr(vars(cls).get("__torch_function__"), "__func__", None)):
            warnings.warn(f"Sampan never calls {cls.__name__}.__torch_function__", stacklevel=2)

    @staticmethod
    def _make_subclass(
        cls: builtins.type[_T], data: Tensor, requires_grad: builtins.bool = False
    ) -> _T:
        return _C._make_subclass(cls, data, requires_grad)

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the elements are in the host's memory."""
        return self.device.type == "cpu"

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the elements are on a CUDA or HIP device."""
        return self.device.type == "cuda"

    def get_device(self) -> builtins.int:
        """The index of the accelerator that has the elements, or -1."""
        return -1 if (index := self.device.index) is None else index

    @property
    def itemsize(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        """The bytes in all the elements."""
        return self.numel() * self.dtype.itemsize

    @property
    def T(self) -> Tensor:
        """A view with the dimensions in reverse order."""
        return self.permute(tuple(range(self.ndim - 1, -1, -1)))

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions exchanged."""
        if self.ndim < 2:
            raise RuntimeError(f"mT: expected matrices, but the shape is {list(self.shape)}")
        return self.transpose(-2, -1)

    @property
    def mH(self) -> Tensor:
        """A view with each matrix conjugated and transposed."""
        return self.adjoint()

    @property
    def H(self) -> Tensor:
        """A view of a matrix, conjugated and transposed."""
        if self.ndim != 2:
            raise RuntimeError(f"H: expected a matrix, but the shape is {list(self.shape)}; see mH")
        return self.adjoint()

    @property
    def real(self) -> Tensor:
        """A view of the real parts."""
        return _ops.real(self)

    @real.setter
    def real(self, value: Tensor | builtins.float) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts of a complex tensor."""
        return _ops.imag(self)

    @imag.setter
    def imag(self, value: Tensor | builtins.float) -> None:
        self.imag[...] = value

    if not TYPE_CHECKING:
        grad = _C.TensorBase.grad.deleter(lambda self: setattr(self, "grad", None))

    @property
    def _grad(self) -> Tensor | None:
        """The older name of `grad`, through which programs hand gradients to a shared model."""
        return self.grad

    @_grad.setter
    def _grad(self, value: Tensor | None) -> None:
        self.grad = value

    nelement = _C.TensorBase.numel
    ndimension = _C.TensorBase.dim

    def element_size(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    def is_floating_point(self) -> builtins.bool:
        """Whether the dtype is a floating-point one."""
        return self.dtype.is_floating_point

    def is_complex(self) -> builtins.bool:
        """Whether the dtype is a complex one."""
        return self.dtype.is_complex

    def cpu(self, memory_format: _types.memory_format = preserve_format) -> Tensor:
        """This tensor on the CPU."""
        return self.to("cpu", memory_format=memory_format)

    def cuda(
        self,
        device: _C.device | str | builtins.int | None = None,
        non_blocking: builtins.bool = False,
        memory_format: _types.memory_format = preserve_format,
    ) -> Tensor:
        """This tensor on a GPU."""
        place = _C.device("cuda" if device is None else device)
        if place.type != "cuda":
            raise RuntimeError(f"cuda: expected a cuda device, but got '{place}'")
        return self.to(place, non_blocking=non_blocking, memory_format=memory_format)

    def pin_memory(self) -> Tensor:
        """This tensor in host memory that the accelerator, if any, can copy asynchronously."""
        from sampan import _devices

        if not self.is_cpu:
            raise RuntimeError(
                f"pin_memory: only a CPU tensor can be pinned, not one on {self.device}"
            )
        if self.is_pinned() or _devices.current_type() is None:
            return self
        return _devices.runtime_of(None).empty_pinned(self).copy_(self)

    def share_memory_(self) -> Self:
        """Move a CPU tensor to memory that other processes share, if they are forked or sent it."""
        if self.is_cpu:
            from sampan._sharing import share

            share(self)
        return self

    def is_shared(self) -> builtins.bool:
        """Whether the memory is shared among processes."""
        return self._shared_descriptor() >= 0

    def untyped_storage(self) -> sampan.UntypedStorage:
        """All of the memory that this tensor is a view of, as bytes."""
        return sampan.UntypedStorage._over(self, _types.uint8)

    def storage(self) -> sampan.TypedStorage:
        """All of the memory that this tensor is a view of, as elements of its dtype."""
        return sampan.TypedStorage._over(self, self.dtype)

    const_data_ptr = _C.TensorBase.data_ptr

    def dim_order(self) -> tuple[builtins.int, ...]:
        """The dimensions from the outermost in memory to the innermost."""
        order, strides = range(self.ndim), self.stride()
        return tuple(order if self.is_contiguous() else sorted(order, key=lambda d: -strides[d]))

    def dense_dim(self) -> builtins.int:
        """The number of dimensions that are not sparse: all."""
        return self.ndim

    def sparse_dim(self) -> builtins.int:
        """The number of sparse dimensions: none."""
        return 0

    def apply_(self, callable: Callable[[Any], Any]) -> Self:
        """Replace each element by `callable(element)`, at Python's pace."""
        return self.map_(self, lambda element, _: callable(element))

    def map_(self, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Self:
        """Replace each element by `callable` of it and its counterpart in `tensor`."""
        if self.requires_grad or tensor.requires_grad:
            raise RuntimeError("a Python function cannot be applied to tensors that require grad")
        values = map(callable, self.flatten().tolist(), tensor.expand_as(self).flatten().tolist())
        self.copy_(self.new_tensor(list(values)).view(self.shape))
        return self

    def record_stream(self, stream: Stream) -> None:
        """Once this tensor is freed, keep its memory from reuse until `stream` has caught up."""
        stream._stream.record_use(self)

    def type(self, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """This tensor in a dtype; with none, the name of its type, such as 'sampan.FloatTensor'."""
        if dtype is None:
            kind = _TYPE_NAMES.get(self.dtype, self.dtype._name.capitalize())
            return f"{self.dtype._package}.{'cuda.' * self.is_cuda}{kind}Tensor"
        if dtype is Tensor:
            return self.to(sampan.get_default_device(), _C.get_default_dtype(), non_blocking)
        if isinstance(dtype, str):
            package, *path = dtype.split(".")
            try:
                found = functools.reduce(getattr, path, sampan)
            except AttributeError:
                found = None
            if package not in ("sampan", "torch") or not hasattr(found, "_device"):
                raise ValueError(f"type: there is no tensor type called {dtype!r}")
            dtype = found
        place = getattr(dtype, "_device", None)
        place = None if place == self.device.type else place
        return self.to(place, getattr(dtype, "dtype", dtype), non_blocking)

    def new(self, *args: Any, device: _C.device | str | None = None) -> Tensor:
        """What `Tensor(*args)` makes, but by default with this tensor's dtype and device."""
        return _construct(args, self.dtype).to(device or self.device)

    def new_tensor(
        self,
        data: object,
        *,
        dtype: _types.dtype | None = None,
        device: _C.device | str | None = None,
        requires_grad: builtins.bool = False,
    ) -> Tensor:
        """A copy of `data`, by default with this tensor's dtype and device."""
        return sampan.tensor(
            data,
            dtype=dtype or self.dtype,
            device=device or self.device,
            requires_grad=requires_grad,
        )

    def split(
        self, split_size: builtins.int | Sequence[builtins.int], dim: builtins.int = 0
    ) -> tuple[Tensor, ...]:
        """Consecutive views along `dim`, of one size or of each size in a list."""
        return _ops.split(self, split_size, dim)

    unsafe_split = split

    def unsafe_chunk(self, chunks: builtins.int, dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """`chunk`."""
        return _ops.chunk(self, chunks, dim)

    def hash_tensor(
        self,
        dim: builtins.int | Sequence[builtins.int] | None = None,
        *,
        keepdim: builtins.bool = False,
        mode: builtins.int = 0,
    ) -> Tensor:
        """See `sampan.hash_tensor`."""
        return sampan.hash_tensor(self, dim, keepdim=keepdim, mode=mode)

    def where(self, condition: Tensor, other: Tensor | builtins.float) -> Tensor:
        """This tensor where `condition` is true, and `other` elsewhere."""
        chosen: Tensor = sampan.where(condition, self, other)
        return chosen

    def nonzero(self, *, as_tuple: builtins.bool = False) -> Any:
        """The positions of the non-zero elements: one row each, or one tensor per dimension."""
        return sampan.nonzero(self, as_tuple=as_tuple)

    def unique(self, *args: Any, **kwargs: Any) -> Any:
        """The distinct elements; see `sampan.unique`."""
        return sampan.unique(self, *args, **kwargs)

    def unique_consecutive(self, *args: Any, **kwargs: Any) -> Any:
        """The elements that differ from the one before; see `sampan.unique_consecutive`."""
        return sampan.unique_consecutive(self, *args, **kwargs)

    def lu(self, pivot: builtins.bool = True, get_infos: builtins.bool = False) -> Any:
        """The packed LU factors and the pivots; see `sampan.lu`."""
        return sampan.lu(self, pivot, get_infos)

    def resize(self, *sizes: Any) -> Tensor:
        """The older `reshape`."""
        return self.reshape(*sizes)

    def resize_as(self, tensor: Tensor) -> Tensor:
        """The older `reshape_as`."""
        return self.reshape_as(tensor)

    def is_nonzero(self) -> builtins.bool:
        """Whether the only element is not zero."""
        return bool(self)

    def is_inference(self) -> builtins.bool:
        """False: tensors made in `inference_mode` are like any others."""
        return False

    def histogram(self, *args: Any, **kwargs: Any) -> Any:
        """The counts in bins, and their edges; see `sampan.histogram`."""
        return sampan.histogram(self, *args, **kwargs)

    def polygamma(self, n: builtins.int) -> Tensor:
        """The n-th derivative of digamma."""
        return _ops.polygamma(n, self)

    def polygamma_(self, n: builtins.int) -> Tensor:
        """`polygamma`, in place."""
        if not self.is_floating_point():
            raise RuntimeError(f"polygamma_: the result can't be cast in place to {self.dtype}")
        return self.copy_(self.clone().polygamma(n))

    def index_put(
        self, indices: Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False
    ) -> Tensor:
        """A copy, with `values` written or added at `self[indices]`."""
        return sampan.index_put(self, indices, values, accumulate)

    def index_put_(
        self, indices: Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False
    ) -> Tensor:
        """`index_put`, in place."""
        if accumulate or not all(map(sampan.is_tensor, (*indices, values))):
            return self.copy_(self.index_put(indices, values, accumulate))
        self[tuple(indices)] = values
        return self

    def as_subclass(self, cls: builtins.type[_T]) -> _T:
        """A view of this tensor, with its history, as an instance of a subclass."""
        result = _C._make_subclass(cls, self, False)
        result._become(self[...])
        return result

    def is_signed(self) -> builtins.bool:
        """Whether the dtype has negative numbers."""
        return self.dtype.is_signed

    def to_sparse(self, sparse_dim: builtins.int | None = None) -> sampan.sparse.SparseTensor:
        """The non-zero elements, or slices after `sparse_dim` dimensions, with their places."""
        leading = self.ndim if sparse_dim is None else sparse_dim
        if not 0 < leading <= self.ndim:
            raise RuntimeError(f"to_sparse: cannot make {leading} of {self.ndim} dimensions sparse")
        kept = self.ne(0).any(tuple(range(leading, self.ndim)))
        return sampan.sparse.SparseTensor(kept.nonzero().T, self[kept], self.shape, True)

    def to_sparse_coo(self) -> sampan.sparse.SparseTensor:
        """`to_sparse` of every dimension."""
        return self.to_sparse()

    def to_dense(self) -> Tensor:
        """This tensor, which is dense already."""
        return self

    def equal(self, other: Tensor) -> builtins.bool:
        """Whether the shapes and all the elements are equal."""
        return sampan.equal(self, other)

    def allclose(
        self,
        other: Tensor,
        rtol: builtins.float = 1e-5,
        atol: builtins.float = 1e-8,
        equal_nan: builtins.bool = False,
    ) -> builtins.bool:
        """Whether `isclose` holds everywhere."""
        return sampan.allclose(self, other, rtol, atol, equal_nan)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add this tensor's gradient to each leaf's `grad`; see `autograd.backward`."""
        sampan.autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook` with this tensor's gradient. If it returns a tensor, that is used instead."""
        return RemovableHandle(self._register_hook(hook))

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], Any]) -> RemovableHandle:
        """Call `hook` with this leaf, while it lives, whenever backward has updated its `grad`."""
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
        owner = weakref.ref(self)  # the tensor owns the hook

        def run(_: None) -> None:
            if (tensor := owner()) is not None and hook(tensor) is not None:
                raise RuntimeError("a post-accumulate hook must return None")

        return RemovableHandle(self._register_post_accumulate_hook(run))

    def numpy(self, *, force: builtins.bool = False) -> np.ndarray[Any, Any]:
        """An array that shares this tensor's memory. `force` detaches, and copies if it must."""
        if self.requires_grad and not force and _C.is_grad_enabled():
            raise RuntimeError("numpy: the tensor requires grad; use tensor.detach().numpy()")
        return (self.detach().cpu().resolve_conj().resolve_neg() if force else self)._numpy()

    def __array__(
        self, dtype: Any = None, copy: builtins.bool | None = None
    ) -> np.ndarray[Any, Any]:
        array = self.numpy()
        if copy is False and dtype is not None and array.dtype != dtype:
            raise ValueError(
                f"a {self.dtype} tensor cannot become an array of {dtype} without a copy"
            )
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __array_wrap__(
        self, array: Any, context: object = None, return_scalar: builtins.bool = False
    ) -> Tensor:
        return _C._from_buffer(array, True)

    def __dlpack__(
        self,
        *,
        stream: builtins.int | None = None,
        max_version: tuple[builtins.int, builtins.int] | None = None,
        dl_device: tuple[builtins.int, builtins.int] | None = None,
        copy: builtins.bool | None = None,
    ) -> Any:
        if self.requires_grad:
            raise BufferError("DLPack cannot carry a gradient; use tensor.detach()")
        if stream not in (None, -1) or dl_device not in (None, _DLPACK_CPU):
            raise BufferError(f"cannot export to DLPack's device {dl_device} or stream {stream}")
        versioned = max_version is not None and max_version[0] >= 1
        return _C._to_dlpack(self.clone() if copy else self, versioned, bool(copy))

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        if not self.is_cpu:
            raise BufferError(f"cannot export a tensor on {self.device} through DLPack")
        return _DLPACK_CPU

    def __repr__(self) -> str:
        inner = self._inner()
        if inner is not None:
            return f"transformed({inner!r}, size={tuple(self.shape)})"
        return sampan._printing.format_tensor(self)

    def __format__(self, spec: str) -> str:
        if self.ndim == 0 and not self.is_meta:
            return format(self.item(), spec)
        return object.__format__(self, spec)

    def __bool__(self) -> builtins.bool:
        if self.numel() != 1:
            raise RuntimeError(
                f"the truth of a tensor of shape {list(self.shape)} is ambiguous; "
                "use any() or all()"
            )
        return bool(self.item())

    def _number(self) -> builtins.float:
        if self.numel() != 1:
            raise ValueError(
                f"a tensor of shape {list(self.shape)} cannot be converted to a number"
            )
        return self.item()  # type: ignore[no-any-return]

    def _real_number(self) -> builtins.float:
        number = self._number()
        if number.imag != 0:
            raise RuntimeError(f"{number} cannot be converted to a real number")
        return number.real

    def __int__(self) -> builtins.int:
        return int(self._real_number())

    def __float__(self) -> builtins.float:
        return float(self._real_number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> builtins.int:
        if self.numel() != 1 or self.dtype.is_floating_point or self.dtype.is_complex:
            raise TypeError(
                f"only an integer tensor of one element can be an index, not a {self.dtype} one "
                f"of shape {list(self.shape)}"
            )
        return int(self.item())

    def __rdiv__(self, other: Tensor | builtins.float) -> Tensor:
        return other / self

    def __pos__(self) -> Tensor:
        return self

    def __iter__(self) -> Iterator[Tensor]:
        if self.ndim == 0:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind())

    def __reversed__(self) -> Tensor:
        return self.flip(0)

    def __contains__(self, value: Tensor | builtins.float) -> builtins.bool:
        return bool(self.eq(value).any())

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        from sampan._pickling import reduce_tensor

        return reduce_tensor(self, operator.index(protocol))

    def __copy__(self) -> Self:
        """A leaf that shares this tensor's memory."""
        copied = _C._make_subclass(type(self), self, self.requires_grad)
        vars(copied).update(vars(self))
        return copied

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Tensor:
        from sampan._pickling import deepcopy_tensor

        return deepcopy_tensor(self, memo)

    as_strided_ = _geometry.in_place("as_strided")
    squeeze_ = _geometry.in_place("squeeze")
    t_ = _geometry.in_place("t")
    transpose_ = swapaxes_ = swapdims_ = _geometry.in_place("transpose")
    unsqueeze_ = _geometry.in_place("unsqueeze")
    resize_ = _geometry.resize_
    resize_as_ = _geometry.resize_as_
    set_ = _geometry.set_
    is_set_to = _geometry.is_set_to

    bfloat16 = _conversion(_types.bfloat16)
    bool = _conversion(_types.bool)
    byte = _conversion(_types.uint8)
    cdouble = _conversion(_types.complex128)
    cfloat = _conversion(_types.complex64)
    char = _conversion(_types.int8)
    double = _conversion(_types.float64)
    float = _conversion(_types.float32)
    half = _conversion(_types.float16)
    int = _conversion(_types.int32)
    long = _conversion(_types.int64)
    short = _conversion(_types.int16)


_C._set_tensor_class(Tensor)
