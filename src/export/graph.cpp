#include "export/graph.h"

#include <algorithm>

#include "core/check.h"
#include "core/collective.h"
#include "schema/random.h"
#include "schema/view.h"

namespace sampan::exporting {
namespace {

void append(std::string& list, const std::string& item) {
  list += (list.empty() ? "" : ", ") + item;
}

std::string use_text(const Use& use) {
  if (use.number) return use.number->str();
  return use.value == kNoValue ? "None" : text("%{}", use.value);
}

std::string attr_text(const Param& param, const Attr& attr) {
  if (attr.is_none()) return "None";
  switch (param.type) {
    case Param::Type::Ints:
      return text("{}", attr.as<ShapeRef>());
    case Param::Type::DType:
      return text("{}", attr.as<DType>());
    case Param::Type::Device:
      return attr.as<Device>().str();
    case Param::Type::MemoryFormat:
      return std::string(kMemoryFormats.at(attr.as<size_t>()));
    case Param::Type::String:
      return text("'{}'", attr.as<std::string_view>());
    case Param::Type::Generator:
      return "None";
    default:
      return attr.as<Scalar>().str();
  }
}

}  // namespace

bool is_storable(const SchemaEntry& entry) {
  const Op& op = *entry.op;
  // A view of a value is a reshape, which also works where the strides have turned out otherwise.
  if (op.infer == nullptr || &op == &op::View::op) return &op == &op::Reshape::op;
  // A backward kernel trusts its forward kernel's statistics, and _nonzero a count read from data.
  const bool trusting = entry.name.ends_with("_backward") && op.derivative == nullptr;
  return !op.mutates && !trusting && entry.name != "_nonzero";
}

std::vector<Shape> Graph::user_shapes() const {
  std::vector<Shape> shapes;
  for (const Input& input : inputs) {
    if (input.kind == InputKind::User) shapes.push_back(values[input.value].shape);
  }
  return shapes;
}

void Graph::prune() {
  std::vector<bool> needed(values.size());
  const auto need = [&](ValueId id) {
    if (id != kNoValue) needed[id] = true;
  };
  for (const Use& output : outputs) need(output.value);
  for (const Mutation& mutation : mutations) need(mutation.value);
  std::vector<Node> kept;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    // Drawing a key moves the generator on, whether or not the key is used.
    bool live = node->operation->op == &op::RawRandomKey::op || is_collective(*node->operation->op);
    for (ValueId& output : node->outputs) {
      if (output != kNoValue && !needed[output]) output = kNoValue;
      live = live || output != kNoValue;
    }
    if (!live) continue;
    for (const Use& input : node->inputs) need(input.value);
    kept.push_back(std::move(*node));
  }
  nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));

  const std::vector<Input> all_inputs = inputs;
  std::erase_if(inputs, [&](const Input& input) {
    return input.kind == InputKind::Constant && !needed[input.value];
  });
  std::ranges::stable_sort(inputs, {}, &Input::kind);

  const std::vector<Value> old = std::exchange(values, {});
  std::vector<ValueId> numbers(old.size(), kNoValue);
  const auto renumber = [&](ValueId& id) {
    if (id == kNoValue) return;
    if (numbers[id] == kNoValue) {
      numbers[id] = static_cast<ValueId>(values.size());
      values.push_back(old[id]);
    }
    id = numbers[id];
  };
  // An input's number is thus its place among the inputs.
  for (Input& input : inputs) renumber(input.value);
  for (Node& node : nodes) {
    for (Use& input : node.inputs) renumber(input.value);
    for (ValueId& output : node.outputs) renumber(output);
  }
  for (Use& output : outputs) renumber(output.value);
  for (Mutation& mutation : mutations) {
    mutation.input = static_cast<size_t>(numbers[all_inputs[mutation.input].value]);
    renumber(mutation.value);
  }
}

void Graph::prepare() {
  solutions = solve_for(dims, user_shapes());
  last_use.assign(values.size(), nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Use& input : nodes[i].inputs) {
      if (input.value != kNoValue) last_use[input.value] = i;
    }
  }
  for (const Mutation& mutation : mutations) last_use[mutation.value] = nodes.size();
  for (const Use& output : outputs) {
    if (output.value != kNoValue) last_use[output.value] = nodes.size();
  }
}

std::string describe(const Graph& graph) {
  const auto typed = [&](ValueId id) {
    if (id == kNoValue) return std::string("_");
    return text("%{}: {}{}", id, graph.values[id].dtype, graph.values[id].shape);
  };
  std::string lines;
  for (const Input& input : graph.inputs) {
    lines += text("{} = {} {}\n", typed(input.value), kInputKinds[static_cast<size_t>(input.kind)],
                  input.names[0]);
  }
  for (const Node& node : graph.nodes) {
    std::string results;
    std::string arguments;
    for (const ValueId output : node.outputs) append(results, typed(output));
    for (const Use& input : node.inputs) append(arguments, use_text(input));
    for_each_attr(node, [&](const Param& param, const Attr& attr) {
      append(arguments, text("{}={}", param.name, attr_text(param, attr)));
    });
    lines += text("{} = {}({})\n", results, node.operation->name, arguments);
  }
  for (const Mutation& mutation : graph.mutations) {
    lines += text("{} <- %{}\n", graph.inputs[mutation.input].names[0], mutation.value);
  }
  std::string results;
  for (const Use& output : graph.outputs) append(results, use_text(output));
  return lines + "return " + results;
}

}  // namespace sampan::exporting
