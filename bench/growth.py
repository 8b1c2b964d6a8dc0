"""How a training step's time and memory grow with ten times the batch, length or depth.

`report` starts this file again for each size: growth.py RUNNER MODEL BATCH LENGTH DEPTH SECONDS.
"""

import json
import sys

from measure import load_cases, work_of
from runners import Runner, median_seconds, memory_bytes

SIZES = {"transformer": (2, 200, 1), "recurrent": (8, 20, 1), "convolutional": (4, 24, 2)}
AXES = ("batch", "length", "depth")


def training(cases, model, batch, length, depth):
    networks, nn = cases.networks, cases.nn
    if model == "convolutional":
        units = [(nn.Conv2d(32, 32, 3, padding=1), nn.GroupNorm(8, 32)) for _ in range(depth)]
        network = nn.Sequential(*(networks.Residual(*unit, nn.SiLU()) for unit in units))
        images = networks.randn(batch, 32, length, 24)
        return cases.train(network, lambda: network(images).square().mean())
    if model == "recurrent":
        network, shape = networks.recurrent(64, 128, depth), (length, batch)
    else:
        network, shape = networks.transformer(64, 64, 128, 4, depth, True), (batch, length)
    return cases.classify(network, cases.randint(64, *shape), cases.randint(64, batch * length))


def measure(runner, model, batch, length, depth, seconds):
    cases = load_cases(runner)
    before = memory_bytes("VmRSS")
    step = training(cases, model, int(batch), int(length), int(depth))
    seconds = median_seconds(step, float(seconds))
    memory = memory_bytes() - before
    return [work_of(step)[0], seconds, memory]


def report(peers, options):
    runner = Runner("sampan:compiled" if options.compile else "sampan")

    def best(model, sizes):
        ask = ("growth.py", model, *sizes, options.seconds / 4)
        return min(runner.ask(*ask) for _ in range(options.rounds))

    print(f"\n{'Growth at ten times the':32}{'arithmetic':>12}{'time':>12}{'memory':>12}")
    for model, sizes in SIZES.items():
        small = best(model, sizes)
        for axis, name in enumerate(AXES):
            large = best(model, [size * (10 if i == axis else 1) for i, size in enumerate(sizes)])
            ratios = "".join(f"{a / b:12.1f}" for a, b in zip(large, small, strict=True))
            print(f"{f'{name}: {model}':32}{ratios}", flush=True)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
