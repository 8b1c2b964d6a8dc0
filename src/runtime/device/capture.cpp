#include "runtime/device/capture.h"

#include <algorithm>
#include <utility>

#include "core/check.h"

namespace sampan::accel {
namespace {

constexpr size_t kKeysPerPage = 256;

/// Replays go on as one, even when they are given to several streams.
std::shared_ptr<Event> last_replay_of(Runtime& runtime, PoolId pool) {
  std::erase_if(runtime.replays, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Event> event = runtime.replays[pool].lock();
  if (!event) runtime.replays[pool] = event = std::make_shared<Event>();
  return event;
}

}  // namespace

Capture::Capture(Stream& origin, PoolId pool, Holding holding)
    : runtime(origin.runtime),
      pool(pool),
      origin_(origin),
      holding_(holding),
      last_replay_(last_replay_of(runtime, pool)) {
  runtime.memory.hold_pool(pool);
  runtime.memory.hold_pool(building_pool_);
  follow(origin, {});
}

Capture::~Capture() {
  ignoring_failure([&] {
    runtime.drain();
    for (Handle graph : native_) runtime.accelerator().destroy_graph(graph);
    for (std::byte* page : key_pages_) runtime.release(page);
    runtime.memory.drop_pool(pool);
    runtime.memory.drop_pool(building_pool_);
  });
}

void Capture::follow(Stream& stream, const Progress& point) {
  if (stream.index == 0) refuse("making the default stream wait for captured work");
  stream.pool = pool;
  Progress& own = streams_[&stream];
  for (const auto& [other, count] : point) own[other] = std::max(own[other], count);
}

void add_work(Capture& capture, Stream& stream, Work work) {
  capture.work_.push_back(std::move(work));
  ++capture.streams_[&stream][&stream];
}

void Capture::hold(const Ref<Storage>& storage) {
  if (holding_ == Holding::Storage && runtime.memory.pool_of(storage->unsettled_data()) != pool) {
    held_.emplace(storage.get(), storage);
  }
}

const std::byte* Capture::draw(const Generator& generator) {
  const size_t slot = draws_.size() % kKeysPerPage;
  // Not from the pool, where the graph's own earlier work may write.
  if (slot == 0) {
    key_pages_.push_back(
        runtime.memory.allocate(kKeysPerPage * sizeof(Generator::Key), origin_.handle, id));
  }
  draws_.push_back({generator, generator.next_key()});
  return key_pages_.back() + slot * sizeof(Generator::Key);
}

void Capture::refuse(std::string_view action) {
  if (failure_.empty()) failure_ = action;
  SAMPAN_FAIL(RuntimeError, "{} is not allowed while a graph is being captured", action);
}

void Capture::stop() {
  runtime.capture = nullptr;
  for (const auto& entry : streams_) const_cast<Stream*>(entry.first)->pool = 0;
  // A checkpoint sets a generator back, so a key is placed by the state and not by counting.
  for (Draw& draw : draws_) {
    draw.consumed = draw.generator.state().stream;
    if (draw.generator.state().seed != draw.key.seed) failure_ = "seeding a generator";
  }
  for (auto at = draws_.rbegin(); at != draws_.rend(); ++at) at->generator.set_state(at->key);
  for (Draw& draw : draws_) {
    draw.key.stream -= draw.generator.state().stream;
    draw.consumed -= draw.generator.state().stream;
  }
}

void Capture::build_native() {
  Accelerator& accelerator = runtime.accelerator();
  const auto limit = static_cast<size_t>(accelerator.properties().graph_limit);
  if (limit == 0) return;
  Stream& stream = runtime.building_stream();
  stream.pool = building_pool_;
  for (size_t first = 0; first < work_.size(); first += limit) {
    accelerator.begin_capture(stream.handle);
    try {
      for (size_t i = first; i < std::min(first + limit, work_.size()); ++i) work_[i](stream);
    } catch (const Error&) {
      ignoring_failure([&] { native_.push_back(accelerator.end_capture(stream.handle)); });
      throw;
    }
    native_.push_back(accelerator.end_capture(stream.handle));
  }
}

void Capture::replay(Stream& stream) {
  last_replay_->block(stream);
  std::vector<Generator::Key> starts;
  std::vector<Generator::Key> keys;
  for (const Draw& draw : draws_) {
    starts.push_back(draw.generator.state());
    keys.push_back({starts.back().seed, starts.back().stream + draw.key.stream});
  }
  for (size_t i = 0; i < draws_.size(); ++i) {
    draws_[i].generator.set_state({starts[i].seed, starts[i].stream + draws_[i].consumed});
    if (i % kKeysPerPage != 0) continue;
    stream.upload(key_pages_[i / kKeysPerPage], &keys[i],
                  std::min(kKeysPerPage, keys.size() - i) * sizeof(Generator::Key));
  }
  for (Handle graph : native_) runtime.accelerator().launch_graph(graph, stream.handle);
  if (native_.empty()) {
    for (const Work& work : work_) work(stream);
  }
  last_replay_->record(stream);
}

Graph::~Graph() {
  // The child of a fork must leave the parent's device alone.
  ignoring_failure([&] { reset(); });
}

void Graph::begin(Stream& stream, PoolId pool, Holding holding) {
  Runtime& runtime = stream.runtime;
  const std::lock_guard lock(runtime.mutex);
  runtime.refuse_in_capture("capture_begin: a nested capture");
  SAMPAN_CHECK(runtime.capture == nullptr, RuntimeError,
               "capture_begin: another thread is capturing a graph on {}", runtime.device);
  SAMPAN_CHECK(!capture_, RuntimeError, "capture_begin: the graph is captured; reset() it first");
  SAMPAN_CHECK(stream.index != 0, RuntimeError,
               "capture_begin: the default stream cannot be captured; use another");
  capture_ = std::make_unique<Capture>(stream, pool != 0 ? pool : new_pool(), holding);
  runtime.capture = capture_.get();
  capturing_ = true;
}

void Graph::end() {
  SAMPAN_CHECK(capturing_, RuntimeError, "capture_end: the graph is not being captured");
  // Declared before the lock, so that a discarded graph goes after it is released.
  std::unique_ptr<Capture> capture = std::move(capture_);
  const std::lock_guard lock(capture->runtime.mutex);
  capturing_ = false;
  capture->stop();
  SAMPAN_CHECK(capture->failure_.empty(), RuntimeError,
               "capture_end: the graph is discarded, because of {}", capture->failure_);
  Progress joined = capture->progress(capture->origin_);
  for (auto& [stream, progress] : capture->streams_) {
    SAMPAN_CHECK(joined[stream] == progress[stream], RuntimeError,
                 "capture_end: the graph is discarded, because the capturing stream has not waited "
                 "for the work of stream {}",
                 stream->index);
  }
  capture->build_native();
  capture_ = std::move(capture);
}

Capture& Graph::finished(std::string_view caller) const {
  if (capturing_) capture_->runtime.refuse_in_capture(text("{}: using the graph", caller));
  SAMPAN_CHECK(capture_ && !capturing_, RuntimeError,
               "{}: the graph has not been captured, or has been reset", caller);
  return *capture_;
}

void Graph::replay() {
  Capture& capture = finished("replay");
  SAMPAN_CHECK(!is_forked(), RuntimeError, "replay: the graph belongs to the parent process");
  // The compiler may have put off work that reads what is about to be overwritten.
  for (const auto& entry : capture.held_) entry.second->mutable_data();
  Stream& stream = capture.runtime.current_stream();
  const std::lock_guard lock(capture.runtime.mutex);
  capture.runtime.refuse_in_capture("replay: replaying a graph", &stream);
  capture.replay(stream);
}

void Graph::reset() {
  if (std::exchange(capturing_, false)) {
    const std::lock_guard lock(capture_->runtime.mutex);
    capture_->stop();
  }
  capture_.reset();
}

}  // namespace sampan::accel
