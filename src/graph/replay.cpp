#include "graph/replay.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "graph/plan.h"
#include "runtime/device/capture.h"
#include "runtime/device/platform.h"
#include "sampan/error.h"

namespace sampan::graph {
namespace {

constexpr size_t kMostEntries = 16;

constinit std::atomic<int64_t> replay_count = 0;

/// The current stream of the one accelerator that runs all of the plan, unless it is being
/// captured.
accel::Stream* stream_for(const Graph& graph) {
  if (graph.nodes.empty() || !is_accelerator(graph.nodes[0].device)) return nullptr;
  const Device device = graph.nodes[0].device;
  const auto is_elsewhere = [&](const Node& n) { return n.device != device || n.communicates(); };
  if (std::ranges::any_of(graph.nodes, is_elsewhere)) return nullptr;
  accel::Runtime& runtime = accel::runtime_of(device);
  const std::lock_guard lock(runtime.mutex);
  return runtime.capture == nullptr ? &runtime.current_stream() : nullptr;
}

std::vector<uint64_t> key_of(Span<Ref<Storage>> buffers, Span<Scalar> numbers) {
  std::vector<uint64_t> key;
  for (const Ref<Storage>& buffer : buffers) {
    if (buffer) key.push_back(reinterpret_cast<uintptr_t>(buffer->data()));
  }
  for (const Scalar& number : numbers) {
    const Complex<double> value = number.to_complex();
    key.push_back(is_inexact(number.dtype()) ? std::bit_cast<uint64_t>(value.real)
                                             : number.to<uint64_t>());
    key.push_back(std::bit_cast<uint64_t>(value.imag));
  }
  return key;
}

}  // namespace

int64_t replays_made() { return replay_count; }

std::shared_ptr<accel::Graph> Replays::capture(const Plan& plan, std::vector<Ref<Storage>> buffers,
                                               Span<Scalar> numbers, accel::Stream& current) {
  accel::Runtime& runtime = current.runtime;
  auto graph = std::make_shared<accel::Graph>();
  try {
    if (stream_ == nullptr)
      std::tie(stream_, pool_) = std::pair(&runtime.spare_stream(), accel::new_pool());
    // Other threads may have been given the same stream, and must stay out of the capture.
    const std::lock_guard lock(runtime.mutex);
    graph->begin(*stream_, pool_, accel::Holding::Nothing);
    runtime.set_current_stream(*stream_);
    graph::run(plan, buffers, numbers);
    graph->end();
  } catch (const Error&) {
    // Nothing has run, so an error that is not the capture's own comes again from the plain run.
    refused_ = true;
    graph = nullptr;
  }
  runtime.set_current_stream(current);
  return graph;
}

void Replays::run(const Plan& plan, std::vector<Ref<Storage>>& buffers, Span<Scalar> numbers) {
  const std::lock_guard lock(mutex_);
  accel::Stream* const stream = refused_ ? nullptr : stream_for(plan.graph);
  if (stream == nullptr) return graph::run(plan, buffers, numbers);

  // Results are ordinary memory, and new on every run.
  for (const Plan::Step& step : plan.steps) {
    for (const Plan::Step::Birth& birth : step.births) {
      const Buffer& buffer = plan.graph.buffers[birth.buffer];
      if (buffer.fate == Fate::Dead) continue;
      buffers[birth.buffer] = Storage::allocate(buffer.bytes, buffer.device);
    }
  }
  std::vector<uint64_t> key = key_of(buffers, numbers);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) {
    entries_.push_front({std::move(key), nullptr});
    if (entries_.size() > kMostEntries) entries_.pop_back();
    return graph::run(plan, buffers, numbers);
  }
  entries_.splice(entries_.begin(), entries_, found);
  if (!found->graph) found->graph = capture(plan, buffers, numbers, *stream);
  if (!found->graph) return graph::run(plan, buffers, numbers);
  for (const Node& node : plan.graph.nodes) {
    for (const View& view : node.outputs) {
      if (view.is_tensor() && buffers[view.buffer]) buffers[view.buffer]->mutable_data();
    }
  }
  found->graph->replay();
  ++replay_count;
}

}  // namespace sampan::graph
