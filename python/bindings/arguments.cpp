// Matches Python arguments to an operation's parameters.
#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/registry.h"
#include "default_device.h"
#include "operations.h"
#include "python.h"
#include "sampan/autograd.h"

namespace sampan::python {
namespace {

using Type = Param::Type;

constexpr std::array<std::string_view, 13> kExpected = {"a Tensor",
                                                        "a Tensor or a number",
                                                        "a list or tuple of Tensors",
                                                        "a bool",
                                                        "an int",
                                                        "a float",
                                                        "a number",
                                                        "an int or a sequence of ints",
                                                        "a dtype",
                                                        "a device",
                                                        "a memory format",
                                                        "a str",
                                                        "a Generator"};

bool is_list(PyObject* object) { return PyTuple_Check(object) || PyList_Check(object); }

std::string_view utf8(PyObject* object) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(object, &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<size_t>(size)};
}

class Parser {
 public:
  Parser(const Entry& entry, bool loose, Arguments& parsed, std::string* problem)
      : entry_(entry),
        params_(entry.op->params),
        loose_(loose),
        parsed_(parsed),
        problem_(problem) {}

  bool parse(RawArguments raw) {
    size_t positional = 0;
    while (positional < params_.size() && !params_[positional].keyword_only) ++positional;
    // `view(2, 3)` is `view((2, 3))`, where a list of integers is the only positional parameter.
    const size_t first = entry_.space == "Tensor" ? 1 : 0;
    const bool spread = raw.positional.size() > positional && positional == first + 1 &&
                        params_[first].type == Type::Ints;
    if (raw.positional.size() > positional && !spread) {
      return fail("takes {} positional arguments, but {} were given", positional - first,
                  raw.positional.size() - first);
    }
    SmallVector<PyObject*, 16> values(
        raw.positional.first(std::min(positional, raw.positional.size())));
    values.resize(params_.size(), nullptr);
    if (raw.names != nullptr && !place_keywords(raw, values)) return false;

    for (size_t i = 0; i < params_.size(); ++i) {
      const Param& param = params_[i];
      current_ = &param;
      if (param.type == Type::DType && param.optional &&
          (values[i] == nullptr || values[i] == Py_None) && computes_in_dtype_of_out()) {
        parsed_.attrs.push_back(unwrap(parsed_.out).dtype());
        continue;
      }
      if (param.type == Type::Device && entry_.is_factory && parsed_.inputs.empty() &&
          (values[i] == nullptr || values[i] == Py_None)) {
        const bool follows_out = parsed_.out != nullptr && is_tensor(parsed_.out);
        parsed_.attrs.emplace_back(follows_out ? unwrap(parsed_.out).device() : default_device());
        continue;
      }
      if (values[i] == nullptr && param.default_value == nullptr) {
        return fail("is missing the argument '{}'", param.name);
      }
      const bool fits = spread && i == first ? add_spread(raw.positional.drop_first(first))
                                             : add(param, values[i]);
      if (!fits) return problem_ != nullptr && refuse(param, values[i]);
    }
    return true;
  }

 private:
  template <class... Args>
  bool fail(detail::Format<Args...> format, const Args&... args) {
    if (problem_ != nullptr) *problem_ = text<Args...>(format, args...);
    return false;
  }

  /// Whether `out` stands in for a missing dtype: in a factory, or to widen a computation.
  bool computes_in_dtype_of_out() const {
    if (parsed_.out == nullptr || !is_tensor(parsed_.out)) return false;
    const DType wanted = unwrap(parsed_.out).dtype();
    return std::all_of(parsed_.inputs.begin(), parsed_.inputs.end(), [&](const Tensor& input) {
      return !input.defined() || (is_complex(input.dtype()) == is_complex(wanted) &&
                                  promote_types(input.dtype(), wanted) == wanted);
    });
  }

  bool refuse(const Param& param, PyObject* value) {
    return fail("argument '{}' must be {}, not {}{}", param.name,
                kExpected[static_cast<size_t>(param.type)], type_name(value),
                culprit_.empty() ? "" : " with " + culprit_ + " in it");
  }

  /// NumPy's spellings are taken too, and a leading matrix is A in linalg but input elsewhere.
  std::string_view schema_name(std::string_view keyword) const {
    if (keyword == "axis") return "dim";
    if (keyword == "keepdims") return "keepdim";
    return keyword == "input" && !params_.empty() && params_[0].name == "A" ? "A" : keyword;
  }

  bool place_keywords(RawArguments raw, SmallVector<PyObject*, 16>& values) {
    const Py_ssize_t count = PyTuple_Size(raw.names);
    for (Py_ssize_t k = 0; k < count; ++k) {
      const std::string_view given = utf8(PyTuple_GetItem(raw.names, k));
      const std::string_view name = schema_name(given);
      PyObject* value = raw.positional.end()[k];
      const auto* param = std::find_if(params_.begin(), params_.end(),
                                       [&](const Param& p) { return p.name == name; });
      if (param == params_.end()) {
        if (!take_option(given, value)) return false;
      } else if (std::exchange(values[param - params_.begin()], value) != nullptr) {
        return fail("got multiple values for argument '{}'", name);
      }
    }
    return true;
  }

  /// The keywords that are Python's own, and not the schema's.
  bool take_option(std::string_view name, PyObject* value) {
    if (entry_.takes_out && name == "out") {
      parsed_.out = value == Py_None ? nullptr : value;
      return true;
    }
    if (entry_.is_factory && name == "layout") {
      return value == Py_None || is_strided_layout(value) || fail("has only the strided layout");
    }
    if (entry_.is_factory && (name == "requires_grad" || name == "pin_memory")) {
      (name == "requires_grad" ? parsed_.requires_grad : parsed_.pin_memory) = value == Py_True;
      return PyBool_Check(value) || value == Py_None ||
             fail("argument '{}' must be a bool, not {}", name, type_name(value));
    }
    return fail("got an unexpected keyword argument '{}'", name);
  }

  std::optional<Scalar> number(PyObject* value) const {
    if (PyLong_CheckExact(value) || !is_tensor(value)) return as_number(value);
    const Tensor& tensor = unwrap(value);
    // Reading the value of a tensor that is being differentiated would cut its gradient off.
    const bool is_constant = !tensor.requires_grad() || !is_grad_enabled();
    if (loose_ && tensor.numel() == 1 && is_constant) return tensor.item();
    return std::nullopt;
  }

  /// Whether the list of integers that is being parsed may hold symbolic sizes.
  bool takes_sizes() const {
    const SchemaEntry* listed = find_operation(*entry_.op);
    return listed != nullptr && !listed->is_plain_list(*current_);
  }

  bool append_int(Shape& list, PyObject* value) {
    const std::optional<Scalar> parsed = number(value);
    if (parsed && parsed->dtype() == DType::Int64) {
      const bool pins = parsed->is_symbolic() && !takes_sizes();
      list.push_back(pins ? parsed->size().value() : parsed->size());
      return true;
    }
    return false;
  }

  bool blame(PyObject* element) {
    if (problem_ != nullptr) culprit_ = type_name(element);
    return false;
  }

  bool add_spread(Span<PyObject*> values) {
    Shape list;
    for (PyObject* value : values) {
      if (!append_int(list, value)) return blame(value);
    }
    return add_attr(ShapeRef(list));
  }

  bool add_ints(PyObject* value) {
    Shape list;
    if (!is_list(value)) return append_int(list, value) && add_attr(ShapeRef(list));
    for (const nb::handle element : nb::tuple(nb::handle(value))) {
      if (!append_int(list, element.ptr())) return blame(element.ptr());
    }
    return add_attr(ShapeRef(list));
  }

  bool add_tensors(const Param& param, PyObject* value) {
    if (value == nullptr || (value == Py_None && param.optional)) {
      if (param.type != Type::Tensors) parsed_.inputs.emplace_back();
      return true;
    }
    if (param.type == Type::Tensors) {
      if (!is_list(value)) return false;
      for (const nb::handle element : nb::tuple(nb::handle(value))) {
        if (!is_tensor(element.ptr())) return blame(element.ptr());
        parsed_.inputs.emplace_back(unwrap(element.ptr()));
      }
    } else if (is_tensor(value)) {
      parsed_.inputs.emplace_back(unwrap(value));
    } else {
      const std::optional<Scalar> parsed = as_number(value);
      if (param.type != Type::Operand || !parsed) return false;
      parsed_.inputs.emplace_back(Tensor::number(*parsed));
    }
    return true;
  }

  template <class T>
  bool add_attr(const T& value) {
    parsed_.attrs.emplace_back(value);
    return true;
  }
  template <class T>
  bool add_attr(const std::optional<T>& value) {
    return value && add_attr(*value);
  }

  bool add_number(Type type, PyObject* value) {
    const std::optional<Scalar> parsed = number(value);
    if (!parsed || (parsed->is_complex() && type != Type::Scalar)) return false;
    if (type == Type::Float) return add_attr(parsed->to<double>());
    // Overloads such as var(unbiased) and var(dim) differ only in this.
    const DType wanted = type == Type::Bool ? DType::Bool : DType::Int64;
    const bool fits =
        type == Type::Scalar || parsed->dtype() == wanted || (loose_ && !parsed->is_floating());
    return fits && add_attr(*parsed);
  }

  bool add(const Param& param, PyObject* value) {
    if (param.is_tensor()) return add_tensors(param, value);
    if (value == nullptr) return add_attr(param.default_value());
    const bool none = value == Py_None && param.optional;
    switch (param.type) {
      case Type::Ints:
        return none ? add_attr(ShapeRef()) : add_ints(value);
      case Type::Generator:
        if (none) return add_attr(Generator());
        return nb::isinstance<Generator>(value) && nb::inst_ready(value) &&
               add_attr(*nb::inst_ptr<Generator>(value));
      case Type::DType:
        return none ? add_attr(Attr()) : add_attr(as_dtype(value));
      case Type::Device:
        return none ? add_attr(Attr()) : add_attr(as_device(value));
      case Type::MemoryFormat:
        if (value == Py_None && param.default_value != nullptr) return add(param, nullptr);
        return add_attr(as_memory_format(value));
      case Type::String:
        return none ? add_attr(Attr()) : PyUnicode_Check(value) && add_attr(utf8(value));
      default:
        return none ? add_attr(Attr()) : add_number(param.type, value);
    }
  }

  const Entry& entry_;
  Span<Param> params_;
  const Param* current_ = nullptr;
  bool loose_;
  Arguments& parsed_;
  std::string* problem_;
  std::string culprit_;
};

}  // namespace

bool parse_arguments(const Entry& entry, RawArguments raw, bool loose, Arguments& parsed,
                     std::string* problem) {
  parsed.inputs.clear();
  parsed.attrs.clear();
  try {
    return Parser(entry, loose, parsed, problem).parse(raw);
  } catch (Error& error) {
    error.blame(entry.name);
    throw;
  }
}

}  // namespace sampan::python
