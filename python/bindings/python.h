// What every part of the extension shares: tensors and small values crossing to and from Python.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <memory>
#include <optional>
#include <type_traits>

#include "sampan/op.h"

namespace sampan::python {

namespace nb = nanobind;

struct TensorObject {
  PyObject ob_base;
  Tensor tensor;
};

/// `_C.TensorBase`, which the Python class `Tensor` extends.
extern PyTypeObject* tensor_base;
extern PyTypeObject* tensor_class;

inline bool is_tensor(PyObject* object) {
  return Py_TYPE(object) == tensor_class || PyType_IsSubtype(Py_TYPE(object), tensor_base) != 0;
}
inline const Tensor& unwrap(PyObject* object) {
  return reinterpret_cast<TensorObject*>(object)->tensor;
}
/// The tensor's Python object, made if it has none; None for an undefined tensor.
nb::object wrap(Tensor tensor, PyTypeObject* type = tensor_class);
nb::object wrap_all(Span<Tensor> tensors);
/// None gives an undefined tensor. `role` names the object in an error.
Tensor as_optional_tensor(nb::handle object, std::string_view role);
Tensors unwrap_all(nb::handle objects, std::string_view role);

nb::object to_python(DType dtype);
nb::object to_python(Scalar value);
nb::object to_size(ShapeRef shape);

// Each gives nothing, and sets no Python error, if the object is of another type.
std::optional<DType> as_dtype(PyObject* object);
std::optional<MemoryFormat> as_memory_format(PyObject* object);
std::optional<Device> as_device(PyObject* object);
/// Python's and NumPy's numbers.
std::optional<Scalar> as_number(PyObject* object);
bool is_strided_layout(PyObject* object);

/// An int, or for a symbolic size a `_C.SymInt`.
nb::object from_size(SymInt size);
/// A `_C.SymInt`. One that has outlived its export gives its example's value.
std::optional<SymInt> as_symbolic(PyObject* object);
/// An int or a `_C.SymInt`, which stays symbolic.
SymInt to_expression(nb::handle object);

/// A copy of nested sequences of numbers, arrays and tensors.
Tensor tensor_from_data(nb::handle data, std::optional<DType> dtype);

std::string type_name(PyObject* object);

/// A reference that any thread may drop.
std::shared_ptr<PyObject> share(nb::object object);

/// Sets the Python error that stands for `error`.
void set_error(const std::exception& error);

/// For type slots: `f`'s result as a new reference, or null with its exception set.
template <class F>
PyObject* guarded(F f) {
  try {
    return f().release().ptr();
  } catch (const std::exception& error) {
    set_error(error);
    return nullptr;
  }
}

/// Runs `f` while other Python threads run. Python ends a daemon thread at exit by unwinding it
/// from PyEval_RestoreThread, which would abort the process if that ran in a destructor.
template <class F>
auto without_gil(F f) {
  PyThreadState* thread = PyEval_SaveThread();
  decltype(f()) result;
  try {
    result = f();
  } catch (const std::exception&) {
    PyEval_RestoreThread(thread);
    throw;
  }
  PyEval_RestoreThread(thread);
  return result;
}

/// Whether work on these tensors may take long enough to be worth releasing the interpreter for.
bool is_heavy(Span<Tensor> tensors);

template <class F>
auto compute(Span<Tensor> inputs, F f) {
  return is_heavy(inputs) ? without_gil(f) : f();
}

template <class F, class... Extra>
void def_method(const char* name, F f, const Extra&... extra) {
  const nb::handle type(reinterpret_cast<PyObject*>(tensor_base));
  nb::cpp_function_def(f, nb::scope(type), nb::name(name), nb::is_method(), extra...);
}

template <class Get>
void def_property(const char* name, const char* doc, Get get, nb::handle set = nb::none()) {
  const nb::handle property(reinterpret_cast<PyObject*>(&PyProperty_Type));
  nb::setattr(reinterpret_cast<PyObject*>(tensor_base), name,
              property(nb::cpp_function(get, nb::is_method()), set, nb::none(), doc));
}

// Type slots.
PyObject* get_item(PyObject* self, PyObject* index);
int set_item(PyObject* self, PyObject* index, PyObject* value);
Span<PyType_Slot> operator_slots();
int traverse_hooks(PyObject* self, visitproc visit, void* arg);
int clear_hooks(PyObject* self);

void bind_values(nb::module_& m);
void bind_tensor(nb::module_& m);
void bind_operations(nb::module_& m);
void bind_data(nb::module_& m);
void bind_dlpack(nb::module_& m);
void bind_profiler(nb::module_& m);
void bind_autograd(nb::module_& m);
void bind_transforms(nb::module_& m);
void bind_compiler(nb::module_& m);
void bind_symbolic(nb::module_& m);
void bind_distributed(nb::module_& m);
void bind_safetensors(nb::module_& m);
void bind_export(nb::module_& m);

}  // namespace sampan::python

/// None is an undefined tensor, for parameters marked `.none()`.
template <>
struct nanobind::detail::type_caster<sampan::Tensor> {
  NB_TYPE_CASTER(sampan::Tensor, const_name("Tensor"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!sampan::python::is_tensor(source.ptr())) return source.is_none();
    value = sampan::python::unwrap(source.ptr());
    return true;
  }
  static handle from_cpp(sampan::Tensor tensor, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return sampan::python::guarded([&] { return sampan::python::wrap(std::move(tensor)); });
  }
};
