"""Automatic differentiation, to any order."""

from sampan.autograd import forward_ad, functional, graph, profiler
from sampan.autograd._backward import backward, grad
from sampan.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from sampan.autograd.function import Function
from sampan.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from sampan.autograd.gradcheck import GradcheckError, gradcheck, gradgradcheck
from sampan.autograd.variable import Variable

__all__ = [
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "profiler",
    "set_detect_anomaly",
    "set_grad_enabled",
]
