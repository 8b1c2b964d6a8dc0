"""Collectives of tensors on an accelerator: devices.py TYPE [PLUG-IN]."""

import ctypes
import os
import sys

import numpy as np
from support import close, raises, same

import sampan as torch
import sampan.distributed as dist
from sampan.distributed import functional


def exchange_everything(group):
    values = np.arange(2 * 2 * 3, dtype=np.float32).reshape(2, 2, 3)

    def own(dtype=torch.float32):
        # Still only queued when the collective starts.
        return torch.tensor(values[rank]).to(dtype).to(device, non_blocking=True)

    for dtype in (torch.float32, torch.bfloat16, torch.complex128, torch.int64):
        dist.all_reduce(tensor := own(dtype), group=group)
        same(tensor, values.sum(0))
    dist.all_reduce(tensor, "bxor", group)
    same(tensor, np.zeros((2, 3)))
    work = dist.all_reduce((tensor := own()).T, "avg", group, async_op=True)
    assert work.wait()
    same(tensor, values.mean(0))
    dist.reduce(tensor := own(), 1, "max", group)
    same(tensor, values[rank])
    dist.broadcast(tensor := own(), 1, group)
    same(tensor, values[1])
    dist.all_gather(parts := [own(), own()], own(), group)
    same(parts[1 - rank], values[1 - rank])
    dist.reduce_scatter_tensor(share := own()[0], own(), "min", group)
    same(share, values[0, rank])
    dist.gather(own()[1], list(tensor := own()) if rank == 1 else None, 1, group)
    if rank == 1:
        same(tensor, values[:, 1])
    dist.scatter(share, list(own()) if rank == 0 else None, 0, group)
    same(share, values[0, rank])
    dist.all_to_all_single(tensor := own(), own(), group=group)
    same(tensor, values[:, rank])
    (dist.recv if rank else dist.send)(tensor := own(), 1 - rank, group)
    same(tensor, values[0])

    # Often enough for a plan to be replayed as a graph, if it could be.
    step = torch.compile(lambda x: functional.all_reduce(x, "sum", group))
    for turn in range(5):
        same(step(tensor.copy_(torch.full((2, 3), turn + 0.0))), np.full((2, 3), 2 * turn))
    same(functional.all_gather(own(), 0, group), values.reshape(4, 3))
    with raises(RuntimeError, r"disagree.*rank 1: all_reduce\(sum, float32\[3\]"):
        dist.all_reduce(own()[0] if rank else own(), group=group)


def train():
    model = torch.nn.Linear(3, 1, bias=False).to(device)
    replica = torch.nn.parallel.DistributedDataParallel(model, [device])
    replica(torch.full((1, 3), rank + 1.0)).backward(torch.ones(1, 1).to(device))
    close(model.weight.grad, np.full((1, 3), 1.5))


def moves_long_messages():
    """Each is several of the reference plug-in's letters."""
    values = torch.arange(5000.0) * (rank + 1)
    dist.all_reduce(tensor := values.to(device))
    same(tensor, np.arange(5000.0) * 3)


def outlasts_the_stream_limit():
    for _ in range(50):
        dist.all_reduce(tensor := torch.ones(1).to(device), group=(group := dist.new_group()))
        same(tensor, [2])
        dist.destroy_process_group(group)


for path in sys.argv[2:]:
    torch.accelerator.load_plugin(path)
dist.init_process_group("nccl")
rank = dist.get_rank()
device = torch.device(sys.argv[1], rank)
exchange_everything(dist.new_group(backend="gloo"))
on_gpus = device.type == "cuda"
if on_gpus:
    calls = ctypes.CDLL(os.environ["DOUBLE_NCCL"]).double_calls
    assert calls() == 0
exchange_everything(None)
if on_gpus:
    assert calls() > 0
else:
    moves_long_messages()
    outlasts_the_stream_limit()
train()
alone = [dist.new_group([r]) for r in range(2)][rank]
same(functional.reduce_scatter(torch.ones(2).to(device), "sum", 0, alone), [1, 1])
with raises(RuntimeError, f"has been used on {device}"):
    dist.all_reduce(torch.ones(1).to(torch.device(device.type, 1 - rank)))
print("passed")
if rank == 1:
    os.environ["DOUBLE_LOSES_A_PEER"] = "1"
dist.all_reduce(torch.ones(1).to(device))
