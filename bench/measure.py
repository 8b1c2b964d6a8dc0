"""Measures one benchmark in one framework, in a process that does nothing else.

Usage: measure.py RUNNER [CASE SECONDS]. Prints JSON; with no case, the names of all cases.
"""

import importlib
import json
import sys

from runners import median_seconds, memory_bytes, sample, through_onnxruntime


def load_cases(runner):
    """Makes `import torch` give the runner's framework, and returns the cases' module."""
    framework, _, compiled = runner.partition(":")
    module = importlib.import_module("torch" if framework == "onnxruntime" else framework)
    sys.modules["torch"], sys.modules["torch.nn"] = module, module.nn
    if compiled:
        importlib.import_module("steps").prepare = module.compile
    return importlib.import_module("cases")


def work_of(step):
    """The arithmetic of the step's products, and the bytes that it cannot avoid moving."""
    flops = 2 * sys.modules["torch"].compiler.explain(step).multiply_adds
    return [flops, getattr(step, "traffic", 0), getattr(step, "footprint", 0)]


def measure(step, seconds):
    # All of the first step, and of the third what has been through updates and packed weights.
    results = [sample(tensor) for tensor in step()]
    step()
    results.append(sample(step()[0]))
    return {"seconds": median_seconds(step, seconds), "peak": memory_bytes(), "results": results}


def main(runner, case=None, seconds=None):
    cases = load_cases(runner).CASES
    if case is None:
        return list(cases)
    step = cases[case]()
    if runner == "onnxruntime":
        step = through_onnxruntime(*step.inference)
    run = measure(step, float(seconds))
    return run | {"work": work_of(step)} if runner.startswith("sampan") else run


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
