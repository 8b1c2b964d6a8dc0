#include "export/capture.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/geometry.h"
#include "sampan/autograd.h"
#include "sampan/ops/copy.h"
#include "sampan/ops/view.h"

namespace sampan::exporting {
namespace {

/// Gives a parameter or a buffer hollow storage until the end of the scope. It keeps its identity,
/// so every reference that the model has to it is traced, and none can change it.
class Hollowed {
 public:
  explicit Hollowed(Tensor tensor) : tensor_(std::move(tensor)), grad_(get_grad(tensor_)) {
    set_grad(tensor_, {});
    storage_ = hollow_tensor(tensor_.layout(), tensor_.device()).storage();
    layout_ = tensor_.layout();
    leaf_requires_grad_ = tensor_.impl().leaf_requires_grad;
    exchange();
  }
  Hollowed(const Hollowed&) = delete;
  Hollowed& operator=(const Hollowed&) = delete;
  ~Hollowed() {  // NOLINT(bugprone-exception-escape): both fitted the tensor before
    exchange();
    tensor_.impl().refresh();
    set_grad(tensor_, grad_);
  }

  const Storage* real_storage() const { return storage_.get(); }

 private:
  void exchange() {
    TensorImpl& impl = tensor_.impl();
    std::swap(impl.storage, storage_);
    std::swap(impl.layout, layout_);
    std::swap(impl.version, version_);
    std::swap(impl.base, base_);
    std::swap(impl.grad_fn, grad_fn_);
    std::swap(impl.output_index, output_index_);
    std::swap(impl.leaf_requires_grad, leaf_requires_grad_);
  }

  Tensor tensor_;
  Tensor grad_;
  Ref<Storage> storage_;
  Layout layout_;
  Ref<TensorImpl::Version> version_;
  Ref<TensorImpl> base_;
  Ref<autograd::Node> grad_fn_;
  uint32_t output_index_ = 0;
  bool leaf_requires_grad_ = false;
};

/// Sets the Dims' examples, and rewrites the shapes in symbols that have those.
void find_examples(std::vector<Dim>& dims, std::vector<Example>& examples) {
  std::vector<Shape> shapes;
  shapes.reserve(examples.size());
  for (const Example& example : examples) shapes.push_back(example.shape);
  const std::vector<Solution> solutions = solve_for(dims, shapes);
  for (size_t i = 0; i < dims.size(); ++i) {
    const Example& example = examples[solutions[i].shape];
    Dim& dim = dims[i];
    dim.example = example_of(solutions[i].from(example.tensor.shape()[solutions[i].axis]));
    SAMPAN_CHECK(dim.admits(dim.example) && dim.example >= 2, ValueError,
                 "export: dimension {} of input '{}' makes the example of {} {}, but {}",
                 solutions[i].axis, example.input.names[0], dim, dim.example,
                 dim.admits(dim.example)
                     ? "it must be at least 2, since code treats 0 and 1 specially"
                     : "that is out of its range");
  }
  const Symbols symbols = symbols_of(dims);
  for (Example& example : examples) {
    for (size_t axis = 0; axis < example.shape.size(); ++axis) {
      const SymInt size = example.shape[axis] = substitute(example.shape[axis], symbols);
      SAMPAN_CHECK(example_of(size) == example_of(example.tensor.shape()[axis]), ValueError,
                   "export: dimension {} of input '{}' is {}, but is declared as {}, which is {}",
                   axis, example.input.names[0], example.tensor.shape()[axis], size,
                   example_of(size));
    }
  }
}

class Capture {
 public:
  Capture(std::vector<Dim> dims, Tracer::Options options) : tracer_(*graph_, std::move(options)) {
    graph_->dims = std::move(dims);
    guards_.listener = [this](const Guard& guard) { assume(guard); };
  }

  ExportedProgram run(const std::vector<Example>& examples,
                      FunctionRef<Results(Span<Tensor>)> model) {
    {
      const Recording recording(&tracer_);
      // Autocast is the caller's choice, unlike the gradient mode, which a run is given anew.
      const Scoped autocast(spine_state().autocast, autocast_);
      const GradMode grad_mode(true);
      Tensors stand_ins;
      for (const Example& example : examples) {
        if (example.input.kind == InputKind::Constant) continue;
        const bool given = example.input.kind == InputKind::User;
        if (given) stand_ins.push_back(stand_in(example));
        if (!given) hollowed_.emplace_back(example.tensor);
        add_input(example.input, given ? stand_ins.back() : example.tensor);
      }
      const Results results = model(stand_ins);
      tracer_.rethrow_refusal();
      for (const Tensor& output : results.outputs) graph_->outputs.push_back(tracer_.use(output));
      graph_->nesting = results.nesting;
      for (size_t i = 0; i < graph_->inputs.size(); ++i) add_mutation(i, results.assigned);
    }
    add_constants(examples);
    tracer_.release();
    tracer_.rethrow_refusal();
    hollowed_.clear();
    graph_->prune();
    graph_->prepare();
    return {graph_, state_of(examples)};
  }

 private:
  static Tensor stand_in(const Example& example) {
    const Tensor& like = example.tensor;
    const Layout layout = dense_layout(example.shape, stride_order(like.layout()), like.dtype());
    return set_requires_grad(hollow_tensor(layout, like.device()), like.requires_grad());
  }

  void add_input(Input input, const Tensor& tensor) {
    input.requires_grad = tensor.requires_grad();
    input.value = tracer_.introduce(tensor);
    graph_->inputs.push_back(std::move(input));
    storages_.push_back(tensor.storage().get());
    tensors_.push_back(tensor);
  }

  void add_mutation(size_t index, const safetensors::NamedTensors& assigned) {
    const Input& input = graph_->inputs[index];
    const std::string& name = input.names[0];
    std::optional<ValueId> value = tracer_.written_value(*storages_[index]);
    if (input.kind != InputKind::User && assigned.contains(name)) {
      value = tracer_.use(assigned.at(name)).value;
    } else if (tensors_[index].storage().get() != storages_[index]) {
      value = tracer_.use(tensors_[index]).value;  // its data was assigned
    }
    if (!value) return;
    if (input.kind == InputKind::Parameter) {
      tracer_.refuse(
          text("the code changes the parameter '{}'; make it a buffer, or change it "
               "outside the model",
               name));
    }
    const Value& before = graph_->values[input.value];
    const Value& after = graph_->values[*value];
    if (concrete(before.shape) != concrete(after.shape) || before.dtype != after.dtype) {
      tracer_.refuse(
          text("'{}' is {}{}, but the code assigns it {}{}; keep its shape and dtype, "
               "or return the new tensor",
               name, before.dtype, before.shape, after.dtype, after.shape));
    }
    graph_->mutations.push_back({index, *value});
  }

  void add_constants(const std::vector<Example>& examples) {
    std::set<std::string> taken;
    std::map<const TensorImpl*, std::string> known;
    for (const Example& example : examples) {
      taken.insert(example.input.names.begin(), example.input.names.end());
      if (example.input.kind == InputKind::Constant) {
        known[&example.tensor.impl()] = example.input.names[0];
      }
    }
    std::set<const Storage*> changing;
    size_t state = 0;
    for (size_t i = 0; i < graph_->inputs.size(); ++i) {
      if (graph_->inputs[i].kind == InputKind::User) continue;
      const Storage* storage = hollowed_[state++].real_storage();
      if (std::ranges::count(graph_->mutations, i, &Mutation::input) > 0) changing.insert(storage);
    }
    size_t number = 0;
    for (const Tracer::Constant& constant : tracer_.constants()) {
      if (changing.contains(constant.storage)) {
        tracer_.refuse(
            "the code overwrites a buffer, and uses a view of it that was taken before "
            "the call; take the view in forward()");
      }
      std::string name = std::exchange(known[constant.source], "");
      while (name.empty()) {
        name = text("_constant_{}", number++);
        if (taken.contains(name)) name.clear();
      }
      graph_->inputs.push_back({InputKind::Constant, {name}, {}, false, constant.value});
      constants_[name] = constant.values;
    }
  }

  safetensors::NamedTensors state_of(const std::vector<Example>& examples) const {
    safetensors::NamedTensors state;
    for (const Example& example : examples) {
      const Input& input = example.input;
      if (input.kind == InputKind::Parameter) state[input.names[0]] = example.tensor;
      // The program's runs must not change the module's.
      if (input.kind == InputKind::Buffer) state[input.names[0]] = clone(detach(example.tensor));
    }
    for (const Input& input : graph_->inputs) {
      if (input.kind == InputKind::Constant) state[input.names[0]] = constants_.at(input.names[0]);
    }
    return state;
  }

  void assume(const Guard& guard) {
    const std::string said = guard.str();
    if (assumed_.contains(said)) return;
    std::vector<Dim> unbounded;
    for (const Dim& dim : graph_->dims) unbounded.push_back({dim.name});
    if (!follows_from(guard, unbounded)) {
      if (!usually_follows_from(guard, graph_->dims)) {
        tracer_.refuse(text("the code assumes {}, which does not follow from dynamic_shapes. {}",
                            said, advice_for(guard, graph_->dims)));
      }
      graph_->guards.push_back(guard);
    }
    assumed_.insert(said);
  }

  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  std::optional<DType> autocast_ = spine_state().autocast;
  std::deque<Hollowed> hollowed_;
  Tracer tracer_;
  GuardLog guards_;
  std::set<std::string> assumed_;
  /// For each of the graph's inputs, its tensor and the storage that it started with.
  Tensors tensors_;
  std::vector<const Storage*> storages_;
  safetensors::NamedTensors constants_;
};

}  // namespace

ExportedProgram capture(std::vector<Dim> dims, std::vector<Example> examples,
                        FunctionRef<Results(Span<Tensor>)> model, Tracer::Options options) {
  SAMPAN_CHECK(spine_state().transform == nullptr && !spine_state().exporting, RuntimeError,
               "export: cannot start inside a function transform or another export");
  find_examples(dims, examples);
  return Capture(std::move(dims), std::move(options)).run(examples, model);
}

ExportedProgram decompose(const ExportedProgram& program,
                          std::function<bool(std::string_view)> keeps) {
  const Graph& graph = program.graph();
  std::vector<Example> examples;
  for (const Input& input : graph.inputs) {
    if (input.kind != InputKind::User) {
      examples.push_back({input, program.state.at(input.names[0])});
      continue;
    }
    const Value& value = graph.values[input.value];
    examples.push_back({input, example_tensor(value), value.shape});
  }
  const auto model = [&](Span<Tensor> inputs) {
    return Results{program.run(inputs), {}, graph.nesting};
  };
  return capture(graph.dims, std::move(examples), model, {nullptr, std::move(keeps)});
}

}  // namespace sampan::exporting
