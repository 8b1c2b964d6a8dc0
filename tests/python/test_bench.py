"""What the benchmarks' figures rest on. Nothing here is timed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import sampan as torch
from sampan.nn import functional as F

BENCH = Path(__file__).parents[2] / "bench"


def test_a_case_reports_its_work():
    command = [sys.executable, BENCH / "measure.py", "sampan", "train_tiny_mlp", "0"]
    flops, traffic, _ = json.loads(subprocess.check_output(command))["work"]
    weights = 8 * 32 + 32 * 32 + 32 * 4
    assert flops == 2 * 16 * (3 * weights - 8 * 32)
    assert traffic == 6 * 4 * (weights + 32 + 32 + 4)


@pytest.mark.parametrize(
    ("function", "shapes", "forward"),
    [
        (torch.matmul, [(2, 3, 5), (5, 7)], 2 * 3 * 5 * 7),
        (lambda x, w: F.conv2d(x, w, groups=2), [(1, 4, 5, 6), (6, 2, 3, 3)], 12 * 6 * 18),
        (
            lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
            [(2, 6, 4)] * 3,
            2 * 21 * 8,
        ),
    ],
)
def test_multiply_adds(function, shapes, forward):
    inputs = [torch.ones(shape, requires_grad=True) for shape in shapes]
    report = torch.compiler.explain(lambda: torch.autograd.grad(function(*inputs).prod(), inputs))
    assert report.multiply_adds == pytest.approx(3 * forward)


def test_large_work_divides_among_64_threads():
    a, images, before = torch.ones(512, 512), torch.ones(16, 32, 32, 32), torch.get_num_threads()
    results = []
    try:
        torch.set_num_threads(64)
        for step in lambda: a @ a, images.exp, lambda: F.conv2d(images, images[:, :, :3, :3]):
            jobs = torch._C._rehearse(lambda step=step: results.append(step()))
            assert max(map(len, jobs)) - 1 >= 60
    finally:
        torch.set_num_threads(before)
    assert (results[0] == 512).all()
