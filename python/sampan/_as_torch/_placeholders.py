"""Names that libraries import as they start, but use only for features that Sampan lacks.

Most are classes without instances, so `isinstance` is false and a call raises. The rest are dtypes
that no tensor has, and that every operation refuses.
"""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import sampan

_NAMES = {
    "torch._dynamo._trace_wrapped_higher_order_op": "",
    "torch.cuda": "StreamContext",
    "torch.distributed._composable.fsdp": "fully_shard",
    "torch.distributed._functional_collectives": "all_to_all_single_autograd",
    "torch.distributed.algorithms.join": "Join",
    "torch.distributed.device_mesh": "DeviceMesh",
    "torch.distributed.fsdp": "CPUOffloadPolicy FSDPModule FullyShardedDataParallel "
    "MixedPrecisionPolicy",
    "torch.distributed.fsdp.fully_sharded_data_parallel": "FullyShardedDataParallel",
    "torch.distributed.tensor": "DTensor Partial Placement Replicate Shard distribute_tensor",
    "torch.distributed.tensor._utils": "compute_local_shape_and_global_offset",
    "torch.distributed.tensor.placement_types": "Partial Placement Replicate Shard _StridedShard",
    "torch.fx": "GraphModule Proxy",
    "torch.nn.attention.flex_attention": "BlockMask _DEFAULT_SPARSE_BLOCK_SIZE create_block_mask "
    "flex_attention",
}

# These only describe a DTensor's layout, and libraries keep tables of them.
_DESCRIPTIONS = ("Partial", "Replicate", "Shard")


class UnsupportedDtype(sampan.dtype):
    """Has only its limits, for `finfo`."""

    def __init__(self, name: str, fraction_bits: int, largest: float) -> None:
        super().__init__(name, 1, fraction_bits)
        self._largest = largest


_DTYPES = {
    "float8_e4m3fn": UnsupportedDtype("float8_e4m3fn", 3, 448.0),
    "float8_e5m2": UnsupportedDtype("float8_e5m2", 2, 57344.0),
}


def lacks(name: str) -> str:
    return f"{name} is not in Sampan {sampan.__version__}, which stands in for PyTorch here"


def has_module(alias: str) -> bool:
    """Whether placeholders lie in this module, or in one inside it."""
    return any(f"{module}.".startswith(f"{alias}.") for module in _NAMES)


@functools.cache
def find(module: str, name: str) -> object:
    if module == "torch" and name in _DTYPES:
        return _DTYPES[name]
    if name not in _NAMES.get(module, "").split():
        return None

    if name in _DESCRIPTIONS:
        return type(name, (), {"__init__": lambda *args, **kwargs: None, "__module__": module})

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(lacks(f"{module}.{name}"))

    return type(name, (), {"__new__": refuse, "__module__": module})
