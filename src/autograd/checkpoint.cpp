#include "autograd/checkpoint.h"

#include <ranges>
#include <unordered_set>
#include <utility>
#include <vector>

#include "autograd/node.h"
#include "core/check.h"
#include "core/spine.h"
#include "runtime/device/generator.h"
#include "sampan/ops/view.h"
#include "schema/random.h"

namespace sampan::autograd {
namespace {

struct Draw {
  Generator generator;
  Generator::Key state;
};

/// Winds each generator back to before its first draw, until the end of the scope.
class Rewound {
 public:
  explicit Rewound(const std::vector<Draw>& draws) : present_(draws) {
    for (Draw& draw : present_) draw.state = draw.generator.state();
    for (const Draw& draw : std::views::reverse(draws)) draw.generator.set_state(draw.state);
  }
  Rewound(const Rewound&) = delete;
  Rewound& operator=(const Rewound&) = delete;
  ~Rewound() {
    for (const Draw& draw : present_) draw.generator.set_state(draw.state);
  }

 private:
  std::vector<Draw> present_;
};

void require_unchanged(const Saved& saved, std::string_view role) {
  SAMPAN_CHECK(!saved.is_overwritten(), RuntimeError,
               "checkpoint: {} ({} of shape {}) has been modified by an inplace operation since "
               "the function was called, so it cannot run again; write to a clone of it",
               role, saved.data().dtype(), saved.data().shape());
}

/// Gathers what a rerun saves, and stops it at `limit` tensors.
class Collector final : public Packer {
 public:
  explicit Collector(size_t limit) : Packer(nullptr), limit_(limit) {}

  Saved pack(Saved plain) override {
    if (!is_full()) found.push_back(plain);
    SAMPAN_CHECK(!is_full(), RuntimeError, "the checkpoint's rerun has all that it needs");
    return plain;
  }

  bool is_full() const { return found.size() == limit_; }

  std::vector<Saved> found;

 private:
  size_t limit_;
};

/// One checkpointed call. It lives as long as a node needs something that it saved.
class Region final : public RefCounted {
 public:
  Region(std::function<void(Span<Tensor>)> rerun, Span<Tensor> inputs, CheckpointOptions options)
      : rerun_(std::move(rerun)), options_(options), state_(spine_state()) {
    state_.recomputing = true;
    for (const Tensor& input : inputs) {
      // Through detach(), an enclosing checkpoint sees that the input is read.
      const Tensor values = detach(input);
      const bool is_leaf = input.impl().leaf_requires_grad;
      inputs_.push_back({is_leaf ? Saved::plain(values) : Saved(values), edge_of(input),
                         is_leaf ? input : Tensor()});
    }
    note_draw(Generator());
  }

  void note_draw(const Generator& generator) {
    if (options_.preserve_rng_state) draws_.push_back({generator, generator.state()});
  }

  /// Values stay until the first run ends, since the function may itself take gradients.
  size_t add(Saved plain) {
    const std::lock_guard lock(mutex_);
    entries_.push_back({plain.data().shape(), plain.data().dtype(), std::move(plain)});
    return entries_.size() - 1;
  }

  void end_first_run(std::vector<Saved> captured) {
    std::vector<Saved> dropped;  // released after the lock, since that can run a binding's code
    {
      const std::lock_guard lock(mutex_);
      for (Entry& entry : entries_) dropped.push_back(std::exchange(entry.value, {}));
      running_ = false;
    }
    dropped.clear();
    // Nothing can modify what only this list holds, such as a tensor made from Python's data.
    std::erase_if(captured, [](const Saved& s) { return s.data().storage()->use_count() == 1; });
    captured_ = std::move(captured);
  }

  /// Hands the value over, so that a retained graph does not keep it.
  Saved take(size_t index) {
    {
      const std::lock_guard lock(mutex_);
      Saved& value = entries_[index].value;
      if (running_) return value;
      if (value.data().defined()) return std::exchange(value, {});
    }
    std::vector<Saved> found = recompute();
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < found.size(); ++i) {
      if (i != index && entries_[i].wanted) std::swap(entries_[i].value, found[i]);
    }
    return std::move(found[index]);
  }

  void forget(size_t index) {
    Saved dropped;
    const std::lock_guard lock(mutex_);
    std::swap(dropped, entries_[index].value);
    entries_[index].wanted = false;
  }

 private:
  struct Input {
    Saved values;
    Edge edge;
    Tensor leaf;
  };
  struct Entry {
    Shape shape;
    DType dtype;
    Saved value;
    bool wanted = true;
  };

  Tensors restore_inputs() const {
    Tensors inputs;
    for (const auto& [packed, edge, leaf] : inputs_) {
      const Saved values = packed.restored();
      require_unchanged(values, "an input");
      inputs.push_back(leaf.defined() ? leaf : with_history(values.data(), edge));
    }
    return inputs;
  }

  std::vector<Saved> recompute() const {
    const Tensors inputs = restore_inputs();
    for (const Saved& saved : captured_) require_unchanged(saved, "a tensor that it reads");
    Collector collector(options_.early_stop ? entries_.size() : SIZE_MAX);
    try {
      const Scoped<Packer*> packer(current_packer, &collector);
      SpineState first = state_;
      first.recorder = spine_state().recorder;
      const Scoped state(spine_state(), first);
      const Rewound generators(draws_);
      rerun_(inputs);
    } catch (const std::exception&) {
      if (!collector.is_full()) throw;
    }
    SAMPAN_CHECK(collector.found.size() == entries_.size(), RuntimeError,
                 "checkpoint: the function saved {} tensors, but {} when it ran again; it must do "
                 "the same both times",
                 entries_.size(), collector.found.size());
    for (size_t i = 0; i < entries_.size(); ++i) {
      const Entry& first = entries_[i];
      const Tensor& second = collector.found[i].data();
      SAMPAN_CHECK(second.shape() == ShapeRef(first.shape) && second.dtype() == first.dtype,
                   RuntimeError,
                   "checkpoint: saved tensor {} was {} of shape {}, but {} of shape {} when the "
                   "function ran again; it must do the same both times",
                   i, first.dtype, first.shape, second.dtype(), second.shape());
    }
    return std::move(collector.found);
  }

  std::function<void(Span<Tensor>)> rerun_;
  CheckpointOptions options_;
  SpineState state_;
  std::vector<Input> inputs_;
  std::vector<Saved> captured_;
  std::vector<Draw> draws_;
  std::mutex mutex_;
  std::vector<Entry> entries_;
  bool running_ = true;
};

class Slot final : public Packed {
 public:
  Slot(Ref<Region> region, size_t index) : region_(std::move(region)), index_(index) {}
  ~Slot() override { region_->forget(index_); }

  Saved restore() override { return region_->take(index_); }

 private:
  Ref<Region> region_;
  size_t index_;
};

/// Watches the first run. A parameter that is updated before backward would silently change the
/// rerun, so it notes the version of each tensor that the function reads but did not make.
class Recorder final : public Packer {
 public:
  Recorder(Ref<Region> region, Span<Tensor> inputs)
      : Packer(current_packer), region_(std::move(region)) {
    after(inputs);
  }

  Saved pack(Saved plain) override {
    relevant_ = captured_.size();
    return Saved(Ref<Slot>::make(region_, region_->add(std::move(plain))));
  }

  void before(const Call& call) override {
    if (&call.op == &op::RawRandomKey::op) {
      const auto args = op::RawRandomKey::unpack(call);
      region_->note_draw(accel::generator_on(args.device, args.generator));
    }
    for (const Tensor& input : call.inputs) {
      if (input.defined() && !input.is_number() && seen_.insert(input.storage().get()).second) {
        captured_.push_back(Saved::plain(input));
      }
    }
  }

  void after(Span<Tensor> outputs) override {
    for (const Tensor& output : outputs) {
      if (output.defined()) seen_.insert(output.storage().get());
    }
  }

  void finish() {
    // What is read after the last save cannot affect it, and what the function itself updates,
    // such as running statistics, is its own business.
    captured_.resize(relevant_);
    std::erase_if(captured_, [](const Saved& saved) { return saved.is_overwritten(); });
    region_->end_first_run(std::move(captured_));
  }

 private:
  Ref<Region> region_;
  std::unordered_set<const Storage*> seen_;
  std::vector<Saved> captured_;
  size_t relevant_ = 0;
};

}  // namespace

void checkpoint(FunctionRef<void()> run, std::function<void(Span<Tensor>)> rerun,
                Span<Tensor> inputs, CheckpointOptions options) {
  // A transform will have ended by the time of the rerun, so inside one everything is kept.
  if (!is_grad_enabled() || spine_state().transform != nullptr) return run();
  Recorder recorder(Ref<Region>::make(std::move(rerun), inputs, options), inputs);
  const Scoped<Packer*> packer(current_packer, &recorder);
  run();
  recorder.finish();
}

}  // namespace sampan::autograd
