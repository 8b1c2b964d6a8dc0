"""compile gives eager's answers, and does what it is for."""

import copy
import gc
import os
import queue
import shutil
import threading
import types

import numpy as np
import pytest

import sampan as torch
from harness import programs
from sampan import nn
from sampan.compiler import explain
from sampan.nn import functional as F


@pytest.fixture(autouse=True)
def defer_small_calls_too():
    torch.manual_seed(0)
    with programs.deferring_everything():
        yield


def close(got, want, tolerance=1e-5):
    got, want = got.detach().numpy(), want.detach().numpy()
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())


def ran(f, *args):
    """The nodes that run, after checking the result."""
    explanation = explain(f, *args)
    close(explanation.result, f(*args))
    return [
        line.split(" = ")[1].rpartition("(")[0] for r in explanation.regions for line in r.after
    ]


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


@pytest.mark.parametrize("first", range(0, 400, 50))
def test_random_programs(first):
    for seed in range(first, first + 50):
        programs.check(seed)


def test_pointwise_operations_become_one_loop_across_views_and_dtypes():
    def f(x, bias):
        y = (x + bias).view(-1).relu_()
        return torch.where(y > 1, y.half(), y.half() * 2).view(x.shape).float()

    (loop,) = ran(f, torch.randn(7, 33), torch.randn(33))
    assert loop.startswith("loop[add, relu")


def test_dead_and_repeated_work_is_dropped():
    def f(x, w):
        _ = x @ w @ w
        return (x @ w).clone().sum(0) + (x @ w).sum(0)

    assert ran(f, torch.randn(5, 5), torch.randn(5, 5)) == ["matmul", "sum", "add"]


def test_equal_results_stay_distinct_tensors():
    a, b, c = torch.compile(lambda x: (x + 1, x + 1, (x + 1).clone()))(torch.zeros(3))
    a.add_(1)
    b.add_(2)
    assert [t[0].item() for t in (a, b, c)] == [2, 3, 1]


def test_patterns():
    x, q = torch.randn(6, 40), torch.randn(2, 3, 9, 8)
    w, gain = torch.randn(40, 40), torch.randn(40)
    assert ran(lambda: x @ w + x) == ["matmul"]
    assert ran(lambda: (q @ q.mT / 3).softmax(-1) @ q) == ["true_divide", "attention"]
    assert ran(lambda: x * (x.pow(2).mean(-1, keepdim=True) + 1e-3).rsqrt()) == ["row_norm"]
    assert ran(lambda: F.layer_norm(x + gain + x, [40], gain)) == ["residual_norm"]
    with torch.backends.primitives_only():
        assert "attention" not in ran(lambda: (q @ q.mT).softmax(-1) @ q)


@pytest.mark.parametrize("role", ["weight", "bias"])
def test_a_norm_may_take_its_parameters_from_its_input(role):
    def f(x, y):
        total = x + y
        return F.layer_norm(total, [40], **{role: total[-1]})

    assert "residual_norm" not in ran(f, torch.randn(600, 40), torch.randn(600, 40))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_batch_norm_joins_the_loop_after_a_convolution(layout):
    conv, norm = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)
    x = torch.randn(2, 4, 5, 5).contiguous(memory_format=layout)
    norm(x * 3 + 1)
    norm.eval()
    with torch.no_grad():
        nodes = ran(lambda: F.relu(norm(conv(x)) + x))
        assert nodes[-1] == "loop[sub, mul, add, add, relu]"
        conv.weight.data.mul_(2)
        norm.running_var.add_(1)
        assert ran(lambda: F.relu(norm(conv(x)) + x)) == nodes


def test_reductions_and_products_run_in_bands_whatever_the_threads():
    def f(x, w):
        centred = x - x.mean(-1, keepdim=True)
        return (centred @ w).tanh().softmax(-1).sum(0)

    x, w = torch.randn(2051, 65), torch.randn(65, 33)
    assert ran(f, x, w) == ["band[mean, sub, matmul, tanh, softmax, sum]", "sum"]
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5, 40):
            torch.set_num_threads(threads)
            results.append(torch.compile(f)(x, w))
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(result, results[0]) for result in results)


def test_new_numbers_reuse_the_plan():
    f = torch.compile(lambda x, rate, step: torch.add(x, x.sin(), alpha=rate) * step)
    x = torch.randn(11)
    f(x, 0.5, 7)
    made = torch._C._plans_made()
    for rate, step in (0.25, 8), (-3.0, 100):
        assert torch.equal(f(x, rate, step), torch.add(x, x.sin(), alpha=rate) * step)
    assert torch._C._plans_made() == made
    assert torch.equal(f(x, 1.0, 0), x * 0)


def test_offsets_aliases_and_sizes_may_change():
    def step(p, q):
        p.add_(10)
        return p * q

    fast, base = torch.compile(step), torch.arange(8.0)
    assert fast(torch.arange(3.0), torch.arange(3.0)).tolist() == [0, 11, 24]
    assert fast(base[:3], base[1:4]).tolist() == [110, 132, 36]
    assert fast(base[4:7], base[4:7]).tolist() == [196, 225, 256]
    assert base.tolist() == [10, 11, 12, 3, 14, 15, 16, 7]
    total = torch.compile(lambda t: (t * 2).sum(0) + t.shape[0])
    assert [total(torch.ones(n, 1)).item() for n in (4, 7, 1, 0, 4)] == [12, 21, 3, 0, 12]


def test_a_whole_training_step():
    def train(wrap):
        torch.manual_seed(1)
        model = nn.Sequential(nn.Linear(8, 32), nn.BatchNorm1d(32), nn.Dropout(0.2), nn.GELU())
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

        @wrap
        def step(x):
            optimizer.zero_grad()
            F.cross_entropy(model(x), x.argmax(1)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()

        for i in range(8):
            step(torch.randn(16 + i % 2, 8))
            schedule.step()
        return model.state_dict().values()

    for got, want in zip(train(torch.compile), train(lambda f: f), strict=True):
        close(got, want)


def test_a_fourth_derivative():
    def fourth(f):
        x = torch.linspace(-3, 3, 5000, dtype=torch.float64, requires_grad=True)
        y = f(x)
        for _ in range(4):
            (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return y

    def f(x):
        return F.silu(x * 2) * torch.tanh(x)

    close(fourth(torch.compile(f)), fourth(f), 1e-13)
    close(torch.compile(fourth)(f), fourth(f), 1e-13)


def test_transforms_autocast_and_checkpoints_nest_with_it():
    w, x = torch.randn(6, 6, requires_grad=True), torch.randn(4, 6)

    def f(row):
        return F.gelu(row @ w).sum()

    want = torch.vmap(torch.func.hessian(f))(x)
    close(torch.compile(torch.vmap(torch.func.hessian(f)))(x), want)
    close(torch.vmap(torch.func.hessian(torch.compile(f)))(x), want)
    with torch.autocast("cpu"):
        assert torch.equal(torch.compile(f)(x), f(x))
    checkpointed = torch.compile(lambda: torch.utils.checkpoint.checkpoint(f, x))
    close(*torch.autograd.grad(checkpointed(), w), *torch.autograd.grad(f(x), w))


def test_hooks_fire_on_every_call_and_may_come_and_go():
    net, calls = nn.Sequential(nn.ReLU(), nn.Tanh()), []
    fast, x = torch.compile(net), torch.tensor([-1.0, 0.25], requires_grad=True)
    plain = fast(x)
    handles = [
        net[0].register_forward_hook(lambda module, args, out: out + 1),
        fast.register_forward_pre_hook(lambda module, args: calls.append("pre")),
        nn.modules.module.register_module_forward_hook(lambda m, *_: calls.append(type(m))),
        net[1].register_full_backward_hook(lambda module, into, out: (into[0] * 0,)),
    ]
    y = fast(x)
    for handle in handles:
        handle.remove()
    y.sum().backward()
    assert calls == ["pre", nn.ReLU, nn.Tanh, nn.Sequential]
    assert torch.equal(y, (x.relu() + 1).tanh())
    assert torch.equal(fast(x), plain)


def test_intermediates_that_escape_keep_their_place_in_the_graph():
    seen = []

    def f(x):
        seen.append(x.sin())
        seen[0].register_hook(lambda grad: grad * 2)
        return seen[0].square().sum()

    x = torch.randn(5000, requires_grad=True)
    by_inner, by_x = torch.autograd.grad(torch.compile(f)(x), [seen[0], x])
    close(by_inner, 4 * x.sin())
    close(by_x, 4 * x.sin() * x.cos())


def test_a_compiled_module_stands_for_the_original():
    net = nn.Linear(3, 2)
    fast = torch.compile(net)
    fast.note = 5
    assert (net.note, fast.in_features, fast.eval().training, net.training) == (5, 3, False, False)
    assert list(fast.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    net.compile()
    for module in (fast, net):
        twin = copy.deepcopy(module)
        nn.init.zeros_(twin.weight)
        assert torch.equal(twin(torch.ones(3)), net.bias)


def test_a_compiled_module_shares_the_mode_length_and_names():
    net = nn.Sequential(nn.Dropout(), nn.Tanh())
    fast = torch.compile(net)
    net.eval()
    assert (fast.training, len(fast), "append" in dir(fast)) == (False, 2, True)
    fast.training = True
    assert net.training
    assert torch.compile(nn.Tanh())


@pytest.mark.parametrize("backend", ["inductor", "eager"])
def test_compiling_in_place_keeps_a_forward_that_was_assigned(backend):
    net, x = nn.Linear(3, 3), torch.ones(3)
    net.forward = types.MethodType(lambda self, x: x + self.bias, net)
    for _ in range(2):
        net.compile(backend=backend)
    twin = copy.deepcopy(net)
    nn.init.zeros_(twin.bias)
    assert torch.equal(net(x), x + net.bias)
    assert torch.equal(twin(x), x)


def activation_bytes(model, x):
    gc.collect()
    before = torch._C._live_host_bytes()
    loss = model(x).sum()
    held = torch._C._live_host_bytes() - before
    return held, torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.unsanitized("it measures memory")
def test_backward_recomputes_what_is_cheap_and_more_under_a_budget():
    model, x = nn.Sequential(Block(256), Block(256)), torch.randn(2, 64, 256)
    for _ in range(2):
        activation_bytes(model, x)  # so that the weights are packed
    eager, want = activation_bytes(model, x)
    for budget, most in (None, 0.75 * eager), (eager // 4, eager // 4), (0, 0):
        held, got = activation_bytes(torch.compile(model, memory_budget=budget), x)
        assert held <= most
        for g, w in zip(got, want, strict=True):
            close(g, w)
    explanation = explain(model, x)
    assert explanation.saved_bytes + explanation.recomputed_bytes == pytest.approx(eager, rel=0.1)


def test_the_settings_of_an_inner_function_apply():
    block, x = Block(64), torch.randn(2, 64, 64)
    want = activation_bytes(block, x)[1]
    block.compile(memory_budget=0)
    explanation = explain(lambda: block(x * 1) + torch.compiler.is_compiling())
    assert (explanation.saved_bytes, explanation.forced) == (0, [])
    close(explanation.result, block(x) + 1)
    for g, w in zip(activation_bytes(torch.compile(block), x)[1], want, strict=True):
        close(g, w)

    def peek(x):
        return (x + 1).item()

    for outer, inner in (False, {"fullgraph": True}), (True, {"memory_budget": 0}):
        with pytest.raises(RuntimeError, match="fullgraph"):
            torch.compile(torch.compile(peek, **inner), fullgraph=outer)(torch.ones(1))
    assert not torch.compiler.is_compiling()


@pytest.mark.parametrize("how", ["operation", "compiled", "numpy", "data"])
def test_a_recomputed_value_does_not_see_later_writes(how):
    x, w = torch.randn(8192), torch.randn(8192, requires_grad=True)
    want = x + 1
    explanation = explain(lambda: ((x + 1) * w).sum())
    assert explanation.recomputed_bytes == x.nbytes
    {
        "operation": lambda: x.zero_(),
        "compiled": torch.compile(lambda: x.mul_(2)),
        "numpy": lambda: x.numpy().fill(0),
        "data": lambda: x.data[5:].fill_(3),
    }[how]()
    for _ in range(2):
        assert torch.equal(*torch.autograd.grad(explanation.result, w, retain_graph=True), want)


def test_memory_that_numpy_can_write_is_used_in_program_order():
    array, plain = np.ones(4, np.float32), torch.ones(4)

    def f():
        shared = torch.from_numpy(array)
        first = shared * plain.cos()
        array[:] = 5
        shared.add_(plain * 2)
        second = plain * 3
        plain.numpy()[:] = 9
        return first, array.copy(), second

    first, seen, second = torch.compile(f)()
    assert (first[0].item(), seen[0], second[0].item()) == (pytest.approx(np.cos(1)), 7, 3)


def test_an_error_is_raised_at_its_line_and_what_came_before_has_happened():
    x = torch.zeros(3)

    def f(index):
        x.add_(1)
        picked = x[index + 1]
        x.add_(100)
        return picked

    with pytest.raises(IndexError) as caught:
        torch.compile(f)(torch.tensor([2]))
    assert "picked = x[index + 1]" in str(caught.traceback[-1].statement)
    assert x.tolist() == [1, 1, 1]

    @torch.compile
    def factor(a):
        try:
            return torch.linalg.cholesky(a * 1)
        except torch.linalg.LinAlgError:
            return a * 0

    assert factor(-torch.eye(2)).abs().sum() == 0
    with pytest.raises(torch.OutOfMemoryError):
        torch.compile(lambda: torch.ones(1 << 45))()


def test_python_may_ask_for_values_unless_fullgraph():
    def f(x):
        return x + 1 if (x * 2).sum() > 0 else x - 1

    assert [torch.compile(f)(torch.tensor([v])).item() for v in (1.0, -1.0)] == [2, -2]
    line = f.__code__.co_firstlineno + 1
    assert explain(f, torch.ones(2)).forced == [f"{__file__}:{line}"]
    with pytest.raises(RuntimeError, match="fullgraph"):
        torch.compile(f, fullgraph=True)(torch.ones(2))


def test_other_threads_see_program_order():
    requests, replies, shared = queue.Queue(), queue.Queue(), torch.ones(4)

    def serve():
        while (job := requests.get()) is not None:
            replies.put(job())

    def elsewhere(job):
        requests.put(job)
        return replies.get()

    def f():
        early = shared * 2
        elsewhere(lambda: shared.fill_(7))
        late = shared + early
        return early[0].item(), elsewhere(lambda: late.sum().item())

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        assert torch.compile(f)() == (2, 36)
    finally:
        requests.put(None)
        thread.join()


def test_several_threads_share_a_compiled_model():
    model, x, results = Block(64), torch.randn(4, 32, 64), []
    fast = torch.compile(model)

    def gradient():
        return torch.autograd.grad(fast(x).square().sum(), model.qkv.weight)[0]

    def work():
        results.extend(gradient() for _ in range(10))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 40
    assert all(torch.equal(result, gradient()) for result in results[::5])


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compiler.disable])
def test_a_fork_inside_a_compiled_function(wrap):
    @wrap
    def fork(x, y):
        if (child := os.fork()) == 0:
            x.zero_()
            os._exit(int((y * 2).sum().item()))
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert torch.compile(lambda x: fork(x, x + 1))(torch.ones(3)) == 12


def test_a_very_long_function_and_its_backward():
    def f(x):
        for _ in range(20_000):
            x = x * 1.00001 + 1e-6
        return x

    x = torch.ones(3, dtype=torch.float64, requires_grad=True)
    torch.compile(f)(x).sum().backward()
    assert x.grad[0].item() == pytest.approx(1.00001**20_000)


def test_disable_and_is_compiling():
    inner = torch.compiler.disable(lambda x: (x * 2, torch.compiler.is_compiling()))
    outer = torch.compile(lambda x: (*inner(x + 1), torch.compiler.is_compiling()))
    y, inside, outside = outer(torch.ones(2))
    assert (y.tolist(), inside, outside) == ([4, 4], False, True)


def test_disable_takes_modules_and_classes():
    class Probe(nn.Linear):
        def forward(self, x):
            return torch.compiler.is_compiling()

    net = nn.Sequential(torch.compiler.disable(Probe(2, 2)))
    assert len(list(net.parameters())) == 2
    assert (torch.compile(net)(None), torch.compile(Probe(2, 2))(None)) == (False, True)
    assert torch.compiler.disable(Probe) is Probe
    assert torch.compile(Probe(2, 2))(None) is False


def test_mark_dynamic_enforces_its_bounds():
    x, fast = torch.ones(9, 2), torch.compile(lambda inputs: inputs["x"] + 1)
    torch.compiler.mark_dynamic(x, 0, min=2, max=8)
    with pytest.raises(RuntimeError, match=r"dimension 0 .*\[9, 2\].*max=8"):
        fast({"x": x})
    with pytest.raises(TypeError, match="integers"):
        torch.compiler.mark_dynamic(x, 0, min="2")
    torch.compiler.mark_static(x, 0)
    assert fast({"x": x}).shape == (9, 2)


@pytest.mark.parametrize(
    "setting", [{"mode": "fast"}, {"backend": "tvm"}, {"options": {"a": 1}}, {"memory_budget": -1}]
)
def test_bad_settings_are_refused(setting):
    with pytest.raises((RuntimeError, ValueError), match=f"compile: .*{next(iter(setting))}"):
        torch.compile(abs, **setting)


def test_an_explanation_prints_and_draws(tmp_path):
    explanation = explain(lambda x: (x.sin() * 2).cumsum(0), torch.ones(3))
    assert "%2: float32[3] = loop[sin, mul](%0)" in str(explanation)
    explanation.draw(tmp_path / "graph.dot")
    assert "n1_0 -> n1_1" in (tmp_path / "graph.dot").read_text()
    if shutil.which("dot"):
        explanation.draw(tmp_path / "graph.svg")
        assert "loop[sin, mul]" in (tmp_path / "graph.svg").read_text()
    else:
        with pytest.raises(RuntimeError, match="Graphviz"):
            explanation.draw(tmp_path / "graph.svg")


@pytest.mark.parametrize("seed", range(60))
def test_chains_of_arithmetic_keep_every_bit(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([1, 3, 40]), rng.choice([5, 64, 137, 1500])
    shapes = [(rows, columns)] * 2 + [(rows, 1), (columns,), ()]
    inputs = [torch.tensor(rng.standard_normal(shape, np.float32)) for shape in shapes]
    binary = [torch.add, torch.sub, torch.mul, torch.div, torch.Tensor.sub_]
    unary = [torch.neg, torch.relu, torch.tanh, torch.square, lambda x: 2 - x]
    steps = [(rng.integers(10), *rng.geometric(0.5, 2)) for _ in range(40)]

    def f(*values):
        values = [value.clone() for value in values][::-1]
        for choice, left, right in steps:
            a, b = values[-left % len(values)], values[-right % len(values)]
            fits = choice != 4 or a.shape == (rows, columns)
            values.append(binary[choice * fits](a, b) if choice < 5 else unary[choice - 5](a))
        return values[::7] + values[-2:]

    for got, want in zip(torch.compile(f)(*inputs), f(*inputs), strict=True):
        np.testing.assert_array_equal(got.numpy(), want.numpy())
