"""Weights and noise from NumPy, so that a script gives the same losses on any framework."""

import numpy as np
import torch

rng = np.random.default_rng(0)


def noise(*shape):
    return torch.from_numpy(rng.standard_normal(shape)).float()


def integers(high, *shape):
    return torch.from_numpy(rng.integers(high, size=shape))


def initialised(model):
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and "running" not in name:
            gain = tensor.dim() == 1 and name.endswith("weight")
            tensor.copy_(noise(*tensor.shape) * 0.15 + gain)
    return model


def report(loss):
    print(f"{loss.item():.7g}")
