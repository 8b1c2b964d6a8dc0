"""A line search for the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from sampan import Tensor

_DECREASE = 1e-4
_CURVATURE = 0.9


class Point(NamedTuple):
    """The objective at a step along the line, with its derivative along the line."""

    step: float
    loss: float
    slope: float
    gradient: Tensor


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where the cubic through both points is least, between the bounds; else their middle."""
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
        root = math.copysign(math.sqrt(bend * bend - a.slope * b.slope), b.step - a.step)
        best = b.step - (b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        best = math.nan
    return (low + high) / 2 if math.isnan(best) else min(max(best, low), high)


def strong_wolfe(
    probe: Callable[[float], Point], start: Point, step: float, resolution: float, budget: int
) -> Point:
    """The point to move to, after at most `budget` probes. Steps within `resolution` are equal."""

    def improves(point: Point, best: Point) -> bool:
        enough = point.loss <= start.loss + _DECREASE * point.step * start.slope
        return enough and (best is start or point.loss < best.loss)

    best, far = start, None
    near_edge = False
    for _ in range(budget):
        point = probe(step)
        previous = best
        if not improves(point, best):
            far = point
        elif abs(point.slope) <= -_CURVATURE * start.slope:
            return point
        else:
            if point.slope * (1 if far is None else far.step - best.step) >= 0:
                far = best
            best = point
        if far is None:
            step = _cubic_minimum(previous, best, step + (step - previous.step) / 100, 10 * step)
            continue
        low, high = sorted((best.step, far.step))
        if high - low < resolution:
            break
        step, margin = _cubic_minimum(best, far, low, high), (high - low) / 10
        # A second step in a row near an end of the bracket would barely shrink it.
        was_near, near_edge = near_edge, min(high - step, step - low) < margin
        if near_edge and (was_near or not low < step < high):
            step, near_edge = min(max(step, low + margin), high - margin), False
    return best
