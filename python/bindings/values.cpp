// Numbers, dtypes, devices and generators.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/check.h"
#include "default_device.h"
#include "python.h"
#include "runtime/device/generator.h"
#include "sampan/autocast.h"

namespace sampan::python {
namespace {

// Objects of sampan._types, which live as long as the process.
std::array<PyObject*, kDTypeCount> dtypes;
std::array<PyObject*, 4> memory_formats;
PyObject* strided;
PyObject* size_class;

thread_local std::optional<Device> chosen_device;
/// Those of the `with` blocks that are running, which take precedence.
thread_local std::vector<Device> entered_devices;

template <class Enum, size_t N>
std::optional<Enum> find(const std::array<PyObject*, N>& objects, PyObject* object) {
  const auto found = std::find(objects.begin(), objects.end(), object);
  if (found == objects.end()) return std::nullopt;
  return static_cast<Enum>(found - objects.begin());
}

Scalar integer_of(PyObject* object) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  SAMPAN_CHECK(overflow == 0, RuntimeError, "the integer {} overflows int64",
               std::string(nb::repr(object).c_str()));
  return value;
}

/// A name that is not known yet may be that of an installed plug-in.
Device parse_device(std::string_view text) {
  try {
    return Device::parse(text);
  } catch (const Error&) {
    const std::string_view type = text.substr(0, text.find(':'));
    const nb::object load = nb::module_::import_("sampan._devices.plugins").attr("load_installed");
    if (!nb::cast<bool>(load(type))) throw;
  }
  return Device::parse(text);
}

void init_device(Device* self, nb::handle type, std::optional<int64_t> index) {
  const std::optional<Device> device = as_device(type.ptr());
  SAMPAN_CHECK(device, TypeError, "device: expected a string or a device, but got {}",
               type_name(type.ptr()));
  *self = index ? Device::parse(text("{}:{}", *device, *index)) : *device;
}

std::string device_repr(Device device) {
  const std::string index = device.index < 0 ? "" : text(", index={}", int{device.index});
  return text("device(type='{}'{})", name(device.type), index);
}

void bind_device(nb::module_& m) {
  nb::class_<Device>(m, "device", "Where a tensor's data lives, such as 'cpu' or 'meta'.")
      .def("__init__", init_device, nb::arg("type"), nb::arg("index") = nb::none())
      .def_prop_ro("type", [](Device d) { return name(d.type); })
      .def_prop_ro(
          "index",
          [](Device d) { return d.index < 0 ? std::nullopt : std::optional<int>(d.index); })
      .def("__str__", &Device::str)
      .def("__repr__", device_repr)
      .def(
          "__eq__", [](Device a, Device b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](Device d) { return static_cast<int>(d.type) * 256 + d.index + 1; })
      .def("__reduce__",
           [](Device d) { return nb::make_tuple(nb::type<Device>(), nb::make_tuple(d.str())); })
      .def("__enter__", [](Device d) { return entered_devices.emplace_back(d); })
      .def("__exit__", [](Device /*self*/, const nb::args& /*exception*/) {
        SAMPAN_CHECK(!entered_devices.empty(), RuntimeError, "no device has been entered");
        entered_devices.pop_back();
      });
  m.def("_default_device", default_device);
  m.def(
      "_set_default_device", [](std::optional<Device> d) { chosen_device = d; }, nb::arg().none());
}

void bind_generator(nb::module_& m) {
  using State = std::pair<uint64_t, uint64_t>;
  nb::class_<Generator>(m, "GeneratorBase")
      .def(
          "__init__",
          [](Generator* self, std::optional<uint64_t> seed) {
            new (self) Generator(seed ? Generator(*seed) : Generator());
          },
          nb::arg("seed").none())
      .def("__init__", [](Generator* self,
                          Device device) { new (self) Generator(accel::generator_on(device)); })
      .def_prop_rw(
          "_state", [](const Generator& g) { return State(g.state().seed, g.state().stream); },
          [](const Generator& g, State state) { g.set_state({state.first, state.second}); });
}

}  // namespace

std::optional<Device> default_device() {
  return entered_devices.empty() ? chosen_device : entered_devices.back();
}

nb::object to_python(DType dtype) { return nb::borrow(dtypes[static_cast<size_t>(dtype)]); }

nb::object to_python(Scalar value) {
  if (value.is_complex())
    return nb::steal(PyComplex_FromDoubles(value.to_complex().real, value.to_complex().imag));
  if (value.is_floating()) return nb::float_(value.to<double>());
  if (value.dtype() == DType::Bool) return nb::bool_(value.to<bool>());
  return value.is_symbolic() ? from_size(value.size()) : nb::int_(value.to<int64_t>());
}

nb::object to_size(ShapeRef shape) {
  const nb::object sizes = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(shape.size())));
  for (size_t i = 0; i < shape.size(); ++i) {
    PyTuple_SetItem(sizes.ptr(), static_cast<Py_ssize_t>(i), from_size(shape[i]).release().ptr());
  }
  return nb::handle(size_class)(sizes);
}

std::optional<DType> as_dtype(PyObject* object) {
  if (object == reinterpret_cast<PyObject*>(&PyFloat_Type)) return DType::Float64;
  if (object == reinterpret_cast<PyObject*>(&PyLong_Type)) return DType::Int64;
  if (object == reinterpret_cast<PyObject*>(&PyBool_Type)) return DType::Bool;
  if (object == reinterpret_cast<PyObject*>(&PyComplex_Type)) return DType::Complex128;
  return find<DType>(dtypes, object);
}

std::optional<MemoryFormat> as_memory_format(PyObject* object) {
  return find<MemoryFormat>(memory_formats, object);
}

std::optional<Device> as_device(PyObject* object) {
  if (PyUnicode_Check(object)) return parse_device(nb::cast<std::string_view>(nb::handle(object)));
  if (PyLong_CheckExact(object)) return Device::parse(text("cuda:{}", integer_of(object)));
  if (nb::isinstance<Device>(object)) return nb::cast<Device>(nb::handle(object));
  return std::nullopt;
}

std::optional<Scalar> as_number(PyObject* object) {
  if (PyBool_Check(object)) return Scalar(object == Py_True);
  if (PyLong_Check(object)) return integer_of(object);
  if (PyFloat_Check(object)) return Scalar(PyFloat_AsDouble(object));
  if (PyComplex_Check(object))
    return Complex<double>{PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object)};
  if (const std::optional<SymInt> size = as_symbolic(object)) return Scalar(*size);
  // NumPy's scalars are buffers but, unlike its arrays, not sequences.
  if (PyObject_CheckBuffer(object) == 0 || PySequence_Check(object) != 0) return std::nullopt;
  const nb::object item = nb::getattr(object, "item", nb::none());
  if (item.is_none()) return std::nullopt;
  const nb::object value = item();
  return PyObject_CheckBuffer(value.ptr()) != 0 ? std::nullopt : as_number(value.ptr());
}

bool is_strided_layout(PyObject* object) { return object == strided; }

std::string type_name(PyObject* object) {
  return nb::str(nb::handle(object).type().attr("__name__")).c_str();
}

std::shared_ptr<PyObject> share(nb::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(held);
          }};
}

void bind_values(nb::module_& m) {
  const nb::module_ types = nb::module_::import_("sampan._types");
  const auto fetch = [&](std::string_view name) {
    return nb::getattr(types, nb::str(name.data(), name.size())).release().ptr();
  };
  for (size_t i = 0; i < kDTypeCount; ++i) dtypes[i] = fetch(kDTypes[i].name);
  memory_formats = {fetch("preserve_format"), fetch("contiguous_format"), fetch("channels_last"),
                    fetch("channels_last_3d")};
  strided = fetch("strided");
  size_class = fetch("Size");

  bind_device(m);
  bind_generator(m);

  const auto dtype_argument = [](const char* caller, nb::handle object) {
    const std::optional<DType> dtype = as_dtype(object.ptr());
    SAMPAN_CHECK(dtype, TypeError, "{}: expected a dtype, but got {}", caller,
                 type_name(object.ptr()));
    return *dtype;
  };
  m.def(
      "get_default_dtype", [] { return to_python(get_default_dtype()); },
      "The dtype of floating-point tensors that are given none.");
  m.def(
      "set_default_dtype",
      [=](nb::handle d) { set_default_dtype(dtype_argument("set_default_dtype", d)); },
      nb::arg("d"), "Sets the dtype of floating-point tensors that are given none.");
  m.def("_get_autocast", [] { return get_autocast() ? to_python(*get_autocast()) : nb::none(); });
  m.def(
      "_set_autocast",
      [=](nb::handle d) {
        set_autocast(d.is_none() ? std::nullopt : std::optional(dtype_argument("autocast", d)));
      },
      nb::arg().none());
  m.def(
      "promote_types",
      [=](nb::handle a, nb::handle b) {
        return to_python(
            promote_types(dtype_argument("promote_types", a), dtype_argument("promote_types", b)));
      },
      nb::arg("type1"), nb::arg("type2"), "The smallest dtype of the higher kind that holds both.");
}

}  // namespace sampan::python
