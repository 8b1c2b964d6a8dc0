"""Matrix products and convolutions of many shapes, each against the best peer for that shape.

The reports start this file again for each runner: sweeps.py RUNNER SWEEP SECONDS.
"""

import functools
import importlib
import json
import statistics
import sys
from typing import NamedTuple

import numpy as np

from runners import Runner, agree, median_seconds, sample, through_onnxruntime


class Product(NamedTuple):
    """`forms` has a "t" for an operand that is stored transposed."""

    m: int
    n: int
    k: int
    forms: str = "nn"
    batch: tuple = ()

    def __str__(self):
        return f"{' x '.join(map(str, (*self.batch, self.m, self.n, self.k)))} {self.forms}"


class Convolution(NamedTuple):
    images: int
    before: int
    after: int
    side: int
    kernel: int
    stride: int = 1
    groups: int = 1
    backward: bool = False

    def __str__(self):
        words = [f"{self.images} x {self.side}^2", f"{self.before}>{self.after}", f"k{self.kernel}"]
        words += [f"{name}{n}" for name, n in (("s", self.stride), ("g", self.groups)) if n > 1]
        return " ".join(words + ["and back"] * self.backward)


PRODUCTS = [
    *(Product(n, n, n) for n in (16, 31, 64, 127, 256, 509, 1021, 2048)),
    *(Product(m, 2048, 2048, forms) for m in (1, 3, 8, 23) for forms in ("nn", "nt")),
    *(Product(4099, n, 257) for n in (1, 5, 17, 64)),
    Product(1999, 1999, 3),
    Product(1024, 1024, 29),
    Product(7, 11, 50021),
    Product(64, 64, 16384, "tn"),
    Product(10, 128, 4096, "tn"),
    Product(768, 3072, 197, "tn"),
    Product(197, 3072, 768, "nt"),
    Product(61, 10007, 127, "nt"),
    Product(1201, 401, 809, "tt"),
    Product(8, 8, 8, batch=(4096,)),
    Product(49, 49, 32, "nt", (192,)),
    Product(197, 64, 197, batch=(24,)),
]
_FORWARD = [
    Convolution(1, 3, 64, 224, 7, 2),
    Convolution(1, 3, 32, 225, 3, 2),
    Convolution(1, 64, 64, 56, 3),
    Convolution(1, 256, 256, 14, 3),
    Convolution(1, 512, 512, 7, 3),
    Convolution(1, 128, 256, 28, 3, 2),
    Convolution(1, 256, 64, 56, 1),
    Convolution(1, 512, 2048, 7, 1),
    Convolution(1, 256, 512, 28, 1, 2),
    Convolution(1, 144, 144, 56, 3, 2, 144),
    Convolution(1, 384, 384, 14, 7, 1, 384),
    Convolution(1, 3, 768, 224, 16, 16),
    Convolution(1, 64, 3, 128, 3),
]
_BOTH_WAYS = [
    Convolution(64, 1, 32, 28, 5),
    Convolution(16, 64, 128, 16, 3),
    Convolution(7, 13, 29, 37, 3),
    Convolution(5, 67, 101, 11, 5, 2),
    Convolution(16, 64, 128, 16, 4, 2),
    Convolution(8, 128, 128, 28, 3, 1, 32),
    Convolution(32, 96, 24, 8, 1),
    Convolution(8, 97, 97, 23, 5, 1, 97),
]
CONVOLUTIONS = [*_FORWARD, *_BOTH_WAYS, *(c._replace(backward=True) for c in _BOTH_WAYS)]
SWEEPS = {"products": PRODUCTS, "convolutions": CONVOLUTIONS}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def product_step(framework, p):
    """Sampan reads NumPy's memory, so it cannot keep an operand packed between calls."""
    a = normal(*p.batch, *((p.k, p.m) if p.forms[0] == "t" else (p.m, p.k)))
    b = normal(*p.batch, *((p.n, p.k) if p.forms[1] == "t" else (p.k, p.n)))

    def turned(*operands):
        return [x.mT if form == "t" else x for x, form in zip(operands, p.forms, strict=True)]

    module = importlib.import_module(framework)
    if framework == "jax":
        multiply = module.jit(lambda *operands: module.numpy.matmul(*turned(*operands)))
        a, b = module.device_put((a, b))
        return lambda: [multiply(a, b).block_until_ready()]
    a, b = turned(a, b) if framework == "numpy" else turned(*map(module.from_numpy, (a, b)))
    return lambda: [a @ b]


def convolution_step(framework, c):
    if framework == "onnxruntime" and c.backward:
        return None
    torch = importlib.import_module("torch" if framework == "onnxruntime" else framework)
    padding = (c.kernel - 1) // 2 if c.stride < c.kernel else 0
    layer = torch.nn.Conv2d(c.before, c.after, c.kernel, c.stride, padding, groups=c.groups)
    layer.load_state_dict(
        {k: torch.tensor(normal(*v.shape)) for k, v in layer.state_dict().items()}
    )
    x = torch.tensor(normal(c.images, c.before, c.side, c.side))
    if framework == "onnxruntime":
        return through_onnxruntime(layer, x)
    if not c.backward:
        layer.requires_grad_(False)
        return lambda: [layer(x)]
    inputs, grad = [x.requires_grad_(), *layer.parameters()], torch.tensor(normal(*layer(x).shape))

    def step():
        gradients = torch.autograd.grad(layer(x), inputs, grad)
        with torch.no_grad():
            layer.weight.add_(0)  # As in training, no packed form of it survives the step.
        return gradients

    return step


def measure(framework, sweep, seconds):
    make, runs = product_step if sweep == "products" else convolution_step, []
    for shape in SWEEPS[sweep]:
        step = make(framework, shape)
        if step is None:
            runs.append(None)
            continue
        results = [[sample(tensor) for tensor in step()] for _ in range(2)][-1]
        runs.append({"seconds": median_seconds(step, float(seconds)), "results": results})
    return runs


def report(sweep, names, peers, options):
    runners = [Runner("sampan"), *(peers[name] for name in names if name in peers)]
    rounds = [
        [runner.ask("sweeps.py", sweep, options.seconds / 20) for runner in runners]
        for _ in range(options.rounds)
    ]
    print(f"\n{sweep + ', in ms':34}{''.join(f'{runner.name:>12}' for runner in runners)}")
    ratios = {}
    for index, shape in enumerate(SWEEPS[sweep]):
        tries = zip(*([runs[index] for runs in turn] for turn in rounds), strict=True)
        best = [runs[0] and min(runs, key=lambda run: run["seconds"]) for runs in tries]
        ours, *others = filter(None, best)
        if not all(agree(ours["results"], run["results"]) for run in others):
            raise SystemExit(f"The results differ on {shape}.")
        row = "".join(f"{run['seconds'] * 1e3:12.4f}" if run else f"{'-':>12}" for run in best)
        if others:
            ratios[shape] = min(run["seconds"] for run in others) / ours["seconds"]
            row += f"{ratios[shape]:8.2f}x"
        print(f"{shape!s:34}{row}")
    if ratios:
        mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
        print(f"Results agree. Geometric mean {mean:.2f}; lowest {ratios[worst]:.2f} ({worst})")


report_products = functools.partial(report, "products", ["torch", "numpy", "jax"])
report_convolutions = functools.partial(report, "convolutions", ["torch", "onnxruntime"])

if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
