// Symbolic sizes: what Python sees of them during export, and what the tests of shape rules need.
#include "core/symbolic.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <vector>

#include "core/check.h"
#include "python.h"

namespace sampan::python {
namespace {

Tensor symbolic_meta(const Tensor& like, const std::vector<std::optional<std::string>>& names) {
  Shape shape = like.shape();
  for (size_t i = 0; i < shape.size(); ++i) {
    if (const auto& name = names.at(i)) shape[i] = make_symbol(*name, shape[i].value());
  }
  return Tensor::allocate({shape, like.dtype()}, kMeta);
}

struct PythonSize {
  SymInt size;
};
PyTypeObject* size_type = nullptr;

std::optional<SymInt> as_operand(nb::handle object) {
  if (Py_TYPE(object.ptr()) == size_type) return nb::inst_ptr<PythonSize>(object)->size;
  if (is_tensor(object.ptr())) return std::nullopt;
  const std::optional<Scalar> number = as_number(object.ptr());
  return number && !is_inexact(number->dtype()) ? std::optional(number->size()) : std::nullopt;
}

/// Defines an operator by its name in Python's operator module. With a float, or where `exact`
/// gives nothing, the size is pinned and that module's function applies.
void def_operator(nb::class_<PythonSize>& type, const std::string& name, bool reflected,
                  nb::object (*exact)(SymInt, SymInt)) {
  const auto run = [=](const PythonSize& self, nb::handle other) -> nb::object {
    const std::optional<SymInt> size = as_operand(other);
    if (size && exact != nullptr) {
      nb::object result = reflected ? exact(*size, self.size) : exact(self.size, *size);
      if (result.is_valid()) return result;
    }
    if (!size && !as_number(other.ptr())) return nb::borrow(Py_NotImplemented);
    const nb::object own = nb::int_(self.size.value());
    const nb::object given = size ? nb::int_(size->value()) : nb::borrow(other);
    const nb::object fallback = nb::module_::import_("operator").attr(name.c_str());
    return reflected ? fallback(given, own) : fallback(own, given);
  };
  type.def(((reflected ? "__r" : "__") + name + "__").c_str(), run, nb::arg().none());
}

nb::object power(SymInt base, SymInt exponent) {
  if (exponent.is_symbolic() || exponent < 0 || exponent > 64) return {};
  return from_size(product(Shape(exponent.value(), base)));
}

void bind_size(nb::module_& m) {
  nb::class_<PythonSize> type(m, "SymInt", "A size that stands for any value, during export.",
                              nb::is_final());
  size_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  for (const bool reflected : {false, true}) {
    def_operator(type, "add", reflected, [](SymInt a, SymInt b) { return from_size(a + b); });
    def_operator(type, "sub", reflected, [](SymInt a, SymInt b) { return from_size(a - b); });
    def_operator(type, "mul", reflected, [](SymInt a, SymInt b) { return from_size(a * b); });
    def_operator(type, "floordiv", reflected, [](SymInt a, SymInt b) { return from_size(a / b); });
    def_operator(type, "mod", reflected, [](SymInt a, SymInt b) { return from_size(a % b); });
    def_operator(type, "pow", reflected, power);
    def_operator(type, "truediv", reflected, nullptr);
  }
  def_operator(type, "eq", false, [](SymInt a, SymInt b) { return to_python(a == b); });
  def_operator(type, "ne", false, [](SymInt a, SymInt b) { return to_python(a != b); });
  def_operator(type, "lt", false, [](SymInt a, SymInt b) { return to_python(a < b); });
  def_operator(type, "le", false, [](SymInt a, SymInt b) { return to_python(a <= b); });
  def_operator(type, "gt", false, [](SymInt a, SymInt b) { return to_python(a > b); });
  def_operator(type, "ge", false, [](SymInt a, SymInt b) { return to_python(a >= b); });
  for (const char* name : {"__int__", "__index__", "__hash__"}) {
    type.def(name, [](const PythonSize& self) { return self.size.value(); });
  }
  type.def("__neg__", [](const PythonSize& self) { return from_size(-self.size); })
      .def("__abs__", [](const PythonSize& s) { return from_size(s.size < 0 ? -s.size : s.size); })
      .def("__bool__", [](const PythonSize& self) { return self.size != 0; })
      .def("__repr__", [](const PythonSize& self) { return self.size.str(); })
      .def("_evaluate",
           [](const PythonSize& self, const Bindings& at) { return evaluate(self.size, at); })
      .def("_terms", [](const PythonSize& self) {
        nb::list terms;
        for (const Term& term : terms_of(self.size)) {
          nb::list factors;
          for (const Factor& f : term.factors) {
            factors.append(f.name.empty() ? nb::make_tuple(from_size(f.above), from_size(f.below))
                                          : nb::cast(f.name));
          }
          terms.append(nb::make_tuple(term.coefficient, factors));
        }
        return terms;
      });
  m.def("_symbol", [](const std::string& name, int64_t example) {
    return from_size(make_symbol(name, example));
  });
}

struct PythonGuardLog {
  std::unique_ptr<GuardLog> active;
  std::vector<Guard> guards;
};

}  // namespace

nb::object from_size(SymInt size) {
  if (size.is_symbolic()) return nb::cast(PythonSize{size});
  return nb::steal(PyLong_FromLongLong(size.value()));
}

std::optional<SymInt> as_symbolic(PyObject* object) {
  if (Py_TYPE(object) != size_type) return std::nullopt;
  const SymInt size = nb::inst_ptr<PythonSize>(object)->size;
  return is_logging_guards() ? size : example_of(size);
}

SymInt to_expression(nb::handle object) {
  const std::optional<SymInt> size = as_operand(object);
  SAMPAN_CHECK(size, TypeError, "expected a size, but got {}", type_name(object.ptr()));
  return *size;
}

void bind_symbolic(nb::module_& m) {
  bind_size(m);
  m.def("_symbolic_meta", symbolic_meta);
  m.def("_evaluate_shape", [](const Tensor& tensor, const Bindings& bindings) {
    std::vector<int64_t> sizes;
    for (const SymInt size : tensor.shape()) sizes.push_back(evaluate(size, bindings));
    return sizes;
  });
  nb::class_<PythonGuardLog>(m, "_GuardLog")
      .def(nb::init<>())
      .def("__enter__",
           [](nb::pointer_and_handle<PythonGuardLog> self) {
             self.p->active = std::make_unique<GuardLog>();
             return self.h;
           })
      .def("__exit__",
           [](PythonGuardLog& self, const nb::args&) {
             self.guards = std::exchange(self.active, nullptr)->guards;
           })
      .def("holds",
           [](const PythonGuardLog& self, const Bindings& bindings) {
             return std::all_of(self.guards.begin(), self.guards.end(),
                                [&](const Guard& guard) { return guard.holds(bindings); });
           })
      .def_prop_ro("guards", [](const PythonGuardLog& self) {
        std::vector<std::string> lines;
        lines.reserve(self.guards.size());
        for (const Guard& guard : self.guards) lines.push_back(guard.str());
        return lines;
      });
}

}  // namespace sampan::python
