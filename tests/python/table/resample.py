from functools import partial

import numpy as np
from scipy import ndimage

from harness import EXACT, WIDE_FLOATS, Call, Data, OpCase, Raises, Scaled
from sampan.nn import functional as F

Case = partial(OpCase, sizes=(5,))
Moves = partial(Case, tolerance=EXACT)


def keys_kernel(distance, a):
    d = np.abs(distance)
    outer = np.where(d < 2, a * (d**3 - 5 * d**2 + 8 * d - 4), 0)
    return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, outer)


def resize_matrix(old, new, step, mode, corners, antialias):
    places = np.arange(new)
    if mode.startswith("nearest"):
        return np.eye(old)[((places + 0.5 * (mode != "nearest")) * step).astype(int)]
    points = np.linspace(0, old - 1, new) if corners else (places + 0.5) * step - 0.5
    sources = np.arange(old) if antialias else np.arange(-3, old + 3)
    distance = (sources - points[:, None]) / (max(step, 1) if antialias else 1)
    cubic = keys_kernel(distance, -0.5 if antialias else -0.75)
    weights = cubic if mode == "bicubic" else np.maximum(1 - np.abs(distance), 0)
    return weights / weights.sum(1, keepdims=True) @ np.eye(old)[sources.clip(0, old - 1)]


def interpolate(
    x, size=None, scale_factor=None, mode="nearest", align_corners=None, antialias=False
):
    for axis in range(2, x.ndim):
        old = x.shape[axis]
        new = size[axis - 2] if size else int(old * scale_factor)
        step = old / new if size else 1 / scale_factor
        matrix = resize_matrix(old, new, step, mode, align_corners, antialias)
        x = np.moveaxis(np.tensordot(x, matrix, (axis, 1)), -1, axis)
    return x


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    sizes = np.array(x.shape[2:])
    unit = (grid[..., ::-1] + 1) / 2
    points = np.moveaxis(unit * (sizes - 1) if align_corners else unit * sizes - 0.5, -1, 1)
    reflection = "mirror" if align_corners else "reflect"
    outside = {"zeros": "grid-constant", "border": "nearest", "reflection": reflection}
    result = np.zeros((*x.shape[:2], *grid.shape[1:-1]))
    for i, c in np.ndindex(x.shape[:2]):
        if mode == "bicubic":
            wide = np.arange(-9, 15)
            rows, columns = (keys_kernel(p[..., None] - wide, -0.75) for p in points[i])
            image = x[i, c][np.ix_(*(wide.clip(0, n - 1) for n in sizes))]
            result[i, c] = np.einsum("...i,ij,...j", rows, image, columns)
        else:
            options = {"order": int(mode == "bilinear"), "mode": outside[padding_mode]}
            result[i, c] = ndimage.map_coordinates(x[i, c], points[i], **options)
    return result


def affine_grid(theta, size, align_corners=False):
    lines = [np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) for n in size[2:]]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.einsum("bij,...j->b...i", theta, points)


def pixel_shuffle(x, r):
    out = np.zeros((len(x), x.shape[1] // r**2, x.shape[2] * r, x.shape[3] * r), x.dtype)
    for i, j in np.ndindex(r, r):
        out[..., i::r, j::r] = x[:, i * r + j :: r * r]
    return out


def pixel_unshuffle(x, r):
    parts = np.stack([x[..., i::r, j::r] for i, j in np.ndindex(r, r)], 2)
    return parts.reshape(len(x), x.shape[1] * r * r, *parts.shape[3:])


def unfold(x, kernel, dilation=1, padding=0, stride=1):
    padded = np.pad(x, [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2])
    reach = [dilation * (k - 1) + 1 for k in kernel]
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))
    taken = windows[:, :, ::stride, ::stride, ::dilation, ::dilation].transpose(0, 1, 4, 5, 2, 3)
    return taken.reshape(len(x), np.prod(taken.shape[1:4]), np.prod(taken.shape[4:]))


def fold(x, size, *window):
    basis = np.eye(np.prod(size)).reshape(-1, 1, *size)
    columns = unfold(basis, *window)
    blocks = x.reshape(len(x), x.shape[1] // columns.shape[1], *columns.shape[1:])
    return np.einsum("bckl,pkl,pij->bcij", blocks, columns, basis[:, 0])


Grid = partial(Data, low=-1.6, high=1.6)

CASES = [
    Case(
        "resize_spatial",
        function=F.interpolate,
        reference=interpolate,
        samples=lambda n: [
            Call(Data(n, 2, 3, 4), scale_factor=2),
            Call(Data(2, 1, 7), (4,), mode="nearest-exact"),
            Call(Data(n, 2, 3, 4), (5, 3), mode="bilinear"),
            Call(Data(1, 1, 2, 3, 2), (3, 1, 4), mode="trilinear", align_corners=True),
            Call(Data(1, 2, 3, 5), scale_factor=1.5, mode="bicubic"),
            Call(Data(1, 2, 9, 3), (2, 5), mode="bilinear", antialias=True),
            Call(Data(1, 1, 11, 4), (4, 3), mode="bicubic", antialias=True),
        ],
        errors=[
            Raises(RuntimeError, "positive", Call(Data(1, 1, 3), (0,))),
            Raises(NotImplementedError, "'bilinear'", Call(Data(1, 1, 3), 2, mode="bilinear")),
            Raises(ValueError, "either", Call(Data(1, 1, 3), 2, 2.0)),
        ],
    ),
    Case(
        "grid_sample",
        reference=grid_sample,
        samples=lambda n: [
            Call(Data(n, 2, 3, 4), Grid(n, 2, 3, 2)),
            Call(Data(1, 2, 3, 4), Grid(1, 3, 3, 2), "bilinear", "reflection", True),
            Call(Data(1, 1, 3, 4), Grid(1, 3, 3, 2), "nearest", "reflection"),
            Call(Data(1, 1, 3, 4), Grid(1, 2, 3, 2), "bicubic", "border").only(*WIDE_FLOATS),
            Call(Data(1, 1, 2, 3, 2), Grid(1, 2, 1, 2, 3), "bilinear", "border"),
        ],
        tolerance=Scaled(32),
        errors=[Raises(RuntimeError, "does not fit", Call(Data(1, 1, 3, 4), Grid(2, 2, 3, 2)))],
    ),
    Case(
        "affine_grid",
        reference=affine_grid,
        samples=lambda n: [
            Call(Data(n, 2, 3), (n, 1, 3, 4)),
            Call(Data(2, 3, 4), (2, 1, 2, 3, 2), True),
        ],
        skip={"symbolic": "the batch size is also an argument"},
        errors=[Raises(ValueError, "does not map", Call(Data(1, 2, 2), (1, 1, 3, 4)))],
    ),
    Moves(
        "pixel_shuffle",
        reference=pixel_shuffle,
        samples=lambda n: [Call(Data(n, 8, 2, 3), 2)],
        errors=[Raises(RuntimeError, "multiple", Call(Data(1, 6, 2, 3), 2))],
    ),
    Moves(
        "pixel_unshuffle",
        reference=pixel_unshuffle,
        samples=lambda n: [Call(Data(n, 2, 4, 6), 2)],
        errors=[Raises(RuntimeError, "factor", Call(Data(1, 6, 2, 3), 0))],
    ),
    Moves(
        "channel_shuffle",
        reference=lambda x, groups: x[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()],
        samples=lambda n: [Call(Data(n, 6, 2), 2)],
    ),
    Moves(
        "im2col",
        function=F.unfold,
        reference=unfold,
        samples=lambda n: [Call(Data(n, 2, 4, 5), (2, 3), 2, 1, 2)],
        errors=[Raises(RuntimeError, "exceeds", Call(Data(1, 1, 2, 2), 3))],
    ),
    Case(
        "col2im",
        function=F.fold,
        reference=fold,
        samples=lambda n: [Call(Data(n, 12, 4), (4, 5), (2, 3), 2, 1, 2)],
        errors=[Raises(RuntimeError, "does not hold", Call(Data(1, 4, 5), (3, 3), 2))],
    ),
]
