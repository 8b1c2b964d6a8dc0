"""Helpers for parameters, gradients and batches of sequences."""

from sampan.nn.utils import parametrizations, parametrize, rnn
from sampan.nn.utils._hooked import (
    remove_spectral_norm,
    remove_weight_norm,
    spectral_norm,
    weight_norm,
)
from sampan.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_
from sampan.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "parametrizations",
    "parametrize",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]
