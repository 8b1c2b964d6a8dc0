// Nodes whose derivative the user wrote.
#include <algorithm>
#include <utility>

#include "autograd/node.h"
#include "autograd/views.h"
#include "ops/rules.h"

namespace sampan {
namespace autograd {
namespace {

bool contains(Span<Tensor> tensors, const Tensor& wanted) {
  return std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& t) { return t.is(wanted); });
}

class FunctionNode final : public Node {
 public:
  explicit FunctionNode(CustomFunction& function)
      : name_(std::move(function.name)),
        materialize_(function.materialize_grads),
        rule_(std::move(function.backward)) {
    output_count = static_cast<uint32_t>(function.outputs.size());
    for (const Tensor& output : function.outputs) {
      outputs_.push_back({output.defined() ? Layout(output.shape(), output.dtype()) : Layout(),
                          output.defined() ? output.device() : kCpu});
    }
  }

  std::string name() const override { return name_; }

  /// `output` is the tensor's place among the differentiable outputs, if it has one.
  void save(const Tensor& tensor, std::optional<uint32_t> output) {
    if (!tensor.defined()) {
      saved_.emplace_back();
      return;
    }
    const bool keeps_identity = !output && tensor.impl().leaf_requires_grad;
    saved_.push_back({Saved(tensor), output ? Edge() : edge_of(tensor), output,
                      keeps_identity ? tensor : Tensor()});
  }

  Grads backward(Tensors grads, Span<bool> needed) override {
    for (size_t i = 0; i < grads.size() && materialize_; ++i) {
      const auto& [layout, device] = outputs_[i];
      if (!grads[i].defined() && layout.present)
        grads[i] = zeros(layout.shape, layout.dtype, device);
    }
    std::vector<Entry> entries;
    {
      const std::lock_guard lock(mutex_);
      if (released_) refuse_second_pass(*this);
      entries = saved_;
    }
    Tensors saved;
    for (const Entry& entry : entries) {
      const Edge history = entry.output ? Edge{Ref<Node>::share(this), *entry.output} : entry.edge;
      const Tensor tensor = entry.values.restored().unpack(*this, history);
      saved.push_back(entry.leaf.defined() ? entry.leaf : tensor);
    }
    return rule_(grads, saved, needed);
  }

  void release() override {
    std::vector<Entry> dropped;
    const std::lock_guard lock(mutex_);
    released_ = released_ || !saved_.empty();
    dropped.swap(saved_);
  }

 private:
  struct Entry {
    Saved values;
    Edge edge;
    std::optional<uint32_t> output;
    Tensor leaf;
  };

  std::string name_;
  bool materialize_;
  bool released_ = false;
  decltype(CustomFunction::backward) rule_;
  std::vector<std::pair<Layout, Device>> outputs_;
  std::vector<Entry> saved_;
};

Tensors attach(CustomFunction& function) {
  for (const Tensor& tensor : function.dirty) {
    SAMPAN_CHECK(contains(function.inputs, tensor) && contains(function.outputs, tensor),
                 RuntimeError, "{}: a tensor marked dirty must be both an input and an output",
                 function.name);
    check_writable(tensor);
  }
  const auto node = Ref<FunctionNode>::make(function);
  for (const Tensor& input : function.inputs)
    node->add_input(input, input.defined() ? edge_of(input) : Edge());

  const auto differentiable = [&](const Tensor& output) {
    return output.defined() && is_inexact(output.dtype()) &&
           !contains(function.non_differentiable, output);
  };
  Tensors results = function.outputs;
  for (uint32_t i = 0; i < results.size(); ++i) {
    const Tensor& output = function.outputs[i];
    if (!output.defined()) continue;
    results[i] = output.alias(output.layout());
    if (!differentiable(output)) continue;
    set_history(results[i].impl(), {node, i});
    if (contains(function.dirty, output)) {
      output.version().bump();
      record_write(output, results[i], {node, i});
      results[i] = output;
      continue;
    }
    for (const Tensor& input : function.inputs) {
      if (input.defined() && input.storage() == output.storage())
        mark_view(results[i], input, false);
    }
  }

  for (const Tensor& tensor : function.saved) {
    // An input that was handed back unchanged is saved as the input.
    const bool is_result = differentiable(tensor) &&
                           (!contains(function.inputs, tensor) || contains(function.dirty, tensor));
    std::optional<uint32_t> place;
    for (uint32_t i = 0; i < results.size() && is_result && !place; ++i) {
      if (function.outputs[i].is(tensor)) place = i;
    }
    node->save(tensor, place);
  }
  return results;
}

}  // namespace
}  // namespace autograd

Tensors record_function(CustomFunction function) {
  const bool records = is_grad_enabled() && std::any_of(function.inputs.begin(),
                                                        function.inputs.end(), [](const Tensor& t) {
                                                          return t.defined() && t.requires_grad();
                                                        });
  return records ? autograd::attach(function) : std::move(function.outputs);
}

}  // namespace sampan
