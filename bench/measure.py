"""Measures one benchmark in one framework, in a process that does nothing else.

Usage: measure.py FRAMEWORK [CASE SECONDS]. Prints JSON; with no case, the names of all cases.
"""

import importlib
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np

# The compared step is the third, so that a training's result depends on its gradients.
WARM_UP_STEPS = 3


def sample(tensor):
    """Some hundreds of elements from all over a tensor."""
    values = tensor.detach().numpy()
    positions = np.random.default_rng(0).integers(values.size, size=min(values.size, 500))
    return values.flat[positions].tolist()


def peak_bytes():
    # Unlike getrusage's figure, this one does not start from that of the parent process.
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def median_seconds(step, seconds):
    times = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def copy_seconds(traffic, seconds):
    """How long a plain copy takes to read and write this many bytes in all."""
    source, target = sys.modules["torch"].ones(2, traffic // 8)
    return median_seconds(lambda: target.copy_(source), seconds)


def measure(step, seconds):
    for _ in range(WARM_UP_STEPS - 1):
        step()
    results = [sample(tensor) for tensor in step()]
    run = {"seconds": median_seconds(step, seconds), "peak": peak_bytes(), "results": results}
    if hasattr(step, "traffic"):
        run["copy_seconds"] = copy_seconds(step.traffic, seconds / 4)
    return run


def main(framework, case=None, seconds=None):
    module = importlib.import_module(framework)
    sys.modules["torch"], sys.modules["torch.nn"] = module, module.nn
    cases = importlib.import_module("cases").CASES
    if case is None:
        return print(json.dumps(list(cases)))
    step = cases[case]()
    if framework == "sampan" and "BENCH_COMPILE" in os.environ:
        step = module.compile(step)
    print(json.dumps(measure(step, float(seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
