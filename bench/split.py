"""How work divides among 64 threads, whatever the machine has.

One thread runs the tasks that 64 would share, and times each. The speed-up is the most that the
division allows: hand-offs and the memory that cores share would take from it.

`report` starts this file again: split.py RUNNER THREADS.
"""

import heapq
import json
import sys

import numpy as np

from measure import load_cases
from runners import Runner

THREADS = 64


def steps(cases):
    """Sizes that people would give such a machine."""
    torch, F, networks = cases.torch, cases.F, cases.networks
    randn, randint, differentiate = cases.randn, cases.randint, cases.differentiate

    def gpt():
        network = networks.transformer(2000, 2000, width=384, heads=6, depth=1, causal=True)
        return cases.classify(network, randint(2000, 16, 256), randint(2000, 16 * 256))

    def images(network, count, side):
        return cases.classify(network, randn(count, 3, side, side), randint(10, count))

    def attend(*operands):
        return F.scaled_dot_product_attention(*operands, is_causal=True)

    def on(function, *tensors):
        return lambda: function(*tensors)

    return {
        "train a transformer": gpt,
        "train a plain CNN": lambda: images(networks.plain_cnn(), 256, 32),
        "train a separable CNN": lambda: images(networks.separable_cnn(), 64, 64),
        "run ResNet-18 on 8 images": lambda: cases.infer(
            networks.resnet18(), randn(8, 3, 224, 224)
        ),
        "run ResNet-18 on 1 image": cases.infer_resnet18,
        "matrix product": lambda: differentiate(torch.mm, [1024, 1024], [1024, 1024]),
        "matrix times vector": lambda: on(torch.mv, randn(4096, 4096), randn(4096)),
        "attention, 8 heads of 2048": lambda: differentiate(attend, *[[1, 8, 2048, 64]] * 3),
        "layer norm": cases.layer_norm,
        "batch norm": cases.batch_norm,
        "depthwise convolution": cases.depthwise_convolution,
        "GELU": lambda: differentiate(F.gelu, [4096, 1024]),
        "softmax": lambda: differentiate(lambda x: x.softmax(-1), [4096, 1024]),
        "sum of all": lambda: on(torch.sum, randn(4096, 4096)),
        "sums of columns": lambda: on(torch.sum, randn(65536, 256), 0),
        "transposed copy": lambda: on(torch.Tensor.contiguous, randn(4096, 2048).T),
        "sorted rows": lambda: on(torch.sort, randn(1024, 1024)),
        "random numbers": lambda: on(torch.randn, 1 << 22),
    }


def finish_time(tasks, threads):
    """Each task goes to the first thread to be free."""
    free = [0.0] * threads
    for seconds in tasks:
        heapq.heapreplace(free, free[0] + seconds)
    return max(free)


def measure(runner, threads):
    cases = load_cases(runner)
    cases.torch.set_num_threads(int(threads))
    rows = {}
    for name, make in steps(cases).items():
        step = make()
        # The first two steps also fill caches. Of the rest, each task counts at its fastest.
        tries = [cases.torch._C._rehearse(step) for _ in range(6)][2:]
        jobs = [np.min(job, 0) for job in zip(*tries, strict=True)]
        total, serial = sum(job.sum() for job in jobs), sum(job[0] for job in jobs)
        shared = serial + sum(finish_time(job[1:], int(threads)) for job in jobs)
        rows[name] = total / shared, serial / total, len(jobs) - 1, total
    return rows


def report(peers, options):
    rows = Runner("sampan:compiled" if options.compile else "sampan").ask("split.py", THREADS)
    print(f"\n{f'Divided among {THREADS} threads':30}  ms alone  hand-offs    serial  speed-up")
    for name, (speed_up, serial, jobs, total) in rows.items():
        print(f"{name:30}{total * 1e3:10.1f}{jobs:11}{serial:10.2%}{speed_up:10.1f}")


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
