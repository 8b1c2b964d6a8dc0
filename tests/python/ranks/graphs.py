"""The functional collectives: eager, compiled and exported."""

import time

import numpy as np
from support import close, raises, same

import sampan as torch
import sampan.distributed as dist
from sampan.distributed import _functional_collectives as funcol

WORLD = "0"


def steps(explanation):
    """The operations that ran, in order."""
    lines = [line for region in explanation.regions for line in region.after]
    return [line.split(" = ")[-1].split("(")[0] for line in lines]


def collectives(explanation):
    return [step for step in steps(explanation) if step.startswith("comm_")]


def check_functional_values_and_gradients(rank, size, folder):
    inputs = np.arange(size * size * 2 * size, dtype=float).reshape(size, size, 2 * size) % 7
    cases = [
        (lambda x: funcol.all_reduce(x, "sum", WORLD), lambda xs, r: xs.sum(0)),
        (lambda x: funcol.all_reduce(x.T, "avg", dist.group.WORLD), lambda xs, r: xs.mean(0).T),
        (lambda x: funcol.all_gather_tensor(x, 0, WORLD), lambda xs, r: torch.cat(list(xs))),
        (lambda x: funcol.all_gather_tensor(x, -1, WORLD), lambda xs, r: torch.cat(list(xs), 1)),
        (lambda x: funcol.all_gather_tensor(x[0, 1], 0, WORLD), lambda xs, r: xs[:, 0, 1]),
        (lambda x: funcol.reduce_scatter_tensor(x, "sum", 0), lambda xs, r: xs.sum(0)[r : r + 1]),
        (
            lambda x: funcol.reduce_scatter_tensor(x, "avg", 1),
            lambda xs, r: xs.mean(0)[:, 2 * r : 2 * r + 2],
        ),
    ]
    for collective, reference in cases:
        # The job's loss is the sum of the ranks' losses.
        xs = torch.tensor(inputs, requires_grad=True)
        total = sum(((r + 1) * reference(xs, r) ** 3).sum() for r in range(size))
        (first,) = torch.autograd.grad(total, xs, create_graph=True)
        (second,) = torch.autograd.grad(first.square().sum(), xs)
        for wrap in (lambda f: f, torch.compile):
            x = torch.tensor(inputs[rank], requires_grad=True)
            y = wrap(collective)(x)
            close(y, reference(xs, rank))
            (grad,) = torch.autograd.grad(((rank + 1) * y**3).sum(), x, create_graph=True)
            close(grad, first[rank])
            close(torch.autograd.grad(grad.square().sum(), x)[0], second[rank])
            same(x, inputs[rank])
    with raises(RuntimeError, "all_reduce with max has no gradient"):
        funcol.all_reduce(x, "max", WORLD).sum().backward()
    batched = torch.vmap(lambda row: funcol.wait_tensor(funcol.all_reduce(row, "sum", WORLD)))
    same(batched(torch.ones(3, 2)), np.full((3, 2), size))


def check_functional_starts_at_once_and_first_use_waits(rank, size, folder):
    def start(x):
        return funcol.all_reduce(x * 2, "sum", WORLD), funcol.all_reduce(x, "sum", WORLD)

    for wrap in (lambda f: f, torch.compile):
        x, token = torch.ones(5000, dtype=torch.bfloat16), torch.zeros(1)
        # The others start only once rank 0's call has returned, so it cannot have waited.
        if rank > 0:
            dist.recv(token, 0)
        doubled, plain = wrap(start)(x)
        x.zero_()
        for other in range(1, size) if rank == 0 else ():
            dist.send(token, other)
        same(wrap(torch.add)(doubled, 1)[:2], [2 * size + 1] * 2)
        assert funcol.wait_tensor(funcol.wait_tensor(plain)) is plain
        assert funcol.wait_tensor(x) is x
        same(plain[-2:], [size] * 2)


def check_functional_moves_while_nobody_waits(rank, size, folder):
    result = funcol.all_reduce(torch.ones(600_000), "sum", WORLD)
    if rank > 0:
        funcol.wait_tensor(result)
        (folder / f"arrived{size}").touch()
    deadline = time.monotonic() + 30
    while size > 1 and not (folder / f"arrived{size}").exists():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def check_compiled_collectives_are_kept_in_order(rank, size, folder):
    def model(x, w):
        funcol.all_reduce(x, "max", WORLD)
        a, b = (funcol.all_reduce(x, "sum", WORLD) for _ in range(2))
        c = funcol.all_gather_tensor(x[:0], 0, WORLD)
        b = funcol.wait_tensor(b)
        return (w @ w).tanh() + b + a, c

    x, w = torch.ones(64, 64), torch.zeros(64, 64)
    explanation = torch.compiler.explain(model, x, w)
    assert len(explanation.regions) == 1
    wanted = ["comm_all_reduce"] * 3 + ["comm_all_gather", "matmul", "tanh", "comm_wait_tensor"]
    assert [step for step in steps(explanation) if step != "copy"][:7] == wanted
    same(explanation.result[0], np.full((64, 64), 2 * size))
    same(torch.compile(model, fullgraph=True)(x, w)[0], np.full((64, 64), 2 * size))


def check_compiled_backward_repeats_no_collective(rank, size, folder):
    def model(x):
        return funcol.all_reduce(x.exp(), "avg", WORLD).sin().square().sum()

    x = torch.zeros(100, 100, dtype=torch.float64, requires_grad=True)
    loss = torch.compile(model, memory_budget=0)(x)
    assert collectives(torch.compiler.explain(loss.backward)) == ["comm_all_reduce"]
    close(x.grad, np.full((100, 100), np.sin(2)))


def check_order_when_one_rank_recompiles(rank, size, folder):
    """Shapes tell the collectives apart, so any change of order would be a disagreement."""

    def step(local):
        first = funcol.all_reduce(local.square().sum().expand(2), "sum", WORLD)
        if rank == 0:
            local.mean().item()
        dist.all_reduce(in_place := torch.ones(3))
        second = funcol.all_gather_tensor(local[:4] * 2, 0, WORLD)
        dist.all_reduce(direct := torch.ones(5), async_op=True).wait()
        third = funcol.all_reduce(local[:6] + 1, "max", WORLD)
        apart = torch.compiler.disable(funcol.all_reduce)(torch.ones(7), "sum", WORLD)
        return [t.sum() for t in (first, in_place, second, direct, third, apart)]

    compiled = step if rank == 2 else torch.compile(step)
    for turn, length in enumerate([50_000, 50_000, 60_000, 10, 50_000, 50_000]):
        if rank == 0 and turn == 5:
            torch.compiler.reset()
        plans = torch._C._plans_made()
        results = compiled(torch.ones(length if rank == 0 else 50_000))
        total = length + 50_000 * (size - 1)
        assert [r.item() for r in results] == [
            2 * total,
            3 * size,
            8 * size,
            5 * size,
            12,
            7 * size,
        ]
        if turn in (2, 5) and rank < 2:
            assert (torch._C._plans_made() > plans) == (rank == 0)


def check_a_broadcast_exported_by_its_root_serves_every_rank(rank, size, folder):
    def model(x):
        dist.broadcast(y := x + 1, 0)
        return y

    path = folder / f"broadcast{size}"
    if rank == 0:
        torch.export.save(torch.export.export(model, (torch.ones(2),)), path)
    dist.barrier()
    same(torch.export.load(path).module()(torch.full((2,), float(rank))), [1, 1])


def check_export_holds_collectives_and_sends_nothing(rank, size, folder):
    def model(x):
        funcol.all_reduce(x, "min", WORLD)
        gathered = funcol.all_gather_tensor(x.sin(), 0, WORLD)
        share = funcol.reduce_scatter_tensor(funcol.wait_tensor(gathered), "avg", 0, WORLD)
        dist.all_reduce(total := x.detach() * 2)
        return share + total

    path = folder / f"program{size}"
    if rank == 0:  # alone, so anything sent would put it out of step
        shapes = [{0: torch.export.Dim("rows")}]
        program = torch.export.export(model, (torch.ones(3, 2),), dynamic_shapes=shapes)
        torch.export.save(program, path)
        with raises(RuntimeError, r"cannot export barrier\(\)"):
            torch.export.export(lambda x: (dist.barrier(), x)[1], (torch.ones(2),))
    dist.barrier()
    program = torch.export.load(path)
    names = [node.op for node in program.graph.nodes if "comm_" in node.op]
    wanted = "all_reduce all_gather wait_tensor reduce_scatter all_reduce wait_tensor"
    assert names == [f"_comm_{name}" for name in wanted.split()]
    x = torch.full((5, 2), float(rank), requires_grad=True)
    y = program.module()(x)
    close(y, np.full((5, 2), np.sin(rank) + size * (size - 1)), 1e-6)
    y.sum().backward()
    close(x.grad, np.full((5, 2), np.cos(rank)), 1e-6)
