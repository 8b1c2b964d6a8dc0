"""Between a user's function of nested arguments and the extension's flat lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan._pytree import leaves, refill, spread
from sampan._tensor import Tensor

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def tensors_of(caller: str, role: str, tree: object) -> list[Tensor]:
    """The leaves, which must be tensors, and of which there must be some."""
    found = leaves(tree)
    wrong = [type(leaf).__name__ for leaf in found if not isinstance(leaf, Tensor)]
    if wrong or not found:
        got = wrong[0] if wrong else "none"
        raise RuntimeError(f"{caller}: expected {role} to be Tensors, but got {got}")
    return found


def matching(caller: str, role: str, tree: object, model: object) -> list[Tensor]:
    """The tensors of `tree`, in the order of those of `model`, whose structure it must have."""
    count = len(tensors_of(caller, role, tree))
    found = spread(tree, model)
    if found is None or len(found) != count:
        raise RuntimeError(
            f"{caller}: {role} must have the structure of the tensors that they go with"
        )
    return found


class FlatCall:
    """Calls `function` with flat tensors, and remembers the structure of what it returned."""

    def __init__(
        self, caller: str, function: Function, arguments: tuple[Any, ...], has_aux: bool
    ) -> None:
        self._caller, self._function, self._arguments, self._has_aux = (
            caller,
            function,
            arguments,
            has_aux,
        )
        self.inputs = tensors_of(caller, "the arguments to differentiate by", arguments)
        self.output: Any = None
        self.count = 0
        self._aux: Any = None

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        self.output = self._function(*refill(self._arguments, inputs))
        if self._has_aux:
            if not isinstance(self.output, tuple) or len(self.output) != 2:
                raise RuntimeError(
                    f"{self._caller}: with has_aux, the function must return (output, aux)"
                )
            self.output, self._aux = self.output
        outputs = tensors_of(self._caller, "the function's results", self.output)
        self.count = len(outputs)
        return outputs + [leaf for leaf in leaves(self._aux) if isinstance(leaf, Tensor)]

    def aux(self, results: Sequence[Tensor]) -> tuple[Any, ...]:
        """What to add to the transform's own results: the auxiliary one, if there is any."""
        if not self._has_aux:
            return ()
        rest = iter(results[self.count :])
        return (
            refill(
                self._aux, (next(rest) if isinstance(x, Tensor) else x for x in leaves(self._aux))
            ),
        )


def choose(
    caller: str, function: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Function, tuple[Any, ...]]:
    """`function` as one of only the arguments at `argnums`, and those arguments."""
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    valid = all(isinstance(i, int) and -len(args) <= i < len(args) for i in given)
    if not given or not valid or len({i % len(args) for i in given}) != len(given):
        raise RuntimeError(
            f"{caller}: argnums={argnums!r} must name distinct ones of "
            f"{len(args)} positional arguments"
        )

    def partial(*chosen: Any) -> Any:
        merged = list(args)
        for i, value in zip(given, chosen, strict=True):
            merged[i] = value
        return function(*merged, **kwargs)

    return partial, tuple(args[i] for i in given)
