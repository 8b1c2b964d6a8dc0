"""`sampan.distributed.functional`, under PyTorch's names."""

from sampan.distributed.functional import all_gather as all_gather_tensor
from sampan.distributed.functional import all_reduce, wait_tensor
from sampan.distributed.functional import reduce_scatter as reduce_scatter_tensor

__all__ = ["all_gather_tensor", "all_reduce", "reduce_scatter_tensor", "wait_tensor"]
