"""The exported program, and the module that runs it."""

from __future__ import annotations

import copy
import functools
import json
import operator
from typing import Any, NamedTuple, Self

from sampan import _C
from sampan._tensor import Tensor
from sampan.export import _nesting
from sampan.export._graph import Graph, GraphSignature, Range, describe
from sampan.nn import Module, Parameter


class CallSpec(NamedTuple):
    in_spec: dict[str, Any]
    out_spec: Any


class ExportedProgram:
    """What `export` and `load` give.

    state_dict: the parameters and persistent buffers, by name.
    constants: the other tensors that the graph reads.
    call_spec: the arguments and the result, nested as they were, with a name for each tensor.
    """

    __module__ = "sampan.export"

    def __init__(self, program: _C._Program) -> None:
        self._program = program
        self._nesting = json.loads(program.nesting)
        self._held = [entry[:3] for entry in program.inputs() if entry[0] != "USER_INPUT"]
        self.state_dict: dict[str, Tensor] = {}
        self.constants: dict[str, Tensor] = {}
        state = program.state
        for kind, names, unsaved in self._held:
            tensor = state[names[0]]
            if kind == "PARAMETER" and not isinstance(tensor, Parameter):
                tensor = Parameter(tensor, tensor.requires_grad)
            for name in names:
                is_constant = kind == "CONSTANT_TENSOR" or name in unsaved
                (self.constants if is_constant else self.state_dict)[name] = tensor

        inputs, outputs = map(iter, program.port_names())
        self.call_spec = CallSpec(
            {name: _nesting.rebuild(spec, inputs) for name, spec in self._nesting["inputs"]},
            _nesting.rebuild(self._nesting["outputs"], outputs),
        )
        if [*inputs, *outputs] or not 0 <= self._nesting["positional"] <= len(self.call_spec[0]):
            raise ValueError("the nesting does not fit the graph")

    @functools.cached_property
    def _described(self) -> tuple[Graph, GraphSignature]:
        return describe(self._program)

    @property
    def graph(self) -> Graph:
        """The operations, in the order in which they run."""
        return self._described[0]

    @property
    def graph_signature(self) -> GraphSignature:
        """What each of the graph's inputs and outputs is."""
        return self._described[1]

    @property
    def range_constraints(self) -> dict[str, Range]:
        """The bounds of each Dim, by its name. An upper bound may be None."""
        return {name: Range(low, high) for name, low, high in self._program.parts()["dims"]}

    def module(self) -> Module:
        """A module that checks its inputs and runs the graph. It shares this program's tensors."""
        return _ProgramModule(self)

    def _current(self) -> _C._Program:
        """The program with the tensors that `state_dict` and `constants` hold now."""
        return self._program.with_state(self.state_dict | self.constants)

    def __deepcopy__(self, memo: dict[int, Any]) -> ExportedProgram:
        state = copy.deepcopy(self.state_dict | self.constants, memo)
        twin = ExportedProgram(self._program.with_state(state))
        twin.state_dict = {name: state[name] for name in self.state_dict}
        twin.constants = {name: state[name] for name in self.constants}
        return twin

    def __repr__(self) -> str:
        ranges = [f"{name}: {tuple(bounds)}" for name, bounds in self.range_constraints.items()]
        return "\n".join(["ExportedProgram", *ranges, str(self._program)]).replace("\n", "\n  ")


class _ProgramModule(Module):
    def __init__(self, exported: ExportedProgram) -> None:
        super().__init__()
        self._exported = exported
        self.training = bool(exported._nesting["training"])
        self._getters: dict[str, operator.attrgetter[Tensor]] = {}
        state = exported.state_dict | exported.constants
        for kind, names, unsaved in exported._held:
            for name in names if kind != "CONSTANT_TENSOR" else ():
                *path, last = name.split(".")
                owner: Module = self
                for step in path:
                    if step not in owner._modules:
                        owner.add_module(step, Module())
                    owner = owner._modules[step]
                if kind == "PARAMETER":
                    owner.register_parameter(last, state[name])  # type: ignore[arg-type]
                else:
                    owner.register_buffer(last, state[name], name not in unsaved)
                self._getters[name] = operator.attrgetter(name)

    def train(self, mode: bool = True) -> Self:
        if mode != self.training:
            raise NotImplementedError(
                f"the program was exported with training={self.training}, and cannot change; call "
                f"{'train' if mode else 'eval'}() on the model before exporting it"
            )
        return self

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        nesting = self._exported._nesting
        names = [name for name, _ in nesting["inputs"]]
        given = dict(zip(names[: nesting["positional"]], args, strict=False)) | kwargs
        if given.keys() != set(names) or len(args) + len(kwargs) != len(names):
            raise TypeError(
                f"the program takes the arguments {names}, of which {nesting['positional']} may be "
                f"positional, but got {len(args)} positional ones and the keywords {list(kwargs)}"
            )
        tensors: list[Tensor] = []
        for name, spec in nesting["inputs"]:
            _nesting.match(spec, given[name], name, tensors)
        state = self._exported.constants | {name: get(self) for name, get in self._getters.items()}
        results = self._exported._program.with_state(state).run(tensors)
        return _nesting.rebuild(nesting["outputs"], iter(results))
