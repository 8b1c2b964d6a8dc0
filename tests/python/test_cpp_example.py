"""Builds examples/cpp as a user would, against the installed headers and CMake package."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import sampan.utils
from harness.exporting import run_session, session
from sampan.export import Dim

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.unsanitized("links programs without a sanitizer's library")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    source, folder = ROOT / "examples" / "cpp", tmp_path_factory.mktemp("examples")
    prefix = f"-DCMAKE_PREFIX_PATH={sampan.utils.cmake_prefix_path}"
    subprocess.run(["cmake", "-G", "Ninja", "-S", source, "-B", folder, prefix], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    return folder


def test_the_example_trains_and_saves_a_network(built, tmp_path):
    subprocess.run([built / "train", tmp_path / "saved"], check=True, timeout=120)
    assert "libpython" not in subprocess.check_output(["ldd", built / "train"], text=True)

    weights = safetensors.numpy.load_file(tmp_path / "saved")
    arms, radius = np.arange(300) % 3, np.linspace(0.15, 1.05, 300)
    angle = arms * 2 * np.pi / 3 + 5 * radius
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    hidden = np.maximum(points @ weights["0.weight"].T + weights["0.bias"], 0)
    scores = hidden @ weights["2.weight"].T + weights["2.bias"]
    assert np.mean(scores.argmax(axis=1) == arms) > 0.98


@pytest.mark.parametrize("name", ["decoder", "encoder", "resnet18"])
def test_exported_networks_run_from_cpp_and_in_onnx_runtime(built, tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "torch", sampan)
    monkeypatch.setitem(sys.modules, "torch.nn", sampan.nn)
    networks = runpy.run_path(ROOT / "bench" / "networks.py")
    if name == "resnet18":
        model, dims = networks["resnet18"](), [Dim("batch"), None, None, None]
        example, *others = [networks["randn"](n, 3, 64, 64) for n in (2, 1, 3)]
    else:
        model = networks["transformer"](100, 10, 64, 4, 2, causal=name == "decoder")
        dims = [Dim("batch"), Dim("length", max=128)]
        example, *others = [networks["randint"](100, *s) for s in [(2, 8), (1, 1), (3, 70)]]
    program = sampan.export.export(model.eval(), (example,), dynamic_shapes=[dims])
    sampan.export.save(program, tmp_path / "program")
    sampan.onnx.export(program, (), tmp_path / "model.onnx")
    opened = session(str(tmp_path / "model.onnx"))
    command = [built / "run", *(tmp_path / file for file in ("program", "in", "out"))]
    for x in others:
        safetensors.numpy.save_file({"input": x.numpy()}, tmp_path / "in")
        subprocess.run(command, check=True, timeout=120)
        expected = model(x).numpy(force=True)
        found = safetensors.numpy.load_file(tmp_path / "out")["output_0"], *run_session(opened, [x])
        for result in found:
            np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4, strict=True)

    safetensors.numpy.save_file({"input": example[0].numpy()}, tmp_path / "in")
    failed = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (failed.returncode, "input 'input' must have shape" in failed.stderr) == (1, True)
