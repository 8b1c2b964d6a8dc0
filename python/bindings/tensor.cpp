// The tensor type, and its attributes that are not operations.
#include <nanobind/stl/optional.h>

#include <utility>
#include <vector>

#include "core/check.h"
#include "python.h"
#include "sampan/autograd.h"
#include "sampan/ops/view.h"

namespace sampan::python {

PyTypeObject* tensor_base = nullptr;
PyTypeObject* tensor_class = nullptr;

namespace {

void deallocate(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Tensor& tensor = reinterpret_cast<TensorObject*>(self)->tensor;
  if (tensor.impl().binding == self) tensor.impl().binding = nullptr;
  tensor.~Tensor();
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_Del(self);
  Py_DECREF(reinterpret_cast<PyObject*>(type));
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(reinterpret_cast<PyObject*>(Py_TYPE(self)));
  return traverse_hooks(self, visit, arg);
}

Py_ssize_t length(PyObject* self) {
  try {
    SAMPAN_CHECK(unwrap(self).dim() > 0, TypeError, "len() of a 0-d tensor");
    return unwrap(self).extent(0);
  } catch (const std::exception& error) {
    set_error(error);
    return -1;
  }
}

Py_hash_t hash(PyObject* self) {
  return static_cast<Py_hash_t>(reinterpret_cast<uintptr_t>(self) >> 4U);
}

void create_type(nb::module_& m) {
  std::vector<PyType_Slot> slots = {
      {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
      {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
      {Py_tp_clear, reinterpret_cast<void*>(clear_hooks)},
      {Py_tp_hash, reinterpret_cast<void*>(hash)},
      {Py_mp_length, reinterpret_cast<void*>(length)},
      {Py_mp_subscript, reinterpret_cast<void*>(get_item)},
      {Py_mp_ass_subscript, reinterpret_cast<void*>(set_item)},
  };
  slots.insert(slots.end(), operator_slots().begin(), operator_slots().end());
  slots.push_back({0, nullptr});
  PyType_Spec spec = {"sampan._C.TensorBase", sizeof(TensorObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                          Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots.data()};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw nb::python_error();
  tensor_base = tensor_class = reinterpret_cast<PyTypeObject*>(type);
  m.attr("TensorBase") = nb::handle(type);
}

PyTypeObject* as_tensor_class(nb::handle type) {
  auto* checked = reinterpret_cast<PyTypeObject*>(type.ptr());
  SAMPAN_CHECK(PyType_Check(type.ptr()) && PyType_IsSubtype(checked, tensor_base) != 0, TypeError,
               "expected a subclass of Tensor, but got {}", std::string(nb::repr(type).c_str()));
  return checked;
}

/// Makes a Python object stand for another tensor. What autograd holds of the old one is unchanged.
void become(nb::handle self, const Tensor& other) {
  SAMPAN_CHECK(is_tensor(self.ptr()), TypeError, "expected a Tensor, not {}",
               type_name(self.ptr()));
  Tensor& held = reinterpret_cast<TensorObject*>(self.ptr())->tensor;
  if (held.impl().binding == self.ptr()) held.impl().binding = nullptr;
  other.impl().binding = self.ptr();
  const Tensor old = std::exchange(held, other);
}

void bind_geometry() {
  def_property("shape", "The size of each dimension.",
               [](const Tensor& t) { return to_size(t.shape()); });
  def_property("ndim", "The number of dimensions.", [](const Tensor& t) { return t.dim(); });
  def_property("dtype", "The type of the elements.",
               [](const Tensor& t) { return to_python(t.dtype()); });
  def_property("device", "Where the elements are.", [](const Tensor& t) { return t.device(); });
  def_property("is_meta", "Whether there are no values.",
               [](const Tensor& t) { return t.is_meta(); });
  def_method(
      "is_conj", [](const Tensor& t) { return t.is_conj(); },
      "Whether the values are the conjugates of those stored.");
  def_method(
      "is_neg", [](const Tensor& t) { return t.is_neg(); },
      "Whether the values are the negatives of those stored.");
  def_method("dim", [](const Tensor& t) { return t.dim(); }, "The number of dimensions.");
  def_method(
      "numel", [](const Tensor& t) { return from_size(t.numel()); }, "The number of elements.");
  def_method(
      "storage_offset", [](const Tensor& t) { return from_size(t.offset()); },
      "The first element's position in the storage.");
  def_method(
      "size",
      [](const Tensor& t, std::optional<int64_t> dim) {
        return dim ? from_size(t.size(*dim)) : to_size(t.shape());
      },
      nb::arg("dim") = nb::none(), "The shape, or the size of one dimension.");
  def_method(
      "stride",
      [](const Tensor& t, std::optional<int64_t> dim) -> nb::object {
        return dim ? from_size(t.stride(*dim)) : nb::tuple(to_size(t.strides()));
      },
      nb::arg("dim") = nb::none(), "The step in elements along each dimension, or along one.");
  def_method(
      "is_contiguous",
      [](const Tensor& t, nb::handle format) {
        if (format.is_none()) return t.is_contiguous();
        const auto parsed = as_memory_format(format.ptr());
        SAMPAN_CHECK(parsed, TypeError, "is_contiguous: expected a memory format, but got {}",
                     type_name(format.ptr()));
        return t.is_contiguous(*parsed);
      },
      nb::arg("memory_format") = nb::none(), "Whether the elements lie in order, without gaps.");
}

}  // namespace

nb::object wrap(Tensor tensor, PyTypeObject* type) {
  if (!tensor.defined()) return nb::none();
  auto* object = static_cast<PyObject*>(tensor.impl().binding);
  // One whose count is zero is being destroyed, and is running a finaliser.
  if (object != nullptr && Py_REFCNT(object) > 0) return nb::borrow(object);
  object = PyType_GenericAlloc(type, 0);
  if (object == nullptr) throw nb::python_error();
  tensor.impl().binding = object;
  new (&reinterpret_cast<TensorObject*>(object)->tensor) Tensor(std::move(tensor));
  return nb::steal(object);
}

nb::object wrap_all(Span<Tensor> tensors) {
  nb::object tuple = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(tensors.size())));
  if (!tuple.is_valid()) throw nb::python_error();
  for (size_t i = 0; i < tensors.size(); ++i) {
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), wrap(tensors[i]).release().ptr());
  }
  return tuple;
}

Tensor as_optional_tensor(nb::handle object, std::string_view role) {
  SAMPAN_CHECK(object.is_none() || is_tensor(object.ptr()), TypeError,
               "{} must be a Tensor or None, not {}", role, type_name(object.ptr()));
  return object.is_none() ? Tensor() : unwrap(object.ptr());
}

Tensors unwrap_all(nb::handle objects, std::string_view role) {
  Tensors tensors;
  for (const nb::handle object : objects) tensors.push_back(as_optional_tensor(object, role));
  return tensors;
}

bool is_heavy(Span<Tensor> tensors) {
  constexpr int64_t kHeavyElements = 4096;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined() || tensor.is_meta() || tensor.numel().is_symbolic()) continue;
    if (tensor.count() > kHeavyElements) return true;
  }
  return false;
}

void bind_tensor(nb::module_& m) {
  create_type(m);
  bind_geometry();
  def_method("_become", become);
  m.def("_set_tensor_class",
        [](nb::handle type) { tensor_class = as_tensor_class(type.inc_ref()); });
  m.def("_make_subclass", [](nb::handle type, const Tensor& data, bool requires_grad) {
    return wrap(set_requires_grad(detach(data), requires_grad), as_tensor_class(type));
  });
}

}  // namespace sampan::python
