"""Trading computation for memory: activations are computed again in backward, and not kept."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar, cast

from sampan import _C
from sampan._pytree import tree_map
from sampan._tensor import Tensor

__all__ = ["checkpoint", "checkpoint_sequential"]

_T = TypeVar("_T")
_Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]


class _Place:
    """Stands for one of the input tensors, which the extension keeps."""

    def __init__(self, index: int) -> None:
        self.index = index


def _without_tensors(arguments: Any) -> tuple[Any, list[Tensor]]:
    """A tensor that is given twice keeps one place, since code may test for that."""
    places: dict[Tensor, _Place] = {}

    def replace(leaf: object) -> object:
        return places.setdefault(leaf, _Place(len(places))) if isinstance(leaf, Tensor) else leaf

    return tree_map(replace, arguments), list(places)


def _rerun(
    function: Callable[..., Any],
    context: AbstractContextManager[Any],
    template: Any,
    tensors: Sequence[Tensor],
) -> None:
    args, kwargs = tree_map(lambda x: tensors[x.index] if isinstance(x, _Place) else x, template)
    with context:
        function(*args, **kwargs)


def checkpoint(
    function: Callable[..., _T],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], _Contexts] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> _T:
    """`function(*args, **kwargs)`, keeping only the inputs; backward runs it again for the rest.

    The rerun has the first run's autocast state and, with `preserve_rng_state`, its random numbers.
    With `early_stop` it ends once it has what backward needs. `context_fn` returns two context
    managers, one for each run. `use_reentrant` and `determinism_check` change nothing: shapes and
    dtypes are always compared.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f"checkpoint: determinism_check must be 'default' or 'none', not {determinism_check!r}"
        )
    if debug:
        raise NotImplementedError("checkpoint: debug=True is not supported; see detect_anomaly")
    first, again = (nullcontext(), nullcontext()) if context_fn is None else context_fn()
    template, tensors = _without_tensors((args, kwargs))
    run = functools.partial(function, *args, **kwargs)
    rerun = functools.partial(_rerun, function, again, template)
    with first:
        return cast(_T, _C._checkpoint(run, rerun, tensors, bool(preserve_rng_state), early_stop))


def _chain(functions: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply a `Sequential`, or a list of functions, in `segments` runs of equal length.

    Each is checkpointed, except the last, which backward needs at once and which takes any excess.
    """
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: cannot make {segments} segments of {len(steps)} functions"
        )
    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        segment = functools.partial(_chain, steps[start : start + size])
        input = checkpoint(segment, input, preserve_rng_state=preserve_rng_state)
    return _chain(steps[last:], input)
