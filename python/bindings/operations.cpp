// One callable type binds every operation of the schema, from the generated table.
#include "operations.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/check.h"
#include "python.h"
#include "sampan/autograd.h"
#include "sampan/extension.h"
#include "sampan/ops/copy.h"
#include "sampan/ops/creation.h"

#if PY_VERSION_HEX < 0x030c0000
#include <structmember.h>
#define Py_T_PYSSIZET T_PYSSIZET
#define Py_READONLY READONLY
#endif

namespace sampan::python {
namespace {

using Overloads = std::vector<const Entry*>;

struct OperationObject {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  const Overloads* overloads;
};

const Overloads& overloads_of(PyObject* self) {
  return *reinterpret_cast<OperationObject*>(self)->overloads;
}

nb::object to_result(const Entry& entry, Tensors outputs) {
  if (entry.results == "Tensor") return wrap(std::move(outputs[0]));
  if (entry.results.empty()) return nb::none();
  if (entry.results == "Tensor[]") return wrap_all(outputs);
  static const nb::handle named =
      nb::getattr(nb::module_::import_("sampan._types"), "_named_results").release();
  return named(entry.name, nb::str(entry.results.data(), entry.results.size()), wrap_all(outputs));
}

void store(const Entry& entry, const Tensor& result, nb::handle target) {
  SAMPAN_CHECK(is_tensor(target.ptr()), TypeError, "{}: out must be a Tensor, not {}", entry.name,
               type_name(target.ptr()));
  const Tensor& out = unwrap(target.ptr());
  SAMPAN_CHECK(!is_grad_enabled() || !(result.requires_grad() || out.requires_grad()), RuntimeError,
               "{}: out= does not support differentiation, but an argument requires grad",
               entry.name);
  SAMPAN_CHECK(can_cast(result.dtype(), out.dtype()), RuntimeError,
               "{}: the {} result can't be cast to out's dtype {}", entry.name, result.dtype(),
               out.dtype());
  if (out.shape() != result.shape()) {
    SAMPAN_CHECK(out.numel() == 0, RuntimeError,
                 "{}: out has shape {}, but must be empty or have the result's shape {}",
                 entry.name, out.shape(), result.shape());
    set_data(out, new_empty(out, result.shape()));
  }
  copy_(out, result);
}

void store_all(const Entry& entry, Tensors& results, nb::handle out) {
  const bool several = entry.results != "Tensor";
  SAMPAN_CHECK(!several || ((PyTuple_Check(out.ptr()) || PyList_Check(out.ptr())) &&
                            nb::len(out) == results.size()),
               TypeError, "{}: out must be a tuple of {} Tensors", entry.name, results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const nb::object target = several ? nb::object(out[i]) : nb::borrow(out);
    store(entry, results[i], target);
    results[i] = unwrap(target.ptr());
  }
}

nb::object run(const Entry& entry, const Arguments& arguments) {
  const Op& op = *entry.op;
  const Span<Tensor> inputs = arguments.inputs;
  if (entry.in_place) {
    return wrap(compute(inputs, [&] { return call_into(inputs[0], op, inputs, arguments.attrs); }));
  }
  const auto compute_all = [&] { return call({op, inputs, arguments.attrs}); };
  const bool heavy = inputs.empty() || (!op.is_view && is_heavy(inputs));
  Tensors outputs = heavy ? without_gil(compute_all) : compute_all();
  if (arguments.out != nullptr) store_all(entry, outputs, arguments.out);
  if (arguments.pin_memory) outputs[0] = unwrap(wrap(outputs[0]).attr("pin_memory")().ptr());
  if (arguments.requires_grad) set_requires_grad(outputs[0]);
  return to_result(entry, std::move(outputs));
}

[[noreturn]] void refuse(const Overloads& overloads, RawArguments raw) {
  std::string message;
  for (const Entry* entry : overloads) {
    Arguments ignored;
    std::string problem;
    parse_arguments(*entry, raw, true, ignored, &problem);
    SAMPAN_CHECK(overloads.size() > 1, TypeError, "{}() {}", entry->name, problem);
    message += text("\n  {}\n    {}", entry->doc.substr(0, entry->doc.find('\n')), problem);
  }
  SAMPAN_FAIL(TypeError, "{}() received an invalid combination of arguments:{}", overloads[0]->name,
              message);
}

/// Hands a call that fits no overload to the first argument that is not a tensor, but stands for
/// one.
nb::object delegate(nb::handle operation, RawArguments raw) {
  nb::list args;
  nb::dict keywords;
  nb::list candidates;
  const size_t named = raw.names != nullptr ? nb::len(raw.names) : 0;
  for (size_t i = 0; i < raw.positional.size() + named; ++i) {
    const nb::handle value = raw.positional.data()[i];
    if (i < raw.positional.size()) {
      args.append(value);
    } else {
      keywords[nb::handle(raw.names)[i - raw.positional.size()]] = value;
    }
    const bool is_list = PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
    candidates.extend(is_list ? nb::tuple(value) : nb::make_tuple(value));
  }
  for (const nb::handle candidate : candidates) {
    if (is_tensor(candidate.ptr()) || !nb::hasattr(candidate.type(), "__torch_function__"))
      continue;
    nb::object result = candidate.attr("__torch_function__")(
        operation, nb::make_tuple(candidate.type()), nb::tuple(args), keywords);
    if (result.ptr() != Py_NotImplemented) return result;
  }
  const nb::object reordered =
      nb::module_::import_("sampan._older").attr("_with_factors_first")(operation, args, keywords);
  if (!reordered.is_none()) return reordered;
  refuse(overloads_of(operation.ptr()), raw);
}

PyObject* vectorcall(PyObject* self, PyObject* const* args, size_t count, PyObject* names) {
  return guarded([&] {
    const RawArguments raw{{args, static_cast<size_t>(PyVectorcall_NARGS(count))}, names};
    Arguments arguments;
    for (const bool loose : {false, true}) {
      for (const Entry* entry : overloads_of(self)) {
        if (parse_arguments(*entry, raw, loose, arguments, nullptr)) return run(*entry, arguments);
      }
    }
    return delegate(self, raw);
  });
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  if (instance == nullptr || instance == Py_None) return Py_NewRef(self);
  return guarded([&] {
    static const nb::handle method =
        nb::getattr(nb::module_::import_("types"), "MethodType").release();
    return method(nb::handle(self), nb::handle(instance));
  });
}

PyObject* get_name(PyObject* self, void* /*closure*/) {
  return PyUnicode_FromString(overloads_of(self)[0]->name);
}

PyObject* get_qualified_name(PyObject* self, void* /*closure*/) {
  const Entry& entry = *overloads_of(self)[0];
  return PyUnicode_FromFormat("%s%s", entry.space == "Tensor" ? "Tensor." : "", entry.name);
}

PyObject* get_doc(PyObject* self, void* /*closure*/) {
  std::string doc;
  for (const Entry* entry : overloads_of(self))
    doc += text("{}{}", doc.empty() ? "" : "\n\n", entry->doc);
  return PyUnicode_FromString(doc.c_str());
}

std::string module_of(std::string_view space) {
  return space == "sampan" ? "_ops" : text("_{}", space);
}

PyObject* reduce(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] {
    const Entry& entry = *overloads_of(self)[0];
    const std::string owner = entry.space == "Tensor" ? "TensorBase" : module_of(entry.space);
    const nb::object resolve = nb::module_::import_("pkgutil").attr("resolve_name");
    const std::string path = entry.space == "ops" ? text("sampan.ops:{}", entry.name)
                                                  : text("sampan._C:{}.{}", owner, entry.name);
    return nb::make_tuple(resolve, nb::make_tuple(path.c_str()));
  });
}

PyObject* represent(PyObject* self) {
  return PyUnicode_FromFormat("<sampan operation %s>", overloads_of(self)[0]->name);
}

/// Methods bind to the tensor that they are read from. Functions, like built-in ones, do not.
PyTypeObject* create_type(bool is_method) {
  static PyMemberDef members[] = {{"__vectorcalloffset__", Py_T_PYSSIZET,
                                   offsetof(OperationObject, vectorcall), Py_READONLY, nullptr},
                                  {}};
  static PyGetSetDef attributes[] = {
      {"__name__", get_name, nullptr, nullptr, nullptr},
      {"__qualname__", get_qualified_name, nullptr, nullptr, nullptr},
      {"__doc__", get_doc, nullptr, nullptr, nullptr},
      {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_members, members},
                         {Py_tp_getset, attributes},
                         {Py_tp_methods, methods},
                         {Py_tp_repr, reinterpret_cast<void*>(represent)},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {is_method ? Py_tp_descr_get : 0, reinterpret_cast<void*>(bind_to)},
                         {}};
  const uint64_t flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL |
                         Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION |
                         (is_method ? Py_TPFLAGS_METHOD_DESCRIPTOR : 0);
  PyType_Spec spec = {is_method ? "sampan._C.Method" : "sampan._C.Operation",
                      sizeof(OperationObject), 0, static_cast<unsigned>(flags), slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw nb::python_error();
  return reinterpret_cast<PyTypeObject*>(type);
}

nb::object make_operation(PyTypeObject* type, const Overloads& overloads) {
  nb::object object = nb::steal(PyType_GenericAlloc(type, 0));
  if (!object) throw nb::python_error();
  auto* operation = reinterpret_cast<OperationObject*>(object.ptr());
  operation->vectorcall = vectorcall;
  operation->overloads = &overloads;
  return object;
}

/// The table's entry for an operation that was defined at run time.
const Overloads& defined_overloads(const std::string& name) {
  struct Listed {
    std::string doc;
    Entry entry{};
    Overloads overloads;
  };
  static auto& table = *new std::map<std::string, Listed>;
  const OperationDefinition& definition = definition_of(name);
  Listed& listed = table[name];
  if (!listed.overloads.empty()) return listed.overloads;
  std::string params;
  for (const Param& param : definition.params) {
    params += text("{}{}{}", params.empty() ? "" : ", ", param.name,
                   param.default_value != nullptr ? "=..." : "");
  }
  listed.doc = text("{}({})\n\n{}", name, params, definition.doc);
  listed.entry.space = "ops";
  listed.entry.name = definition.name.c_str();
  listed.entry.op = &defined_operation(name);
  listed.entry.results = definition.results == 1 ? "Tensor" : "Tensor[]";
  listed.entry.doc = listed.doc;
  listed.overloads = {&listed.entry};
  return listed.overloads;
}

}  // namespace

void bind_operations(nb::module_& m) {
  // Never destroyed, like the objects that point into it.
  static auto& table = *new std::map<std::pair<std::string_view, std::string_view>, Overloads>;
  for (const Entry& entry : schema_entries()) table[{entry.space, entry.name}].push_back(&entry);

  PyTypeObject* function_type = create_type(false);
  PyTypeObject* method_type = create_type(true);
  for (const auto& [key, overloads] : table) {
    const bool is_method = key.first == "Tensor";
    const nb::object object = make_operation(is_method ? method_type : function_type, overloads);
    const nb::object owner = is_method ? nb::object(m.attr("TensorBase"))
                                       : m.def_submodule(module_of(key.first).c_str());
    nb::setattr(owner, overloads[0]->name, object);
  }

  m.def("_load_library", [](const nb::bytes& path) { load_library({path.c_str(), path.size()}); });
  m.def("_defined_operation_names", defined_operation_names);
  m.def("_defined_operation", [function_type](const std::string& name) {
    return make_operation(function_type, defined_overloads(name));
  });
}

}  // namespace sampan::python
