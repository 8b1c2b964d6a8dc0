#include "export/tracer.h"

#include <algorithm>

#include "core/backend.h"
#include "ops/rules.h"
#include "ops/window.h"
#include "sampan/autograd.h"
#include "schema/complex.h"
#include "schema/copy.h"
#include "schema/random.h"
#include "schema/view.h"

namespace sampan::exporting {
namespace {

class NoValues final : public Debtor {
 public:
  void settle(Storage& /*storage*/) override {
    if (auto* tracer = dynamic_cast<Tracer*>(spine_state().recorder)) {
      tracer->refuse(
          "the code needs a tensor's values, which an exported program learns only when it runs. "
          "A branch on a tensor, item(), numpy(), tolist(), print(), a 0-dim tensor as an index "
          "and results whose shape depends on values (nonzero(), x[mask]) all do. Use where(), "
          "masked_fill() or index_select(), or move that step out of the model");
    }
    SAMPAN_FAIL(RuntimeError, "this tensor was made during export, and has no values");
  }
};

class HollowStorage final : public Storage {
 public:
  explicit HollowStorage(size_t bytes) : Storage(nullptr, bytes) { debtor = &no_values(); }
};

Layout at_examples(Layout layout) {
  for (Shape* sizes : {&layout.shape, &layout.strides}) {
    for (SymInt& size : *sizes) size = example_of(size);
  }
  layout.offset = example_of(layout.offset);
  return layout;
}

bool same_place(const Tensor& a, const Tensor& b) {
  return a.storage() == b.storage() && a.dtype() == b.dtype() && a.is_conj() == b.is_conj() &&
         a.is_neg() == b.is_neg() && a.offset().same_as(b.offset()) &&
         same_steps(a.layout(), b.layout());
}

}  // namespace

Debtor& no_values() {
  static auto& debtor = *new NoValues;  // outlives the tensors that leak from an export
  return debtor;
}

Tensor hollow_tensor(Layout layout, Device device) {
  for (const SymInt size : layout.shape) {
    SAMPAN_CHECK(size >= 0, RuntimeError, "shape {} has a negative size", layout.shape);
  }
  if (device.type <= DeviceType::Meta) device.index = -1;
  const auto bytes = static_cast<size_t>(bytes_needed(at_examples(layout)).value());
  return Tensor(Ref<TensorImpl>::make(Ref<HollowStorage>::make(bytes), std::move(layout), device));
}

Tensor example_tensor(const Value& value) {
  return hollow_tensor(at_examples({value.shape, value.dtype}), value.device);
}

void Tracer::refuse(const std::string& reason) {
  const std::string place = options_.locate ? options_.locate() : "";
  const std::string message = "cannot export: " + reason + (place.empty() ? "" : "\n" + place);
  if (refusal_.empty()) refusal_ = message;
  throw Error(ErrorKind::RuntimeError, message);
}

void Tracer::rethrow_refusal() const {
  if (!refusal_.empty()) throw Error(ErrorKind::RuntimeError, refusal_);
}

void Tracer::release() {
  // A tensor that the model kept must have sizes that a kernel can read, before it finds no data.
  for (const View& view : views_) {
    TensorImpl& impl = view.tensor.impl();
    if (view.root->is_real || impl.use_count() == 1) continue;
    impl.layout = at_examples(impl.layout);
    impl.refresh();
  }
  by_tensor_.clear();
  views_.clear();
  for (const auto& [storage, root] : roots_) {
    if (!root.is_real || root.version == 0) continue;
    root.storage->debtor = nullptr;
    if (root.storage->use_count() == 1 || !refusal_.empty()) continue;
    refusal_ =
        "cannot export: the code overwrites a tensor that outlives the call, but is neither a "
        "buffer nor an input. Register it with register_buffer()\n" +
        root.written_at;
  }
  roots_.clear();
}

Tensor Tracer::allocate(Layout layout, Device device) {
  return hollow_tensor(std::move(layout), device);
}

ValueId Tracer::new_value(const Tensor& like) {
  graph_.values.push_back({like.shape(), like.dtype(), like.device()});
  tracked_.push_back(false);
  return static_cast<ValueId>(graph_.values.size() - 1);
}

Tracer::View& Tracer::add_view(const Tensor& tensor, View* parent, ValueId value) {
  Root& root = roots_[tensor.storage().get()];
  root.storage = tensor.storage();
  View& view = views_.emplace_back(View{&root, tensor, tensor.alias(tensor.layout()), parent});
  view.value = value;
  view.version = root.version;
  root.views.push_back(&view);
  by_tensor_[&tensor.impl()] = &view;
  return view;
}

ValueId Tracer::introduce(const Tensor& tensor) {
  const ValueId value = add_view(tensor, nullptr, new_value(tensor)).value;
  tracked_[value] = tensor.requires_grad();
  return value;
}

Tracer::View& Tracer::view_of(const Tensor& tensor) {
  const auto known = by_tensor_.find(&tensor.impl());
  if (known != by_tensor_.end() && same_place(known->second->place, tensor)) return *known->second;
  const auto found = roots_.find(tensor.storage().get());
  if (found == roots_.end()) return adopt(tensor);
  // Autograd and `.data` make aliases without an operation.
  Root& root = found->second;
  for (View* view : root.views) {
    if (same_place(view->place, tensor)) return *view;
  }
  if (root.is_real && root.version == 0) return adopt(tensor);
  return add_view(tensor, root.views[0], kNoValue);
}

Tracer::View& Tracer::adopt(const Tensor& tensor) {
  if (tensor.storage()->debtor == &no_values()) {
    refuse("the code uses a tensor that another export made, and that has no values");
  }
  const Tensor values = [&] {
    const Recording real(nullptr);
    const GradMode no_grad(false);
    return clone(tensor.unversioned());
  }();
  View& view = add_view(tensor, nullptr, new_value(tensor));
  view.root->is_real = true;
  constants_.push_back({values, view.value, &tensor.impl(), tensor.storage().get()});
  return view;
}

Tensor Tracer::handle(ValueId value) {
  const Value& described = graph_.values[value];
  Tensor tensor = hollow_tensor({described.shape, described.dtype}, described.device);
  add_view(tensor, nullptr, value);
  return tensor;
}

ValueId Tracer::current(View& view) {
  std::vector<View*> stale;
  for (View* at = &view; at->value == kNoValue || at->version != at->root->version;
       at = at->parent) {
    stale.push_back(at);
  }
  for (auto at = stale.rbegin(); at != stale.rend(); ++at) {
    (*at)->value = take_again(**at);
    (*at)->version = view.root->version;
  }
  return view.value;
}

ValueId Tracer::take_again(const View& view) {
  if (view.origin) {
    Node node = graph_.nodes[view.origin->first];
    node.inputs[0].value = view.parent->value;
    std::ranges::fill(node.outputs, kNoValue);
    return add_node(std::move(node), view.origin->second, view.place);
  }
  if (real_dtype(view.place.dtype()) != real_dtype(view.parent->place.dtype())) {
    refuse(
        "the code reads a tensor's storage directly, as pickling and deepcopy() do; use clone()");
  }
  const Recording recording(this);
  const Scoped on_handles(on_handles_, true);
  return use(Placement(view.place, view.parent->place).read(handle(view.parent->value))).value;
}

ValueId Tracer::add_node(Node node, size_t output, const Tensor& like) {
  const ValueId value = node.outputs[output] = new_value(like);
  tracked_[value] = tracked_[node.inputs[0].value] && !node.no_grad &&
                    (node.operation->op->derivative != nullptr || node.operation->op->composite);
  graph_.nodes.push_back(std::move(node));
  return value;
}

Use Tracer::use(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  if (tensor.is_number()) return {kNoValue, tensor.item()};
  ValueId value = current(view_of(tensor));
  if (on_handles_) return {value};
  if (is_grad_enabled() && tracked_[value] != tensor.requires_grad()) {
    if (tracked_[value]) {
      value = add_node({find_operation(op::RawDetach::op), {{value}}, {}, {kNoValue}}, 0, tensor);
    } else if (is_leaf(tensor)) {
      tracked_[value] = true;
    } else {
      graph_.loses_gradient = true;
    }
  }
  return {value};
}

std::optional<ValueId> Tracer::written_value(const Storage& storage) const {
  const Root& root = roots_.at(&storage);
  return root.version == 0 ? std::nullopt : std::optional(root.views[0]->value);
}

std::vector<ValueId> Tracer::emit(const Call& call, Outputs outputs) {
  const bool reshapes = &call.op == &op::View::op;
  Node node{find_operation(reshapes ? op::Reshape::op : call.op), {}, call.attrs, {}};
  if (node.operation == nullptr || !is_storable(*node.operation)) {
    refuse(text("a program cannot hold the operation {}; move it out of the model", call.op.name));
  }
  if (reshapes || &call.op == &op::Expand::op) node.attrs[0] = outputs[0].shape();
  if (&call.op == &op::RawRandomKey::op) {
    if (!is_default(call.attrs[0].as<Generator>())) {
      refuse("a program cannot hold a generator; leave generator= out, to use the default one");
    }
    if (spine_state().recomputing) {
      refuse(
          "backward would rerun a checkpointed function with other random numbers; call the "
          "function without checkpoint()");
    }
  }
  node.no_grad = !is_grad_enabled();
  bool tracked = false;
  for (const Tensor& input : call.inputs) {
    const ValueId value = node.inputs.emplace_back(use(input)).value;
    if (value == kNoValue) continue;
    tracked = tracked || tracked_[value];
    if (!on_handles_ && input.is_contiguous()) graph_.values[value].contiguous = true;
  }
  tracked = tracked && !node.no_grad && call.op.derivative != nullptr;
  for (const Tensor& output : outputs) {
    node.outputs.push_back(output.defined() ? new_value(output) : kNoValue);
    if (output.defined()) tracked_.back() = tracked && is_inexact(output.dtype());
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

std::vector<ValueId> Tracer::decompose(const Call& call, Outputs outputs) {
  const Tensors results = call.op.composite({call.op, call.inputs, call.attrs});
  std::vector<ValueId> values;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A composite leaves out the statistics, which only a backward kernel would read.
    if (!outputs[i].defined()) {
      values.push_back(kNoValue);
    } else {
      values.push_back(results[i].defined() ? use(results[i]).value : new_value(outputs[i]));
    }
  }
  return values;
}

void Tracer::record(const Call& call, Outputs outputs, Device /*device*/) {
  const Recording recording(this);
  if (&call.op == &op::RawWrite::op) return write(call.inputs[0], call.inputs[1]);
  const bool splits = call.op.composite != nullptr &&
                      (call.op.mutates || (options_.keeps && !options_.keeps(call.op.name)));
  const std::vector<ValueId> values = splits ? decompose(call, outputs) : emit(call, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined()) continue;
    if (call.into != nullptr && outputs[i].storage() == call.into->storage()) {
      overwrite(*call.into, values[i]);
    } else {
      add_view(outputs[i], nullptr, values[i]);
    }
  }
  if (&call.op == &op::RawCopy::op) note_layout_copy(call, outputs[0]);
}

void Tracer::note(const Call& call, Outputs outputs) {
  call.op.is_view ? note_view(call, outputs) : record(call, outputs, kCpu);
}

void Tracer::note_view(const Call& call, Outputs outputs) {
  if (call.inputs[0].is_number()) {
    // The view will be a constant, which holds the example's value.
    if (const Scalar number = call.inputs[0].item(); number.is_symbolic()) number.size().value();
    return;
  }
  const std::vector<ValueId> values = emit(call, outputs);
  View& parent = view_of(call.inputs[0]);
  for (size_t i = 0; i < outputs.size(); ++i) {
    View& view = add_view(outputs[i], &parent, values[i]);
    view.origin = {graph_.nodes.size() - 1, i};
    // The spine flips these bits after it has shown the call.
    view.place.impl().is_conj ^= &call.op == &op::RawConjugated::op;
    view.place.impl().is_neg ^= &call.op == &op::RawNegated::op;
  }
}

void Tracer::note_layout_copy(const Call& call, const Tensor& copy) {
  const auto args = op::RawCopy::unpack(call);
  if (on_handles_ || args.memory_format == MemoryFormat::Preserve || args.input.is_number() ||
      args.input.dtype() != copy.dtype() || args.input.is_contiguous(args.memory_format)) {
    return;
  }
  for (const Tensor& tensor : {args.input, copy}) {
    view_of(tensor).root->copied_unless_one.append(copy.shape());
  }
}

void Tracer::write(const Tensor& target, const Tensor& source) {
  // The source's gradients and layout are the model's own, so it is read before the handles are.
  const Tensor converted = _copy(source, target.dtype(), target.device(), MemoryFormat::Preserve);
  const Tensor part = handle(use(converted).value);
  const Scoped on_handles(on_handles_, true);
  const bool fits = concrete(part.shape()) == concrete(target.shape());
  overwrite(target, use(fits ? part : clone(expand(part, target.shape()))).value);
}

void Tracer::overwrite(const Tensor& target, ValueId value) {
  Root& root = *view_of(target).root;
  View& whole = *root.views[0];
  if (root.is_real && root.version == 0) {
    if (std::ranges::count(root.views, nullptr, &View::parent) > 1) {
      refuse(
          "the code overwrites a tensor that shares memory with another from outside the call; "
          "register one buffer, and take its views in forward()");
    }
    root.written_at = options_.locate ? options_.locate() : "";
    root.storage->debtor = &no_values();
  }
  for (const SymInt size : std::exchange(root.copied_unless_one, {})) {
    if (example_of(size) != 1) static_cast<void>(size == 1);  // for its guard
  }
  if (!same_place(target, whole.place)) {
    if (real_dtype(target.dtype()) != real_dtype(whole.place.dtype())) {
      refuse("the code writes through view(dtype); assign to the tensor in its own dtype");
    }
    const Scoped on_handles(on_handles_, true);
    value = use(Placement(target, whole.place).replace(handle(whole.value), handle(value))).value;
  }
  whole.value = value;
  whole.version = ++root.version;
}

}  // namespace sampan::exporting
