// An exported program's graph: a flat list of calls, each of which only makes new values.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/registry.h"
#include "export/sizes.h"

namespace sampan::exporting {

/// An index into Graph::values.
using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

/// A value has no strides: any layout gives the same results.
struct Value {
  Shape shape;
  DType dtype = DType::Float32;
  Device device;
  /// It was contiguous where it was used, which some operations demand and others are faster for.
  bool contiguous = false;
};

/// A tensor argument: a value, a number, or absent.
struct Use {
  ValueId value = kNoValue;
  std::optional<Scalar> number = std::nullopt;
};

struct Node {
  const SchemaEntry* operation = nullptr;
  std::vector<Use> inputs;
  Attrs attrs;
  /// kNoValue for those that nothing uses.
  std::vector<ValueId> outputs;
  bool no_grad = false;
};

enum class InputKind : uint8_t { Parameter, Buffer, Constant, User };
inline constexpr std::array<std::string_view, 4> kInputKinds = {"PARAMETER", "BUFFER",
                                                                "CONSTANT_TENSOR", "USER_INPUT"};

struct Input {
  InputKind kind = InputKind::User;
  /// Several where a module has one tensor in several places.
  std::vector<std::string> names;
  /// Those of the names that the module's state_dict() leaves out.
  std::vector<std::string> unsaved = {};
  bool requires_grad = false;
  ValueId value = kNoValue;
};

/// The value that an input holds once the program has run.
struct Mutation {
  size_t input;
  ValueId value;
};

struct Graph {
  std::vector<Dim> dims;
  /// What the code assumed of the sizes, and is not true of all of them.
  std::vector<Guard> guards;
  std::vector<Value> values;
  std::vector<Input> inputs;
  std::vector<Node> nodes;
  std::vector<Mutation> mutations;
  std::vector<Use> outputs;
  /// The model had a derivative that differentiating the nodes would not give.
  bool loses_gradient = false;
  /// How Python nests the inputs and outputs, as JSON that only Python reads.
  std::string nesting;

  // Set by prepare().
  std::vector<Solution> solutions;
  /// For each value, the last node that needs it, or one past the end.
  std::vector<size_t> last_use;

  /// The shapes of the user's inputs.
  std::vector<Shape> user_shapes() const;
  /// Drops the nodes and constants that no output needs, and numbers the values afresh.
  void prune();
  void prepare();
};

/// Whether a graph may hold the operation.
bool is_storable(const SchemaEntry& entry);

/// Calls `f(param, attr)` for each argument that is not a tensor.
template <class F>
void for_each_attr(const Node& node, F f) {
  size_t index = 0;
  for (const Param& param : node.operation->op->params) {
    if (!param.is_tensor()) f(param, node.attrs[index++]);
  }
}

inline constexpr std::array<std::string_view, 4> kMemoryFormats = {
    "preserve_format", "contiguous_format", "channels_last", "channels_last_3d"};

std::string describe(const Graph& graph);

}  // namespace sampan::exporting
