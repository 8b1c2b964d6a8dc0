"""The compiler on accelerators."""

import pytest

import sampan as torch
from harness import programs, target


@pytest.mark.parametrize(
    "place", [target.device] if target.is_accelerator() else ["opencl", "simxpu"]
)
def test_random_programs(place, everything):
    # PoCL takes seconds to compile the loops of one program.
    count = 1 if place == "opencl" else 10
    for seed in range(count * (10 if everything or target.is_accelerator() else 1)):
        programs.check(seed, place)


@pytest.fixture
def gpu():
    return target.device if target.is_gpu() else "opencl"


def test_a_chain_is_one_kernel(gpu):
    module, x = torch.get_device_module(gpu), torch.arange(8.0, device=gpu)
    chain = torch.compile(lambda t: ((t * 2 + 1).relu() > 4) * t.int())
    with module.graph(graph := module.Graph()):
        y = chain(x)
    graph.replay()
    assert graph._graph.size() == 1 and y.tolist() == [0, 0, 2, 3, 4, 5, 6, 7]


def test_reduce_overhead_replays_and_still_runs_python(gpu):
    weight, calls = torch.eye(4).to(gpu), []

    @torch.compile(mode="reduce-overhead")
    def step(x, factor):
        calls.append(factor)
        weight.mul_(2)
        return (x @ weight).sum(1) * factor

    before, kept = torch._C._replays_made(), []
    for i in range(1, 21):
        factor = 3.0 if i != 15 else 5.0
        y = step(torch.full((2, 4), float(i)).to(gpu), factor)
        assert y.tolist() == [4 * i * 2**i * factor] * 2
        if i % 7 == 0:
            kept.append((y, y.tolist()))
    assert len(calls) == 20 and torch._C._replays_made() - before >= 8
    assert all(y.tolist() == values for y, values in kept)
    torch.compiler.reset()


def test_reduce_overhead_holds_inside_another_compiled_function(gpu):
    x, before = torch.ones(4, device=gpu), torch._C._replays_made()
    inner = torch.compile(lambda: (x * 2).sum(), mode="reduce-overhead")
    assert [torch.compile(lambda: inner() + 1)().item() for _ in range(8)] == [9] * 8
    assert torch._C._replays_made() > before
    torch.compiler.reset()


def test_reduce_overhead_runs_what_it_cannot_capture(gpu):
    x = torch.eye(2).to(gpu)
    step = torch.compile(lambda: torch.linalg.matrix_exp(x * 0) + 1, mode="reduce-overhead")
    assert [step().tolist() for _ in range(6)] == [[[2, 1], [1, 2]]] * 6


def test_compiled_work_keeps_its_stream(gpu):
    module = torch.get_device_module(gpu)
    side, x = module.Stream(), torch.ones(20000, device=gpu)

    @torch.compile
    def total():
        side.wait_stream(module.current_stream())
        with side:
            y = x.sum()
        module.current_stream().wait_stream(side)
        return y

    before = side.scratch_stats()["overflow"]["requests"]
    assert total().item() == 20000 and side.scratch_stats()["overflow"]["requests"] == before + 1
