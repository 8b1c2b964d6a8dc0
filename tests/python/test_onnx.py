"""ONNX export, checked in ONNX Runtime. test_export_table.py has the single operations."""

import numpy as np
import onnx
import pytest

import sampan as torch
from harness.exporting import run_session, session
from sampan import nn
from sampan.export import Dim
from sampan.nn import functional as F


def agree(path, model, *inputs):
    expected = model(*inputs)
    expected = expected if isinstance(expected, tuple) else (expected,)
    for got, wanted in zip(run_session(session(str(path)), inputs), expected, strict=True):
        wanted = torch.as_tensor(wanted).numpy(force=True)
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)


def ports(values):
    return {
        v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in values
    }


@pytest.mark.parametrize("opset", [14, 17, None, 23])
def test_state_becomes_initialisers_and_dims_get_names(tmp_path, opset):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.norm = nn.Linear(3, 4), nn.LayerNorm(4)

        def forward(self, x):
            y = self.norm(self.linear(x))
            y[1:] -= y.amax(0)
            return torch.cat([y, y]), y.mean(1), (3 - x.shape[0]) // 4

    model, path = Model(), tmp_path / "m.onnx"
    torch.onnx.export(
        model,
        (torch.randn(5, 3),),
        path,
        input_names=["rows"],
        output_names=["twice"],
        opset_version=opset,
        dynamic_shapes={"x": {0: 2 * Dim("n") + 1}},
    )
    written = onnx.load(path)
    assert written.opset_import[0].version == (opset or 18)
    assert {tensor.name for tensor in written.graph.initializer} == model.state_dict().keys()
    assert ports(written.graph.input) == {"rows": ["2*n + 1", 3]}
    assert ports(written.graph.output)["twice"] == ["4*n + 2", 4]
    for n in 3, 9:
        agree(path, model, torch.randn(n, 3))


def test_dynamic_axes_takes_a_batch_of_one(tmp_path):
    def model(x, y):
        return x.flatten(1) + y.sum()

    torch.onnx.export(
        model,
        (torch.ones(1, 2, 3), torch.ones(4)),
        tmp_path / "m",
        input_names=["x", "y"],
        output_names=["z"],
        dynamic_axes={"x": {0: "batch size"}, "y": [0], "z": {0: "batch size"}},
    )
    graph = onnx.load(tmp_path / "m").graph
    assert ports([*graph.input, *graph.output]) == {
        "x": ["batch size", 2, 3],
        "y": ["y_0"],
        "z": ["batch size", 6],
    }
    for n in 0, 1, 5:
        agree(tmp_path / "m", model, torch.randn(n, 2, 3), torch.randn(7))


def test_sizes_that_the_code_ruled_out_fail_in_the_runtime(tmp_path):
    def model(x):
        return x * 2 if x.shape[0] > 8 else x + 1

    torch.onnx.export(model, torch.ones(3), tmp_path / "m", dynamic_shapes=[[Dim("n", max=8)]])
    agree(tmp_path / "m", model, torch.randn(8))
    with pytest.raises(Exception, match="sizes_are_in_the_exported_ranges"):
        agree(tmp_path / "m", model, torch.randn(9))


def test_constants_without_elements(tmp_path):
    empty = torch.zeros(0, 3, dtype=torch.int32)

    def model(x):
        return (
            empty,
            torch.cat([x, empty]),
            x[:1, 0] + empty[:, 0],
            empty.reshape(3, 0),
            torch.tensor(2),
        )

    x = torch.ones(2, 3, dtype=torch.int32)
    torch.onnx.export(model, x, tmp_path / "m")
    assert [0, 3] in [tensor.dims for tensor in onnx.load(tmp_path / "m").graph.initializer]
    agree(tmp_path / "m", model, x)


def test_integers_are_exact(tmp_path):
    def reductions(x):
        return x.sum(), x[3:].prod(), x[:0].prod(), x.max(), x.argmax(), x.cumsum(0), x @ x.sign()

    def model(a, b):
        return a // b, a % b, a.fmod(b), a**3, *reductions(a[:5] * 3), a > 2.0**20, a.sum()

    a = torch.tensor([7, -7, 7, -7, 2**53 + 1, -(2**63), -(2**63), 2**20 + 1])
    b = torch.tensor([2, 2, -2, -2, 1, -1, 3, 5])
    torch.onnx.export(model, (a, b), tmp_path / "m")
    found = run_session(session(str(tmp_path / "m")), [a, b])
    assert [array.tolist() for array in found] == [tensor.tolist() for tensor in model(a, b)]


def test_ceil_mode_drops_the_window_that_starts_outside(tmp_path):
    def model(x):
        options = {"kernel_size": 2, "stride": 2, "padding": 1, "ceil_mode": True}
        overhanging = {"kernel_size": 3, "stride": 2, "ceil_mode": True}
        return tuple(
            f(x, **o) for f in (F.max_pool2d, F.avg_pool2d) for o in (options, overhanging)
        )

    torch.onnx.export(model, torch.ones(1, 2, 3, 6), tmp_path / "m")
    agree(tmp_path / "m", model, torch.randn(1, 2, 3, 6))


def test_image_sizes_can_be_dynamic(tmp_path):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3, stride=2, padding=1),
        nn.Conv2d(4, 4, 2, padding="same"),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(4, 4, 3, 2, output_padding=1),
        nn.AdaptiveAvgPool2d(3),
    )
    shapes = [{2: Dim("h", min=4), 3: Dim("w", min=4)}]
    torch.onnx.export(model, torch.randn(1, 3, 16, 16), tmp_path / "m", dynamic_shapes=shapes)
    agree(tmp_path / "m", model, torch.randn(1, 3, 21, 6))


def test_a_changed_buffer_is_an_extra_output(tmp_path):
    model, x = nn.BatchNorm1d(3), torch.randn(6, 3)
    torch.onnx.export(model, x, tmp_path / "m")
    opened = session(str(tmp_path / "m"))
    assert opened.get_outputs()[1].name == "running_mean.updated"
    np.testing.assert_allclose(run_session(opened, [x])[1], x.numpy().mean(0) / 10, atol=1e-6)


def test_random_operations_keep_their_distributions(tmp_path):
    def model(x):
        return F.dropout(x, 0.25), torch.randn_like(x), torch.randint(2, 5, x.shape)

    torch.onnx.export(model, torch.ones(20_000), tmp_path / "m")
    dropped, normal, integers = run_session(session(str(tmp_path / "m")), [torch.ones(20_000)])
    found = [(dropped == 0).mean(), dropped.mean(), normal.mean(), normal.std(), integers.mean()]
    np.testing.assert_allclose(found, [0.25, 1, 0, 1, 3], atol=0.05)
    assert set(integers) == {2, 3, 4}


def test_large_models_use_external_data(tmp_path, monkeypatch):
    model = nn.Sequential(nn.Linear(40, 50), nn.Linear(50, 30))
    torch.onnx.export(model, torch.ones(2, 40), tmp_path / "small.onnx")
    monkeypatch.setattr("sampan.onnx._model._MESSAGE_BYTES", 10_000)
    torch.onnx.export(model, torch.ones(2, 40), tmp_path / "m.onnx")
    assert {path.name for path in tmp_path.iterdir()} == {"small.onnx", "m.onnx", "m.onnx.data"}
    assert (tmp_path / "m.onnx").stat().st_size < 3000
    agree(tmp_path / "m.onnx", model, torch.randn(2, 40))


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (lambda x: x.view(torch.int32), {}, NotImplementedError, "operation view.dtype"),
        (lambda x: x * 1j, {}, NotImplementedError, "complex64"),
        (
            lambda x: x.long() & 1,
            {"opset_version": 17},
            NotImplementedError,
            "BitwiseAnd in opset 17",
        ),
        (lambda x: x.nonzero(), {}, RuntimeError, "needs a tensor's values"),
        (lambda x: x, {"opset_version": 9}, ValueError, "opset_version must be from 14"),
        (lambda x: x, {"dynamic_axes": {"y": [0]}}, ValueError, "not in input_names"),
        (lambda x: x, {"input_names": ["a", "b"]}, ValueError, "2 names"),
        (lambda x: x, {"output_names": ["x"]}, ValueError, "different names"),
    ],
)
def test_a_failure_leaves_no_file(tmp_path, model, options, error, message):
    with pytest.raises(error, match=message):
        torch.onnx.export(model, torch.ones(3), tmp_path / "m", external_data=True, **options)
    assert list(tmp_path.iterdir()) == []
