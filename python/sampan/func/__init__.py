"""Transforms of whole functions. They nest in any order, and autograd can differentiate them."""

from sampan.func._derivatives import grad, grad_and_value, jvp, vjp
from sampan.func._jacobians import hessian, jacfwd, jacrev
from sampan.func._modules import functional_call, stack_module_state
from sampan.func._vmap import vmap

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]
