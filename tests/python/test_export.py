"""Exporting: signatures, mutation, constraints and refusals."""

import collections
import copy
import random
import subprocess
import sys

import numpy as np
import pytest

import sampan as torch
from harness.exporting import seeded
from sampan import nn
from sampan.export import Dim, InputKind, OutputKind, export
from sampan.nn import functional as F


def same(a, b):
    assert a.dtype == b.dtype
    np.testing.assert_allclose(
        a.numpy(force=True), b.numpy(force=True), rtol=1e-4, atol=1e-5, strict=True
    )


def batched(function, x, **bounds):
    return export(function, (x,), dynamic_shapes=[{0: Dim("n", **bounds)}])


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(3, 3), nn.BatchNorm1d(3)
        self.tied = self.linear
        self.register_buffer("total", torch.zeros(3))
        self.register_buffer("scale", torch.full((3,), 2.0), persistent=False)
        self.shift = torch.arange(3.0)

    def forward(self, x):
        before = self.total
        self.total = self.total + x.sum(0)
        x[:, 0] += 1
        return self.norm(self.tied(x)) * self.scale + self.shift, before


def test_importing_sampan_leaves_export_out():
    code = "import sampan, sys; assert not [m for m in sys.modules if 'export' in m or 'onnx' in m]"
    subprocess.run(
        [sys.executable, "-c", code + "; sampan.export.Dim, sampan.onnx.export"], check=True
    )


def test_the_signature_names_everything():
    program = batched(Stateful(), torch.randn(4, 3), max=16)
    inputs, outputs = program.graph_signature
    assert [(spec.kind.name, spec.target) for spec in inputs] == [
        *[("PARAMETER", f"{m}.{p}") for m in ("linear", "norm") for p in ("weight", "bias")],
        ("BUFFER", "total"),
        ("BUFFER", "scale"),
        *[("BUFFER", f"norm.{b}") for b in ("running_mean", "running_var", "num_batches_tracked")],
        ("CONSTANT_TENSOR", "shift"),
        ("USER_INPUT", "x"),
    ]
    assert [spec.target for spec in outputs if spec.kind == OutputKind.BUFFER_MUTATION] == [
        "total",
        "norm.running_mean",
        "norm.running_var",
        "norm.num_batches_tracked",
    ]
    assert [spec.kind.name for spec in outputs[4:]] == ["USER_INPUT_MUTATION", *["USER_OUTPUT"] * 2]
    assert program.state_dict.keys() == Stateful().state_dict().keys()
    assert program.constants.keys() == {"scale", "shift"}
    assert program.range_constraints == {"n": (0, 16)}
    assert program.call_spec == ({"x": "x"}, ("output_0", "output_1"))
    assert inputs[-1].kind == InputKind.USER_INPUT
    assert str(list(program.graph.outputs[-2].shape)) == "[n, 3]"
    assert not [node.op for node in program.graph.nodes if node.op in ("_write", "view")]
    assert "float32[n, 3] = _matmul(" in str(program)


def test_state_changes_in_a_run_and_not_in_the_export(tmp_path):
    model = Stateful()
    model.linear.weight.grad = grad = torch.ones(3, 3)
    twin, example = copy.deepcopy(model), torch.randn(4, 3)
    kept = example.clone()
    torch.export.save(batched(model, example), tmp_path / "p")
    assert torch.equal(example, kept)
    assert model.linear.weight.grad is grad
    for name, tensor in model.state_dict().items():
        assert torch.equal(tensor, twin.state_dict()[name])

    loaded = torch.export.load(tmp_path / "p").module()
    assert loaded.tied.weight is loaded.linear.weight
    for n in 5, 2:
        x = torch.randn(n, 3)
        y = x.clone()
        for got, wanted in zip((*loaded(x), x), (*twin(y), y), strict=True):
            same(got, wanted)
    for name, tensor in loaded.state_dict().items():
        same(tensor, twin.state_dict()[name])


VIEWS = [
    lambda x: x[1:],
    lambda x: x[:, ::2],
    lambda x: x.transpose(1, 2),
    lambda x: x.permute(2, 0, 1).permute(1, 2, 0),
    lambda x: x[..., :1],
    lambda x: x.detach(),
    lambda x: x.data,
    lambda x: x.unsqueeze(1).squeeze(1),
    lambda x: x.diagonal(0, 1, 2).unsqueeze(1),
    lambda x: x.chunk(2, 2)[-1],
]


def mutating_program(seed):
    def program(x):
        pick = random.Random(seed)
        tensors = [x, x * 2, x.transpose(1, 2).sin()]
        for _ in range(12):
            tensor = pick.choice(tensors)
            action = pick.randrange(7)
            if action < 3:
                tensors.append(pick.choice(VIEWS)(tensor))
            elif action == 3:
                tensor.mul_(0.5).add_(pick.choice(tensors).sum() / 50)
            elif action == 4:
                tensor.copy_(tensor.flip(0).double() + 1)
            elif action == 5:
                tensor[:, 0] = pick.random()
            else:
                tensors.append(tensor.cos())
        return tensors

    return program


@pytest.mark.parametrize("seed", range(60))
def test_writes_through_views_match_eager(seed):
    program = mutating_program(seed)
    module = batched(program, torch.randn(16, 4, 4), min=14).module()
    x = torch.randn(4, 20, 4).transpose(0, 1)[3:]
    y = x.clone()
    for got, wanted in zip([*module(x), x], [*program(y), y], strict=True):
        same(got, wanted)


def test_other_aliases():
    def program(x, z):
        x = x.clone()
        window = x.detach()[1].as_strided((2, 2), (3, 1), 1)
        x.add_(1)
        window.mul_(2)
        z = z.clone()
        z.conj().imag.add_(x[0])
        local = torch.tensor([1.0, 2.0, 3.0])
        local[1:] += x[0, 1:]
        return x, window, z, local, torch.tensor([4.0])

    inputs = torch.randn(3, 3), torch.randn(3, dtype=torch.complex64)
    module = export(program, inputs).module()
    for _ in range(2):
        results = module(*inputs)
        for got, wanted in zip(results, program(*inputs), strict=True):
            same(got, wanted)
        results[-1].zero_()


def test_nested_arguments_and_results(tmp_path):
    Pair = collections.namedtuple("Pair", "low high")

    def program(pair, *rest, options, power=2):
        total = pair.low + pair.high * options["gain"] + rest[0]
        return {"pair": Pair(total**power, None), 3: [total.shape, "text"]}

    n = Dim("n")
    exported = export(
        program,
        (Pair(torch.ones(2), torch.ones(2)), torch.ones(2)),
        {"options": {"gain": torch.ones(()), "name": "a"}, "power": 3},
        dynamic_shapes={"pair": ({0: n}, [n]), "rest": [{-1: n}]},
    )
    torch.export.save(exported, tmp_path / "p")
    module, x = torch.export.load(tmp_path / "p").module(), torch.ones(5)
    options = {"name": "a", "gain": torch.tensor(2.0)}
    result = module((x, x), x, power=3, options=options)
    assert result["pair"].low.tolist() == [64.0] * 5
    assert (result["pair"].high, result[3]) == (None, [torch.Size([5]), "text"])
    with pytest.raises(RuntimeError, match="'power' was exported as the constant 3, but it is 2"):
        module((x, x), x, power=2, options=options)
    with pytest.raises(TypeError, match="'options' must be a dict with the keys"):
        module((x, x), x, power=3, options={})
    with pytest.raises(TypeError, match="takes the arguments"):
        module((x, x), x)


def test_inputs_are_checked_first():
    n = Dim("n", min=2, max=8)
    shapes = {"x": {0: 2 * n + 1}, "y": {0: n}, "z": {0: n // 2}}
    examples = torch.ones(9, 3), torch.ones(4), torch.ones(2)
    module = export(
        lambda x, y, z: x.add_(y.sum() + z.sum()), examples, dynamic_shapes=shapes
    ).module()
    assert module(torch.ones(15, 3), torch.ones(7), torch.ones(3))[0, 0] == 11
    for sizes, message in [
        ([(19, 3), 9, 4], "dimension 0 of input 'x' is 19, but n must be at most 8"),
        ([(3, 3), 1, 0], "dimension 0 of input 'x' is 3, but n must be at least 2"),
        ([(8, 3), 3, 1], r"dimension 0 of input 'x' is 8, but it must be 2\*n \+ 1"),
        ([(9, 3), 5, 2], "dimension 0 of input 'y' is 5, but it must be n, which is 4"),
        ([(9, 3), 4, 3], "dimension 0 of input 'z' is 3, but it must be n//2, which is 2"),
        ([(9, 4), 4, 2], "dimension 1 of input 'x' is 4, but it must be 3"),
        ([9, 4, 2], "input 'x' must have shape"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            module(*map(torch.ones, sizes))
    x = torch.ones(9, 3)
    with pytest.raises(RuntimeError, match="'y' must be float32 on cpu, but it is float64"):
        module(x, torch.ones(4).double(), torch.ones(2))
    with pytest.raises(
        RuntimeError, match="overwrites input 'x', which shares memory with input 'y'"
    ):
        module(x, x[:4, 0], torch.ones(2))
    assert x.eq(1).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.shape[0] == 1 else x,
        lambda x: x.squeeze(),
        lambda x: (x.T.contiguous().add_(1), x)[1],
    ],
)
def test_code_that_treats_one_specially_raises_for_it(function):
    module = batched(function, torch.ones(4, 3)).module()
    same(module(torch.ones(2, 3)), function(torch.ones(2, 3)))
    with pytest.raises(RuntimeError, match="exported for n != 1, but the inputs have n=1"):
        module(torch.ones(1, 3))


def test_a_branch_that_follows_from_the_range_is_taken():
    module = batched(
        lambda x: x + len(range(3)) if x.shape[0] > 4 else x, torch.ones(6), min=5
    ).module()
    assert module(torch.ones(5)).tolist() == [4] * 5


OUTSIDE = torch.zeros(3)


def swallowing(x):
    try:
        return x * x.sum().item()
    except RuntimeError:
        return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, r"needs a tensor's values.*where\(\)"),
        (lambda x: x.numpy(), "needs a tensor's values"),
        (lambda x: x.tolist(), "needs a tensor's values"),
        (lambda x: x[x > 0], "needs a tensor's values"),
        (swallowing, "needs a tensor's values"),
        (lambda x: x * int(x.shape[0]), "assumes n == 6.*pins 'n' to the constant 6"),
        (lambda x: x * len(x), "pins 'n'"),
        (lambda x: x * x.shape[0] ** -0.5, "pins 'n'"),
        (lambda x: x.T @ torch.ones(6), "pins 'n'"),
        (lambda x: F.avg_pool1d(x.T, x.shape[0]), "pins 'n'"),
        (lambda x: x if x.shape[0] < 10 else -x, r"assumes n < 10.*Dim\('n', max=9\)"),
        (lambda x: x[4], r"Dim\('n', min=5\)"),
        (lambda x: x.view(2, -1, 3), r"2 \* Dim\('n'\)"),
        (lambda x: OUTSIDE.add_(x[0]), "outlives the call.*register_buffer"),
        (lambda x: x + torch.rand(3, generator=torch.Generator()), "generator"),
    ],
)
def test_refusals_give_the_line_and_a_way_out(function, message):
    with pytest.raises(RuntimeError, match=message) as caught:
        batched(function, torch.ones(6, 3))
    line = function.__code__.co_firstlineno + (2 if function is swallowing else 0)
    assert f'File "{__file__}", line {line}' in str(caught.value)
    assert OUTSIDE.tolist() == [0, 0, 0]


def test_state_is_not_frozen_and_outlives_a_failure():
    class Model(nn.Linear):
        def forward(self, x):
            self.kept = leaked["tensor"] = x * 2
            return x * self.bias[0].item()

    model, leaked = Model(3, 3), {}
    with pytest.raises(RuntimeError, match="needs a tensor's values"):
        batched(model, torch.ones(4, 3))
    assert not hasattr(model, "kept")
    assert model.bias.requires_grad
    assert np.isfinite(model.bias.tolist()).all()
    with pytest.raises(RuntimeError, match="made during export"):
        leaked["tensor"] + 1


def test_bad_declarations():
    x, n = torch.ones(4, 1), Dim("n", max=5)
    for shapes, message in [
        ({"z": {0: n}}, "keys out of"),
        ({"x": {2: n}}, "no dimension 2"),
        ({"x": {1: n}}, "at least 2"),
        ({"y": {0: n}}, "out of its range"),
        ({"x": {0: n}, "y": {0: n}}, "'y' is 6, but is declared as n, which is 4"),
        ({"x": {0: n // 2}}, "no input shows what Dim 'n' is"),
        ({"x": {0: "n"}}, "must be a Dim"),
    ]:
        with pytest.raises(ValueError, match=message):
            export(lambda x, y: x, (x, torch.ones(6)), dynamic_shapes=shapes)
    with pytest.raises(RuntimeError, match="Use one Dim"):
        export(torch.add, (x, x), dynamic_shapes=[{0: n}, {0: Dim("m")}])


def test_parameters_cannot_change():
    model = nn.Embedding(5, 3, max_norm=0.1)
    with pytest.raises(RuntimeError, match="changes the parameter 'weight'"):
        export(model, (torch.tensor([1, 2]),))


def test_a_loaded_program_trains(tmp_path):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv1d(2, 4, 3), nn.LayerNorm(4)

        def forward(self, x, mask):
            y = self.norm(F.max_pool1d(self.conv(x).relu_(), 2).mT)
            with torch.no_grad():
                scale = y.abs().mean()
            y = F.scaled_dot_product_attention(y, y, y.data, mask)
            y[:, 0] *= F.max_pool1d(x, 2)[:, 0, :4]
            return F.dropout(y / scale + y.detach() * y, 0.2)

    model = Model()
    torch.export.save(export(model, (torch.randn(3, 2, 9), torch.randn(3, 3))), tmp_path / "p")
    loaded = torch.export.load(tmp_path / "p").module()
    inputs = [torch.randn(3, 2, 9, requires_grad=True), torch.randn(3, 3, requires_grad=True)]
    found = [
        torch.autograd.grad(seeded(m, *inputs).sin().sum(), [*inputs, *m.parameters()])
        for m in (loaded, model)
    ]
    for got, wanted in zip(*found, strict=True):
        same(got, wanted)
    with pytest.raises(NotImplementedError, match="before exporting"):
        loaded.eval()


def test_a_custom_derivative_is_not_dropped_silently():
    class Reverse(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, grad: -grad)

    x = torch.ones(3, requires_grad=True)
    result = export(lambda x: Reverse.apply(x) + x, (x,)).module()(x)
    assert result.tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        result.sum().backward()


def test_derivatives_transforms_autocast_and_programs_inside_a_model():
    net = nn.Sequential(nn.Linear(3, 8), nn.LayerNorm(8), nn.SiLU(), nn.Linear(8, 1))
    inner = batched(net, torch.ones(2, 3)).module()

    def program(x):
        leaf = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(net(leaf).sum(), leaf)
        with torch.autocast("cpu", torch.bfloat16):
            low = F.linear(x, x)
        rows = torch.vmap(torch.func.grad(lambda row: row.sin().sum()))(x)
        return slope, low.float(), rows, inner(torch.cat([x, x])), x / torch.tensor(x.shape[0])

    module, x = batched(program, torch.randn(4, 3)).module(), torch.randn(7, 3)
    for got, wanted in zip(module(x), program(x), strict=True):
        same(got, wanted)


def test_compiled_and_disabled_parts_export():
    net, x = nn.Sequential(nn.Linear(3, 3), torch.compiler.disable(nn.Tanh())), torch.randn(4, 3)
    net[0].compile(fullgraph=True)
    program = export(torch.compile(net), (x,), dynamic_shapes={"input": {0: Dim("n")}})
    same(program.module()(x[:3]), net(x[:3]))


def test_a_copy_of_a_program_has_its_own_state():
    model, x = Stateful(), torch.randn(4, 3)
    module = export(model, (x,)).module()
    twin = copy.deepcopy(module)
    twin.linear.weight.data.zero_()
    twin.total = torch.ones(3)
    same(twin(x.clone())[1], torch.ones(3))
    for got, want in zip(module(x.clone()), model(x.clone()), strict=True):
        same(got, want)
    assert model.linear.weight.any()


def test_padding_to_a_multiple():
    def windows(x):
        return F.pad(x, (0, 0, 0, -x.shape[0] % 4), value=7).view(-1, 4, 3).sum(1)

    program = batched(windows, torch.randn(6, 3)).module()
    for x in map(torch.randn, [(n, 3) for n in range(2, 14)]):
        same(program(x), windows(x))


def test_image_sizes_can_be_dynamic():
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3, stride=2, padding=1),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(4, 4, 2, 2),
        nn.GroupNorm(2, 4),
        nn.AdaptiveAvgPool2d(3),
    ).to(memory_format=torch.channels_last)
    shapes = [{0: Dim("n"), 2: Dim("h", min=4), 3: Dim("w", min=4)}]
    module = export(model, (torch.randn(2, 3, 16, 16),), dynamic_shapes=shapes).module()
    for shape in (1, 3, 4, 9), (3, 3, 21, 12):
        x = torch.randn(shape)
        same(module(x), model(x))
