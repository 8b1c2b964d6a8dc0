"""Writing models as ONNX. It needs the `onnx` package: `pip install sampan[onnx]`."""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import sampan
from sampan import _pytree
from sampan._tensor import Tensor
from sampan.export import Dim, ExportedProgram

__all__ = ["export"]

_Axes = Mapping[str, Mapping[int, str] | Sequence[int]]


def export(
    model: Callable[..., Any] | ExportedProgram,
    args: tuple[Any, ...] | Tensor,
    f: str | os.PathLike[str] | IO[bytes],
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamic_shapes: Mapping[str, Any] | Sequence[Any] | None = None,
    dynamic_axes: _Axes | None = None,
    external_data: bool = False,
    export_params: bool = True,
    do_constant_folding: bool = True,
    dynamo: bool = True,
    verbose: bool = False,
) -> None:
    """Exports `model` as `sampan.export.export` does, and writes it to `f` as ONNX.

    `dynamic_axes` is the older spelling of `dynamic_shapes`: for each of `input_names`, a dict from
    dimension to name, or a list of dimensions. With `external_data`, or beyond 2 GB, the weights go
    to a second file, `f` with `.data` appended. `do_constant_folding` and `dynamo` choose how
    PyTorch gets to an equivalent model; either value gives the same one here.
    """
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError("onnx.export needs the onnx package: pip install 'sampan[onnx]'")
    from sampan.onnx import _model

    if not export_params:
        raise NotImplementedError("onnx.export: export_params=False is not supported")
    if dynamic_axes is not None and dynamic_shapes is not None:
        raise ValueError("onnx.export: give dynamic_shapes or dynamic_axes, but not both")
    args = args if isinstance(args, tuple) else (args,)
    axes = _named_axes(dynamic_axes or {}, [*(input_names or ()), *(output_names or ())])
    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None or axes:
            raise ValueError("onnx.export: an ExportedProgram already has its dynamic dimensions")
        program = model
    else:
        if axes:
            (args, kwargs), dynamic_shapes = _declare(args, kwargs or {}, input_names or (), axes)
        program = sampan.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)
    if verbose:
        print(program)
    built = _model.translate(program, opset_version, input_names or (), output_names or (), axes)
    _model.write(built, f, external_data)


def _named_axes(dynamic_axes: _Axes, names: list[str]) -> dict[str, dict[int, str]]:
    if unknown := [name for name in dynamic_axes if name not in names]:
        raise ValueError(
            f"onnx.export: dynamic_axes names {unknown}, which are not in input_names or "
            "output_names"
        )
    return {
        name: dict(axes) if isinstance(axes, Mapping) else {i: f"{name}_{i}" for i in axes}
        for name, axes in dynamic_axes.items()
    }


def _declare(
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    input_names: Sequence[str],
    axes: dict[str, dict[int, str]],
) -> tuple[Any, Any]:
    """The examples and the `dynamic_shapes` that `dynamic_axes` means."""
    names = iter(input_names)
    dims: dict[str, Dim] = {}
    examples, declared = [], []
    for leaf in _pytree.leaves((args, dict(kwargs))):
        named = axes.get(next(names, ""), {}) if isinstance(leaf, Tensor) else {}
        for label in named.values():
            identifier = re.sub(r"\W|^(?=\d)|^$", "_", label)
            dims.setdefault(
                label, Dim(identifier if identifier == label else f"{identifier}{len(dims)}")
            )
        declared.append({axis: dims[label] for axis, label in named.items()} or None)
        if named:
            # A batch of one is the custom with this spelling. Only the example's shape is read.
            dynamic = {axis + leaf.ndim * (axis < 0) for axis in named}
            shape = [max(n, 2) if i in dynamic else n for i, n in enumerate(leaf.shape)]
            leaf = leaf.new_empty(()).expand(shape).requires_grad_(leaf.requires_grad)
        examples.append(leaf)
    positional, keywords = _pytree.refill((args, dict(kwargs)), declared)
    return _pytree.refill((args, dict(kwargs)), examples), (*positional, *keywords.values())
