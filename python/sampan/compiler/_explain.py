"""Showing what the compiler does with a function."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from sampan import _C
from sampan.compiler._compile import compile, is_compiled

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LONGEST_LABEL = 60


class Region(NamedTuple):
    """One graph that ran."""

    cause: str
    """Why it ran when it did: a sentence, or an operation that checks its values."""
    location: str
    """The caller's file and line at that time."""
    before: list[str]
    after: list[str]
    fusions: list[str]
    saved_bytes: int
    """Kept for backward alone."""
    recomputed_bytes: int
    """Needed by backward, which computes them again."""
    multiply_adds: float
    """Of its matrix products, convolutions and attention, done the plain way."""


class Explanation:
    """The graphs of one call. Print it to see them."""

    def __init__(self) -> None:
        self.regions: list[Region] = []
        self.result: Any = None
        self._drawings: list[tuple[list[str], list[list[int]]]] = []

    @property
    def saved_bytes(self) -> int:
        return sum(region.saved_bytes for region in self.regions)

    @property
    def recomputed_bytes(self) -> int:
        return sum(region.recomputed_bytes for region in self.regions)

    @property
    def multiply_adds(self) -> float:
        return sum(region.multiply_adds for region in self.regions)

    @property
    def forced(self) -> list[str]:
        """Each place where Python needed a value before the function had returned."""
        return [r.location for r in self.regions if r.cause == "a value was needed"]

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        for number, region in enumerate(self.regions, 1):
            cause = region.cause if " " in region.cause else f"{region.cause} checks its values"
            yield f"Graph {number} ran at {region.location}, because {cause}"
            for title, lines in (("Recorded", region.before), ("Ran", region.after)):
                yield f"  {title} ({len(lines)}):"
                yield from (f"    {line}" for line in lines)
        yield (
            f"Backward keeps {self.saved_bytes:,} bytes and recomputes {self.recomputed_bytes:,}."
        )

    def draw(self, path: str | os.PathLike[str]) -> None:
        """Writes the graphs as they ran: a `.dot` file, or any picture that Graphviz makes."""
        lines = ["digraph {", "  node [shape=box]"]
        for number, (labels, sources) in enumerate(self._drawings, 1):
            lines.append(f'  subgraph cluster_{number} {{ label="Graph {number}"')
            for index, label in enumerate(labels):
                shown = label if len(label) <= _LONGEST_LABEL else label[:_LONGEST_LABEL] + "..."
                lines.append(f'    n{number}_{index} [label="{shown}"]')
                lines += [f"    n{number}_{s} -> n{number}_{index}" for s in sources[index]]
            lines.append("  }")
        content = "\n".join([*lines, "}\n"]).encode()
        suffix = os.path.splitext(path)[1][1:]
        if suffix not in ("dot", "gv"):
            content = _render(content, suffix)
        with open(path, "wb") as file:
            file.write(content)


def _render(dot: bytes, suffix: str) -> bytes:
    import subprocess

    try:
        done = subprocess.run(["dot", f"-T{suffix}"], input=dot, capture_output=True, check=False)
    except FileNotFoundError:
        raise RuntimeError(
            f"draw: a .{suffix} picture needs Graphviz; install it, or write a .dot file"
        ) from None
    if done.returncode != 0:
        raise RuntimeError(f"draw: Graphviz says: {done.stderr.decode().strip()}")
    return done.stdout


def _caller() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return "an unknown line" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def explain(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Calls `f` once, compiled, and reports its graphs. The call has its usual effects.

    If `f` is already compiled, its settings apply.
    """
    explanation = Explanation()

    def tell(labels: list[str], sources: list[list[int]], **fields: Any) -> None:
        explanation.regions.append(Region(location=_caller(), **fields))
        explanation._drawings.append((labels, sources))

    compiled = f if is_compiled(f) else compile(f)
    explanation.result = _C._observe_graphs(lambda: compiled(*args, **kwargs), tell)
    return explanation
