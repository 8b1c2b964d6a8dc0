// Exported programs. python/sampan/export turns the tuples here into its classes.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "export/capture.h"
#include "files.h"

namespace sampan::python {
namespace {

using namespace exporting;
using Names = std::vector<std::string>;
using safetensors::NamedTensors;

/// From tuples of a name, a minimum, and a maximum or None.
std::vector<Dim> to_dims(nb::handle ranges) {
  std::vector<Dim> dims;
  for (const nb::handle range : ranges) {
    dims.push_back({nb::cast<std::string>(range[0]), nb::cast<int64_t>(range[1]),
                    nb::cast<std::optional<int64_t>>(range[2])});
  }
  return dims;
}

/// From tuples of a kind, names, unsaved names, a tensor and a shape.
std::vector<Example> to_examples(nb::handle given) {
  std::vector<Example> examples;
  for (const nb::handle item : given) {
    const auto* kind = std::ranges::find(kInputKinds, nb::cast<std::string>(item[0]));
    const Input input{static_cast<InputKind>(kind - kInputKinds.begin()), nb::cast<Names>(item[1]),
                      nb::cast<Names>(item[2])};
    examples.push_back({input, nb::cast<Tensor>(item[3])});
    for (const nb::handle size : item[4]) examples.back().shape.push_back(to_expression(size));
  }
  return examples;
}

ExportedProgram capture_model(nb::handle ranges, nb::handle examples, nb::handle model,
                              nb::handle locate) {
  const auto run = [&](Span<Tensor> inputs) {
    const nb::object given = model(wrap_all(inputs));
    Results results{{}, nb::cast<NamedTensors>(given[1]), nb::cast<std::string>(given[2])};
    for (const nb::handle output : given[0]) {
      results.outputs.push_back(is_tensor(output.ptr()) ? unwrap(output.ptr())
                                                        : Tensor::number(to_expression(output)));
    }
    return results;
  };
  const auto find_line = [locate] {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::string>(locate());
  };
  return capture(to_dims(ranges), to_examples(examples), run, {find_line, nullptr});
}

template <class Items, class Convert>
nb::list to_list(const Items& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::object id_to_python(ValueId id) { return id == kNoValue ? nb::none() : nb::cast(id); }

/// A number comes in a tuple, to tell it from a value's index.
nb::object use_to_python(const Use& use) {
  return use.number ? nb::make_tuple(to_python(*use.number)) : id_to_python(use.value);
}

nb::object attr_to_python(const Param& param, const Attr& attr) {
  if (attr.is_none()) return nb::none();
  switch (param.type) {
    case Param::Type::Ints:
      return nb::tuple(to_list(attr.as<ShapeRef>(), from_size));
    case Param::Type::DType:
      return to_python(attr.as<DType>());
    case Param::Type::Device:
      return nb::cast(attr.as<Device>());
    case Param::Type::MemoryFormat:
      return nb::getattr(nb::module_::import_("sampan"),
                         kMemoryFormats.at(attr.as<size_t>()).data());
    case Param::Type::String:
      return nb::cast(attr.as<std::string_view>());
    case Param::Type::Generator:
      return nb::none();
    default:
      return to_python(attr.as<Scalar>());
  }
}

nb::tuple node_to_python(const Node& node) {
  nb::dict attributes;
  for_each_attr(node, [&](const Param& param, const Attr& attr) {
    attributes[nb::cast(param.name)] = attr_to_python(param, attr);
  });
  return nb::make_tuple(node.operation->name, to_list(node.inputs, use_to_python), attributes,
                        to_list(node.outputs, id_to_python));
}

nb::dict parts_of(const ExportedProgram& program) {
  const Graph& graph = program.graph();
  nb::dict parts;
  parts["dims"] =
      to_list(graph.dims, [](const Dim& d) { return nb::make_tuple(d.name, d.min, d.max); });
  parts["solutions"] = to_list(graph.solutions, [](const Solution& s) {
    return nb::make_tuple(s.shape, s.axis, s.scale, s.offset);
  });
  parts["guards"] = to_list(graph.guards, [](const Guard& g) {
    return nb::make_tuple(from_size(g.left), relation_of(g), from_size(g.right));
  });
  parts["values"] = to_list(graph.values, [](const Value& v) {
    return nb::make_tuple(to_python(v.dtype), to_size(v.shape), v.device);
  });
  parts["nodes"] = to_list(graph.nodes, node_to_python);
  parts["mutations"] =
      to_list(graph.mutations, [](const Mutation& m) { return nb::make_tuple(m.input, m.value); });
  parts["outputs"] = to_list(graph.outputs, use_to_python);
  return parts;
}

nb::list inputs_of(const ExportedProgram& program) {
  return to_list(program.graph().inputs, [](const Input& i) {
    return nb::make_tuple(kInputKinds[static_cast<size_t>(i.kind)], i.names, i.unsaved, i.value);
  });
}

nb::tuple port_names(const ExportedProgram& program) {
  const auto name = [](const ExportedProgram::Port& port) { return port.name; };
  return nb::make_tuple(to_list(program.inputs(), name), to_list(program.outputs(), name));
}

ExportedProgram with_state(ExportedProgram program, NamedTensors state) {
  program.state = std::move(state);
  return program;
}

nb::list run_program(const ExportedProgram& program, nb::handle given) {
  const Tensors inputs = unwrap_all(given, "an input");
  return to_list(without_gil([&] { return program.run(inputs); }), [](const Tensor& output) {
    return output.is_number() ? to_python(output.item()) : wrap(output);
  });
}

}  // namespace

void bind_export(nb::module_& m) {
  nb::class_<ExportedProgram>(m, "_Program")
      .def_ro("state", &ExportedProgram::state)
      .def_prop_ro("nesting", [](const ExportedProgram& p) { return p.graph().nesting; })
      .def("parts", parts_of)
      .def("inputs", inputs_of)
      .def("port_names", port_names)
      .def("with_state", with_state)
      .def("run", run_program)
      .def("__str__", &ExportedProgram::str)
      .def("save",
           [](const ExportedProgram& program, const nb::bytes& encoded) {
             on_file(encoded, [&](const std::string& path) {
               program.save(path);
               return nullptr;
             });
           })
      .def("decompose", [](const ExportedProgram& program, const Names& kept) {
        return decompose(program, [&](std::string_view name) {
          return std::ranges::find(kept, name) != kept.end();
        });
      });
  m.def("_capture", capture_model);
  m.def("_load_program", [](const nb::bytes& encoded) {
    return on_file(encoded, [](const std::string& path) {
      return std::optional(ExportedProgram::load(path));
    });
  });
  m.def("_storable_operations", [] {
    Names names;
    for (const SchemaEntry& entry : all_operations()) {
      if (is_storable(entry)) names.emplace_back(entry.name);
    }
    return names;
  });
  m.def("_follows_from",
        [](nb::handle left, char relation, nb::handle right, bool outcome, nb::handle ranges) {
          return follows_from({to_expression(left), relation, to_expression(right), outcome},
                              to_dims(ranges));
        });
}

}  // namespace sampan::python
