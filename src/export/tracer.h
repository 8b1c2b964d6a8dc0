// Writes calls down as a graph. Tensors are views of storage and may be overwritten, but values are
// neither: a write makes a new value for the whole storage, and stale views are taken again.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/recorder.h"
#include "core/spine.h"
#include "export/graph.h"

namespace sampan::exporting {

/// Raises when a traced tensor is asked for its values.
Debtor& no_values();

/// A tensor with a layout, and storage that will never have bytes.
Tensor hollow_tensor(Layout layout, Device device);
/// A hollow tensor like the value, at the examples' sizes.
Tensor example_tensor(const Value& value);

/// Sends this thread's calls to a recorder that exports, or with null, to the kernels.
class Recording {
 public:
  explicit Recording(Recorder* recorder)
      : recorder_(spine_state().recorder, recorder),
        exporting_(spine_state().exporting, recorder != nullptr),
        autocast_(spine_state().autocast, std::nullopt),
        overwriting_(spine_state().overwriting, nullptr) {}

 private:
  Scoped<Recorder*> recorder_;
  Scoped<bool> exporting_;
  Scoped<std::optional<DType>> autocast_;
  Scoped<const Tensor*> overwriting_;
};

class Tracer final : public Recorder {
 public:
  struct Options {
    /// The user's file and line, for errors.
    std::function<std::string()> locate;
    /// Whether a fused operation stays whole. Any other is recorded as its composite.
    std::function<bool(std::string_view)> keeps;
  };

  /// A tensor from outside, as it was when first used.
  struct Constant {
    Tensor values;
    ValueId value;
    const TensorImpl* source;
    const Storage* storage;
  };

  Tracer(Graph& graph, Options options) : graph_(graph), options_(std::move(options)) {}
  ~Tracer() override { release(); }  // NOLINT(bugprone-exception-escape): the sizes were checked

  Tensor allocate(Layout layout, Device device) override;
  void record(const Call& call, Outputs outputs, Device device) override;
  void note(const Call& call, Outputs outputs) override;

  /// Makes a tensor with hollow storage a value that no node computes.
  ValueId introduce(const Tensor& tensor);
  /// What the tensor holds now.
  Use use(const Tensor& tensor);
  /// The value that writes have left in an introduced tensor's storage, if there were any.
  std::optional<ValueId> written_value(const Storage& storage) const;
  const std::vector<Constant>& constants() const { return constants_; }

  /// Throws, and remembers the error, since a graph that lacks what failed would be wrong.
  [[noreturn]] void refuse(const std::string& reason);
  void rethrow_refusal() const;
  /// Lets go of all tensors. Notes a refusal if one from outside was overwritten and lives on.
  void release();

 private:
  struct Root;
  struct View {
    Root* root = nullptr;
    /// Keeps its address from being reused; `place` is where it lay, which set_data() may change.
    Tensor tensor;
    Tensor place;
    /// Null for a view that has a value of its own.
    View* parent = nullptr;
    /// The node and output that took it from its parent; without one, only its place is known.
    std::optional<std::pair<size_t, size_t>> origin = std::nullopt;
    ValueId value = kNoValue;
    /// The root's version that `value` shows.
    uint32_t version = 0;
  };
  struct Root {
    Ref<Storage> storage;
    /// The first is the one that the others lie in.
    std::vector<View*> views;
    uint32_t version = 0;
    /// For real storage, where the first write was.
    std::string written_at;
    bool is_real = false;
    /// A copy that is made only for strides, and so is an alias when one of these sizes is 1.
    Shape copied_unless_one;
  };

  ValueId new_value(const Tensor& like);
  View& add_view(const Tensor& tensor, View* parent, ValueId value);
  View& view_of(const Tensor& tensor);
  View& adopt(const Tensor& tensor);
  ValueId current(View& view);
  ValueId take_again(const View& view);
  /// A fresh tensor that stands for the value, for expressing a step with operations.
  Tensor handle(ValueId value);

  /// Appends a node, and returns its outputs.
  std::vector<ValueId> emit(const Call& call, Outputs outputs);
  ValueId add_node(Node node, size_t output, const Tensor& like);
  std::vector<ValueId> decompose(const Call& call, Outputs outputs);
  void note_view(const Call& call, Outputs outputs);
  void note_layout_copy(const Call& call, const Tensor& copy);
  void write(const Tensor& target, const Tensor& source);
  void overwrite(const Tensor& target, ValueId value);

  Graph& graph_;
  Options options_;
  std::deque<View> views_;
  std::unordered_map<const TensorImpl*, View*> by_tensor_;
  std::unordered_map<const Storage*, Root> roots_;
  std::vector<Constant> constants_;
  /// For each value, whether gradients would flow through it if the graph ran now.
  std::vector<bool> tracked_;
  /// Set while operations run on handles, which say nothing of the model's layouts or gradients.
  bool on_handles_ = false;
  std::string refusal_;
};

}  // namespace sampan::exporting
