"""`compile`, and what switches it off."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from sampan import _C
from sampan.compiler import _marks
from sampan.nn.modules.module import Module

_F = TypeVar("_F", bound=Callable[..., Any])

_MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
# Whether each of PyTorch's backends compiles.
_BACKENDS = {"inductor": True, "eager": False, "aot_eager": False}


class OptimizedModule(Module):
    """A compiled module. Its attributes and hooks are those of the original, `_orig_mod`."""

    _OWN = ("_orig_mod", "forward")

    def __init__(self, module: Module, settings: dict[str, Any] | None) -> None:
        """Without settings, it runs uncompiled."""
        super().__init__()
        del vars(self)["training"]
        vars(self)["_settings"] = settings
        self._orig_mod = module

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._settings is None:
            return _C._call_uncompiled(lambda: self._orig_mod(*args, **kwargs))
        return _call(self._orig_mod, args, kwargs, **self._settings)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # The original runs the hooks, so that global ones fire once.
        return self.forward(*args, **kwargs)

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __bool__(self) -> bool:
        return True

    def __dir__(self) -> set[str]:
        return {*super().__dir__(), *dir(self._orig_mod)}

    def __getattr__(self, name: str) -> Any:
        if "_orig_mod" not in vars(self):
            raise AttributeError(name)
        return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._OWN or name in vars(self):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if name in vars(self):
            super().__delattr__(name)
        else:
            delattr(self._orig_mod, name)


for _name in ("forward_pre_hook", "forward_hook", "full_backward_pre_hook", "full_backward_hook"):
    setattr(
        OptimizedModule,
        f"register_{_name}",
        property(lambda self, name=f"register_{_name}": getattr(self._orig_mod, name)),  # type: ignore[misc]
    )


def _call(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    memory_budget: int | None,
    fullgraph: bool,
    replays: bool,
) -> Any:
    if _marks.any_bounds:
        _marks.check_bounds((args, kwargs))
    return _C._call_compiled(function, args, kwargs, memory_budget, fullgraph, replays)


@overload
def compile(model: _F, /, **settings: Any) -> _F: ...
@overload
def compile(model: None = None, /, **settings: Any) -> Callable[[_F], _F]: ...
def compile(  # type: ignore[misc]
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    disable: bool = False,
    memory_budget: int | None = None,
) -> Any:
    """A function or module that gives the same results with its operations fused.

    `fullgraph` makes it an error to need a tensor's values before the function returns.
    `memory_budget` is the most bytes to keep for backward; more is recomputed to meet it. Any sizes
    work, whatever `dynamic` says. Without `model`, this is a decorator.
    """
    if mode not in _MODES:
        raise RuntimeError(f"compile: mode must be one of {_MODES[1:]}, but it is {mode!r}")
    if not isinstance(backend, str) or backend not in _BACKENDS:
        raise RuntimeError(f"compile: backend must be one of {list(_BACKENDS)}, not {backend!r}")
    if options:
        raise RuntimeError(f"compile: there are no options, but {sorted(options)} were given")
    if dynamic not in (None, False, True):
        raise TypeError(f"compile: dynamic must be a bool or None, but it is {dynamic!r}")
    if memory_budget is not None and (type(memory_budget) is not int or memory_budget < 0):
        raise ValueError(f"compile: memory_budget must be a count of bytes, not {memory_budget!r}")
    budget = None if memory_budget is None else min(memory_budget, 2**62)
    whole, replays = bool(fullgraph), mode in ("reduce-overhead", "max-autotune")

    def wrap(function: Any) -> Any:
        if not callable(function):
            raise TypeError(f"compile: expected a function or a module, but got {function!r}")
        if disable or not _BACKENDS[backend]:
            return function
        if isinstance(function, Module):
            return OptimizedModule(
                function, {"memory_budget": budget, "fullgraph": whole, "replays": replays}
            )

        @functools.wraps(function, updated=())
        def compiled(*args: Any, **kwargs: Any) -> Any:
            return _call(function, args, kwargs, budget, whole, replays)

        vars(compiled)["_is_compiled"] = True
        return compiled

    return wrap if model is None else wrap(model)


def is_compiled(function: object) -> bool:
    return isinstance(function, OptimizedModule) or hasattr(function, "_is_compiled")


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A function, module or class whose operations run at once, even inside a compiled one.

    `recursive=False` permits compiling the functions that it calls, but they run at once too.
    """
    if fn is None:
        return disable
    if not callable(fn):
        raise TypeError(f"compiler.disable: expected a function, a module or a class, not {fn!r}")
    if isinstance(fn, Module):
        return OptimizedModule(fn, None)
    if isinstance(fn, type):
        for name in "__init__", "__call__":
            if any(name in vars(base) for base in fn.__mro__[:-1]):
                setattr(fn, name, disable(getattr(fn, name)))
        return fn

    @functools.wraps(fn, updated=())
    def uncompiled(*args: Any, **kwargs: Any) -> Any:
        return _C._call_uncompiled(lambda: fn(*args, **kwargs))

    return uncompiled


def allow_in_graph(fn: _F) -> _F:
    """Returns `fn`: any function may be called from a compiled one."""
    return fn


def assume_constant_result(fn: _F) -> _F:
    """Returns `fn`, which runs on every call as all Python does."""
    return fn


def is_compiling() -> bool:
    """Whether this thread is inside `compile` or `export`."""
    return _C._is_recording()


is_dynamo_compiling = is_compiling


def reset() -> None:
    """Forgets every plan."""
    _C._clear_plans()
