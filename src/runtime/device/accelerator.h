// What a driver or a plug-in provides for one device. Caching, scratch and the rules of capture are
// the runtime's, and the same for all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

struct SampanCollectives;

namespace sampan::accel {

/// A driver's own name for a stream, an event or a graph.
using Handle = void*;

enum class Tier : uint8_t { Global, Fast };
enum class Direction : uint8_t { ToDevice, ToHost, Within };

struct Properties {
  std::string name;
  std::string driver_version;
  uint64_t total_memory = 0;
  /// The bytes of the small on-chip tier (L3); most GPUs have none.
  uint64_t fast_memory = 0;
  int64_t lanes = 1;
  int64_t processors = 1;
  int64_t stream_limit = 1024;
  int64_t major = 0;
  int64_t minor = 0;
  /// Bit i is set if tensors of the DType with that value can live there.
  uint64_t dtypes = UINT64_MAX;
  /// The most launches that one of the driver's own graphs is given; 0 if it has no graphs.
  int64_t graph_limit = 0;
  /// It is the host's own processor, under a device's interface.
  bool is_host = false;
};

/// Any thread may call any function at any time. Failures throw, and leave the device usable.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  const Properties& properties() const { return properties_; }

  /// Null when memory is exhausted. The host may do arithmetic on the address, but not follow it.
  virtual void* allocate(size_t bytes, Tier tier) = 0;
  virtual void release(void* data, Tier tier) = 0;
  virtual void* allocate_pinned(size_t bytes) = 0;
  virtual void release_pinned(void* data) = 0;
  /// None if the driver cannot tell.
  virtual std::optional<uint64_t> free_memory() { return std::nullopt; }

  /// Queues a copy. Host memory must stay as it is until the stream has passed it.
  virtual void copy(Handle stream, void* to, const void* from, size_t bytes, Direction way) = 0;
  /// Queues a copy from another device of the same type, or says that it cannot.
  virtual bool copy_from_peer(Handle /*stream*/, void* /*to*/, Accelerator& /*peer*/,
                              const void* /*from*/, size_t /*bytes*/) {
    return false;
  }

  /// Streams last as long as the process.
  virtual Handle create_stream() = 0;
  virtual void wait_for_stream(Handle stream) = 0;
  virtual bool is_idle(Handle stream) = 0;

  virtual Handle create_event(bool timed) = 0;
  /// The event may still be pending.
  virtual void destroy_event(Handle event) = 0;
  virtual void record(Handle event, Handle stream) = 0;
  /// These three are given only events that have been recorded.
  virtual void make_wait(Handle stream, Handle event) = 0;
  virtual bool has_happened(Handle event) = 0;
  virtual void wait_for_event(Handle event) = 0;
  virtual double milliseconds_between(Handle start, Handle end) = 0;

  /// For devices with a graph_limit. Only copies and kernels are queued between the two.
  virtual void begin_capture(Handle /*stream*/) {}
  virtual Handle end_capture(Handle /*stream*/) { return nullptr; }
  virtual void launch_graph(Handle /*graph*/, Handle /*stream*/) {}
  virtual void destroy_graph(Handle /*graph*/) {}

  /// A plug-in's own, ready for the calling thread to use on this device; else null.
  virtual const SampanCollectives* collectives() { return nullptr; }
  /// Throws for a status of theirs that is a failure.
  virtual void check_collective(int32_t /*status*/) {}

  /// Called after the host has waited. Throws, once, for bad values that a kernel has met.
  virtual void report_faults() {}

 protected:
  Properties properties_;
};

}  // namespace sampan::accel
