"""A script that starts its own ranks."""

import os

from support import raises

import sampan as torch
import sampan.distributed as dist
import sampan.multiprocessing as mp


def work(rank, size, start):
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="12355")
    with raises(RuntimeError, f"asked to be rank {rank} of 3, but to MPI it is rank {rank} of 2"):
        dist.init_process_group("gloo", rank=rank, world_size=3)
    for _ in range(2):
        dist.init_process_group("gloo", rank=rank, world_size=size)
        dist.all_reduce(total := start + rank)
        assert total.item() == 21
        dist.destroy_process_group()


def fail(rank):
    dist.init_process_group()
    if rank == 1:
        raise KeyError("missing")
    dist.barrier()


if __name__ == "__main__":
    mp.spawn(work, args=(2, torch.tensor(10)), nprocs=2)
    with raises(mp.ProcessRaisedException, "rank 1 raised.*KeyError: 'missing'"):
        mp.spawn(fail, nprocs=2)
