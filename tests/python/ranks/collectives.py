"""The collectives that overwrite their tensors, against NumPy."""

import itertools
import math
import os

import numpy as np
from support import raises, same

import sampan as torch
import sampan.distributed as dist
from sampan.distributed import ReduceOp

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]
DTYPES = [torch.bool, *INTEGERS, *FLOATS, *COMPLEX]
REDUCTIONS = {
    ReduceOp.SUM: (np.add, DTYPES),
    ReduceOp.PRODUCT: (np.multiply, [torch.bool, *INTEGERS, *FLOATS]),
    ReduceOp.MIN: (np.minimum, [torch.bool, *INTEGERS, *FLOATS]),
    ReduceOp.MAX: (np.maximum, [torch.bool, *INTEGERS, *FLOATS]),
    ReduceOp.BAND: (np.bitwise_and, [torch.bool, *INTEGERS]),
    ReduceOp.BOR: (np.bitwise_or, [torch.bool, *INTEGERS]),
    ReduceOp.BXOR: (np.bitwise_xor, [torch.bool, *INTEGERS]),
}


def draw(dtype, *shape):
    """The same on every rank. Integers overflow when summed; floats are exact."""
    random = np.random.default_rng(len(shape))
    if dtype == torch.bool:
        return random.random(shape) < 0.5
    if dtype in INTEGERS:
        return random.integers(0, 256, shape).astype(str(dtype).split(".")[1])
    values = random.integers(-3, 4, shape).astype(float)
    return values + 1j * values[..., ::-1] if dtype in COMPLEX else values


def placed(values, dtype, layout):
    """A tensor of the values, laid out in one of several ways."""
    tensor = torch.tensor(np.array(values)).to(dtype)
    if layout % 4 == 1:
        return tensor.transpose(0, -1).contiguous().transpose(0, -1)
    if layout % 4 == 2:
        return torch.stack([tensor, tensor], -1)[..., 1]
    return tensor.conj().clone().conj() if layout % 4 == 3 else tensor


def check_reductions(rank, size, folder):
    layouts = itertools.count(rank)
    for op, (reference, dtypes) in REDUCTIONS.items():
        for dtype in dtypes:
            values = draw(dtype, size, size, 3, 40)
            expected = reference.reduce(values, dtype=values.dtype)
            everywhere, at_root = (placed(values[rank], dtype, next(layouts)) for _ in range(2))
            share = placed(values[0, 0], dtype, next(layouts))
            dist.reduce_scatter(share, list(everywhere), op)
            same(share, expected[rank])
            dist.all_reduce(everywhere, op)
            same(everywhere, expected)
            dist.reduce(at_root, size - 1, op)
            same(at_root, expected if rank == size - 1 else values[rank])


def check_averages_and_extremes(rank, size, folder):
    for dtype in FLOATS + COMPLEX:
        values = draw(dtype, size, size, 37)
        tensor, share = placed(values[rank], dtype, rank), torch.empty(37, dtype=dtype)
        dist.reduce_scatter_tensor(share, tensor, ReduceOp.AVG)
        dist.all_reduce(tensor, ReduceOp.AVG)
        assert torch.equal(tensor, placed(values.mean(0), dtype, 0))
        assert torch.equal(share, tensor[rank])
    large = torch.tensor(60000.0, dtype=torch.float16)
    dist.all_reduce(large, ReduceOp.AVG)
    assert large.item() == 60000
    for op, sign in ((ReduceOp.MAX, 1), (ReduceOp.MIN, -1)):
        tensor = torch.where(torch.eye(size)[rank] == 1, math.nan, 1.0)
        zeros = torch.where(torch.eye(size)[rank] == 1, sign * 0.0, -sign * 0.0)
        dist.all_reduce(tensor, op)
        dist.all_reduce(zeros, op)
        assert tensor.isnan().all()
        same(1 / zeros, [sign * math.inf] * size)


def check_movement(rank, size, folder):
    layouts, root = itertools.count(rank), size // 2
    for dtype, shape in [*((dtype, (2, 3)) for dtype in DTYPES), (torch.int32, (0, 2))]:
        values = draw(dtype, size, size, *shape)

        def make(array, dtype=dtype):
            return placed(array, dtype, next(layouts))

        def blanks(values=values):
            return [make(np.zeros_like(values[0, 0])) for _ in range(size)]

        dist.broadcast(tensor := make(values[rank]), root)
        same(tensor, values[root])
        dist.all_gather(parts := blanks(), make(values[rank, 0]))
        same(torch.stack(parts), values[:, 0])
        dist.all_gather_into_tensor(joined := torch.cat(blanks()), make(values[rank, 0]))
        same(joined, np.concatenate(values[:, 0]))
        dist.gather(make(values[rank, 0]), (parts := blanks()) if rank == root else None, root)
        if rank == root:
            same(torch.stack(parts), values[:, 0])
        dist.scatter(parts[0], list(make(values[rank])) if rank == root else None, root)
        same(parts[0], values[root, rank])
        dist.all_to_all(parts := blanks(), list(make(values[rank])))
        same(torch.stack(parts), values[:, rank])
    bits = torch.full((3,), rank, dtype=torch.int16).view(torch.bits16)
    dist.broadcast(bits, root)
    same(bits.view(torch.int16), [root] * 3)


def check_shared_memory_and_uneven_parts(rank, size, folder):
    whole = torch.full((size, 2), rank)
    dist.all_gather_into_tensor(whole, whole[rank])
    same(whole[:, 1], range(size))
    dist.reduce_scatter_tensor(whole[0], whole)
    same(whole[0], [rank * size] * 2)
    square = torch.arange(size) + 10 * rank
    dist.all_to_all_single(square, square)
    same(square, 10 * np.arange(size) + rank)
    # Rank a sends a * b rows to rank b, so rank 0 sends and receives nothing.
    counts = [rank * other for other in range(size)]
    output = torch.empty(sum(counts), 2)
    dist.all_to_all_single(output, torch.full((sum(counts), 2), float(rank)), counts, counts)
    same(output[:, 1], np.repeat(range(size), counts))


def check_long_tensors_and_async_work(rank, size, folder):
    long = torch.arange(1_300_003) % 1000 + 0.0
    tensors = [long * rank, (long * rank)[::2], torch.tensor(rank + 0.0)]
    works = [dist.all_reduce(tensor, ReduceOp.AVG, async_op=True) for tensor in tensors]
    while not works[1].is_completed():
        pass
    assert works[2].wait()
    assert torch.equal(tensors[0], long * (size - 1) / 2)
    assert torch.equal(tensors[1], tensors[0][::2])
    assert tensors[2].item() == (size - 1) / 2
    dropped = torch.ones(4, dtype=torch.bfloat16)
    dist.all_reduce(dropped, async_op=True)
    dist.barrier()
    same(dropped, [size] * 4)


def check_packed_weights_see_a_broadcast(rank, size, folder):
    weight, x = torch.full((64, 64), rank + 1.0), torch.ones(64, 64)
    for _ in range(3):
        torch.nn.functional.linear(x, weight)
    dist.broadcast(weight, 0)
    same(torch.nn.functional.linear(x, weight)[0], [64] * 64)


def check_messages(rank, size, folder):
    if size == 1:
        with raises(ValueError, "send: rank 0 cannot exchange a message with itself"):
            dist.send(torch.ones(1), 0)
        return
    left, right = (rank - 1) % size, (rank + 1) % size
    inbox = [torch.empty(100_000), torch.empty(3, 2).T, torch.empty(0), torch.empty(())]
    outbox = [torch.full(box.shape, 10.0 * rank + i) for i, box in enumerate(inbox)]
    tags = [7, 7, 7, 2]
    receives = [dist.P2POp(dist.irecv, b, left, tag=t) for b, t in zip(inbox, tags, strict=True)]
    sends = [dist.P2POp(dist.isend, b, right, tag=t) for b, t in zip(outbox, tags, strict=True)]
    for work in dist.batch_isend_irecv([sends[3], *receives, *sends[:3]]):
        work.wait()
    for i, box in enumerate(inbox):
        same(box, np.full(box.shape, 10 * left + i))
    if rank > 0:
        dist.send(torch.tensor([rank]), 0, tag=1)
        dist.send_object_list([{"from": rank}], 0)
        return
    for _ in range(size - 1):
        sender = dist.recv(message := torch.tensor([0]), tag=1)
        assert message.item() == sender == dist.recv_object_list(objects := [None], sender)
        assert objects == [{"from": sender}]


def check_objects(rank, size, folder):
    own, root = {"rank": rank, "text": "x" * 100 * rank}, size - 1
    everyone = [{"rank": r, "text": "x" * 100 * r} for r in range(size)]
    dist.all_gather_object(gathered := [None] * size, own)
    assert gathered == everyone
    dist.gather_object(own, gathered := [None] * size, root)
    assert gathered == (everyone if rank == root else [None] * size)
    dist.scatter_object_list(share := [None], everyone if rank == root else None, root)
    assert share == [own]
    dist.broadcast_object_list(objects := [own, torch.full((2,), rank)], root)
    assert objects[0] == everyone[root] and objects[1].tolist() == [root] * 2


def check_subgroups(rank, size, folder):
    assert [os.environ.get(name, "0") for name in ("RANK", "LOCAL_RANK")] == [str(rank)] * 2
    members = list(range(size - 1, -1, -2))
    group, tensor = dist.new_group(members), torch.tensor([rank + 1])
    dist.all_reduce(tensor, group=group)
    dist.broadcast(last := torch.tensor([rank]), size - 1, group)
    if rank in members:
        assert dist.get_process_group_ranks(group) == sorted(members)
        assert dist.get_global_rank(group, dist.get_rank(group)) == rank
        assert (tensor.item(), last.item()) == (sum(members) + len(members), size - 1)
        dist.destroy_process_group(group)
        with raises(RuntimeError, "has been destroyed"):
            dist.barrier(group)
    else:
        assert (dist.get_rank(group), tensor.item(), last.item()) == (-1, rank + 1, rank)
    # Each group has an order of its own.
    groups = [dist.new_group(), dist.new_group()][:: 1 if rank % 2 else -1]
    tensors = [torch.tensor(int(group.group_name)) for group in groups]
    for work in [dist.all_reduce(t, group=g, async_op=True) for t, g in zip(tensors, groups)]:  # noqa: B905
        work.wait()
    assert [t.item() for t in tensors] == [size * int(group.group_name) for group in groups]


def check_bad_arguments(rank, size, folder):
    x = torch.ones(2)
    for kind, pattern, call in [
        (RuntimeError, "all_reduce: int64 .* with avg", lambda: dist.all_reduce(x.long(), "avg")),
        (RuntimeError, "float32 .* with band", lambda: dist.all_reduce(x, ReduceOp.BAND)),
        (RuntimeError, "complex64 .* with max", lambda: dist.all_reduce(x + 0j, ReduceOp.MAX)),
        (ValueError, "not 'mean'", lambda: dist.all_reduce(x, "mean")),
        (RuntimeError, "single memory location", lambda: dist.all_reduce(x.expand(2, 2))),
        (RuntimeError, "meta tensor", lambda: dist.all_reduce(x.to("meta"))),
        (TypeError, "", lambda: dist.all_reduce(None)),
        (ValueError, "rank 9 is not in", lambda: dist.broadcast(x, 9)),
        (ValueError, "no rank -1", lambda: dist.broadcast(x, group_src=-1)),
        (ValueError, "but got 9", lambda: dist.all_gather([x] * 9, x)),
        (RuntimeError, r"shape \[2\].*shape \[1\]", lambda: dist.all_gather([x[:1]] * size, x)),
        (RuntimeError, "one dtype", lambda: dist.all_gather([x.double()] * size, x)),
        (RuntimeError, r"shape \[9\]", lambda: dist.reduce_scatter_tensor(x, torch.ones(9))),
        (ValueError, r"got \[0, 0\]", lambda: dist.new_group([0, 0])),
        (ValueError, "called already", dist.init_process_group),
    ]:
        with raises(kind, pattern):
            call()


def check_disagreements_name_the_rank(rank, size, folder):
    if size == 1:
        return
    odd, x, last = rank == size - 1, torch.ones(2, 3), f"rank {size - 1}: "
    for pattern, usual, unusual in [
        (r"barrier\(\)", lambda: dist.all_reduce(x), dist.barrier),
        (
            r"all_reduce\(sum, float32\[3, 2\]",
            lambda: dist.all_reduce(x),
            lambda: dist.all_reduce(x.T),
        ),
        (r"all_reduce\(sum, int32", lambda: dist.all_reduce(x), lambda: dist.all_reduce(x.int())),
        (r"all_reduce\(max", lambda: dist.all_reduce(x), lambda: dist.all_reduce(x, "max")),
        (r"broadcast\(from 1", lambda: dist.broadcast(x, 0), lambda: dist.broadcast(x, 1)),
        (r"new_group\('\d+', ranks 1\)", lambda: dist.new_group([0]), lambda: dist.new_group([1])),
        (
            r"all_reduce\(sum, float32\[0, 3\]",
            lambda: dist.functional.all_reduce(x).sum(),
            lambda: dist.functional.wait_tensor(dist.functional.all_reduce(x[:0])),
        ),
        (
            r"all_to_all expecting float32\[1, 3\] from rank 0, which sends float32\[2, 3\]",
            lambda: dist.all_to_all([x.clone()] * size, [x] * size),
            lambda: dist.all_to_all([x[:1].clone()] + [x.clone()] * (size - 1), [x] * size),
        ),
    ]:
        with raises(RuntimeError, "disagree.*" + last + pattern):
            (unusual if odd else usual)()
    # One that nobody waits for is reported by the next.
    dist.all_reduce(x[0] if odd else x, async_op=True)
    with raises(RuntimeError, "disagree.*" + last + r"all_reduce\(sum, float32\[3\]"):
        dist.barrier()
    same(x, np.ones((2, 3)))
