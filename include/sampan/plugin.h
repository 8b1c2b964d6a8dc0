/* The C interface between Sampan and a plug-in for a type of device. A plug-in is a shared library
 * that needs this header alone, and exports sampan_plugin_entry.
 *
 * Threads. Any function may be called from any thread, and at the same time as any other, except
 * that `initialize` comes first, `finalize` last, and a device's kernels are called one at a time.
 * Each call is for the device that `set_device` last named on the calling thread.
 *
 * Ownership. The table's strings and kernels are the plug-in's, and last until the process ends.
 * Whatever Sampan passes is valid only during the call, except for memory that is being copied,
 * which stays until the stream has passed the copy. Sampan caches device memory, does arithmetic
 * on its addresses, and never follows them.
 *
 * Versions. A minor version only appends to structs and enumerations. */
#ifndef SAMPAN_PLUGIN_H
#define SAMPAN_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SAMPAN_ABI_MAJOR 1
#define SAMPAN_ABI_MINOR 0

typedef int32_t SampanStatus;
enum {
  SAMPAN_OK,
  /* From the two queries only. */
  SAMPAN_NOT_READY,
  SAMPAN_OUT_OF_MEMORY,
  SAMPAN_BAD_ARGUMENT,
  SAMPAN_UNSUPPORTED,
  SAMPAN_INTERNAL
};

typedef int32_t SampanDType;
enum {
  SAMPAN_BOOL,
  SAMPAN_UINT8,
  SAMPAN_INT8,
  SAMPAN_INT16,
  SAMPAN_INT32,
  SAMPAN_INT64,
  SAMPAN_FLOAT16,
  SAMPAN_BFLOAT16,
  SAMPAN_FLOAT32,
  SAMPAN_FLOAT64,
  SAMPAN_COMPLEX64,
  SAMPAN_COMPLEX128
  /* The five bits dtypes follow. */
};

typedef int32_t SampanTier;
enum { SAMPAN_GLOBAL_TIER, SAMPAN_FAST_TIER };

typedef int32_t SampanDirection;
enum { SAMPAN_TO_DEVICE, SAMPAN_TO_HOST, SAMPAN_WITHIN_DEVICE };

typedef struct SampanStreamImpl* SampanStream;
typedef struct SampanEventImpl* SampanEvent;
typedef struct SampanGraphImpl* SampanGraph;
typedef struct SampanCommunicatorImpl* SampanCommunicator;

typedef struct SampanProperties {
  /* Set by Sampan: how much of the struct there is room for. The rest starts as zero. */
  size_t struct_size;
  char name[128];
  char driver_version[64];
  uint64_t total_memory;
  uint64_t free_memory;
  /* The bytes of the small, fast tier (L3); 0 without one. */
  uint64_t fast_memory;
  /* Of every allocation: at least 64. */
  uint64_t alignment;
  /* Bit i is set if tensors of SampanDType i can live on the device. */
  uint64_t dtypes;
  int32_t lanes;
  int32_t stream_limit;
  /* The most kernels and copies in one graph; 0 for no limit. */
  int32_t graph_limit;
} SampanProperties;

enum {
  /* An optional argument or output that is not there. Only `flags` means anything. */
  SAMPAN_ABSENT = 1,
  /* One value in host memory, to be read during the call. */
  SAMPAN_ON_HOST = 2
};

typedef struct SampanTensor {
  /* The first element. */
  void* data;
  SampanDType dtype;
  int32_t rank;
  const int64_t* sizes;
  /* In elements. */
  const int64_t* strides;
  uint32_t flags;
} SampanTensor;

enum {
  /* None, and devices and generators. */
  SAMPAN_NO_VALUE,
  /* Bools, dtypes and memory formats too. */
  SAMPAN_INTEGER,
  SAMPAN_REAL,
  SAMPAN_COMPLEX,
  SAMPAN_INTEGERS,
  SAMPAN_STRING
};

typedef struct SampanAttribute {
  int32_t kind;
  int64_t integer;
  /* Set for an integer too. */
  double real;
  double imaginary;
  const int64_t* integers;
  const char* string;
  /* Of the integers or the string. */
  size_t length;
} SampanAttribute;

/* One use of an operation. The tensors and the other arguments are each in the order of the schema
 * (ops/ in Sampan's source), and have been checked. Inputs may have any strides, and an output of
 * a pointwise operation may be one of its inputs. */
typedef struct SampanCall {
  size_t struct_size;
  const SampanTensor* inputs;
  size_t input_count;
  const SampanAttribute* attributes;
  size_t attribute_count;
  const SampanTensor* outputs;
  size_t output_count;
  SampanStream stream;
  /* Device memory on a 64-byte boundary, for the work that this call queues. It is in the fast tier
   * if there is room. */
  SampanStatus (*scratch)(void* context, size_t bytes, void** data);
  void* scratch_context;
} SampanCall;

typedef struct SampanKernel {
  /* The name in the schema of a primitive or a fused operation. */
  const char* operation;
  /* That of its first tensor, or with none its `dtype` argument, or else int64. */
  SampanDType dtype;
  /* Queues the work on the call's stream. When a graph is replayed it may be called again. */
  SampanStatus (*run)(const SampanCall* call);
  /* Optional: SAMPAN_OK or SAMPAN_UNSUPPORTED, for a call without outputs, stream or addresses.
   * Without a kernel a fused operation runs as its composite, and a primitive on the CPU. */
  SampanStatus (*accepts)(const SampanCall* call);
} SampanKernel;

typedef int32_t SampanReduction;
enum { SAMPAN_SUM, SAMPAN_AVERAGE, SAMPAN_MINIMUM, SAMPAN_MAXIMUM, SAMPAN_PRODUCT };

/* All or none. Each queues its work on the stream, and every rank calls the same ones in the same
 * order. Tensors are contiguous vectors: of int32, int64, float32 or float64 to be reduced, and
 * otherwise of bytes. `from` may be `to`, or in all_gather the rank's own part of it. A send may
 * hold up its stream until the peer receives. */
typedef struct SampanCollectives {
  size_t struct_size;
  /* One rank makes the identity, and every rank is given a copy. */
  SampanStatus (*make_identity)(uint8_t identity[128]);
  SampanStatus (*create)(const uint8_t identity[128], int32_t rank, int32_t ranks,
                         SampanCommunicator* communicator);
  SampanStatus (*destroy)(SampanCommunicator communicator);
  SampanStatus (*all_reduce)(SampanCommunicator communicator, SampanStream stream,
                             const SampanTensor* to, const SampanTensor* from, SampanReduction how);
  SampanStatus (*broadcast)(SampanCommunicator communicator, SampanStream stream,
                            const SampanTensor* tensor, int32_t root);
  SampanStatus (*all_gather)(SampanCommunicator communicator, SampanStream stream,
                             const SampanTensor* to, const SampanTensor* from);
  SampanStatus (*reduce_scatter)(SampanCommunicator communicator, SampanStream stream,
                                 const SampanTensor* to, const SampanTensor* from,
                                 SampanReduction how);
  SampanStatus (*send)(SampanCommunicator communicator, SampanStream stream,
                       const SampanTensor* tensor, int32_t peer);
  SampanStatus (*receive)(SampanCommunicator communicator, SampanStream stream,
                          const SampanTensor* tensor, int32_t peer);
} SampanCollectives;

typedef struct SampanPlugin {
  /* sizeof(SampanPlugin) and the ABI version, as the plug-in was built. */
  size_t struct_size;
  uint32_t abi_major;
  uint32_t abi_minor;
  /* As in device="name:0": lower-case letters, digits and underscores. */
  const char* device_type;
  const SampanKernel* kernels;
  size_t kernel_count;

  /* Why the last call on this thread failed; valid until its next call. */
  const char* (*last_error)(void);
  SampanStatus (*initialize)(void);
  SampanStatus (*finalize)(void);
  SampanStatus (*device_count)(int32_t* count);
  SampanStatus (*set_device)(int32_t index);
  SampanStatus (*get_device)(int32_t* index);
  SampanStatus (*synchronize_device)(void);
  SampanStatus (*get_properties)(SampanProperties* properties);

  SampanStatus (*allocate)(SampanTier tier, size_t bytes, void** data);
  SampanStatus (*release)(SampanTier tier, void* data);
  SampanStatus (*allocate_pinned)(size_t bytes, void** data);
  SampanStatus (*release_pinned)(void* data);
  /* With a null stream, these two return when they are done. */
  SampanStatus (*fill)(SampanStream stream, void* data, uint8_t value, size_t bytes);
  SampanStatus (*copy)(SampanStream stream, void* to, const void* from, size_t bytes,
                       SampanDirection direction);

  SampanStatus (*create_stream)(SampanStream* stream);
  SampanStatus (*destroy_stream)(SampanStream stream);
  SampanStatus (*query_stream)(SampanStream stream);
  /* This and synchronize_event report, as SAMPAN_BAD_ARGUMENT, an index that a kernel found to
   * be out of range. */
  SampanStatus (*synchronize_stream)(SampanStream stream);
  SampanStatus (*wait_event)(SampanStream stream, SampanEvent event);
  /* The callback does not call the plug-in. */
  SampanStatus (*add_callback)(SampanStream stream, void (*callback)(void*), void* argument);

  SampanStatus (*create_event)(int32_t timed, SampanEvent* event);
  /* The event may still be pending. */
  SampanStatus (*destroy_event)(SampanEvent event);
  SampanStatus (*record_event)(SampanEvent event, SampanStream stream);
  SampanStatus (*query_event)(SampanEvent event);
  SampanStatus (*synchronize_event)(SampanEvent event);

  /* The rest are null where they are absent. */
  SampanStatus (*copy_from_peer)(SampanStream stream, void* to, int32_t peer, const void* from,
                                 size_t bytes);
  SampanStatus (*elapsed_time)(SampanEvent start, SampanEvent end, double* milliseconds);
  /* All four or none. Between the first two the stream is given only kernels, fills and copies,
   * which it keeps and does not run. Without them, Sampan replays by calling those again. */
  SampanStatus (*begin_capture)(SampanStream stream);
  SampanStatus (*end_capture)(SampanStream stream, SampanGraph* graph);
  SampanStatus (*launch_graph)(SampanGraph graph, SampanStream stream);
  SampanStatus (*destroy_graph)(SampanGraph graph);
  /* Around the work of each kernel, for a profiler. */
  SampanStatus (*begin_range)(SampanStream stream, const char* name);
  SampanStatus (*end_range)(SampanStream stream);
  const SampanCollectives* collectives;
} SampanPlugin;

/* Copies as much of the plug-in's table as fits in `room` bytes to `table`, which starts as zero.
 */
__attribute__((visibility("default"))) SampanStatus sampan_plugin_entry(SampanPlugin* table,
                                                                        size_t room);

#ifdef __cplusplus
}
#endif
#endif
