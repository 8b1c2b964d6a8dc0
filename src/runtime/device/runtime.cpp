#include "runtime/device/runtime.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/check.h"
#include "runtime/device/capture.h"

namespace sampan::accel {
namespace {

constexpr int64_t kSpareStreams = 32;
constexpr size_t kMostCachedPinned = size_t{1} << 30U;

constinit std::atomic<bool> forked = false;

/// The streams that this thread has chosen, at most one for each device.
thread_local std::vector<Stream*> chosen_streams;

}  // namespace

class PinnedStorage final : public Storage {
 public:
  PinnedStorage(Runtime& runtime, void* data, size_t bytes)
      : Storage(data, bytes), runtime_(runtime) {
    expose();  // a device may write to it at any time
  }
  ~PinnedStorage() override {
    ignoring_failure([&] {
      const size_t size = capacity(nbytes());
      const std::lock_guard lock(runtime_.pinned_mutex_);
      if (runtime_.cached_pinned_bytes_ + size > kMostCachedPinned) {
        return runtime_.accelerator().release_pinned(unsettled_data());
      }
      runtime_.cached_pinned_.emplace(size, unsettled_data());
      runtime_.cached_pinned_bytes_ += size;
    });
  }

  static size_t capacity(size_t bytes) { return std::bit_ceil(std::max<size_t>(bytes, 256)); }

 private:
  Runtime& runtime_;
};

bool is_pinned(const Storage& storage) {
  return dynamic_cast<const PinnedStorage*>(&storage) != nullptr;
}

bool is_forked() { return forked.load(std::memory_order_relaxed); }

Stream::Stream(Runtime& runtime, int64_t index, ScratchSizes sizes)
    : runtime(runtime),
      index(index),
      handle(runtime.accelerator().create_stream()),
      scratch(runtime.accelerator(), sizes) {}

void Stream::copy(void* to, const void* from, size_t bytes, Direction way) {
  if (bytes == 0) return;
  submit([=](Stream& on) { on.runtime.accelerator().copy(on.handle, to, from, bytes, way); });
}

void Stream::upload(void* to, const void* from, size_t bytes) {
  runtime.refuse_in_capture("a copy from host memory that is not pinned", this);
  if (bytes == 0) return;
  const Ref<Storage> staged = runtime.allocate_pinned(bytes);
  std::memcpy(staged->data(), from, bytes);
  copy(to, staged->data(), bytes, Direction::ToDevice);
  keep_until_done(staged);
}

void Stream::download(void* to, const void* from, size_t bytes) {
  runtime.refuse_in_capture("reading values on the host", this);
  // A driver may wait inside a copy to pageable memory, and the mutex would be held meanwhile.
  runtime.accelerator().wait_for_stream(handle);
  copy(to, from, bytes, Direction::ToHost);
  synchronize();
}

void Stream::keep_until_done(Ref<Storage> storage) {
  const std::lock_guard lock(runtime.mutex);
  if (Capture* capture = runtime.capture_of(*this)) return capture->hold(storage);
  drop_finished();
  kept_.emplace_back(runtime.accelerator().create_event(false), std::move(storage));
  runtime.accelerator().record(kept_.back().first, handle);
}

void Stream::drop_finished() {
  const std::lock_guard lock(runtime.mutex);
  while (!kept_.empty() && runtime.accelerator().has_happened(kept_.front().first)) {
    runtime.accelerator().destroy_event(kept_.front().first);
    kept_.pop_front();
  }
}

std::byte* Stream::allocate(size_t bytes) { return runtime.memory.allocate(bytes, handle, pool); }

void Stream::synchronize() {
  runtime.refuse_in_capture("waiting for a stream", this);
  runtime.accelerator().wait_for_stream(handle);
  drop_finished();
  runtime.accelerator().report_faults();
}

bool Stream::query() {
  runtime.refuse_in_capture("querying a stream", this);
  return runtime.accelerator().is_idle(handle);
}

Event::~Event() {
  if (handle_ != nullptr) ignoring_failure([&] { runtime_->accelerator().destroy_event(handle_); });
}

void Event::record(Stream& stream) {
  SAMPAN_CHECK(runtime_ == nullptr || runtime_ == &stream.runtime, RuntimeError,
               "the event belongs to {}, and cannot be recorded on a stream of {}",
               runtime_->device, stream.runtime.device);
  runtime_ = &stream.runtime;
  const std::lock_guard lock(runtime_->mutex);
  if (Capture* capture = runtime_->capture; capture != nullptr && capture->includes(stream)) {
    capture_ = capture->id;
    progress_ = capture->progress(stream);
    return;
  }
  capture_ = 0;
  if (handle_ == nullptr) handle_ = runtime_->accelerator().create_event(timed_);
  runtime_->accelerator().record(handle_, stream.handle);
}

void Event::block(Stream& stream) {
  if (runtime_ == nullptr) return;
  if (runtime_ != &stream.runtime) {
    stream.runtime.refuse_in_capture("waiting for another device", &stream);
    return synchronize();
  }
  const std::lock_guard lock(runtime_->mutex);
  Capture* capture = runtime_->capture;
  if (capture != nullptr && capture->id == capture_) return capture->follow(stream, progress_);
  if (capture != nullptr && capture->includes(stream)) {
    capture->refuse("waiting for an event that was recorded outside the capture");
  }
  if (capture_ == 0) runtime_->accelerator().make_wait(stream.handle, handle_);
}

bool Event::is_queued(std::string_view action) {
  if (runtime_ != nullptr) runtime_->refuse_in_capture(action);
  SAMPAN_CHECK(capture_ == 0, RuntimeError, "{} is not possible: it was recorded in a capture",
               action);
  return handle_ != nullptr;
}

bool Event::query() {
  return !is_queued("querying an event") || runtime_->accelerator().has_happened(handle_);
}

void Event::synchronize() {
  if (!is_queued("waiting for an event")) return;
  runtime_->accelerator().wait_for_event(handle_);
  runtime_->accelerator().report_faults();
}

double Event::milliseconds_until(Event& end) {
  SAMPAN_CHECK(timed_ && end.timed_, ValueError,
               "elapsed_time: both events must be made with enable_timing=True");
  SAMPAN_CHECK(
      is_queued("timing an event") && end.is_queued("timing an event") && runtime_ == end.runtime_,
      ValueError, "elapsed_time: both events must have been recorded, on one device");
  SAMPAN_CHECK(query() && end.query(), RuntimeError,
               "elapsed_time: an event has not happened yet; synchronize() first");
  return runtime_->accelerator().milliseconds_between(handle_, end.handle_);
}

Runtime::Runtime(Device device, std::unique_ptr<Accelerator> accelerator, uint64_t seed)
    : device(device),
      generator(seed),
      accelerator_(std::move(accelerator)),
      memory(*accelerator_, device.str()) {
  [[maybe_unused]] static const int kWatching =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
  for (const ScratchSizes sizes : read_stream_settings(properties())) {
    memory.add_stream(add_stream(sizes).handle);
  }
  default_stream_ = streams_[0].get();
  configured_ = std::ssize(streams_);
}

Runtime::~Runtime() = default;

Stream& Runtime::add_stream(ScratchSizes sizes) {
  SAMPAN_CHECK(std::ssize(streams_) < properties().stream_limit, RuntimeError,
               "all {} streams of {} are in use", properties().stream_limit, device);
  return *streams_.emplace_back(std::make_unique<Stream>(*this, std::ssize(streams_), sizes));
}

Stream& Runtime::stream(int64_t index) {
  SAMPAN_CHECK(index >= 0 && index < configured_, IndexError,
               "stream {} is out of range: {} has {}; SAMPAN_STREAMS sets the number", index,
               device, configured_);
  const std::lock_guard lock(mutex);
  return *streams_[index];
}

Stream& Runtime::spare_stream() {
  const std::lock_guard lock(mutex);
  // One is left over for building graphs.
  const int64_t room = std::min(kSpareStreams, properties().stream_limit - configured_ - 1);
  if (spares_.empty() || std::ssize(spares_) < room) {
    memory.add_stream(spares_.emplace_back(&add_stream())->handle);
  }
  return *spares_[spares_given_++ % spares_.size()];
}

Stream& Runtime::building_stream() {
  const std::lock_guard lock(mutex);
  if (building_stream_ == nullptr) building_stream_ = &add_stream();
  return *building_stream_;
}

Stream& Runtime::current_stream() {
  for (Stream* stream : chosen_streams) {
    if (&stream->runtime == this) return *stream;
  }
  return *default_stream_;
}

void Runtime::set_current_stream(Stream& stream) {
  std::erase(chosen_streams, &current_stream());
  chosen_streams.push_back(&stream);
}

void Runtime::drain() {
  std::vector<Stream*> all;
  {
    const std::lock_guard lock(mutex);
    for (const auto& stream : streams_) {
      if (stream.get() != building_stream_) all.push_back(stream.get());
    }
  }
  for (Stream* stream : all) {
    accelerator_->wait_for_stream(stream->handle);
    stream->drop_finished();
  }
}

void Runtime::synchronize() {
  refuse_in_capture("waiting for a device");
  drain();
  accelerator_->report_faults();
}

void Runtime::release(void* data) noexcept {
  ignoring_failure([&] { memory.release(data); });
}

Ref<Storage> Runtime::allocate_pinned(size_t bytes) {
  const size_t size = PinnedStorage::capacity(bytes);
  void* data = nullptr;
  {
    const std::lock_guard lock(pinned_mutex_);
    if (const auto cached = cached_pinned_.extract(size)) {
      data = cached.mapped();
      cached_pinned_bytes_ -= size;
    }
  }
  if (data == nullptr) data = accelerator_->allocate_pinned(size);
  SAMPAN_CHECK(data != nullptr, OutOfMemoryError, "{} cannot pin {} bytes of host memory", device,
               size);
  return Ref<PinnedStorage>::make(*this, data, bytes);
}

void Runtime::empty_cache() {
  memory.empty_cache();
  const std::lock_guard lock(pinned_mutex_);
  cached_pinned_bytes_ = 0;
  for (const auto& entry : std::exchange(cached_pinned_, {})) {
    accelerator_->release_pinned(entry.second);
  }
}

Capture* Runtime::capture_of(Stream& stream) {
  if (capture == nullptr || capture->includes(stream)) return capture;
  refuse_in_capture(stream.index == 0
                        ? "work on the default stream"
                        : "work on a stream that has not waited for the capturing one");
  return nullptr;
}

void Runtime::refuse_in_capture(std::string_view action, const Stream* stream) {
  const std::lock_guard lock(mutex);
  if (capture == nullptr) return;
  if (capture->is_on_this_thread() || (stream != nullptr && capture->includes(*stream))) {
    capture->refuse(action);
  }
}

}  // namespace sampan::accel
