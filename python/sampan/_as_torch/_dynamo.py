"""`torch._dynamo`: the compiler's names, and some that only this private module has."""

from sampan import Tensor
from sampan.compiler import *  # noqa: F403
from sampan.compiler._compile import OptimizedModule as OptimizedModule


def mark_static_address(t: Tensor, guard: bool = False) -> None:
    """Compiled plans hold no addresses, so there is nothing to mark."""
