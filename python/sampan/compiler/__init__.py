"""The fusing compiler. docs/compiler.md says how it works."""

from sampan.compiler._compile import (
    allow_in_graph,
    assume_constant_result,
    compile,
    disable,
    is_compiling,
    is_dynamo_compiling,
    reset,
)
from sampan.compiler._explain import Explanation, Region, explain
from sampan.compiler._marks import mark_dynamic, mark_static

__all__ = [
    "Explanation",
    "Region",
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "disable",
    "explain",
    "is_compiling",
    "is_dynamo_compiling",
    "mark_dynamic",
    "mark_static",
    "reset",
]
