import pytest

import sampan as torch
from harness import native, target


@pytest.fixture(autouse=True)
def _plugin_and_quiet_fallback(recwarn):
    native.load_reference_plugin()


def pytest_generate_tests(metafunc):
    """OpenCL replays graphs launch by launch, and the plug-in has graphs of its own."""
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", [target.device] if target.is_gpu() else ["opencl", "simxpu"])


@pytest.fixture
def module(device):
    found = torch.get_device_module(device)
    yield found
    found.synchronize()
