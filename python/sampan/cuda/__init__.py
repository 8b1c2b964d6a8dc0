"""NVIDIA's GPUs, or else AMD's and Hygon's. `sampan.get_device_module` has the same for others."""

from sampan import _types
from sampan._C import OutOfMemoryError as OutOfMemoryError
from sampan._devices.module import module_of as _module_of
from sampan._legacy import _type_of
from sampan.cuda import amp as amp

_module = _module_of("cuda")

CUDAGraph = _module.CUDAGraph
Event = _module.Event
Stream = _module.Stream
current_device = _module.current_device
current_stream = _module.current_stream
default_stream = _module.default_stream
device = _module.device
device_count = _module.device_count
empty_cache = _module.empty_cache
get_device_capability = _module.get_device_capability
get_device_name = _module.get_device_name
get_device_properties = _module.get_device_properties
get_rng_state = _module.get_rng_state
get_rng_state_all = _module.get_rng_state_all
get_stream = _module.get_stream
graph = _module.graph
graph_pool_handle = _module.graph_pool_handle
initial_seed = _module.initial_seed
is_available = _module.is_available
is_bf16_supported = _module.is_bf16_supported
is_current_stream_capturing = _module.is_current_stream_capturing
is_initialized = _module.is_initialized
manual_seed = _module.manual_seed
manual_seed_all = _module.manual_seed_all
max_memory_allocated = _module.max_memory_allocated
max_memory_reserved = _module.max_memory_reserved
mem_get_info = _module.mem_get_info
memory_allocated = _module.memory_allocated
memory_reserved = _module.memory_reserved
memory_stats = _module.memory_stats
memory_summary = _module.memory_summary
reset_peak_memory_stats = reset_max_memory_allocated = _module.reset_peak_memory_stats
seed = _module.seed
seed_all = _module.seed_all
set_device = _module.set_device
set_rng_state = _module.set_rng_state
set_rng_state_all = _module.set_rng_state_all
set_stream = _module.set_stream
stream = _module.stream
stream_count = _module.stream_count
synchronize = _module.synchronize

BoolTensor = _type_of(_types.bool, "cuda")
ByteTensor = _type_of(_types.uint8, "cuda")
DoubleTensor = _type_of(_types.float64, "cuda")
FloatTensor = _type_of(_types.float32, "cuda")
HalfTensor = _type_of(_types.float16, "cuda")
IntTensor = _type_of(_types.int32, "cuda")
LongTensor = _type_of(_types.int64, "cuda")
