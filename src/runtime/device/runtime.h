// A device in use: its streams, events, memory and random numbers.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "runtime/device/accelerator.h"
#include "runtime/device/memory.h"
#include "runtime/device/scratch.h"
#include "sampan/generator.h"
#include "sampan/storage.h"

namespace sampan::accel {

class Capture;
class Runtime;

/// Something to queue on a stream: at once, or whenever a graph that holds it is replayed.
using Work = std::function<void(Stream&)>;

/// For each captured stream, how many pieces of its work come before some point.
using Progress = std::map<const Stream*, size_t>;

class Stream {
 public:
  Stream(Runtime& runtime, int64_t index, ScratchSizes sizes);

  /// Queues `work(stream)` now, or gives a copy of it to the capture in progress.
  template <class F>
  void submit(F&& work);
  void copy(void* to, const void* from, size_t bytes, Direction way);
  /// Queues a copy of host bytes that may change as soon as this returns.
  void upload(void* to, const void* from, size_t bytes);
  /// Returns when the bytes have arrived.
  void download(void* to, const void* from, size_t bytes);
  /// Holds host memory until the work queued so far is done.
  void keep_until_done(Ref<Storage> storage);

  /// From the pool of the graph that is being captured, if one is.
  std::byte* allocate(size_t bytes);

  void synchronize();
  bool query();

  Runtime& runtime;
  /// The configured streams come first, and 0 is the default one.
  const int64_t index;
  void* const handle;
  ScratchTiers scratch;
  /// Not 0 while the stream is being captured.
  std::atomic<PoolId> pool = 0;

 private:
  friend class Runtime;
  void drop_finished();

  std::deque<std::pair<Handle, Ref<Storage>>> kept_;
};

/// Belongs to the device that it is first recorded on.
class Event {
 public:
  explicit Event(bool timed = false) : timed_(timed) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void record(Stream& stream);
  /// Puts the stream's later work after the event.
  void block(Stream& stream);
  bool query();
  void synchronize();
  double milliseconds_until(Event& end);

 private:
  /// Whether the driver has it. Refuses `action` inside a capture.
  bool is_queued(std::string_view action);

  bool timed_;
  Runtime* runtime_ = nullptr;
  Handle handle_ = nullptr;
  /// If it was last recorded in a capture: which, and where.
  uint64_t capture_ = 0;
  Progress progress_;
};

/// Never destroyed, once it has been opened.
class Runtime {
 public:
  Runtime(Device device, std::unique_ptr<Accelerator> accelerator, uint64_t seed);
  ~Runtime();

  Accelerator& accelerator() const { return *accelerator_; }
  const Properties& properties() const { return accelerator_->properties(); }

  /// The streams that the environment asks for.
  int64_t stream_count() const { return configured_; }
  Stream& stream(int64_t index);
  /// One of a ring of further streams, which reserve no scratch.
  Stream& spare_stream();
  /// The one that graphs are built on, which never runs anything.
  Stream& building_stream();
  /// The calling thread's.
  Stream& current_stream();
  void set_current_stream(Stream& stream);

  void synchronize();
  /// Waits without regard to a capture, and reports nothing.
  void drain();

  void release(void* data) noexcept;
  /// Host memory that copies can use while the host goes on.
  Ref<Storage> allocate_pinned(size_t bytes);
  void empty_cache();

  /// The capture that work on `stream` belongs to, if any. Hold the mutex.
  Capture* capture_of(Stream& stream);
  /// Throws, and spoils the capture, if this thread or `stream` is part of one.
  void refuse_in_capture(std::string_view action, const Stream* stream = nullptr);

  const Device device;
  const Generator generator;
  /// Held while work is queued, and never while the host waits.
  std::recursive_mutex mutex;
  Capture* capture = nullptr;
  /// The last replay of each pool's graphs.
  std::map<PoolId, std::weak_ptr<Event>> replays;

 private:
  friend class PinnedStorage;
  Stream& add_stream(ScratchSizes sizes = {});

  std::unique_ptr<Accelerator> accelerator_;
  std::vector<std::unique_ptr<Stream>> streams_;
  Stream* default_stream_;
  int64_t configured_;
  std::vector<Stream*> spares_;
  size_t spares_given_ = 0;
  Stream* building_stream_ = nullptr;
  std::mutex pinned_mutex_;
  std::multimap<size_t, void*> cached_pinned_;
  size_t cached_pinned_bytes_ = 0;

 public:
  DeviceMemory memory;
};

bool is_pinned(const Storage& storage);

/// Whether this process is a fork of one that had opened a device.
bool is_forked();

/// Adds work to a capture; for Stream::submit.
void add_work(Capture& capture, Stream& stream, Work work);

template <class F>
void Stream::submit(F&& work) {
  const std::lock_guard lock(runtime.mutex);
  if (Capture* capture = runtime.capture_of(*this)) {
    add_work(*capture, *this, std::forward<F>(work));
  } else {
    work(*this);
  }
}

/// For destructors. A device that has failed says so at its next use.
template <class F>
void ignoring_failure(F clean_up) noexcept {
  try {
    if (!is_forked()) clean_up();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace sampan::accel
