#include "sampan/transforms.h"

#include <utility>

#include "autograd/dual_level.h"
#include "core/transform.h"
#include "python.h"

namespace sampan::python {
namespace {

/// Calls a Python function that takes and returns sequences of tensors.
struct Callback {
  template <class... Lists>
  Tensors operator()(Lists... lists) const {
    return unwrap_all(function(wrap_all(lists)...), "a transformed function's result");
  }

  nb::handle function;
};

nb::object run_vjp(nb::handle f, nb::handle inputs) {
  Vjp result = vjp(Callback{f}, unwrap_all(inputs, "an input"));
  const auto pull_back = [run = std::move(result.pull_back)](nb::handle weights, bool retain) {
    const Tensors tensors = unwrap_all(weights, "a cotangent");
    return wrap_all(without_gil([&] { return run(tensors, retain); }));
  };
  return nb::make_tuple(wrap_all(result.outputs), nb::cpp_function(pull_back));
}

}  // namespace

void bind_transforms(nb::module_& m) {
  m.def("_vmap", [](nb::handle f, nb::handle inputs, int randomness) {
    return wrap_all(
        vmap(Callback{f}, unwrap_all(inputs, "an input"), static_cast<Randomness>(randomness)));
  });
  m.def("_jvp", [](nb::handle f, nb::handle inputs, nb::handle tangents) {
    const Jvp result =
        jvp(Callback{f}, unwrap_all(inputs, "an input"), unwrap_all(tangents, "a tangent"));
    return nb::make_tuple(wrap_all(result.outputs), wrap_all(result.tangents));
  });
  m.def("_vjp", run_vjp);
  using autograd::DualLevel;
  nb::class_<DualLevel>(m, "_DualLevel")
      .def(nb::init<>())
      .def("enter", &DualLevel::enter)
      .def("leave", &DualLevel::leave)
      .def("make_dual", &DualLevel::make_dual)
      .def("unpack", [](DualLevel& level, const Tensor& t) { return wrap_all(level.unpack(t)); });
  m.def("_is_batched", [](const Tensor& t) {
    return spine_state().transform != nullptr && spine_state().transform->owns(t);
  });
  m.def("_is_transform_running", is_transform_running);
  m.def(
      "_run_opaque",
      [](nb::handle inputs, nb::handle apply, nb::handle record, nb::handle push_forward) {
        Opaque opaque{Callback{apply}, Callback{record}, nullptr};
        if (!push_forward.is_none()) opaque.push_forward = Callback{push_forward};
        return wrap_all(run_opaque(opaque, unwrap_all(inputs, "an input")));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  def_method("_inner", [](const Tensor& t) {
    return t.impl().wrapping ? t.impl().wrapping->value : Tensor();
  });
}

}  // namespace sampan::python
