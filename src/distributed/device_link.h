// Collectives between accelerators. The ranks first agree over MPI, and then each queues the work
// on one of the spare streams, so that it runs beside the caller's later work.
#pragma once

#include "distributed/exchange.h"
#include "runtime/device/runtime.h"

namespace sampan::distributed {

/// A group's communicator on one device.
class DeviceLink {
 public:
  DeviceLink(const Members& group, accel::Runtime& runtime)
      : runtime(runtime),
        stream(runtime.spare_stream().handle),
        rank_(group.rank),
        ranks_(group.size()) {}
  virtual ~DeviceLink() = default;

  virtual bool widens_halves() const = 0;
  virtual void enqueue(const Exchange& exchange, const Buffers& buffers, DType dtype) const = 0;
  /// Throws if what was queued has failed.
  virtual void poll() const {}
  virtual void close() = 0;

  accel::Runtime& runtime;
  void* const stream;

 protected:
  /// What goes to or comes from one rank in a gather, a scatter or an all_to_all.
  struct Message {
    std::byte* data = nullptr;
    size_t bytes = 0;
  };
  /// For each rank.
  std::vector<Message> messages(const Exchange& exchange, const Buffers& buffers, DType dtype,
                                bool outgoing) const;

  int rank_;
  int ranks_;
};

/// Gives every rank the first's bytes.
void share_identity(const std::shared_ptr<Members>& group, void* identity, int64_t bytes);

// Both are collective.
std::shared_ptr<DeviceLink> link_by_nccl(const std::shared_ptr<Members>& group,
                                         accel::Runtime& runtime);
std::shared_ptr<DeviceLink> link_by_plugin(const std::shared_ptr<Members>& group,
                                           accel::Runtime& runtime);

}  // namespace sampan::distributed
