#pragma once

#include <atomic>
#include <mutex>
#include <type_traits>
#include <vector>

#include "runtime/device/accelerator.h"
#include "sampan/plugin.h"

namespace sampan::plugin {

/// A loaded plug-in. Never destroyed.
struct Table : SampanPlugin {
  /// Throws for any status but SAMPAN_OK. `waited` says that it is a synchronisation's.
  void check(SampanStatus status, bool waited = false) const;

  std::atomic<bool> finalized = false;
};

class PluginDevice final : public accel::Accelerator {
 public:
  PluginDevice(const Table& table, int32_t index);

  /// The table, with this device as the calling thread's.
  const Table& use() const;
  /// Waits for its work, and destroys its streams.
  void close();

  void* allocate(size_t bytes, accel::Tier tier) override;
  void release(void* data, accel::Tier tier) override;
  void* allocate_pinned(size_t bytes) override;
  void release_pinned(void* data) override;
  std::optional<uint64_t> free_memory() override { return describe().free_memory; }
  void copy(accel::Handle stream, void* to, const void* from, size_t bytes,
            accel::Direction way) override;
  bool copy_from_peer(accel::Handle stream, void* to, Accelerator& peer, const void* from,
                      size_t bytes) override;
  accel::Handle create_stream() override;
  void wait_for_stream(accel::Handle stream) override;
  bool is_idle(accel::Handle stream) override;
  accel::Handle create_event(bool timed) override;
  void destroy_event(accel::Handle event) override;
  void record(accel::Handle event, accel::Handle stream) override;
  void make_wait(accel::Handle stream, accel::Handle event) override;
  bool has_happened(accel::Handle event) override;
  void wait_for_event(accel::Handle event) override;
  double milliseconds_between(accel::Handle start, accel::Handle end) override;
  void begin_capture(accel::Handle stream) override;
  accel::Handle end_capture(accel::Handle stream) override;
  void launch_graph(accel::Handle graph, accel::Handle stream) override;
  void destroy_graph(accel::Handle graph) override;
  const SampanCollectives* collectives() override { return use().collectives; }
  void check_collective(int32_t status) override { table_.check(status); }

 private:
  /// Calls an entry of the table, with each argument cast to its parameter's type.
  template <class... Params, class... Args>
  SampanStatus attempt(SampanStatus (*SampanPlugin::*entry)(Params...), Args... args) const {
    return (use().*entry)(static_cast<Params>(args)...);
  }
  template <class Entry, class... Args>
  void call(Entry entry, Args... args) const {
    table_.check(attempt(entry, args...));
  }
  /// False for the one status that is not a failure.
  bool succeeded(SampanStatus status, SampanStatus harmless) const;
  SampanProperties describe() const;

  const Table& table_;
  int32_t index_;
  std::mutex mutex_;
  std::vector<SampanStream> streams_;
};

}  // namespace sampan::plugin
