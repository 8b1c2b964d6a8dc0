"""Unpickling in which a small file cannot cost much memory, time or stack."""

from __future__ import annotations

import collections
import io
import pickle
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

import sampan
from sampan.serialization import _arrays
from sampan.serialization._format import require, set_attributes

_MAX_DEPTH = 1000
_SPARE_ITEMS = 1 << 20
_COLLECTIONS = (set, frozenset, collections.OrderedDict, collections.Counter, sampan.Size)
_SIZED = (str, bytes, bytearray, list, tuple, dict)
_STEPS: dict[int, Callable[[Any], None]] = pickle._Unpickler.dispatch
# A checkpoint has no use for these other ways to name or call something.
_REFUSED = pickle.INST + pickle.OBJ + pickle.EXT1 + pickle.EXT2 + pickle.EXT4 + pickle.PERSID


class GuardedUnpickler(pickle._Unpickler):
    """Checks each step that calls, changes or nests objects.

    The C unpickler lets a file set attributes of any class or function that it can name, and
    allocates the sizes that a file claims; the Python one has steps that can be replaced.
    """

    stack: list[Any]
    metastack: list[list[Any]]
    read: Any

    def __init__(self, description: bytes, encoding: str, trusted: list[Any]) -> None:
        super().__init__(io.BytesIO(description), encoding=encoding)
        self._trusted = trusted
        self._most_items = len(description) + _SPARE_ITEMS
        self._copies_left = 16 * self._most_items
        # By identity: the object, its depth, and its number of items when written out in full.
        self._extents: dict[int, tuple[object, int, int]] = {}

    def _measure(self, made: Any) -> None:
        """Python hashes and compares tuples by a recursion that has no limit and no memory."""
        if not isinstance(made, tuple | frozenset) or not made:
            return
        inner = [self._extents[id(item)] for item in made if id(item) in self._extents]
        depth = 1 + max((extent[1] for extent in inner), default=0)
        items = len(made) + sum(extent[2] for extent in inner)
        if depth > _MAX_DEPTH:
            raise pickle.UnpicklingError(f"its tuples are nested more than {_MAX_DEPTH} deep")
        if items > self._most_items:
            raise pickle.UnpicklingError(f"a tuple repeats its parts to hold {items} items")
        self._extents[id(made)] = (made, depth, items)

    def _count_copies(self, *sources: Any) -> None:
        """A few bytes can have a large object copied once more."""
        self._copies_left -= sum(len(s) for s in sources if isinstance(s, _SIZED))
        if self._copies_left < 0:
            raise pickle.UnpicklingError("it copies the same objects over and over")

    def _check_call(self) -> None:
        function, arguments = self.stack[-2:]
        require(arguments, (tuple,), "the arguments of a call")
        if not any(function is entry for entry in self._trusted):
            self._count_copies(arguments, *arguments)
        if any(function is kind for kind in _COLLECTIONS):
            for items in arguments:
                require(items, (list, tuple, dict), f"the items of a {function.__name__}")
                if function is collections.OrderedDict and not isinstance(items, dict):
                    for pair in items:
                        require(pair, (list, tuple), "a key and its value")

    def _check_new(self, place: int) -> None:
        kind, arguments = self.stack[place], self.stack[place + 1]
        require(arguments, (tuple,), "the arguments of a call")
        if not any(kind is entry for entry in self._trusted):
            raise pickle.UnpicklingError("it makes an object without calling its class")

    def _check_filled(self, target: Any) -> None:
        if type(target) not in self._trusted:
            require(target, (list, dict, set), "a container")

    def _build(self) -> None:
        target = self.stack[-2]
        if type(target) is collections.OrderedDict:
            self._count_copies(self.stack[-1])
            set_attributes(target, self.stack.pop())
        elif type(target) is np.ndarray or isinstance(target, np.dtype):
            require(state := self.stack.pop(), (tuple,), "the state of an array")
            self._count_copies(state, *state)
            _arrays.set_state(target, state)
        elif type(target) in self._trusted:
            _STEPS[pickle.BUILD[0]](self)
        else:
            raise pickle.UnpicklingError(f"it sets the state of a {type(target).__name__}")

    def _bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    @staticmethod
    def _guarded(codes: bytes, check: Callable[[Any], None]) -> dict[int, Callable[[Any], None]]:
        def guard(step: Callable[[Any], None]) -> Callable[[Any], None]:
            def run(self: GuardedUnpickler) -> None:
                check(self)
                step(self)
                if id(self.stack[-1]) not in self._extents:
                    self._measure(self.stack[-1])

            return run

        return {code: guard(_STEPS[code]) for code in codes}

    dispatch: ClassVar[dict[int, Any]] = {
        **{code: step for code, step in _STEPS.items() if code not in _REFUSED},
        **_guarded(
            pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3 + pickle.FROZENSET,
            lambda self: None,
        ),
        **_guarded(pickle.REDUCE, _check_call),
        **_guarded(pickle.NEWOBJ, lambda self: self._check_new(-2)),
        **_guarded(pickle.NEWOBJ_EX, lambda self: self._check_new(-3)),
        **_guarded(pickle.APPEND, lambda self: self._check_filled(self.stack[-2])),
        **_guarded(pickle.SETITEM, lambda self: self._check_filled(self.stack[-3])),
        **_guarded(
            pickle.APPENDS + pickle.SETITEMS + pickle.ADDITEMS,
            lambda self: self._check_filled(self.metastack[-1][-1]),
        ),
        pickle.BUILD[0]: _build,
        pickle.BYTEARRAY8[0]: _bytearray,
    }
