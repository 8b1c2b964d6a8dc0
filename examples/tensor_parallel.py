"""Trains a two-layer network whose hidden units are divided among the ranks.

    sampan run --nproc 2 examples/tensor_parallel.py

Each rank holds some rows of the batch. It gathers all the rows, applies its own hidden units, and
gets back the sum of every rank's results for its rows. Backward runs the same two collectives.
"""

import sampan as torch
import sampan.distributed as dist
from sampan.distributed.functional import all_gather, all_reduce, reduce_scatter, wait_tensor
from sampan.nn import functional as F

ROWS, WIDTH, HIDDEN, STEPS = 240, 32, 240, 40


def parallel_network(x, up, down):
    hidden = F.gelu(all_gather(x, 0) @ up)
    summed = reduce_scatter(hidden @ down, "sum", 0)
    shortcut = x.tanh()  # computed while the sum is on its way
    return shortcut + wait_tensor(summed)


def whole_network(x, up, down):
    return x.tanh() + F.gelu(x @ up) @ down


def train(network, x, y, weights):
    """Returns the last loss of the rows of `x`. Those of all ranks add up to the batch's."""
    weights = [weight.clone().requires_grad_() for weight in weights]
    optimizer = torch.optim.SGD(weights, lr=0.02, momentum=0.9)

    @torch.compile
    def step():
        optimizer.zero_grad()
        loss = (network(x, *weights) - y).square().sum() / ROWS
        loss.backward()
        optimizer.step()
        return loss.detach()

    return [step() for _ in range(STEPS)][-1]


def main():
    dist.init_process_group()
    rank, size = dist.get_rank(), dist.get_world_size()
    if ROWS % size:
        raise SystemExit(f"{ROWS} rows cannot be divided among {size} ranks")
    torch.manual_seed(0)
    x = torch.randn(ROWS, WIDTH)
    y = x.roll(1, 1).sin()
    up, down = torch.randn(WIDTH, HIDDEN) / WIDTH**0.5, torch.randn(HIDDEN, WIDTH) / HIDDEN

    shards = [up.chunk(size, 1)[rank], down.chunk(size)[rank]]
    own = train(parallel_network, x.chunk(size)[rank], y.chunk(size)[rank], shards)
    loss = all_reduce(own, "sum").item()
    if rank == 0:
        alone = train(whole_network, x, y, [up, down]).item()
        print(f"loss on {size} ranks: {loss:.5f}")
        print(f"difference from one process: {abs(loss - alone):.1e}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
