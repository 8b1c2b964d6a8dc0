#include "sampan/autograd.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <utility>

#include "autograd/checkpoint.h"
#include "autograd/node.h"
#include "core/check.h"
#include "core/geometry.h"
#include "core/spine.h"
#include "python.h"
#include "sampan/ops/copy.h"
#include "schema/creation.h"

namespace sampan::python {
namespace {

using autograd::AnomalyMode;
using autograd::Node;
using autograd::Saved;

struct NodeHandle {
  Ref<Node> node;
};

struct PythonHook {
  Tensor operator()(const Tensor& grad) const {
    const nb::gil_scoped_acquire gil;
    return as_optional_tensor(nb::handle(function.get())(wrap(grad)), "a hook's result");
  }

  std::shared_ptr<PyObject> function;
};

/// The hooks that only this Python object keeps alive. A hook often refers back to its tensor,
/// through the module that holds both, and the collector must see that cycle.
std::vector<std::shared_ptr<Node::Hook>> owned_hooks(PyObject* self) {
  const Tensor& tensor = unwrap(self);
  if (!tensor.defined() || tensor.impl().use_count() != 1) return {};
  const TensorImpl& impl = tensor.impl();
  Node* node = impl.grad_fn ? impl.grad_fn.get() : impl.accumulator.get();
  if (node == nullptr || node->use_count() != 1 || !node->has_hooks()) return {};
  return node->all_hooks();
}

nb::object node_or_none(Ref<Node> node) {
  return node ? nb::cast(NodeHandle{std::move(node)}) : nb::none();
}

nb::object next_functions(const NodeHandle& handle) {
  nb::list edges;
  for (const auto& [node, output] : handle.node->edges)
    edges.append(nb::make_tuple(node_or_none(node), output));
  return nb::tuple(edges);
}

void bind_node(nb::module_& m) {
  nb::class_<NodeHandle>(m, "Node", "One recorded operation.")
      .def("name", [](const NodeHandle& h) { return h.node->name(); })
      .def_prop_ro("next_functions", next_functions)
      .def("__repr__", [](const NodeHandle& h) { return text("<{}>", h.node->name()); })
      .def(
          "__eq__", [](const NodeHandle& a, const NodeHandle& b) { return a.node == b.node; },
          nb::is_operator())
      .def("__hash__", [](const NodeHandle& h) { return h.node->sequence; });
}

void bind_attributes() {
  def_property(
      "requires_grad", "Whether gradients flow through this tensor.",
      [](const Tensor& t) { return t.requires_grad(); },
      nb::cpp_function([](const Tensor& t, bool on) { set_requires_grad(t, on); }));
  def_property(
      "grad", "What backward() has accumulated, or None.", get_grad,
      nb::cpp_function(
          [](const Tensor& t, nb::handle grad) { set_grad(t, as_optional_tensor(grad, "grad")); },
          nb::arg(), nb::arg().none()));
  def_property(
      "data", "The same elements, whose use and change autograd does not see.",
      [](const Tensor& t) { return t.unversioned(); }, nb::cpp_function(set_data));
  def_property("grad_fn", "The operation that made this tensor, if it was recorded.",
               [](const Tensor& t) {
                 return node_or_none(is_leaf(t) ? Ref<Node>() : autograd::edge_of(t).node);
               });
  def_property("is_leaf", "Whether this is not the result of a recorded operation.", is_leaf);
  def_property("retains_grad", "Whether retain_grad() has been called on this result.",
               [](const Tensor& t) {
                 if (is_leaf(t) || !t.impl().accumulator) return false;
                 const autograd::Edge edge = autograd::edge_of(t);
                 for (const auto& hook : edge.node->hooks()) {
                   if (hook->retainer == t.impl().accumulator) return true;
                 }
                 return false;
               });
  def_property("_version", "", [](const Tensor& t) { return t.version().get(); });
  def_method("requires_grad_", set_requires_grad, nb::arg("requires_grad") = true,
             "Starts or stops collecting a gradient for this leaf. Returns it.");
  def_method("retain_grad", retain_grad, "Makes backward() fill in `grad` though this is no leaf.");
  def_method(
      "detach_",
      [](const Tensor& t) {
        detach_(t);
        return t;
      },
      "Drops this tensor's history. Returns it.");
  def_method("_register_hook", [](const Tensor& t, nb::callable hook) {
    return nb::cpp_function(
        [remove = register_hook(t, PythonHook{share(std::move(hook))})] { remove(); });
  });
  def_method("_register_post_accumulate_hook", [](const Tensor& t, nb::callable hook) {
    SAMPAN_CHECK(
        t.impl().leaf_requires_grad, RuntimeError,
        "register_post_accumulate_grad_hook: the tensor must be a leaf that requires grad");
    auto entry = std::make_shared<Node::Hook>(0, PythonHook{share(std::move(hook))},
                                              Ref<autograd::Accumulator>());
    entry->follows_add = true;
    return nb::cpp_function(
        [remove = t.impl().accumulator->add_hook(std::move(entry))] { remove(); });
  });
}

nb::object run_backward(nb::handle outputs, nb::handle grad_outputs, nb::handle inputs,
                        std::optional<bool> retain_graph, bool create_graph, bool allow_unused,
                        bool accumulate) {
  const Tensors roots = unwrap_all(outputs, "an output");
  const Tensors weights = unwrap_all(grad_outputs, "a gradient");
  const Tensors targets = unwrap_all(inputs, "an input");
  const GradOptions options{retain_graph, create_graph, allow_unused};
  return wrap_all(without_gil([&] {
    if (!accumulate) return grad(roots, targets, weights, options);
    backward(roots, weights, targets, options);
    return Tensors();
  }));
}

nb::object record(std::string name, nb::handle inputs, nb::handle outputs, nb::handle saved,
                  nb::handle dirty, nb::handle non_differentiable, bool materialize_grads,
                  nb::callable rule) {
  const std::string role = text("a gradient that {} returns", name);
  return wrap_all(record_function({
      .name = std::move(name),
      .inputs = unwrap_all(inputs, "an input"),
      .outputs = unwrap_all(outputs, "an output"),
      .saved = unwrap_all(saved, "what save_for_backward is given"),
      .dirty = unwrap_all(dirty, "what mark_dirty is given"),
      .non_differentiable = unwrap_all(non_differentiable, "what mark_non_differentiable is given"),
      .materialize_grads = materialize_grads,
      .backward =
          [role, rule = share(std::move(rule))](Span<Tensor> grads, Span<Tensor> kept, Span<bool>) {
            const nb::gil_scoped_acquire gil;
            return unwrap_all(nb::handle(rule.get())(wrap_all(grads), wrap_all(kept)), role);
          },
  }));
}

/// The user's hooks are no part of any graph, transform or packer.
class OutsideGraph {
  GradMode mode_{false};
  Scoped<Transform*> transform_{spine_state().transform, nullptr};
  Scoped<autograd::Packer*> packer_{autograd::current_packer, nullptr};
  nb::gil_scoped_acquire gil_;
};

class PythonPacked final : public autograd::Packed {
 public:
  PythonPacked(const Saved& plain, nb::object packed, std::shared_ptr<PyObject> unpack)
      : layout_(plain.data().layout()), unpack_(std::move(unpack)) {
    if (is_tensor(packed.ptr()) && unwrap(packed.ptr()).storage() == plain.data().storage()) {
      watched_ = plain;
    }
    packed_ = share(std::move(packed));
  }

  Saved restore() override {
    if (watched_.is_overwritten()) return watched_;
    const OutsideGraph outside;
    const nb::object result = nb::handle(unpack_.get())(nb::handle(packed_.get()));
    SAMPAN_CHECK(is_tensor(result.ptr()), TypeError, "an unpack hook must return a Tensor, not {}",
                 type_name(result.ptr()));
    Tensor tensor = unwrap(result.ptr());
    SAMPAN_CHECK(tensor.shape() == ShapeRef(layout_.shape) && tensor.dtype() == layout_.dtype,
                 RuntimeError, "an unpack hook returned {} of shape {} in place of {} of shape {}",
                 tensor.dtype(), tensor.shape(), layout_.dtype, layout_.shape);
    // A backward kernel may count on the layout that its forward was given.
    if (is_dense(layout_) && !same_steps(tensor.layout(), layout_)) {
      tensor =
          copy_(_empty(layout_.shape, layout_.strides, layout_.dtype, tensor.device()), tensor);
    }
    return Saved::plain(tensor);
  }

 private:
  Layout layout_;
  /// Set where the hook kept the tensor's own memory, which may yet be overwritten.
  Saved watched_;
  std::shared_ptr<PyObject> packed_;
  std::shared_ptr<PyObject> unpack_;
};

class PythonPacker final : public autograd::Packer {
 public:
  PythonPacker(nb::callable pack, nb::callable unpack)
      : Packer(autograd::current_packer),
        pack_(share(std::move(pack))),
        unpack_(share(std::move(unpack))) {}

  Saved pack(Saved plain) override {
    const OutsideGraph outside;
    nb::object packed = nb::handle(pack_.get())(wrap(plain.data()));
    SAMPAN_CHECK(!plain.is_overwritten(), RuntimeError,
                 "a pack hook must not modify its tensor in place");
    return Saved(Ref<PythonPacked>::make(plain, std::move(packed), unpack_));
  }

 private:
  std::shared_ptr<PyObject> pack_;
  std::shared_ptr<PyObject> unpack_;
};

nb::object run_checkpoint(nb::handle run, nb::callable rerun, nb::handle inputs,
                          bool preserve_rng_state, bool early_stop) {
  nb::object result;
  autograd::checkpoint([&] { result = run(); },
                       [rerun = share(std::move(rerun))](Span<Tensor> tensors) {
                         const nb::gil_scoped_acquire gil;
                         nb::handle(rerun.get())(wrap_all(tensors));
                       },
                       unwrap_all(inputs, "an input"), {preserve_rng_state, early_stop});
  return result;
}

void bind_saving(nb::module_& m) {
  m.def("_push_saved_hooks", [](nb::callable pack, nb::callable unpack) {
    autograd::current_packer = new PythonPacker(std::move(pack), std::move(unpack));
  });
  m.def("_pop_saved_hooks", [] {
    const std::unique_ptr<PythonPacker> top(dynamic_cast<PythonPacker*>(autograd::current_packer));
    SAMPAN_CHECK(top, RuntimeError, "saved_tensors_hooks: the block did not begin here");
    autograd::current_packer = top->outer();
  });
  m.def("_checkpoint", run_checkpoint);
  m.def("_is_recomputing", [] { return spine_state().recomputing; });
}

std::string locate_user() {
  const nb::gil_scoped_acquire gil;
  return nb::cast<std::string>(
      nb::module_::import_("sampan.autograd.anomaly_mode").attr("_locate")());
}

void annotate(const std::exception& error, const std::string& note) {
  const nb::gil_scoped_acquire gil;
  if (const auto* raised = dynamic_cast<const nb::python_error*>(&error)) {
    raised->value().attr("add_note")(note);
  }
}

void bind_anomaly_mode(nb::module_& m) {
  autograd::install_tracer({locate_user, annotate});
  m.def("_anomaly_mode", [] { return static_cast<int>(autograd::anomaly_mode.load()); });
  m.def("_set_anomaly_mode",
        [](int mode) { autograd::anomaly_mode = static_cast<AnomalyMode>(mode); });
}

}  // namespace

int traverse_hooks(PyObject* self, visitproc visit, void* arg) {
  for (const auto& hook : owned_hooks(self)) {
    if (const auto* python = hook->run.target<PythonHook>()) Py_VISIT(python->function.get());
  }
  return 0;
}

int clear_hooks(PyObject* self) {
  for (const auto& hook : owned_hooks(self)) {
    hook->removed = true;
    hook->run = nullptr;
  }
  return 0;
}

void bind_autograd(nb::module_& m) {
  bind_node(m);
  bind_attributes();
  bind_saving(m);
  bind_anomaly_mode(m);
  m.def("is_grad_enabled", is_grad_enabled,
        "Whether operations on this thread are being recorded.");
  m.def("_set_grad_enabled", set_grad_enabled);
  m.def("_run_backward", run_backward, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
        nb::arg(), nb::arg());
  m.def("_record_function", record);
}

}  // namespace sampan::python
