// Python's subscripts as the library's.
#include "sampan/indexing.h"

#include <algorithm>

#include "core/check.h"
#include "python.h"
#include "sampan/ops/copy.h"

namespace sampan::python {
namespace {

using Subscripts = SmallVector<Subscript, 4>;

/// A huge integer becomes one that is merely beyond any size, as in Python's own sequences.
SymInt position(PyObject* object) {
  if (const std::optional<SymInt> size = as_symbolic(object)) return *size;
  constexpr Py_ssize_t kLimit = Py_ssize_t{1} << 62;
  const Py_ssize_t value = PyNumber_AsSsize_t(object, nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::clamp(value, -kLimit, kLimit);
}

Range parse_range(nb::handle slice) {
  const auto part = [&](const char* name) -> std::optional<SymInt> {
    const nb::object value = slice.attr(name);
    if (value.is_none()) return std::nullopt;
    return position(value.ptr());
  };
  return {part("start"), part("stop"), part("step").value_or(1)};
}

bool is_array_like(PyObject* object) {
  return PySequence_Check(object) != 0 && !PyUnicode_Check(object) && !PyBytes_Check(object);
}

Subscript parse_item(PyObject* item) {
  if (PyLong_CheckExact(item)) return position(item);
  if (PySlice_Check(item)) return parse_range(item);
  if (item == Py_None) return NewAxis();
  if (item == Py_Ellipsis) return Ellipsis();
  if (is_tensor(item)) return unwrap(item);
  if (!PyBool_Check(item) && !is_array_like(item) && PyIndex_Check(item) != 0)
    return position(item);
  const std::optional<Scalar> number = as_number(item);
  SAMPAN_CHECK(is_array_like(item) || (number && !is_inexact(number->dtype())), IndexError,
               "index: only integers, slices, ellipsis, None, and integer or bool tensors, arrays "
               "and lists are valid indices, not {}",
               type_name(item));
  const Tensor index = tensor_from_data(item, std::nullopt);
  return index.count() == 0 && is_floating(index.dtype()) ? to(index, DType::Int64) : index;
}

/// PyTorch reads a short list as a tuple if it holds more than numbers.
bool stands_for_tuple(PyObject* index) {
  constexpr Py_ssize_t kLongest = 31;
  if (!PyList_Check(index) || PyList_Size(index) > kLongest) return false;
  for (const nb::handle handle : nb::borrow<nb::list>(index)) {
    PyObject* item = handle.ptr();
    if (is_tensor(item) || is_array_like(item) || PySlice_Check(item) || item == Py_None ||
        item == Py_Ellipsis) {
      return true;
    }
  }
  return false;
}

Subscripts parse(PyObject* index) {
  Subscripts subscripts;
  if (!PyTuple_Check(index) && !stands_for_tuple(index)) {
    subscripts.push_back(parse_item(index));
    return subscripts;
  }
  const nb::tuple items{nb::handle(index)};
  for (const nb::handle item : items) subscripts.push_back(parse_item(item.ptr()));
  return subscripts;
}

}  // namespace

PyObject* get_item(PyObject* self, PyObject* index) {
  return guarded([&] {
    const Subscripts subscripts = parse(index);
    const auto read = [&] { return subscript(unwrap(self), subscripts); };
    const bool copies = std::any_of(subscripts.begin(), subscripts.end(), [](const auto& s) {
      return std::holds_alternative<Tensor>(s);
    });
    return wrap(copies ? compute(unwrap(self), read) : read());
  });
}

int set_item(PyObject* self, PyObject* index, PyObject* value) {
  PyObject* result = guarded([&] {
    SAMPAN_CHECK(value != nullptr, TypeError, "a tensor's elements cannot be deleted");
    const Tensor& target = unwrap(self);
    Tensor source;
    if (is_tensor(value)) {
      source = unwrap(value);
    } else if (const std::optional<Scalar> number = as_number(value)) {
      source = Tensor::number(*number);
    } else {
      source = tensor_from_data(value, target.dtype());
    }
    const Subscripts subscripts = parse(index);
    compute(target, [&] {
      assign(target, subscripts, source);
      return true;
    });
    return nb::none();
  });
  Py_XDECREF(result);
  return result == nullptr ? -1 : 0;
}

}  // namespace sampan::python
