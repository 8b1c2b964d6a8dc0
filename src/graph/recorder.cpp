#include "graph/recorder.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <thread>

#include "core/check.h"
#include "core/fork_safe_mutex.h"
#include "core/geometry.h"
#include "core/spine.h"

namespace sampan::graph {

constinit thread_local const std::function<void(const Report&)>* observer = nullptr;
constinit std::atomic<int64_t> trifle_elements = 16384;

namespace {

constexpr size_t kFewCalls = 4;
// A recording holds its inputs, so a long loop over fresh data must not be one graph.
constexpr size_t kMostCalls = 1 << 14;
constexpr size_t kMostInputBytes = size_t{1} << 30;

struct Recorders {
  ForkSafeMutex mutex;
  std::vector<GraphRecorder*> all;
  std::vector<GraphRecorder*> idle;
};

Recorders& recorders() {
  static Recorders* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] {
      // Threads that the child does not have will never unlock theirs.
      std::erase_if(recorders().all, [](GraphRecorder* recorder) { return recorder->is_locked(); });
      recorders().idle.clear();
    });
    return new Recorders;
  }();
  return *instance;
}

/// Owes the storage that has a recipe.
struct Cook final : Debtor {
  void settle(Storage& storage) override {
    const auto held = Ref<Storage>::share(&storage);  // so that it is not only the tape's
    GraphRecorder& recorder = GraphRecorder::acquire({});
    recorder.replay(static_cast<DeferredStorage&>(storage));
    recorder.flush("a value that was not kept for backward was needed");
    recorder.release();
  }
};

struct Failure final : Debtor {
  void settle(Storage& /*storage*/) override {
    SAMPAN_FAIL(RuntimeError,
                "this tensor has no values, because the compiled function that was to compute "
                "them failed");
  }
};

Debtor& cook = *new Cook;
Debtor& failure = *new Failure;

void settle_readers(Storage& storage) {
  detach_recipes(storage);
  if (storage.readers == 0) return;
  std::unique_lock lock(recorders().mutex);
  const std::vector<GraphRecorder*> all = recorders().all;
  lock.unlock();
  for (GraphRecorder* recorder : all) recorder->finish_reading(storage);
  detach_recipes(storage);  // running them may have made more
}

[[maybe_unused]] const bool kInstalled = install_reader_settlement(settle_readers);

template <class F>
void for_each_operand(const Call& call, Outputs outputs, F f) {
  if (call.op.mutates) {
    for_each_input(call.op, call.inputs.size(), [&](size_t i, const Param& param, uint16_t) {
      if (call.inputs[i].defined() && !call.inputs[i].is_number()) f(call.inputs[i], param.mutated);
    });
  } else {
    for (const Tensor& input : call.inputs) {
      if (input.defined() && !input.is_number()) f(input, false);
    }
  }
  for (const Tensor& output : outputs) {
    if (output.defined()) f(output, true);
  }
}

/// Whether running the call later could show: as an error, through a generator, or through memory
/// that code outside the library can touch.
bool must_run_now(const Call& call, Span<Layout> outputs, Device device) {
  if (loop_compiler(device).compile == nullptr) return true;
  if (call.op.checks_values && !(call.op.is_pointwise && is_floating(outputs[0].dtype))) {
    return true;
  }
  bool now = false;
  for (const Attr& attr : call.attrs) {
    attr.visit([&]<class T>(const T&) { now = now || std::is_same_v<T, Generator>; });
  }
  for_each_operand(call, {}, [&](const Tensor& tensor, bool) {
    now = now || tensor.storage()->is_exposed() || tensor.device() != device;
  });
  return now;
}

/// Whether the call writes so little that fusing it would gain less than recording it costs.
bool is_trifle(const Call& call, Span<Layout> outputs, int64_t most) {
  for (const Layout& layout : outputs) {
    int64_t count = 1;
    for (const int64_t extent : concrete(layout.shape)) {
      if (__builtin_mul_overflow(count, extent, &count)) return false;
    }
    if (count > most) return false;
  }
  return !call.op.mutates || call.inputs[0].count() <= most;
}

/// Whether deferred work has to run before the call can.
bool depends_on_deferred(const Call& call) {
  const bool writes = call.op.mutates || call.into != nullptr;
  return std::any_of(call.inputs.begin(), call.inputs.end(), [&](const Tensor& input) {
    return input.defined() &&
           (input.storage()->is_owed() || (writes && input.storage()->readers != 0));
  });
}

}  // namespace

GraphRecorder& GraphRecorder::acquire(const CompileOptions& options) {
  Recorders& pool = recorders();
  const std::lock_guard lock(pool.mutex);
  if (pool.idle.empty()) pool.idle.push_back(pool.all.emplace_back(new GraphRecorder));
  GraphRecorder& recorder = *pool.idle.back();
  pool.idle.pop_back();
  recorder.options_ = options;
  const bool records_all = options.whole_graph || options.memory_budget || observer != nullptr;
  recorder.trifle_elements_ = records_all ? -1 : trifle_elements.load();
  recorder.has_recorded_ = false;
  return recorder;
}

void GraphRecorder::release() {
  const std::lock_guard lock(recorders().mutex);
  recorders().idle.push_back(this);
}

GraphRecorder* GraphRecorder::enter(CompileOptions options) {
  auto* const outer = dynamic_cast<GraphRecorder*>(spine_state().recorder);
  if (outer != spine_state().recorder) return nullptr;
  if (outer != nullptr) {
    const CompileOptions& inherited = outer->options_;
    const bool asks_more = options.memory_budget ||
                           (options.whole_graph && !inherited.whole_graph) ||
                           (options.replays && !inherited.replays);
    if (!asks_more) return nullptr;
    if (!options.memory_budget) options.memory_budget = inherited.memory_budget;
    options.whole_graph = options.whole_graph || inherited.whole_graph;
    options.replays = options.replays || inherited.replays;
    outer->flush("a function with settings of its own was called");
  }
  GraphRecorder& recorder = acquire(options);
  recorder.outer_ = outer;
  spine_state().recorder = &recorder;
  return &recorder;
}

void GraphRecorder::leave() { spine_state().recorder = outer_; }

bool GraphRecorder::is_locked() { return !std::unique_lock(mutex_, std::try_to_lock).owns_lock(); }

Tensor GraphRecorder::allocate(Layout layout, Device device) {
  const int64_t bytes = bytes_needed(layout).value();
  if (bytes == 0) return Tensor::allocate(std::move(layout), device);
  // A request that large may fail, and should do so here.
  if (static_cast<size_t>(bytes) > kMostInputBytes) Storage::allocate(bytes, device);
  return Tensor(
      Ref<TensorImpl>::make(Ref<DeferredStorage>::make(bytes), std::move(layout), device));
}

bool GraphRecorder::is_ready(const Call& call, Outputs outputs) {
  bool ready = true;
  for_each_operand(call, outputs, [&](const Tensor& tensor, bool written) {
    Storage& storage = *tensor.storage();
    const Debtor* debtor = storage.debtor.load(std::memory_order_acquire);
    if (debtor != this && written && DeferredStorage::lacks_memory(storage) &&
        (debtor == nullptr || &storage == replayed_)) {
      return;
    }
    ready = ready && (debtor == nullptr || debtor == this);
    if (written && storage.readers != 0) {
      ready = ready && storage.readers == 1 && entry_of(storage) != kNone;
    }
  });
  return ready;
}

void GraphRecorder::make_ready(const Call& call, Outputs outputs) {
  for_each_operand(call, outputs, [&](const Tensor& tensor, bool written) {
    Storage& storage = *tensor.storage();
    if (&storage == replayed_) return;
    const Debtor* debtor = storage.debtor.load(std::memory_order_acquire);
    if (debtor == &cook) {
      replay(static_cast<DeferredStorage&>(storage));
    } else if (debtor != this && debtor != nullptr) {
      flush("a value had to be waited for");  // which leaves it longer to arrive
      storage.data();
    }
    if (written && storage.readers != 0) settle_readers(storage);
  });
}

bool GraphRecorder::takes(const Call& call, Span<Layout> outputs, Device device) {
  const bool trifle =
      device == kCpu && is_trifle(call, outputs, trifle_elements_) && !is_collective(call.op);
  if (trifle && (!has_recorded_ || !depends_on_deferred(call))) return false;
  // A few large calls that fuse with nothing, such as the appends to a key-value cache, are no
  // reason to record all the small ones after them.
  if (!(trifle && barren_) && !must_run_now(call, outputs, device)) return true;
  // Held, so that none of them counts as only the tape's.
  SmallVector<Ref<Storage>, 8> held;
  bool waits = false;
  for_each_operand(call, {}, [&](const Tensor& tensor, bool) {
    held.push_back(tensor.storage());
    waits = waits || tensor.storage()->debtor == this;
  });
  if (waits) flush(call.op.name);
  for (const Ref<Storage>& storage : held) storage->data();
  return false;
}

void GraphRecorder::record(const Call& call, Outputs outputs, Device device) {
  const bool communicates = is_collective(call.op);
  if (communicates && backlog != this) issue_backlog();
  add(call, outputs, device);
  if (communicates) backlog = this;
  if (full_) flush("the graph had reached its limit of size");
}

void GraphRecorder::add(const Call& call, Outputs outputs, Device device) {
  std::unique_lock lock(mutex_);
  while (!is_ready(call, outputs)) {
    lock.unlock();
    make_ready(call, outputs);
    lock.lock();
  }
  trace_.add_call(call, outputs, device,
                  [&](Storage& storage) { return slot_of(storage, device); });
  for_each_operand(call, outputs, [&](const Tensor& tensor, bool written) {
    Storage& storage = *tensor.storage();
    if (!written || storage.debtor.load(std::memory_order_relaxed) == this) return;
    storage.slot = entry_of(storage);
    storage.debtor.store(this, std::memory_order_release);
  });
  barren_ =
      (trace_.calls() == 1 || barren_) && trace_.calls() <= kFewCalls && !call.op.is_pointwise;
  has_recorded_ = true;
  full_ = trace_.calls() >= kMostCalls || input_bytes_ > kMostInputBytes;
}

uint32_t& GraphRecorder::entry_of(const Storage& storage) {
  const size_t mask = input_table_.size() - 1;
  size_t at = (std::bit_cast<uintptr_t>(&storage) * 0x9e3779b97f4a7c15U) >> std::countl_zero(mask);
  while (input_table_[at] != kNone && slots_[input_table_[at]].storage.get() != &storage) {
    at = (at + 1) & mask;
  }
  return input_table_[at];
}

uint32_t GraphRecorder::slot_of(Storage& storage, Device device) {
  if (storage.debtor.load(std::memory_order_relaxed) == this) return storage.slot;
  const auto next = static_cast<uint32_t>(slots_.size());
  if (DeferredStorage::lacks_memory(storage)) {
    slots_.push_back({Ref<Storage>::share(&storage), device, false});
    storage.slot = next;
    storage.debtor.store(this, std::memory_order_release);
    return next;
  }
  if (2 * inputs_ >= input_table_.size()) {
    input_table_.assign(4 * input_table_.size(), kNone);
    for (uint32_t slot = 0; slot < next; ++slot) {
      if (slots_[slot].is_input) entry_of(*slots_[slot].storage) = slot;
    }
  }
  uint32_t& entry = entry_of(storage);
  if (entry != kNone) return entry;
  slots_.push_back({Ref<Storage>::share(&storage), device, true});
  ++storage.readers;
  ++inputs_;
  input_bytes_ += storage.nbytes();
  return entry = next;
}

void GraphRecorder::replay(DeferredStorage& storage) {
  const std::optional<BoundRecipe> bound = storage.take_recipe();
  if (!bound) return std::this_thread::yield();
  const Recipe& recipe = *bound->recipe;
  const std::vector<Buffer>& buffers = bound->plan->graph.buffers;
  SmallVector<std::pair<uint32_t, Ref<Storage>>, 16> known;
  known.emplace_back(recipe.buffer, Ref<Storage>::share(&storage));
  for (size_t i = 0; i < recipe.leaves.size(); ++i) {
    known.emplace_back(recipe.leaves[i], bound->leaves[i]);
  }
  const auto storage_of = [&](const View& view, Layout&) {
    for (const auto& [buffer, found] : known) {
      if (buffer == view.buffer) return found;
    }
    const auto bytes = static_cast<size_t>(buffers[view.buffer].bytes);
    return known.emplace_back(view.buffer, Ref<DeferredStorage>::make(bytes)).second;
  };
  const Scoped replaying(replayed_, &storage);
  try {
    for (const Node& node : recipe.nodes) {
      with_call(node, storage_of, *bound->numbers,
                [&](const Call& call, Outputs outputs) { add(call, outputs, node.device); });
    }
  } catch (...) {
    if (storage.debtor == &cook) storage.debtor = &failure;
    throw;
  }
}

void GraphRecorder::settle(Storage& storage) {
  SAMPAN_CHECK(spine_state().recorder != this || !options_.whole_graph, RuntimeError,
               "compile: the function needs a tensor's values before it returns, which "
               "fullgraph=True forbids; use where() in place of a branch, or drop fullgraph");
  const auto held = Ref<Storage>::share(&storage);  // so that it is not only the tape's
  flush("a value was needed");
}

void GraphRecorder::finish_reading(Storage& storage) {
  std::unique_lock lock(mutex_);
  const bool reads = entry_of(storage) != kNone;
  lock.unlock();
  if (reads) flush("an input was about to be overwritten");
}

void GraphRecorder::flush(std::string_view cause) {
  if (backlog == this) backlog = nullptr;
  std::optional<Report> report;
  // Freeing storage can run a binding's code, so it waits until the lock is released.
  std::vector<Slot> finished;
  {
    const std::lock_guard lock(mutex_);
    if (trace_.calls() == 0) return;
    const Scoped<Recorder*> paused(spine_state().recorder, nullptr);
    std::shared_ptr<const Plan> plan;
    try {
      plan = plan_for(closed_trace());
      if (observer != nullptr) report = describe(trace_.graph(), *plan, cause);
      run_plan(*plan);
      deliver(plan);
    } catch (...) {
      reset(finished);
      throw;
    }
    reset(finished);
  }
  if (report) {
    const auto* const told = observer;
    const Scoped<decltype(observer)> once(observer, nullptr);
    (*told)(*report);
  }
}

const Trace& GraphRecorder::closed_trace() {
  for (const auto& [storage, device, is_input] : slots_) {
    const uint32_t others = storage->use_count() - 1;
    const Fate fate = others == 0                             ? Fate::Dead
                      : !is_input && others == storage->taped ? Fate::Taped
                                                              : Fate::Live;
    trace_.add_slot(static_cast<int64_t>(storage->nbytes()), device, is_input, fate);
  }
  trace_.end({options_.memory_budget.value_or(kNoBudget), spine_state().primitives_only});
  return trace_;
}

void GraphRecorder::run_plan(const Plan& plan) {
  const Graph& graph = plan.graph;
  numbers_ = trace_.numbers();
  numbers_.insert(numbers_.end(), graph.numbers.begin() + graph.recorded_numbers,
                  graph.numbers.end());
  buffers_.resize(graph.buffers.size());
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if (!slots_[slot].is_input) continue;
    Ref<Storage>& storage = slots_[slot].storage;
    if (graph.buffers[slot].fate == Fate::Dead) {
      storage->readers = 0;
      storage->debtor = nullptr;
      buffers_[slot] = std::move(storage);
    } else if (storage->is_owed()) {
      // It stays owed until the end, for other threads, so kernels write through a stand-in.
      // A graph of the device's may keep the stand-in, which must then keep the memory.
      std::function<void()> keep;
      if (slots_[slot].device != kCpu) keep = [storage] {};
      buffers_[slot] =
          Storage::borrow(storage->unsettled_data(), storage->nbytes(), std::move(keep));
    } else {
      buffers_[slot] = storage;
    }
  }
  options_.replays ? plan.replays.run(plan, buffers_, numbers_) : run(plan, buffers_, numbers_);
}

void GraphRecorder::deliver(const std::shared_ptr<const Plan>& plan) {
  const std::vector<Buffer>& buffers = plan->graph.buffers;
  const auto target_of = [&](uint32_t buffer) -> DeferredStorage& {
    return static_cast<DeferredStorage&>(*slots_[buffers[buffer].target].storage);
  };
  if (!plan->recipes.empty()) {
    const auto numbers = std::make_shared<const std::vector<Scalar>>(numbers_);
    for (const Recipe& recipe : plan->recipes) {
      BoundRecipe bound{plan, &recipe, numbers, {}};
      for (const uint32_t leaf : recipe.leaves) {
        bound.leaves.push_back(slots_[buffers[leaf].slot()].storage);
      }
      target_of(recipe.buffer).owe(std::move(bound), cook);
    }
  }
  for (uint32_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].is_input() || buffers[i].fate == Fate::Dead) continue;
    target_of(i).adopt(std::move(buffers_[i]));
  }
}

void GraphRecorder::reset(std::vector<Slot>& finished) {
  for (const auto& [storage, device, is_input] : slots_) {
    if (!storage) continue;
    if (is_input) --storage->readers;
    if (storage->debtor.load(std::memory_order_relaxed) != this) continue;
    if (is_input) storage->writes.bump();
    storage->debtor.store(is_input ? nullptr : &failure, std::memory_order_release);
  }
  finished.reserve(slots_.size());
  finished.swap(slots_);
  if (inputs_ > 0) input_table_.assign(std::max<size_t>(64, std::bit_ceil(2 * inputs_ + 2)), kNone);
  inputs_ = input_bytes_ = 0;
  buffers_.clear();
  trace_.clear();
}

}  // namespace sampan::graph

namespace sampan {

CompileScope::CompileScope(const CompileOptions& options) {
  SAMPAN_CHECK(options.memory_budget.value_or(0) >= 0, ValueError,
               "compile: the memory budget must not be negative, but it is {}",
               options.memory_budget.value_or(0));
  recorder_ = graph::GraphRecorder::enter(options);
}

CompileScope::~CompileScope() {
  try {
    finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the results now raise
  }
}

void CompileScope::finish() {
  graph::GraphRecorder* recorder = std::exchange(recorder_, nullptr);
  if (recorder == nullptr) return;
  recorder->leave();
  try {
    recorder->flush("the end was reached");
  } catch (const std::exception&) {
    recorder->release();
    throw;
  }
  recorder->release();
}

}  // namespace sampan
