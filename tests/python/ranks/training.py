"""Data-parallel training, against one process that trains on the joined batch."""

import contextlib
import copy
import dataclasses
import itertools

from graphs import steps
from support import close, raises

import sampan as torch
import sampan.distributed as dist
from sampan import nn
from sampan.distributed.optim import ZeroRedundancyOptimizer
from sampan.nn import functional as F
from sampan.nn.parallel import DistributedDataParallel
from sampan.utils.checkpoint import checkpoint


class Network(nn.Module):
    """It has buffers, a tied weight, a frozen one, an unused one and one that few inputs use."""

    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.embedding = nn.Embedding(11, 8)
        self.conv = nn.Conv2d(8, 8, 3, padding=1, bias=False).to(memory_format=torch.channels_last)
        self.norm = nn.BatchNorm2d(8)
        self.frozen = nn.Linear(8, 8).requires_grad_(False)
        self.rare, self.unused = nn.Linear(8, 8), nn.Linear(2, 2)
        self.head = nn.Linear(8, 11)
        self.head.weight = self.embedding.weight
        self.double()

    def forward(self, ids, marked):
        x = self.norm(self.conv(self.embedding(ids).permute(0, 3, 1, 2)) + 100)
        x = self.frozen(F.gelu(x).mean((2, 3)))
        if any(marked):
            x = x + self.rare(x) * torch.tensor(marked)[:, None]
        return self.head(x)


def loss_of(model, turn, rank=0, size=1):
    generator = torch.Generator().manual_seed(turn)
    ids = torch.randint(0, 11, (8, 3, 3), generator=generator)[rank::size]
    marked = [row == turn for row in range(8)][rank::size]
    return F.cross_entropy(model(ids, marked), ids[:, 0, 0])


def replica(seed, **options):
    model = nn.SyncBatchNorm.convert_sync_batchnorm(Network(seed), options.get("process_group"))
    return DistributedDataParallel(model, find_unused_parameters=True, **options)


def assert_follows(model, reference, size):
    ours = model.module.state_dict()
    for name, expected in reference.state_dict().items():
        close(ours[name], expected, 1e-9)
        copies = [torch.empty_like(ours[name]) for _ in range(size)]
        dist.all_gather(copies, ours[name])
        assert all(torch.equal(other, ours[name]) for other in copies), name


def train(model, optimizer, turns, rank=0, size=1, how="eager"):
    """Each step adds up two batches."""
    forward = torch.compile(model) if how == "module" else model

    def step(turn):
        optimizer.zero_grad(set_to_none=turn != 2)
        with getattr(model, "no_sync", contextlib.nullcontext)():
            loss_of(forward, turn + 20, rank, size).backward()
        loss_of(forward, turn, rank, size).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    for turn in turns:
        (torch.compile(step) if how == "step" else step)(turn)


def check_training_follows_one_process(rank, size, folder):
    reference = Network()
    train(reference, torch.optim.AdamW(reference.parameters(), 0.01), range(4))
    assert reference.unused.weight.grad is None
    for how, cap in itertools.product(["eager", "module", "step"], [0, 25]):
        model = replica(rank, bucket_cap_mb=cap, gradient_as_bucket_view=cap > 0)
        train(model, torch.optim.AdamW(model.parameters(), 0.01), range(4), rank, size, how)
        assert model.module.unused.weight.grad is None
        assert_follows(model, reference, size)


def check_buckets_start_while_backward_runs(rank, size, folder):
    layers = nn.Sequential(*(nn.Linear(48, 48) for _ in range(4)))
    model, x = DistributedDataParallel(layers, bucket_cap_mb=0.005), torch.randn(48, 48)
    order = steps(torch.compiler.explain(lambda: model(x).sum().backward()))
    starts = [i for i, step in enumerate(order) if step == "comm_all_reduce"]
    assert len(starts) == 4
    assert all("matmul" in order[a:b] for a, b in itertools.pairwise(starts))
    assert order.index("comm_wait_tensor") > starts[-1]
    torch.compile(lambda: model(x).sum().backward(), fullgraph=True)()

    # In eager mode, the others see rank 0 start three buckets before it reaches the first layer.
    def before_the_first_layer(module, inputs, output):
        output.register_hook(lambda grad: dist.barrier())

    layers[0].register_forward_hook(before_the_first_layer)
    if rank == 0:
        model(x).sum().backward()
        return
    for bucket in range(4):
        if bucket == 3:
            dist.barrier()
        parts = [torch.zeros(48), torch.zeros(48, 48), torch.zeros(2)]
        model.process_group._core.all_reduce(parts, "avg").wait(None)


def check_no_gradient_escapes_the_average(rank, size, folder):
    output = dataclasses.make_dataclass("Output", ["loss"])

    class Boxed(nn.Linear):
        def forward(self, x):
            return output(super().forward(x).sum())

    layer = Boxed(1, 1)
    layer.bias.requires_grad_(False)
    model = DistributedDataParallel(layer)
    for result in [model(torch.full((1,), float(rank))) for _ in range(2)]:
        result.loss.backward()
    assert layer.weight.grad.item() == size - 1
    layer.bias.requires_grad_()
    with raises(RuntimeError, "bias was added, replaced or unfrozen"):
        model(torch.ones(1))


def check_unusual_backward_passes(rank, size, folder):
    class Shared(nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.wide = nn.Linear(3, 3).double()
            self.turn = nn.Parameter(torch.tensor(1 + 2j, dtype=torch.complex128))

        def forward(self, x):
            for _ in range(2):
                x = checkpoint(self.wide, x, use_reentrant=True)
            return {"loss": (x * self.turn).abs().sum()}

    def run(model, scale):
        first, second = (
            model(torch.full((3,), scale * k).double().requires_grad_())["loss"] for k in (1, 2)
        )
        first.backward()
        second.backward()

    reference, model = Shared(), DistributedDataParallel(Shared(), bucket_cap_mb=0)
    for other in range(size):
        run(reference, other + 1.0)
    run(model, rank + 1.0)
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        close(ours.grad, theirs.grad / size)
    if rank == 0:  # the module alone sends nothing
        run(model.module, 1.0)


def check_a_rank_may_use_no_parameter(rank, size, folder):
    class Skipping(nn.Linear):
        def forward(self, x, is_used):
            return super().forward(x) if is_used else x * 2

    model = DistributedDataParallel(Skipping(1, 1), find_unused_parameters=True)
    for turn in range(size):
        model.zero_grad()
        x = torch.full((1,), size * (turn + 1.0), requires_grad=True)
        model(x, rank == turn).sum().backward()
        assert model.module.weight.grad.item() == turn + 1


def check_buffers_follow_rank_zero(rank, size, folder):
    model = DistributedDataParallel(nn.BatchNorm1d(2, momentum=1.0))
    (
        model(torch.tensor([[rank, 0.0]] * 2)) + model(torch.tensor([[rank, 5.0]] * 2))
    ).sum().backward()
    assert model.module.running_mean.tolist() == [rank, 5]
    model.eval()(torch.ones(1, 2))
    assert model.module.running_mean.tolist() == [0, 5]
    if size > 1:
        with raises(RuntimeError, rf"disagree.*rank {size - 1}: broadcast.*\[3, 2\]"):
            DistributedDataParallel(nn.Linear(2, 3 if rank == size - 1 else 2))


def check_sync_batch_norm_takes_uneven_batches(rank, size, folder):
    torch.manual_seed(0)
    rows = [0, 3, 1, 2][:size] if size > 1 else [3]
    x, weights = torch.randn(2, sum(rows), 4, 5, dtype=torch.float64)
    plain = nn.BatchNorm1d(4, momentum=None).double()
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain))
    own = x.split(rows)[rank].clone().requires_grad_()
    expected, output = plain(x.requires_grad_()), synced(own)
    (expected * weights).sum().backward()
    (output * weights.split(rows)[rank]).sum().backward()
    close(output, expected.split(rows)[rank])
    close(own.grad, x.grad.split(rows)[rank])
    close(synced.running_var, plain.running_var)


def check_sync_batch_norm_in_half_types(rank, size, folder):
    torch.manual_seed(0)
    for dtype in (torch.float16, torch.bfloat16):
        x = torch.randn(4 * size, 3).to(dtype)
        plain, synced = nn.BatchNorm1d(3, dtype=dtype), nn.SyncBatchNorm(3, dtype=dtype)
        close(synced(x[rank::size]), plain(x)[rank::size], torch.finfo(dtype).eps)
    with raises(RuntimeError, "running_mean"):
        nn.SyncBatchNorm(4, affine=False)(torch.randn(4, 1))


def check_sharded_optimizer_resumes_on_other_ranks(rank, size, folder):
    def groups(model):
        params = list(model.parameters())
        return [{"params": params[:1], "lr": 0.02}, {"params": params[1:]}]

    def sharded(group):
        model = replica(0, process_group=group)
        return model, ZeroRedundancyOptimizer(groups(model), torch.optim.AdamW, group, lr=0.01)

    reference = Network()
    plain = torch.optim.AdamW(groups(reference), 0.01)
    train(reference, plain, range(2))

    model, optimizer = sharded(None)
    train(model, optimizer, range(2), rank, size, "step")
    dist.all_gather_object(counts := [None] * size, len(optimizer.optim.state))
    assert sum(counts) == len(plain.state) and (size == 1 or max(counts) < sum(counts))
    with raises(RuntimeError, "consolidate_state_dict"):
        optimizer.state_dict()
    optimizer.consolidate_state_dict()
    if rank == 0:
        state = optimizer.state_dict()
        assert state["param_groups"] == plain.state_dict()["param_groups"]
        assert state["state"].keys() == plain.state_dict()["state"].keys()
        torch.save((model.state_dict(), state), folder / f"sharded{size}.pt")
    dist.barrier()

    fewer = max(size // 2, 1)
    group = dist.new_group(range(fewer))
    if rank < fewer:
        model, optimizer = sharded(group)
        weights, state = torch.load(folder / f"sharded{size}.pt")
        model.load_state_dict(weights)
        optimizer.load_state_dict(state)
        for each in (plain, optimizer):
            torch.optim.lr_scheduler.ConstantLR(each, 0.5)
        train(reference, plain, range(2, 4))
        train(model, optimizer, range(2, 4), rank, fewer)
        for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
            close(ours, theirs, 1e-9)
