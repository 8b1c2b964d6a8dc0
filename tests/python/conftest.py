import os
from pathlib import Path

# Before NumPy loads: the references are small, and its spinning threads only slow them down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

import sampan
from harness import native, target


@pytest.fixture(autouse=True, scope="session")
def _children_import_this_sampan():
    """Also from another working directory."""
    folders = [str(Path(sampan.__file__).resolve().parents[1]), os.environ.get("PYTHONPATH")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(filter(None, folders)))
        yield


def pytest_addoption(parser):
    parser.addoption("--primitives-only", action="store_true", help="use no fused kernel")
    parser.addoption("--device", default="cpu", help="where the operation table runs")
    parser.addoption("--sample", action="store_true", help="try only float32, int64 and bool")
    parser.addoption("--all", action="store_true", help="also run the slow checks and downloads")


def pytest_configure(config):
    target.device = config.getoption("--device")
    if target.device == "simxpu":
        native.load_reference_plugin()
    if target.is_gpu():
        sampan.backends.cudnn.allow_tf32 = False
    if config.getoption("--sample"):
        target.dtypes = (sampan.float32, sampan.int64, sampan.bool)


@pytest.fixture(autouse=True, scope="session")
def _chosen_kernels(request):
    with sampan.backends.primitives_only(request.config.getoption("--primitives-only")):
        yield


@pytest.fixture
def everything(request):
    """Whether the slow checks are wanted too."""
    return request.config.getoption("--all")
