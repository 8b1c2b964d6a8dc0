"""Control over what the recorded graph keeps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan import _C
from sampan._tensor import Tensor

__all__ = ["save_on_cpu", "saved_tensors_hooks"]


class saved_tensors_hooks:
    """Within a `with` block, keep `pack_hook(tensor)` in place of each tensor saved for backward.

    `unpack_hook` turns that back into the tensor each time it is needed. Only the innermost block
    of the current thread applies.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook

    def __enter__(self) -> None:
        _C._push_saved_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        _C._pop_saved_hooks()


class save_on_cpu(saved_tensors_hooks):
    """Within a `with` block, keep what backward needs in the host's memory."""

    def __init__(self, pin_memory: bool = False) -> None:
        def pack(tensor: Tensor) -> tuple[Tensor, _C.device]:
            return tensor.cpu().pin_memory() if pin_memory else tensor.cpu(), tensor.device

        super().__init__(pack, lambda packed: packed[0].to(packed[1]))
