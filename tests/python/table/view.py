import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import sampan as torch
from harness import ALL, EXACT, Call, Data, OpCase, Raises

NO_OUT = {"out": "a view cannot be written to another tensor"}


def view_case(name, skip=None, **fields):
    return OpCase(name, **{"dtypes": ALL} | fields, tolerance=EXACT, skip=NO_OUT | (skip or {}))


NEEDS_CONTIGUOUS = {
    "layouts": "merging dimensions without a copy needs contiguous memory",
    "gradients_agree": "merging dimensions without a copy needs contiguous memory",
}


def expand(x, size):
    padded = (1,) * (len(size) - x.ndim) + x.shape
    return np.broadcast_to(x, [p if s == -1 else s for s, p in zip(size, padded, strict=True)])


def flatten(x, start_dim=0, end_dim=-1):
    shape = x.shape or (1,)
    start, end = start_dim % len(shape), end_dim % len(shape) + 1
    return x.reshape(*shape[:start], np.prod(shape[start:end], dtype=int), *shape[end:])


def unflatten(x, dim, sizes):
    dim %= x.ndim
    return x.reshape(
        *x.shape[:dim], *np.empty(x.shape[dim]).reshape(sizes).shape, *x.shape[dim + 1 :]
    )


def squeeze(x, dim=None):
    dims = range(x.ndim) if dim is None else np.atleast_1d(dim)
    return np.squeeze(x, tuple(d for d in dims if x.shape[d] == 1))


def split(x, sizes, dim=0):
    cuts = range(sizes, x.shape[dim], sizes) if isinstance(sizes, int) else np.cumsum(sizes)[:-1]
    return np.split(x, list(cuts), dim)


def unfold(x, dim, size, step):
    windows = sliding_window_view(x, size, dim)
    return np.take(windows, range(0, x.shape[dim] - size + 1, step), dim % x.ndim)


def strided(x, size, stride, offset=0):
    return as_strided(x.ravel()[offset:], size, [s * x.itemsize for s in stride]).copy()


CASES = [
    view_case(
        "view",
        reference=np.reshape,
        samples=lambda n: [
            Call(Data(n, 6), (-1, 2, 3)),
            Call(Data(4, n), (2, 2, n)),
            Call(Data(), (1, 1)),
        ],
        errors=[
            Raises(RuntimeError, r"view.*6", Call(Data(2, 3), (4, 2))),
            Raises(RuntimeError, "view", Call(Data(2, 3), (-1, -1))),
        ],
    ),
    view_case(
        "view.merge",
        reference=np.reshape,
        samples=lambda n: [Call(Data(n, 2, 3), (-1, 3)), Call(Data(2, n), (-1,))],
        skip=NEEDS_CONTIGUOUS,
    ),
    view_case(
        "view.dtype",
        reference=lambda x, dtype: x.astype(np.int32).view(str(dtype).split(".")[1]),
        dtypes=[torch.int32],
        samples=lambda n: [
            Call(Data(n, 4), torch.uint8).gives(torch.uint8),
            Call(Data(n, 4), torch.int64).gives(torch.int64),
        ],
        errors=[Raises(RuntimeError, "view.*3", Call(Data(2, 3), torch.int64))],
        skip={"layouts": "changing the element size needs a contiguous last dimension"},
    ),
    view_case(
        "view_as",
        reference=lambda x, other: x.reshape(other.shape),
        samples=lambda n: [Call(Data(n, 6), Data(n, 3, 2))],
    ),
    view_case(
        "reshape",
        reference=np.reshape,
        samples=lambda n: [Call(Data(n, 2, 3), (-1, 2)), Call(Data(3, n), (n, 3))],
        errors=[Raises(RuntimeError, r"reshape.*6", Call(Data(2, 3), (-1, 4)))],
    ),
    view_case(
        "reshape_as",
        reference=lambda x, other: x.reshape(other.shape),
        samples=lambda n: [Call(Data(n, 6), Data(2, n, 3))],
    ),
    view_case(
        "permute",
        reference=np.transpose,
        samples=lambda n: [Call(Data(n, 2, 3), (2, 0, 1)), Call(Data(2, n), (-1, 0))],
        errors=[
            Raises(RuntimeError, "permute", Call(Data(2, 3), (0, 0))),
            Raises(RuntimeError, "permute", Call(Data(2, 3), (0,))),
            Raises(IndexError, "permute.*2", Call(Data(2, 3), (0, 2))),
        ],
    ),
    view_case(
        "expand",
        reference=expand,
        samples=lambda n: [Call(Data(n, 1), (2, -1, 3)), Call(Data(), (n, 2))],
        errors=[
            Raises(RuntimeError, "expand.*4", Call(Data(2, 3), (2, 4))),
            Raises(RuntimeError, "expand", Call(Data(2, 3), (3,))),
            Raises(RuntimeError, "expand", Call(Data(3), (-1, 3))),
        ],
    ),
    view_case(
        "expand_as",
        reference=lambda x, other: np.broadcast_to(x, other.shape),
        samples=lambda n: [Call(Data(1, 3), Data(2, n, 3))],
    ),
    view_case("broadcast_to", reference=expand, samples=lambda n: [Call(Data(n, 1), (2, -1, 3))]),
    view_case(
        "detach",
        reference=lambda x: x,
        samples=lambda n: [Call(Data(n, 3))],
        skip={"first_derivatives": "it exists to hide a derivative"},
    ),
    view_case(
        "as_strided",
        reference=strided,
        samples=lambda n: [
            Call(Data(n + 2, 3), (2, 2), (1, 2), 1),
            Call(Data(n + 2), (n, 3), (1, 1)),
        ],
        errors=[
            Raises(RuntimeError, "as_strided", Call(Data(4), (100,), (1,))),
            Raises(RuntimeError, "as_strided", Call(Data(4), (2,), (-1,))),
        ],
        skip={
            "layouts": "it reads the storage, whatever the layout",
            "gradients_agree": "it reads the storage, whatever the layout",
        },
    ),
    view_case(
        "flatten",
        reference=flatten,
        samples=lambda n: [Call(Data(n, 2, 3)), Call(Data(2, n, 3, 2), 1, -2), Call(Data())],
        errors=[Raises(RuntimeError, "flatten", Call(Data(2, 3), 1, 0))],
    ),
    view_case(
        "unflatten",
        reference=unflatten,
        samples=lambda n: [Call(Data(n, 6), -1, (2, -1)), Call(Data(2 * n, 3), 0, (n, 2))],
        errors=[Raises(RuntimeError, "unflatten.*6", Call(Data(6), 0, (4, 2)))],
    ),
    view_case(
        "squeeze",
        reference=squeeze,
        samples=lambda n: [
            Call(Data(1, n, 1)),
            Call(Data(1, n, 1), -1),
            Call(Data(1, n, 1), (0, 1)),
        ],
        errors=[Raises(IndexError, "squeeze.*2", Call(Data(2, 1), 2))],
    ),
    view_case(
        "unsqueeze",
        reference=np.expand_dims,
        samples=lambda n: [Call(Data(n, 3), 1), Call(Data(n), -1), Call(Data(), 0)],
        errors=[Raises(IndexError, "unsqueeze.*3", Call(Data(2, 3), 3))],
    ),
    view_case(
        "transpose",
        reference=np.swapaxes,
        samples=lambda n: [Call(Data(n, 2, 3), 0, -1), Call(Data(n, 2), 1, 1)],
        errors=[Raises(IndexError, "transpose.*-3", Call(Data(2, 3), 0, -3))],
    ),
    view_case(
        "t",
        reference=np.transpose,
        samples=lambda n: [Call(Data(n, 3)), Call(Data(n)), Call(Data())],
        errors=[Raises(RuntimeError, r"^t\b", Call(Data(2, 3, 4)))],
    ),
    view_case(
        "movedim",
        reference=np.moveaxis,
        samples=lambda n: [Call(Data(n, 2, 3), 0, -1), Call(Data(n, 2, 3, 4), (3, 0), (1, 2))],
        errors=[Raises(RuntimeError, "movedim", Call(Data(2, 3), (0, 1), (1, 1)))],
    ),
    view_case(
        "narrow",
        reference=lambda x, dim, start, length: np.take(x, range(start, start + length), dim),
        samples=lambda n: [Call(Data(n + 3, 2), 0, 1, 2), Call(Data(n, 4), -1, -3, 2)],
        errors=[Raises(RuntimeError, "narrow.*4", Call(Data(4), 0, 2, 3))],
    ),
    view_case(
        "select",
        reference=lambda x, dim, index: np.take(x, index, dim),
        samples=lambda n: [Call(Data(n, 3), 1, 2), Call(Data(n + 1, 3), 0, -1)],
        errors=[Raises(IndexError, "select.*3", Call(Data(2, 3), 1, 3))],
    ),
    view_case(
        "slice",
        function=lambda x, key: x[key],
        reference=lambda x, key: x[key],
        samples=lambda n: [
            Call(Data(n, 3), np.s_[1:]),
            Call(Data(3, n), np.s_[:, :-1:2]),
            Call(Data(n, 4), np.s_[..., None, -3:100]),
        ],
        errors=[Raises(ValueError, "step", Call(Data(4), np.s_[::-1]))],
    ),
    view_case(
        "split",
        reference=split,
        samples=lambda n: [Call(Data(n, 5), 2, 1), Call(Data(4, n), [1, 0, 3])],
        errors=[
            Raises(RuntimeError, "split.*4", Call(Data(4), [1, 2])),
            Raises(RuntimeError, "split", Call(Data(4), 0)),
        ],
    ),
    view_case(
        "split_with_sizes",
        reference=split,
        samples=lambda n: [Call(Data(n, 5), [2, 3], -1)],
        errors=[Raises(RuntimeError, "split_with_sizes", Call(Data(4), [5, -1]))],
    ),
    view_case(
        "chunk",
        reference=lambda x, chunks, dim: split(x, -(-x.shape[dim] // chunks), dim),
        samples=lambda n: [Call(Data(n, 5), 2, 1), Call(Data(6, n), 4, 0)],
        errors=[Raises(RuntimeError, "chunk.*0", Call(Data(4), 0, 0))],
    ),
    view_case(
        "unbind",
        reference=lambda x, dim: list(np.moveaxis(x, dim, 0)),
        samples=lambda n: [Call(Data(n, 3), -1), Call(Data(2, n, 2), 0)],
    ),
    view_case(
        "diagonal",
        reference=np.diagonal,
        samples=lambda n: [
            Call(Data(n, n)),
            Call(Data(3, n, 4), 1, 0, 2),
            Call(Data(n + 1, 3), -2),
            Call(Data(2, 3), 7),
        ],
        errors=[Raises(RuntimeError, "diagonal", Call(Data(2, 3), 0, 1, 1))],
    ),
    view_case(
        "unfold",
        reference=unfold,
        samples=lambda n: [Call(Data(n + 3, 2), 0, 3, 2), Call(Data(n, 6), -1, 2, 3)],
        errors=[Raises(RuntimeError, "unfold.*5", Call(Data(4), 0, 5, 1))],
    ),
]
