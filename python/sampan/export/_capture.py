"""Running a model once to write its graph down."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sampan
from sampan import _C, _pytree
from sampan._tensor import Tensor
from sampan.compiler._compile import OptimizedModule
from sampan.export import _nesting
from sampan.export._dim import Ranges, Resolve, declared_shapes
from sampan.export._hints import most_dynamic
from sampan.export._program import ExportedProgram
from sampan.nn import Module

_PACKAGE = os.path.dirname(sampan.__file__) + os.sep

# A kind of input, its names, those that state_dict() leaves out, a tensor, and its declared shape.
_Example = tuple[str, list[str], list[str], Tensor, list[Any]]


def _locate() -> str:
    """The innermost line of the stack that is outside this package."""
    frames = [f for f in traceback.extract_stack() if not f.filename.startswith(_PACKAGE)]
    return "".join(traceback.format_list(frames[-1:])).rstrip()


def _name_arguments(
    function: Callable[..., Any], args: tuple[Any, ...], declared: Any
) -> tuple[list[str], Any]:
    """A name for each positional argument, and `declared` with an entry for *args spread out."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in function
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][: len(args)]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "args")
    extra = [f"{rest}_{i}" for i in range(len(args) - len(names))]
    if isinstance(declared, Mapping) and isinstance(declared.get(rest), tuple | list) and extra:
        declared = dict(declared)
        declared |= _by_name(extra, declared.pop(rest))
    return names + extra, declared


def _by_name(names: list[str], declared: Any) -> dict[str, Any]:
    if isinstance(declared, tuple | list) and len(declared) == len(names):
        return dict(zip(names, declared, strict=True))
    if declared is None or (isinstance(declared, Mapping) and declared.keys() <= set(names)):
        return dict(declared or {})
    raise ValueError(
        f"export: dynamic_shapes must be a dict with keys out of {names}, or a tuple of "
        f"{len(names)}, but it is {declared!r}"
    )


class _State:
    """The tensors of a module, and its attributes as they were before the call."""

    def __init__(self, model: object) -> None:
        modules = model.named_modules(remove_duplicate=False) if isinstance(model, Module) else ()
        self.modules = [(f"{path}." if path else "", m, dict(vars(m))) for path, m in modules]
        self.tables = [
            (table, dict(table))
            for _, module, _ in self.modules
            for table in (module._parameters, module._buffers, module._modules)
        ]
        self.entries: dict[int, _Example] = {}
        for kind, table in ("PARAMETER", "_parameters"), ("BUFFER", "_buffers"), ("", "__dict__"):
            for prefix, module, _ in self.modules:
                for name, tensor in getattr(module, table).items():
                    if not isinstance(tensor, Tensor) or (not kind and id(tensor) in self.entries):
                        continue
                    entry: _Example = kind or "CONSTANT_TENSOR", [], [], tensor, []
                    _, names, unsaved, _, _ = self.entries.setdefault(id(tensor), entry)
                    names.append(prefix + name)
                    if name in module._non_persistent_buffers_set:
                        unsaved.append(prefix + name)

    def assigned(self) -> dict[str, Tensor]:
        """The parameters and buffers that name other tensors now."""
        changed = {}
        for prefix, module, before in self.modules:
            for name, old in before.items():
                new = vars(module).get(name)
                if not isinstance(old, Tensor) or new is old:
                    continue
                if name not in module._buffers and name not in module._parameters:
                    warnings.warn(
                        f"export: the model assigns to {prefix + name!r}, which the program will "
                        "not remember between runs; register_buffer() if it should",
                        stacklevel=2,
                    )
                elif new is None or len(self.entries[id(old)][1]) > 1:
                    raise RuntimeError(
                        f"cannot export: the code removes {prefix + name!r}, or replaces it while "
                        "it has another name too; update it in place with copy_()"
                    )
                else:
                    changed[prefix + name] = new
        return changed

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        """Undoes assignments, which would leave the module holding tensors without values."""
        try:
            yield
        finally:
            for table, entries in self.tables:
                table.clear()
                table.update(entries)
            for _, module, attributes in self.modules:
                vars(module).clear()
                vars(module).update(attributes)


def export(
    mod: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Mapping[str, Any] | Sequence[Any] | None = None,
    strict: bool = False,
) -> ExportedProgram:
    """The graph of a module or a function, for inputs like `args` and `kwargs`.

    `dynamic_shapes` has an entry for each argument, by name or by position, nested as the argument
    is; a tensor's is a dict from dimension to `Dim`. Other sizes, and arguments that are not
    tensors, are fixed. `strict` chooses between tracers in PyTorch; both values get the one here.
    """
    if not callable(mod):
        raise TypeError(f"export: expected a module or a function, but got {type(mod).__name__}")
    if not isinstance(args, tuple):
        raise TypeError(
            f"export: args must be a tuple of example inputs, not {type(args).__name__}"
        )
    original = mod._orig_mod if isinstance(mod, OptimizedModule) else mod
    function = original.forward if isinstance(original, Module) else original
    positional, dynamic_shapes = _name_arguments(function, args, dynamic_shapes)
    arguments = dict(**dict(zip(positional, args, strict=True)), **(kwargs or {}))
    declared = _by_name(list(arguments), dynamic_shapes)

    tensors: dict[str, Any] = {}
    specs = [[name, _nesting.flatten(value, name, tensors)] for name, value in arguments.items()]
    if sizes := [name for name, leaf in tensors.items() if not isinstance(leaf, Tensor)]:
        raise TypeError(f"export: {sizes} are sizes from another export; pass integers")
    state = _State(mod)

    def run(stand_ins: tuple[Tensor, ...]) -> tuple[list[Any], dict[str, Tensor], str]:
        given = iter(stand_ins)
        traced = {name: _with_tensors(value, given) for name, value in arguments.items()}
        outputs: dict[str, Any] = {}
        with state.preserved():
            result = mod(*[traced.pop(name) for name in positional], **traced)
            assigned = state.assigned()
        nesting = {
            "inputs": specs,
            "positional": len(positional),
            "outputs": _nesting.flatten(result, "output", outputs),
            "training": getattr(mod, "training", False) is True,
        }
        return list(outputs.values()), assigned, json.dumps(nesting)

    def capture(resolve: Resolve) -> ExportedProgram:
        ranges: Ranges = {}
        shapes = [
            shape
            for name, value in arguments.items()
            for shape in declared_shapes(name, value, declared.get(name), ranges, resolve)
        ]
        examples: list[_Example] = [
            ("USER_INPUT", [name], [], tensor, shape)
            for (name, tensor), shape in zip(tensors.items(), shapes, strict=True)
        ]
        dims = [(name, *bounds) for name, bounds in ranges.items()]
        return ExportedProgram(
            _C._capture(dims, [*state.entries.values(), *examples], run, _locate)
        )

    return most_dynamic(capture)


def _with_tensors(tree: Any, tensors: Iterator[Tensor]) -> Any:
    """A copy of `tree`, in its own container classes, with other tensors."""
    return _pytree.tree_map(lambda x: next(tensors) if isinstance(x, Tensor) else x, tree)
