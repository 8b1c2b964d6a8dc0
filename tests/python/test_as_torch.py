"""Programs written for PyTorch. Each runs in a process of its own, where `torch` is Sampan."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"
# What each script printed under PyTorch 2.14.
LOSSES = json.loads((SCRIPTS / "losses.json").read_text())


def python(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run(folder, source, *command):
    (folder / "program.py").write_text(textwrap.dedent(source))
    return python(folder, *command or ("-m", "sampan", "run", "program.py"))


@pytest.mark.parametrize("name", LOSSES)
def test_scripts_give_pytorchs_losses(name, tmp_path):
    printed = python(tmp_path, "-m", "sampan", "run", SCRIPTS / f"{name}.py")
    assert [float(line) for line in printed.split()] == pytest.approx(LOSSES[name], rel=1e-4)


def test_names_versions_and_errors(tmp_path):
    source = """
        import importlib.metadata, importlib.util, sys
        import pytest

        assert importlib.util.find_spec("torch") and not importlib.util.find_spec("torch.absent")
        import sampan, torch, torch.autograd.gradcheck, torch.nn.functional as F, torchvision
        from torch.distributions.normal import Normal
        from torch.utils.data.dataloader import DataLoader
        from torchvision.transforms.functional import to_tensor

        assert torch.Tensor is sampan.Tensor and F is sampan.nn.functional
        assert Normal is sampan.distributions.Normal and callable(torch.autograd.gradcheck)
        assert to_tensor is sampan.vision.transforms.functional.to_tensor
        assert sampan.nn.__spec__.name == "sampan.nn"
        for package in torch, torchvision:
            assert importlib.metadata.version(package.__name__) == package.__version__
        assert (2, 0) < torch.__version__ < "2.10" and sampan.__version__ != torch.__version__
        assert torch.version.cuda is None and torch._dynamo.disable is sampan.compiler.disable
        for statement in "torch.absent", "torch.nn.Absent", "import torch.absent", "torchvision.x":
            with pytest.raises((AttributeError, ImportError), match="is not in Sampan"):
                exec(statement)
        print(__name__, sys.argv[1:])
    """
    printed = run(tmp_path, source, "-m", "sampan", "run", "-m", "program", "--steps", "3")
    assert printed == "__main__ ['--steps', '3']\n"


def test_install_reaches_child_processes(tmp_path):
    source = """
        import subprocess, sys, types
        import pytest, sampan

        sys.modules["torch"] = types.ModuleType("torch")
        with pytest.raises(RuntimeError, match="imported already"):
            sampan.install_as_torch()
        del sys.modules["torch"]
        sampan.install_as_torch()
        sampan.install_as_torch()
        subprocess.run([sys.executable, "-c", "import torch; print(torch.nn.__name__)"], check=True)
    """
    assert run(tmp_path, source, "program.py") == "sampan.nn\n"


def test_another_sitecustomize_still_runs(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customised = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert run(tmp_path, "import sys, torch; print(sys.customised)") == "True\n"


def test_safetensors(tmp_path):
    source = """
        import safetensors.torch, torch
        from safetensors import safe_open

        def tied():
            model = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.Linear(2, 3))
            model[1].weight = model[0].weight
            return model

        saved, loaded = tied(), tied()
        safetensors.torch.save_model(saved, "model.safetensors", {"step": "1"})
        assert safetensors.torch.load_model(loaded, "model.safetensors") == ([], [])
        assert loaded[1].weight.equal(saved[0].weight)
        np = safe_open("model.safetensors", "np")
        with safe_open("model.safetensors", "pt") as ours:
            assert ours.keys() == np.keys() == ["0.weight", "1.bias"]
            assert ours.metadata() == np.metadata()
            assert ours.get_tensor("1.bias").tolist() == np.get_tensor("1.bias").tolist()
            part, expected = ours.get_slice("0.weight"), np.get_slice("0.weight")
            assert (part.get_dtype(), part[1:].tolist()) == ("F32", expected[1:].tolist())
        assert safetensors.torch.load(safetensors.torch.save({"a": torch.eye(2)}))["a"].sum() == 2
    """
    run(tmp_path, source)


def test_what_libraries_import_but_sampan_lacks_refuses_to_be_used(tmp_path):
    source = """
        import pytest, torch
        from torch.distributed.tensor import DTensor, Shard
        from torch.nn.attention.flex_attention import flex_attention
        from torchvision.transforms.v2 import functional

        assert not isinstance(torch.ones(1), DTensor | torch.fx.Proxy) and Shard(0)
        assert not torch.xpu.is_available() and torch.finfo(torch.float8_e4m3fn).max == 448
        for use in flex_attention, DTensor, lambda: functional.absent, lambda: torch.cuda.absent:
            with pytest.raises((AttributeError, NotImplementedError), match="is not in Sampan"):
                use()
        with pytest.raises(TypeError, match="UnsupportedDtype"):
            torch.ones(1).to(torch.float8_e5m2)
        torch._check(True)
        with pytest.raises(ValueError, match="negative"):
            torch._check_tensor_all_with(ValueError, torch.arange(2) > 0, lambda: "negative")
    """
    run(tmp_path, source)


def test_a_librarys_container_passes_through_transforms(tmp_path):
    source = """
        import types, torch

        class Box(types.SimpleNamespace): ...

        torch.utils._pytree.register_pytree_node(
            Box, lambda box: ([box.x], box.tag), lambda parts, tag: Box(x=parts[0], tag=tag)
        )
        box = torch.vmap(lambda box: Box(x=box.x.sum(), tag=box.tag))(Box(x=torch.eye(2), tag="a"))
        assert (box.x.tolist(), box.tag) == ([1, 1], "a")
    """
    run(tmp_path, source)


def test_any_object_is_saved_but_only_a_trusted_one_is_loaded(tmp_path):
    source = """
        import argparse, pickle, pytest, torch

        model, settings = torch.nn.Linear(2, 2), argparse.Namespace(lr=0.1)
        with pytest.warns(UserWarning, match="Linear, Namespace"):
            torch.save([model, settings], "run.pt")
        with pytest.raises(pickle.UnpicklingError, match="add_safe_globals"):
            torch.load("run.pt")
        assert torch.load("run.pt", weights_only=False)[1] == settings
        with torch.serialization.safe_globals([torch.nn.Linear, argparse.Namespace]):
            loaded = torch.load("run.pt")
        assert loaded[0].weight.equal(model.weight) and loaded[1] == settings
    """
    run(tmp_path, source)
    elsewhere = """
        import pickle, pytest, torch

        with pytest.raises(pickle.UnpicklingError, match="add_safe_globals"):
            torch.load("run.pt", weights_only=False)
    """
    run(tmp_path, elsewhere)


def test_types_print_under_the_name_that_was_imported(tmp_path):
    source = """
        import torch

        x = torch.ones(1, dtype=torch.int32)
        print(x, x.shape, x.type(), x.layout, repr(x.max(0)).split("(")[0])
    """
    assert run(tmp_path, source) == (
        "tensor([1], dtype=torch.int32) torch.Size([1]) torch.IntTensor torch.strided "
        "torch.return_types.max\n"
    )


def test_names_that_programs_take_from_pytorchs_insides(tmp_path):
    source = """
        from torch.cuda.amp.grad_scaler import GradScaler
        from torch.utils.data._utils.collate import default_collate
        import pytest, torch, torch._inductor.config as config, torch.nn.parallel.distributed
        from torch.distributions.utils import _standard_normal
        from torch.functional import F, einsum
        from torch.nn.init import _calculate_correct_fan
        from torch.nn.modules.loss import TripletMarginLoss
        from torch.nn.modules.module import _addindent
        from torch.nn.modules.utils import _ntuple
        from torch.nn.utils.weight_norm import weight_norm
        from torchvision.datasets.mnist import MNIST
        from torchvision.transforms import transforms

        config.triton.cudagraphs = torch._dynamo.config.suppress_errors = True
        assert torch.nn.utils.weight_norm is weight_norm and callable(weight_norm)
        assert torch.utils.data._utils.collate.default_collate is default_collate
        assert F is torch.nn.functional and transforms.ToTensor
        assert _standard_normal((2,), torch.float64, "cpu").dtype == torch.float64
        assert _calculate_correct_fan(torch.ones(2, 3, 5), "fan_out") == 10
        assert (_ntuple(3)(1), _addindent("a\\nb", 2)) == ((1, 1, 1), "a\\n  b")
        with pytest.raises(AssertionError, match="why"):
            torch._assert(False, "why")

        xs = [torch.tensor([3.0, 4.0]), torch.tensor([1.0])]
        assert [float(norm) for norm in torch._foreach_norm(xs)] == [5, 1]
        torch._foreach_mul_(xs, [1, 2])
        torch._foreach_addcmul_(xs, xs, xs, -1)
        assert [x.tolist() for x in xs] == [[-6, -12], [-2]]
    """
    run(tmp_path, source)
