import pytest

import sampan as torch
from harness import native


@pytest.fixture(autouse=True)
def _plugin_and_quiet_fallback(recwarn):
    native.load_reference_plugin()


@pytest.fixture(params=["opencl", "simxpu"])
def device(request):
    """OpenCL replays graphs launch by launch, and the plug-in has graphs of its own."""
    return request.param


@pytest.fixture
def module(device):
    found = torch.get_device_module(device)
    yield found
    found.synchronize()
