#include "export/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "core/check.h"

namespace sampan::exporting {
namespace {

using Json = nlohmann::json;
using Type = Param::Type;

Json write_size(SymInt size) { return size.is_symbolic() ? Json(size.str()) : Json(size.value()); }

template <class Items, class Write>
Json write_list(const Items& items, Write write) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(write(item));
  return list;
}

/// JSON has no number for infinity or NaN.
Json write_real(double value) {
  if (std::isfinite(value)) return value;
  return {{"float", std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf"}};
}

Json write_number(Scalar number) {
  if (number.is_symbolic()) return write_size(number.size());
  if (number.is_floating()) return write_real(number.to<double>());
  if (number.is_complex()) {
    return Json::array(
        {write_real(number.to_complex().real), write_real(number.to_complex().imag)});
  }
  return number.dtype() == DType::Bool ? Json(number.to<bool>()) : Json(number.to<int64_t>());
}

Json write_id(ValueId id) { return id == kNoValue ? Json() : Json(id); }

Json write_use(const Use& use) {
  return use.number ? Json{{"number", write_number(*use.number)}} : write_id(use.value);
}

Json write_attr(const Param& param, const Attr& attr) {
  if (attr.is_none()) return nullptr;
  switch (param.type) {
    case Type::Ints:
      return write_list(attr.as<ShapeRef>(), write_size);
    case Type::DType:
      return name(attr.as<DType>());
    case Type::Device:
      return attr.as<Device>().str();
    case Type::MemoryFormat:
      return kMemoryFormats.at(attr.as<size_t>());
    case Type::String:
      return attr.as<std::string_view>();
    case Type::Generator:
      return nullptr;
    default:
      return write_number(attr.as<Scalar>());
  }
}

Json write_node(const Node& node) {
  Json attributes = Json::object();
  for_each_attr(node, [&](const Param& param, const Attr& attr) {
    attributes[std::string(param.name)] = write_attr(param, attr);
  });
  return {{"op", node.operation->name},
          {"inputs", write_list(node.inputs, write_use)},
          {"attributes", std::move(attributes)},
          {"outputs", write_list(node.outputs, write_id)},
          {"no_grad", node.no_grad}};
}

class Reader {
 public:
  Graph read(const Json& json) {
    each(json, "dims", &Reader::read_dim);
    symbols_ = symbols_of(graph_.dims);
    require(symbols_.size() == graph_.dims.size(), "has a name twice");
    each(json, "guards", &Reader::read_guard);
    each(json, "values", &Reader::read_value);
    defined_.resize(graph_.values.size());
    each(json, "inputs", &Reader::read_input);
    each(json, "nodes", &Reader::read_node);
    each(json, "mutations", &Reader::read_mutation);
    each(json, "outputs", &Reader::read_output);
    graph_.loses_gradient = flag(field(json, "loses_gradient"));
    return std::move(graph_);
  }

 private:
  void require(bool condition, std::string_view complaint) const {
    SAMPAN_CHECK(condition, RuntimeError, "{} {}", place_, complaint);
  }

  const Json& expect(const Json& json, bool fits, std::string_view wanted) const {
    SAMPAN_CHECK(fits, RuntimeError, "{} has {} where it needs {}", place_,
                 json.dump(-1, ' ', true).substr(0, 60), wanted);
    return json;
  }

  const Json& field(const Json& json, std::string_view key) const {
    const auto found = expect(json, json.is_object(), "an object").find(key);
    SAMPAN_CHECK(found != json.end(), RuntimeError, "{} lacks \"{}\"", place_, key);
    return *found;
  }

  const Json& list(const Json& json) const { return expect(json, json.is_array(), "a list"); }
  bool flag(const Json& json) const {
    return expect(json, json.is_boolean(), "a bool").get<bool>();
  }

  const std::string& word(const Json& json) const {
    return expect(json, json.is_string(), "a string").get_ref<const std::string&>();
  }

  int64_t integer(const Json& json, int64_t lowest = INT64_MIN, int64_t highest = INT64_MAX) const {
    const bool huge = json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX;
    const auto value = expect(json, json.is_number_integer() && !huge, "an integer").get<int64_t>();
    if (value < lowest || value > highest) {
      expect(json, false, text("an integer from {} to {}", lowest, highest));
    }
    return value;
  }

  template <class Names, class Name = std::identity>
  size_t choice(const Json& json, const Names& names, std::string_view what, Name name = {}) const {
    const auto found = std::ranges::find(names, std::string_view(word(json)), name);
    expect(json, found != std::end(names), what);
    return static_cast<size_t>(found - std::begin(names));
  }

  DType dtype(const Json& json) const {
    return static_cast<DType>(choice(json, kDTypes, "a dtype", &DTypeInfo::name));
  }

  SymInt size(const Json& json) {
    if (!json.is_string()) return integer(json, SymInt::kLowest);
    const auto [entry, added] = formulas_.try_emplace(word(json));
    if (added) entry->second = parse_size(entry->first, symbols_);
    return entry->second;
  }

  Shape sizes(const Json& json) {
    Shape shape;
    for (const Json& item : list(json)) shape.push_back(size(item));
    return shape;
  }

  double real(const Json& json) const {
    if (!json.is_object()) return expect(json, json.is_number(), "a number").get<double>();
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr std::array<std::string_view, 3> kNames = {"inf", "-inf", "nan"};
    return std::array{kInfinity, -kInfinity,
                      std::nan("")}[choice(field(json, "float"), kNames, "inf, -inf or nan")];
  }

  Scalar number(const Json& json) {
    if (json.is_boolean()) return flag(json);
    if (json.is_string()) return size(json);
    if (json.is_number_integer()) return integer(json);
    if (json.is_array() && json.size() == 2) return Complex<double>{real(json[0]), real(json[1])};
    return real(json);
  }

  Attr attr(const SchemaEntry& entry, const Param& param, const Json& json) {
    if (param.type == Type::Generator) {
      expect(json, json.is_null(), "null");
      return Generator();
    }
    if (json.is_null() && param.optional && param.type != Type::Ints) return {};
    switch (param.type) {
      case Type::Ints: {
        const Shape shape = sizes(json);
        const bool symbolic = std::ranges::any_of(shape, &SymInt::is_symbolic);
        expect(json, !symbolic || !entry.is_plain_list(param), "plain integers");
        return ShapeRef(shape);
      }
      case Type::DType:
        return dtype(json);
      case Type::Device:
        return Device::parse(word(json));
      case Type::MemoryFormat:
        return static_cast<MemoryFormat>(choice(json, kMemoryFormats, "a memory format"));
      case Type::String:
        return std::string_view(word(json));
      case Type::Float:
        return real(json);
      case Type::Scalar:
        return number(json);
      default:
        return json.is_boolean() || json.is_string() ? number(json) : Scalar(integer(json));
    }
  }

  ValueId id(const Json& json) const {
    return static_cast<ValueId>(integer(json, 0, std::ssize(defined_) - 1));
  }

  ValueId define(const Json& json) {
    const ValueId value = id(json);
    require(!defined_[value], "makes a value that already exists");
    defined_[value] = true;
    return value;
  }

  ValueId earlier(const Json& json) const {
    const ValueId value = id(json);
    SAMPAN_CHECK(
        defined_[value], RuntimeError,
        "{} uses value {} before anything makes it, so the graph is cyclic or out of order", place_,
        value);
    return value;
  }

  Use use(const Json& json) {
    return json.is_object() ? Use{kNoValue, number(field(json, "number"))} : Use{earlier(json)};
  }

  void each(const Json& json, std::string_view key, void (Reader::*read_item)(const Json&)) {
    size_t index = 0;
    for (const Json& item : list(field(json, key))) {
      place_ = text("{}[{}]", key, index++);
      (this->*read_item)(item);
    }
    place_ = "the graph";
  }

  void read_dim(const Json& json) {
    Dim dim{word(field(json, "name")), integer(field(json, "min"), 0)};
    if (const Json& max = field(json, "max"); !max.is_null()) dim.max = integer(max, dim.min);
    dim.example =
        integer(field(json, "example"), std::max<int64_t>(dim.min, 2), dim.max.value_or(INT64_MAX));
    graph_.dims.push_back(std::move(dim));
  }

  void read_guard(const Json& json) {
    const size_t relation = choice(field(json, "relation"), kRelations, "==, !=, < or >=");
    graph_.guards.push_back({size(field(json, "left")), relation < 2 ? '=' : '<',
                             size(field(json, "right")), relation % 2 == 0});
  }

  void read_value(const Json& json) {
    graph_.values.push_back({sizes(field(json, "shape")), dtype(field(json, "dtype")),
                             Device::parse(word(field(json, "device"))),
                             flag(field(json, "contiguous"))});
  }

  void read_input(const Json& json) {
    Input input;
    input.kind =
        static_cast<InputKind>(choice(field(json, "kind"), kInputKinds, "a kind of input"));
    for (const Json& name : list(field(json, "names"))) {
      require(names_.emplace(input.kind == InputKind::User, word(name)).second, "repeats a name");
      input.names.push_back(word(name));
    }
    require(!input.names.empty(), "has no name");
    for (const Json& name : list(field(json, "unsaved"))) input.unsaved.push_back(word(name));
    input.requires_grad = flag(field(json, "requires_grad"));
    input.value = define(field(json, "value"));
    require(!input.requires_grad || is_inexact(graph_.values[input.value].dtype),
            "cannot require a gradient");
    graph_.inputs.push_back(std::move(input));
  }

  void read_node(const Json& json) {
    Node node;
    const std::string& name = word(field(json, "op"));
    node.operation = find_operation(name);
    SAMPAN_CHECK(node.operation != nullptr && is_storable(*node.operation), RuntimeError,
                 "{} calls \"{}\", which this release does not have in programs; a newer one may",
                 place_, name.substr(0, 60));
    place_ += text(" ({})", name);
    const Json& inputs = list(field(json, "inputs"));
    const Json& attributes = field(json, "attributes");
    size_t named = 0;
    for (const Param& param : node.operation->op->params) {
      if (param.is_tensor()) {
        read_tensors(param, inputs, node.inputs);
      } else if (param.default_value != nullptr && !attributes.contains(param.name)) {
        node.attrs.push_back(param.default_value());
      } else {
        node.attrs.push_back(attr(*node.operation, param, field(attributes, param.name)));
        ++named;
      }
    }
    require(node.inputs.size() >= inputs.size(), "has too many inputs");
    require(named == attributes.size(), "has an unknown attribute");
    for (const Json& output : list(field(json, "outputs"))) {
      node.outputs.push_back(output.is_null() ? kNoValue : define(output));
    }
    node.no_grad = flag(field(json, "no_grad"));
    graph_.nodes.push_back(std::move(node));
  }

  void read_tensors(const Param& param, const Json& given, std::vector<Use>& uses) {
    if (param.type == Type::Tensors) {
      while (uses.size() < given.size()) uses.push_back(use(given[uses.size()]));
    } else if (uses.size() < given.size() && !given[uses.size()].is_null()) {
      uses.push_back(use(given[uses.size()]));
    } else {
      SAMPAN_CHECK(param.optional, RuntimeError, "{} lacks the input {}", place_, param.name);
      uses.emplace_back();
    }
  }

  void read_mutation(const Json& json) {
    const auto index =
        static_cast<size_t>(integer(field(json, "input"), 0, std::ssize(graph_.inputs) - 1));
    const InputKind kind = graph_.inputs[index].kind;
    require(kind == InputKind::Buffer || kind == InputKind::User, "overwrites what may not change");
    graph_.mutations.push_back({index, earlier(field(json, "value"))});
  }

  void read_output(const Json& json) { graph_.outputs.push_back(use(json)); }

  Graph graph_;
  std::string place_ = "the graph";
  Symbols symbols_;
  std::map<std::string, SymInt> formulas_;
  std::vector<bool> defined_;
  /// The user's inputs have names of their own.
  std::set<std::pair<bool, std::string>> names_;
};

}  // namespace

std::string to_json(const Graph& graph) {
  Json json;
  json["dims"] = write_list(graph.dims, [](const Dim& dim) -> Json {
    return {{"name", dim.name},
            {"min", dim.min},
            {"max", dim.max ? Json(*dim.max) : Json()},
            {"example", dim.example}};
  });
  json["guards"] = write_list(graph.guards, [](const Guard& guard) -> Json {
    return {{"left", write_size(guard.left)},
            {"relation", relation_of(guard)},
            {"right", write_size(guard.right)}};
  });
  json["values"] = write_list(graph.values, [](const Value& value) -> Json {
    return {{"shape", write_list(value.shape, write_size)},
            {"dtype", name(value.dtype)},
            {"device", value.device.str()},
            {"contiguous", value.contiguous}};
  });
  json["inputs"] = write_list(graph.inputs, [](const Input& input) -> Json {
    return {{"kind", kInputKinds[static_cast<size_t>(input.kind)]},
            {"names", input.names},
            {"unsaved", input.unsaved},
            {"requires_grad", input.requires_grad},
            {"value", input.value}};
  });
  json["nodes"] = write_list(graph.nodes, write_node);
  json["mutations"] = write_list(graph.mutations, [](const Mutation& mutation) -> Json {
    return {{"input", mutation.input}, {"value", mutation.value}};
  });
  json["outputs"] = write_list(graph.outputs, write_use);
  json["loses_gradient"] = graph.loses_gradient;
  return json.dump();
}

void require_shallow(std::string_view json) {
  constexpr int kMaxDepth = 100;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char letter = json[i];
    if (letter == '"') quoted = !quoted;
    if (quoted) {
      i += letter == '\\' ? 1 : 0;
      continue;
    }
    depth += (letter == '[' || letter == '{' ? 1 : 0) - (letter == ']' || letter == '}' ? 1 : 0);
    SAMPAN_CHECK(depth <= kMaxDepth, RuntimeError, "it is nested too deeply: over {} levels",
                 kMaxDepth);
  }
}

Graph from_json(std::string_view json) {
  require_shallow(json);
  const Json parsed = Json::parse(json, nullptr, false);
  SAMPAN_CHECK(!parsed.is_discarded(), RuntimeError, "the graph is not valid JSON");
  return Reader().read(parsed);
}

}  // namespace sampan::exporting
