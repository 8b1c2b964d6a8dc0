"""A model as one flat graph, which can be saved, and run without its source or without Python."""

from sampan.export._capture import export
from sampan.export._dim import Dim
from sampan.export._files import load, save
from sampan.export._graph import Graph, InputKind, Node, OutputKind, Value
from sampan.export._program import ExportedProgram

__all__ = [
    "Dim",
    "ExportedProgram",
    "Graph",
    "InputKind",
    "Node",
    "OutputKind",
    "Value",
    "export",
    "load",
    "save",
]
