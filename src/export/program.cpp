// Runs a graph by calling its operations again.
#include <algorithm>
#include <unordered_map>

#include "core/spine.h"
#include "export/graph.h"
#include "ops/rules.h"
#include "sampan/autograd.h"
#include "sampan/compile.h"
#include "sampan/export.h"
#include "schema/complex.h"
#include "schema/view.h"

namespace sampan {
namespace exporting {
namespace {

std::string input_name(const Input& input) {
  return text("{} '{}'", input.kind == InputKind::User ? "input" : "the state's", input.names[0]);
}

/// The views that read memory as another dtype, and so depend on how it is laid out.
bool reinterprets(const Op& op) {
  return &op == &op::ViewDtype::op || &op == &op::ViewAsComplex::op || &op == &op::ViewAsReal::op;
}

/// Whether the parameter asks for further results, which the operation's derivative reads.
bool feeds_derivative(const Param& param) {
  return param.name == "with_indices" || param.name == "with_vectors";
}

/// Whether a gradient is wanted for an input that a fused kernel takes as a constant.
bool outgrows_kernel(const Op& op, Span<Tensor> inputs) {
  bool wanted = false;
  for_each_input(op, inputs.size(), [&](size_t i, const Param& param, uint16_t) {
    wanted = wanted || (!param.differentiable && may_be_differentiated(inputs[i]));
  });
  return wanted && op.composite != nullptr && op.infer != nullptr && is_grad_enabled();
}

class Run {
 public:
  /// `inputs` has one tensor for each of the graph's.
  Run(const Graph& graph, Span<Tensor> inputs)
      : graph_(graph), inputs_(inputs), values_(graph.values.size()) {
    bind_sizes();
    for (size_t i = 0; i < inputs.size(); ++i) check_input(i);
    for (const Guard& guard : graph.guards) check_guard(guard);
    for (const Mutation& mutation : graph.mutations) check_alone(mutation.input);
  }

  Tensors compute() {
    for (size_t i = 0; i < inputs_.size(); ++i) store(graph_.inputs[i].value, inputs_[i]);
    // An output, or the tape, may need an old value after the input has its new one.
    for (const Mutation& mutation : graph_.mutations) {
      Tensor& old = values_[graph_.inputs[mutation.input].value];
      old = clone(old);
    }
    for (size_t i = 0; i < graph_.nodes.size(); ++i) step(i);

    Tensors outputs;
    for (const Use& output : graph_.outputs) outputs.push_back(unshared(fetch(output)));
    for (const Mutation& mutation : graph_.mutations) {
      const bool given = graph_.inputs[mutation.input].kind == InputKind::User;
      const GradMode mode(given && is_grad_enabled());
      copy_(inputs_[mutation.input], fetch({mutation.value}));
    }
    return outputs;
  }

 private:
  void bind_sizes() {
    std::vector<size_t> users;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Input& input = graph_.inputs[i];
      const Value& value = graph_.values[input.value];
      const Tensor& tensor = inputs_[i];
      SAMPAN_CHECK(tensor.defined(), TypeError, "{} must be a tensor", input_name(input));
      SAMPAN_CHECK(tensor.dtype() == value.dtype && tensor.device() == value.device, RuntimeError,
                   "{} must be {} on {}, but it is {} on {}", input_name(input), value.dtype,
                   value.device, tensor.dtype(), tensor.device());
      SAMPAN_CHECK(tensor.shape().size() == value.shape.size(), RuntimeError,
                   "{} must have shape {}, but it has {}", input_name(input), value.shape,
                   tensor.shape());
      if (input.kind == InputKind::User) users.push_back(i);
    }
    for (size_t i = 0; i < graph_.dims.size(); ++i) {
      const Dim& dim = graph_.dims[i];
      const Solution& at = graph_.solutions[i];
      const SymInt size = inputs_[users[at.shape]].shape()[at.axis];
      const SymInt value = symbols_[dim.name] = at.from(size);
      SAMPAN_CHECK(dim.admits(value), RuntimeError, "dimension {} of {} is {}, but {} must be {}",
                   at.axis, input_name(graph_.inputs[users[at.shape]]), size, dim.name,
                   value < dim.min ? text("at least {}", dim.min) : text("at most {}", *dim.max));
    }
  }

  void check_input(size_t i) {
    const ShapeRef declared = graph_.values[graph_.inputs[i].value].shape;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const SymInt wanted = resolve(declared[axis]);
      SAMPAN_CHECK(inputs_[i].shape()[axis] == wanted, RuntimeError,
                   "dimension {} of {} is {}, but it must be {}{}", axis,
                   input_name(graph_.inputs[i]), inputs_[i].shape()[axis], declared[axis],
                   declared[axis].is_symbolic() ? text(", which is {} here", wanted) : "");
    }
  }

  void check_guard(const Guard& guard) {
    const SymInt left = resolve(guard.left);
    const SymInt right = resolve(guard.right);
    if ((guard.relation == '=' ? left == right : left < right) == guard.outcome) return;
    std::string sizes;
    for (const auto& [name, size] : symbols_) sizes += text(" {}={}", name, size);
    SAMPAN_FAIL(RuntimeError, "the program was exported for {}, but the inputs have{}", guard,
                sizes);
  }

  void check_alone(size_t written) const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      SAMPAN_CHECK(i == written || overlap(inputs_[i], inputs_[written]) == Overlap::None,
                   RuntimeError, "the program overwrites {}, which shares memory with {}; clone it",
                   input_name(graph_.inputs[written]), input_name(graph_.inputs[i]));
    }
  }

  SymInt resolve(SymInt size) {
    if (!size.is_symbolic()) return size;
    const auto [entry, added] = resolved_.try_emplace(concrete(size)[0]);
    if (added) entry->second = substitute(size, symbols_);
    return entry->second;
  }

  Scalar resolve(Scalar number) { return number.is_symbolic() ? resolve(number.size()) : number; }

  Shape resolve(ShapeRef sizes) {
    Shape shape;
    for (const SymInt size : sizes) shape.push_back(resolve(size));
    return shape;
  }

  Attr resolve(const Attr& attr) {
    return attr.visit([&]<class T>(const T& held) -> Attr {
      if constexpr (std::is_same_v<T, Scalar>) return resolve(held);
      if constexpr (std::is_same_v<T, Shape>) return ShapeRef(resolve(ShapeRef(held)));
      return attr;
    });
  }

  Tensor fetch(const Use& use) {
    if (use.number) return Tensor::number(resolve(*use.number));
    return use.value == kNoValue ? Tensor() : values_[use.value];
  }

  void store(ValueId id, const Tensor& tensor) {
    values_[id] = graph_.values[id].contiguous ? contiguous(tensor) : tensor;
  }

  /// The caller may overwrite an output, which must not change the next run.
  Tensor unshared(const Tensor& output) const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const bool constant = graph_.inputs[i].kind == InputKind::Constant;
      if (constant && inputs_[i].storage() == output.storage()) return clone(output);
    }
    return output;
  }

  void step(size_t index) {
    const Node& node = graph_.nodes[index];
    const Op& op = *node.operation->op;
    const GradMode mode(is_grad_enabled() && !node.no_grad);
    Tensors inputs;
    Attrs attrs;
    for (const Use& input : node.inputs) inputs.push_back(fetch(input));
    for_each_attr(node, [&](const Param& param, const Attr& attr) {
      const bool needed = feeds_derivative(param) && may_be_differentiated(inputs[0]);
      attrs.push_back(needed ? Attr(true) : resolve(attr));
    });
    if (reinterprets(op)) inputs[0] = contiguous(resolve_neg(resolve_conj(inputs[0])));

    const Call step{op, inputs, attrs};
    const bool unfused = outgrows_kernel(op, inputs);
    if (unfused) op.infer(step);
    const Tensors results = unfused ? op.composite(step) : call(step);
    SAMPAN_CHECK(results.size() == node.outputs.size(), RuntimeError,
                 "node {} ({}) gives {} results, but the graph says {}", index, op.name,
                 results.size(), node.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      const Value& declared = graph_.values[node.outputs[i]];
      const Shape shape = resolve(ShapeRef(declared.shape));
      const Tensor& result = results[i];
      SAMPAN_CHECK(
          result.defined() && result.dtype() == declared.dtype && result.shape() == ShapeRef(shape),
          RuntimeError, "node {} ({}) gives {}, but the graph says {}{}", index, op.name,
          result.defined() ? text("{}{}", result.dtype(), result.shape()) : "nothing",
          declared.dtype, shape);
      store(node.outputs[i], result);
    }
    for (const Use& input : node.inputs) {
      if (input.value != kNoValue && graph_.last_use[input.value] == index) {
        values_[input.value] = {};
      }
    }
  }

  const Graph& graph_;
  Span<Tensor> inputs_;
  std::vector<Tensor> values_;
  Symbols symbols_;
  /// By the bits of the expression.
  std::unordered_map<int64_t, SymInt> resolved_;
};

Tensors with_refused_gradient(Span<Tensor> inputs, Span<Tensor> outputs) {
  CustomFunction function;
  function.name = "ExportedProgramBackward";
  function.inputs = inputs;
  function.outputs = outputs;
  function.backward = [](Span<Tensor>, Span<Tensor>, Span<bool>) -> Grads {
    SAMPAN_FAIL(RuntimeError,
                "this exported program cannot be differentiated: its model used a custom autograd "
                "Function, or overwrote a tensor under no_grad(), and a graph keeps neither's "
                "derivative");
  };
  return record_function(std::move(function));
}

ExportedProgram::Port port_of(std::string name, const Value& value) {
  ExportedProgram::Port port{std::move(name), value.dtype, {}};
  for (const SymInt size : value.shape) port.shape.push_back(size.str());
  return port;
}

}  // namespace
}  // namespace exporting

using exporting::Input;
using exporting::InputKind;
using exporting::port_of;

Tensors ExportedProgram::run(Span<Tensor> inputs) const {
  const auto wanted = std::ranges::count(graph_->inputs, InputKind::User, &Input::kind);
  SAMPAN_CHECK(std::ssize(inputs) == wanted, TypeError, "the program takes {} tensors, but got {}",
               wanted, inputs.size());
  Tensors all;
  const Tensor* given = inputs.begin();
  for (const Input& input : graph_->inputs) {
    const auto held = state.find(input.names[0]);
    all.push_back(input.kind == InputKind::User ? *given++
                  : held != state.end()         ? held->second
                                                : Tensor());
  }
  // The dtypes were settled when the graph was made.
  const Scoped autocast(spine_state().autocast, std::nullopt);
  const bool refuses = graph_->loses_gradient && is_grad_enabled() &&
                       std::ranges::any_of(all, may_be_differentiated);
  Tensors outputs;
  {
    const GradMode mode(is_grad_enabled() && !refuses);
    CompileScope scope;
    outputs = exporting::Run(*graph_, all).compute();
    scope.finish();
  }
  return refuses ? exporting::with_refused_gradient(all, outputs) : outputs;
}

std::vector<ExportedProgram::Port> ExportedProgram::inputs() const {
  std::vector<Port> ports;
  for (const Input& input : graph_->inputs) {
    if (input.kind != InputKind::User) continue;
    ports.push_back(port_of(input.names[0], graph_->values[input.value]));
  }
  return ports;
}

std::vector<ExportedProgram::Port> ExportedProgram::outputs() const {
  std::vector<Port> ports;
  for (const exporting::Use& use : graph_->outputs) {
    const std::string name = text("output_{}", ports.size());
    ports.push_back(use.number ? Port{name, use.number->dtype(), {}}
                               : port_of(name, graph_->values[use.value]));
  }
  return ports;
}

std::string ExportedProgram::str() const { return describe(*graph_); }

}  // namespace sampan
