"""Names that libraries import as they start, but use only for features that Sampan lacks.

Each is a class that has no instances, so `isinstance` is false and a call raises.
"""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import sampan

_NAMES = {
    "torch._dynamo._trace_wrapped_higher_order_op": "TransformGetItemToIndex",
    "torch.distributed._composable.fsdp": "fully_shard",
    "torch.distributed._functional_collectives": "all_to_all_single_autograd",
    "torch.distributed.device_mesh": "DeviceMesh",
    "torch.distributed.fsdp": "CPUOffloadPolicy FSDPModule FullyShardedDataParallel "
    "MixedPrecisionPolicy",
    "torch.distributed.tensor": "DTensor Partial Replicate Shard distribute_tensor",
    "torch.distributed.tensor._utils": "compute_local_shape_and_global_offset",
    "torch.distributed.tensor.placement_types": "Shard _StridedShard",
    "torch.nn.attention.flex_attention": "BlockMask _DEFAULT_SPARSE_BLOCK_SIZE create_block_mask "
    "flex_attention",
}


def lacks(name: str) -> str:
    return f"{name} is not in Sampan {sampan.__version__}, which stands in for PyTorch here"


def has_module(alias: str) -> bool:
    """Whether placeholders lie in this module, or in one inside it."""
    return any(f"{module}.".startswith(f"{alias}.") for module in _NAMES)


@functools.cache
def find(module: str, name: str) -> type | None:
    if name not in _NAMES.get(module, "").split():
        return None

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(lacks(f"{module}.{name}"))

    return type(name, (), {"__new__": refuse, "__module__": module})
