#include "graph/describe.h"

#include <algorithm>

#include "core/check.h"
#include "graph/work.h"

namespace sampan::graph {
namespace {

template <class Range, class F>
std::string joined(const Range& range, F text_of) {
  std::string all;
  for (const auto& item : range) {
    const std::string one = text_of(item);
    if (!one.empty()) all += (all.empty() ? "" : ", ") + one;
  }
  return all;
}

std::string name_of(const Op& op) { return std::string(op.name.substr(op.name[0] == '_' ? 1 : 0)); }

std::string label_of(const Node& node) {
  if (node.band) return "band[" + joined(node.band->nodes, label_of) + "]";
  if (!node.loop) return node.is_copy() ? "copy" : name_of(*node.op);
  const std::string steps = joined(node.loop->program.values, [](const Loop::Value& value) {
    if (value.kind == Loop::Value::Kind::Apply) return name_of(*value.op);
    return std::string(value.kind == Loop::Value::Kind::Convert ? "copy" : "");
  });
  return steps.find(',') == std::string::npos ? steps : "loop[" + steps + "]";
}

std::string line_of(const Node& node, const Graph& graph) {
  const auto input = [&](const View& view) {
    if (view.is_tensor()) return text("%{}", view.buffer);
    return view.defined() ? graph.numbers[view.number].str() : "";
  };
  const auto output = [&](const View& view) -> std::string {
    if (!view.is_tensor() || node.band) return input(view);
    return text("%{}: {}{}", view.buffer, view.dtype(), view.layout.shape);
  };
  const std::string results = joined(node.outputs, output);
  return text("{}{}{}({})", results, results.empty() ? "" : " = ", label_of(node),
              joined(node.inputs, input));
}

}  // namespace

Report describe(const Graph& recorded, const Plan& plan, std::string_view cause) {
  Report report;
  report.cause = cause;
  for (const Node& node : recorded.nodes) {
    report.before.push_back(line_of(node, recorded));
    report.multiply_adds += multiply_adds(node);
  }
  const Graph& graph = plan.graph;
  std::vector<uint32_t> writer(graph.buffers.size(), kNone);
  for (uint32_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    report.after.push_back(line_of(node, graph));
    const std::string& label = report.labels.emplace_back(label_of(node));
    if (label.back() == ']') report.fusions.push_back(label);
    std::vector<uint32_t>& sources = report.sources.emplace_back();
    for_each_tensor(node, [&](const View& view, bool written) {
      uint32_t& last = writer[view.buffer];
      if (written) {
        last = i;
      } else if (last != kNone && std::count(sources.begin(), sources.end(), last) == 0) {
        sources.push_back(last);
      }
    });
  }
  for (const Buffer& buffer : graph.buffers) {
    if (buffer.fate == Fate::Taped) report.saved_bytes += buffer.bytes;
  }
  for (const Recipe& recipe : plan.recipes) {
    report.recomputed_bytes += graph.buffers[recipe.buffer].bytes;
  }
  return report;
}

}  // namespace sampan::graph
