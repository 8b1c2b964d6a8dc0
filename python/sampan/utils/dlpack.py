"""Exchanging tensors through DLPack."""

from sampan._interop import from_dlpack as from_dlpack
from sampan._interop import to_dlpack as to_dlpack
