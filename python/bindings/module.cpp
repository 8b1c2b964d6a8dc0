#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <new>

#include "backends/cpu/isa.h"
#include "backends/cpu/linalg/lapack_location.h"
#include "core/spine.h"
#include "python.h"
#include "runtime/rehearsal.h"
#include "sampan/error.h"
#include "sampan/threads.h"
#include "sampan/version.h"

namespace sampan::python {

void bind_accelerator(nb::module_& m);

namespace {

PyObject* out_of_memory_error = nullptr;
PyObject* linear_algebra_error = nullptr;

PyObject* class_of(ErrorKind kind) {
  const std::array classes = {PyExc_RuntimeError, PyExc_ValueError,          PyExc_IndexError,
                              PyExc_TypeError,    PyExc_NotImplementedError, out_of_memory_error,
                              PyExc_OSError,      linear_algebra_error};
  return classes.at(static_cast<size_t>(kind));
}

}  // namespace

void set_error(const std::exception& error) {
  if (const auto* raised = dynamic_cast<const nb::python_error*>(&error)) {
    const_cast<nb::python_error*>(raised)->restore();
  } else if (const auto* ours = dynamic_cast<const Error*>(&error)) {
    // A message may quote a path or a file's bytes, or cut a character in two.
    PyErr_Format(class_of(ours->kind()), "%s", error.what());
  } else if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    PyErr_SetString(out_of_memory_error, "out of memory");
  } else {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace sampan::python

NB_MODULE(_C, m) {
  using namespace sampan;
  using namespace sampan::python;

  // Tensors held by static objects are alive at exit by design.
  nb::set_leak_warnings(false);
  out_of_memory_error = PyErr_NewExceptionWithDoc(
      "sampan.OutOfMemoryError", "An allocation failed.", PyExc_RuntimeError, nullptr);
  m.attr("OutOfMemoryError") = nb::handle(out_of_memory_error);
  linear_algebra_error = PyErr_NewExceptionWithDoc("sampan.linalg.LinAlgError",
                                                   "A matrix cannot be factored or inverted.",
                                                   PyExc_RuntimeError, nullptr);
  m.attr("LinAlgError") = nb::handle(linear_algebra_error);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      set_error(error);
    }
  });

  m.attr("__version__") = std::string_view(kVersion);
  bind_values(m);
  bind_tensor(m);
  bind_operations(m);
  bind_data(m);
  bind_dlpack(m);
  bind_profiler(m);
  bind_autograd(m);
  bind_transforms(m);
  bind_compiler(m);
  bind_symbolic(m);
  bind_distributed(m);
  bind_safetensors(m);
  bind_export(m);
  bind_accelerator(m);

  m.def("get_num_threads", get_num_threads, "The number of threads that an operation may use.");
  m.def("set_num_threads", set_num_threads,
        "Sets the number of threads that an operation may use.");
  m.def("_rehearse", [](nb::handle step) {
    Rehearsal rehearsal;
    step();
    return rehearsal.finish();
  });
  m.def("_isa", [] { return std::string_view(cpu::isa_name()); });
  m.def("_suggest_lapack",
        [](const nb::bytes& path) { cpu::lapack::suggest_library(path.c_str()); });
  m.def("_set_primitives_only",
        [](bool on) { return std::exchange(spine_state().primitives_only, on); });
}
