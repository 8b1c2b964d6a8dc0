"""Graph capture and replay."""

import gc

import pytest

import sampan as torch
from harness.target import device as chosen
from harness.target import is_gpu
from sampan import nn
from sampan.nn import functional as F

GPU = chosen if is_gpu() else "opencl"


def test_capture_runs_nothing_and_replay_reads_the_same_addresses(device, module):
    x, count = torch.ones(4, device=device), torch.zeros(1, device=device)
    graph, factor = module.CUDAGraph(), 3
    with module.graph(graph):
        assert module.is_current_stream_capturing()
        count += 1
        y = x * factor
    factor = 0
    assert count.item() == 0 and not module.is_current_stream_capturing()
    for value in (2.0, 5.0):
        x.copy_(torch.full((4,), value))
        graph.replay()
        assert y.tolist() == [3 * value] * 4
    assert count.item() == 2


def train(replays, rates, checkpointed=False):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 16), nn.GELU(), nn.Dropout(0.3), nn.Linear(16, 3)).to(GPU)
    rate = torch.tensor(rates[0], device=GPU) if len(set(rates)) > 1 else rates[0]
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, capturable=True)
    batches = [(torch.randn(8, 6), torch.randint(0, 3, (8,))) for _ in rates]
    x, target = (t.to(GPU) for t in batches[0])

    def step():
        optimizer.zero_grad()
        scores = torch.utils.checkpoint.checkpoint(model, x) if checkpointed else model(x)
        loss = F.cross_entropy(scores, target)
        loss.backward()
        optimizer.step()
        return loss

    losses, module = [step().item()], torch.get_device_module(GPU)
    if replays:
        with module.graph(graph := module.CUDAGraph()):
            loss = step()
    for (inputs, classes), value in zip(batches[1:], rates[1:], strict=True):
        x.copy_(inputs)
        target.copy_(classes)
        if isinstance(rate, torch.Tensor):
            rate.fill_(value)
        if replays:
            graph.replay()
        losses.append((loss if replays else step()).item())
    return losses, [p.tolist() for p in model.parameters()], torch.rand(3, device=GPU).tolist()


@pytest.mark.parametrize("checkpointed", [False, True])
@pytest.mark.parametrize("rates", [[0.01] * 5, [0.01, 0.1, 0.0, 0.05]])
def test_a_training_step_with_dropout_replays_with_eager_s_numbers(rates, checkpointed):
    assert train(True, rates, checkpointed) == train(False, rates)


def test_a_rate_on_the_device_steps_as_a_number_does():
    ends = []
    for rate in (0.1, torch.tensor(0.1, device=GPU)):
        param = torch.linspace(-1, 1, 7).to(GPU).requires_grad_()
        param.grad = param.detach() + 2
        torch.optim.AdamW([param], lr=rate, weight_decay=0.5).step()
        ends.append(param)
    assert torch.allclose(*ends, atol=1e-6)


def test_replays_draw_afresh_from_each_generator():
    module, own = torch.get_device_module(GPU), torch.Generator(GPU)

    def draw():
        # More keys than one page of them holds.
        return torch.cat([torch.rand(1, device=GPU, generator=g) for g in [None, own] * 150])

    with module.graph(graph := module.Graph()):
        drawn = draw()
    results = []
    for run in (draw, lambda: graph.replay() or drawn):
        torch.manual_seed(1)
        own.manual_seed(2)
        results.append([run().tolist(), run().tolist(), draw().tolist()])
    assert results[0] == results[1] and results[0][0] != results[0][1]


def test_ten_thousand_nodes(device, module):
    x = torch.zeros(3, device=device)
    with module.graph(graph := module.Graph()):
        for _ in range(10_000):
            x += 1
    assert graph._graph.size() == 10_000
    graph.replay()
    assert x.tolist() == [10_000] * 3


def on_stream(stream, x):
    with stream:
        x + 1


ILLEGAL = {
    "item: reading values on the host": lambda m, x: x[0].item(),
    "to: reading values on the host": lambda m, x: x.cpu(),
    "reading values on the host": lambda m, x: repr(x),
    "cholesky: reading values on the host": lambda m, x: torch.linalg.cholesky(x.view(2, 1, 1)),
    "nonzero": lambda m, x: x.nonzero(),
    "copy_: a copy from the host that is not both pinned": lambda m, x: x.copy_(torch.ones(2)),
    "to: a copy from host memory that is not pinned": lambda m, x: torch.ones(2).to(
        x.device, non_blocking=True
    ),
    "waiting for a device": lambda m, x: m.synchronize(),
    "waiting for a stream": lambda m, x: m.current_stream().synchronize(),
    "querying a stream": lambda m, x: m.current_stream().query(),
    "querying an event": lambda m, x: m.current_stream().record_event().query(),
    "waiting for an event is": lambda m, x: m.current_stream().record_event().synchronize(),
    "add: work on the default stream": lambda m, x: on_stream(m.default_stream(), x),
    "add: work on a stream that has not waited": lambda m, x: on_stream(other_stream(m), x),
    "making the default stream wait": lambda m, x: m.default_stream().wait_stream(
        m.current_stream()
    ),
    "recorded outside the capture": lambda m, x: m.current_stream().wait_stream(m.default_stream()),
    "nested capture": lambda m, x: m.Graph().capture_begin(),
    "falling back to the CPU for _": lambda m, x: torch.linalg.eigvals(x.view(2, 1, 1)),
}


def other_stream(module):
    return next(s for s in (module.Stream(), module.Stream()) if s != module.current_stream())


@pytest.mark.parametrize("message", ILLEGAL)
def test_what_is_illegal_raises_and_discards_the_graph(device, module, message):
    x, graph, stream = torch.ones(2, device=device), module.Graph(), module.Stream()
    expected = (
        "falling back"
        if device == "simxpu" and message.startswith(("non", "fall", "chol"))
        else message
    )
    with pytest.raises(RuntimeError, match="discarded"), module.graph(graph, stream=stream):
        x += 1
        with pytest.raises(RuntimeError, match=f"{expected}.* while a graph is being captured"):
            ILLEGAL[message](module, x)
    with pytest.raises(RuntimeError, match="has not been captured"):
        graph.replay()
    with stream:
        assert (x + x).tolist() == [2, 2]


def test_a_graph_is_captured_once_and_not_on_the_default_stream(device, module):
    graph = module.Graph()
    with pytest.raises(RuntimeError, match="default stream"):
        graph.capture_begin()
    with pytest.raises(RuntimeError, match="not being captured"):
        graph.capture_end()
    with pytest.raises(KeyError), module.graph(graph):
        raise KeyError
    with module.graph(graph):
        pass
    graph.replay()
    with pytest.raises(RuntimeError, match="reset"), module.graph(graph):
        pass
    with pytest.raises(RuntimeError, match="replaying a graph"), module.graph(module.Graph()):
        graph.replay()
    graph.reset()
    with pytest.raises(RuntimeError, match="has been reset"):
        graph.replay()


def test_seeding_spoils_a_capture():
    module = torch.get_device_module(GPU)
    with pytest.raises(RuntimeError, match="seeding"), module.graph(module.Graph()):
        torch.rand(1, device=GPU)
        module.manual_seed(module.initial_seed() + 1)


@pytest.mark.parametrize("joins", [True, False])
def test_a_side_stream_must_fork_and_join(device, module, joins):
    x, graph = torch.ones(2, device=device), module.Graph()

    def capture():
        with module.graph(graph):
            main, side, a = module.current_stream(), other_stream(module), x * 2
            side.wait_stream(main)
            with side:
                b = a + 1
            if joins:
                main.wait_stream(side)
            return b * a

    if not joins:
        with pytest.raises(RuntimeError, match="has not waited for the work of stream"):
            capture()
        return
    result = capture()
    graph.replay()
    assert result.tolist() == [6, 6]


def test_a_pool_is_withheld_until_its_graph_and_tensors_are_gone(device, module):
    stream, graph = module.Stream(), module.Graph()
    gc.collect()
    module.empty_cache()
    reserved = module.memory_reserved()
    with module.graph(graph, stream=stream):
        kept = torch.zeros(1000, device=device)
        address = torch.zeros(1000, device=device).data_ptr()
    with stream:
        assert torch.empty(1000, device=device).data_ptr() != address
    graph.replay()
    graph.reset()
    module.empty_cache()
    assert module.memory_reserved() > reserved and not kept.cpu().any()
    del kept
    assert module.memory_reserved() == reserved


def test_a_graph_keeps_the_storage_and_scratch_that_it_uses(device, module):
    weight, x = torch.full((300, 2), 2.0).to(device), torch.ones(1, 300, device=device)
    with module.graph(graph := module.Graph()):
        y = x @ weight
    del weight
    module.empty_cache()
    clutter = [torch.zeros(600, device=device) for _ in range(20)]
    graph.replay()
    assert y.tolist() == [[600, 600]] and not any(t.cpu().any() for t in clutter)


def test_graphs_share_a_pool_and_never_overlap(device, module):
    x, first, second = torch.ones(1000, device=device), module.Graph(), module.Graph()
    with module.graph(first):
        temporary = x + 1
        y, address = temporary * 2, temporary.data_ptr()
    del temporary
    with module.graph(second, pool=first.pool()):
        z = y + 1
    assert z.data_ptr() == address and second.pool() == first.pool()
    with module.Stream():
        first.replay()
    second.replay()
    assert z.tolist() == [5] * 1000


def test_a_replay_reports_a_bad_index(device, module):
    index, table = torch.zeros(1, dtype=torch.int64, device=device), torch.ones(3, 2).to(device)
    with module.graph(graph := module.Graph()):
        F.embedding(index, table)
    index.copy_(torch.tensor([3]))
    graph.replay()
    with pytest.raises(IndexError, match="out of bounds"):
        module.synchronize()
