"""Where the operation table runs: `pytest --device NAME`, and `--sample` for a quick part of it."""

import sampan as torch

device = "cpu"
# The only dtypes to try, or None for all.
dtypes = None


def is_accelerator():
    return device != "cpu"


def is_gpu():
    return torch.device(device).type in ("cuda", "opencl")


def tensor(array):
    return torch.from_numpy(array).to(device)


def wait():
    """A device reports a bad value only once the host has waited for it."""
    if is_accelerator():
        torch.get_device_module(device).synchronize(device)
