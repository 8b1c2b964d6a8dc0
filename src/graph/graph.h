// The compiler's graph: kernel calls in the order that they run, over views of numbered buffers.
// Views and aliasing are explicit, so there are no view operations. Most buffers are written once.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/collective.h"
#include "core/loop.h"
#include "sampan/op.h"

namespace sampan::graph {

inline constexpr uint32_t kNone = Loop::kAbsent;

/// Who can still see a buffer once the graph has run.
enum class Fate : uint8_t { Dead, Taped, Live };

struct Buffer {
  int64_t bytes;
  Device device;
  Fate fate = Fate::Dead;
  /// The recorded storage whose bytes it starts with, and the one that is to be given its bytes.
  uint32_t source = kNone;
  uint32_t target = kNone;

  bool is_input() const { return source != kNone; }
  uint32_t slot() const { return is_input() ? source : target; }
};

/// An operand: elements of a buffer, a number, or nothing.
struct View {
  uint32_t buffer = kNone;
  uint32_t number = kNone;
  Layout layout = {};
  bool conj = false;
  bool neg = false;

  // In a band.
  /// The dimension that is cut into chunks, if any.
  int8_t axis = -1;
  /// Each chunk writes a copy of its own, and they are summed afterwards.
  bool partial = false;

  bool is_tensor() const { return buffer != kNone; }
  bool defined() const { return is_tensor() || number != kNone; }
  DType dtype() const { return layout.dtype; }
  size_t rank() const { return layout.shape.size(); }
  IntRef extents() const { return concrete(layout.shape); }
  IntRef steps() const { return concrete(layout.strides); }
  int64_t count() const { return product(layout.shape).value(); }
  int64_t bytes() const { return count() * itemsize(dtype()); }

  friend bool operator==(const View& a, const View& b);
};

struct Band;

struct FusedLoop {
  Loop program;
  std::unique_ptr<LoopKernel> kernel;
};

/// An operation's kernel, a loop or a band. What an operation mutates is among its outputs, and
/// every copy or fill is a `_write` whose only input is the source. All are on its device.
struct Node {
  const Op* op = nullptr;
  Device device = kCpu;
  std::vector<View> inputs = {};
  std::vector<View> outputs = {};
  Attrs attrs = {};
  /// For each attribute, the number that gives its value on each run; kNone or left off if fixed.
  SmallVector<uint32_t, 4> attr_numbers = {};
  /// Its arrays are the inputs and then the outputs, which all have one shape.
  std::shared_ptr<FusedLoop> loop = {};
  std::shared_ptr<Band> band = {};

  template <class Args>
  bool is() const {
    return op == &Args::op;
  }
  bool is_copy() const;
  bool is_pointwise() const { return op != nullptr && (op->is_pointwise || is_copy()); }
  /// Such a node is never dropped, merged or repeated, and no fusion reaches across it.
  bool communicates() const { return op != nullptr && is_collective(*op); }
  uint32_t attr_number(size_t i) const { return i < attr_numbers.size() ? attr_numbers[i] : kNone; }
};

/// Nodes that all work row by row, and so can take a cache-sized chunk of rows through together.
struct Band {
  struct Local {
    uint32_t buffer;
    bool written = false;
    /// For a buffer that nothing outside reads: where a thread keeps its chunk of it.
    uint32_t scratch = kNone;
  };

  /// Their views name `locals`.
  std::vector<Node> nodes;
  std::vector<Local> locals;
  std::vector<int64_t> scratch_bytes;
  /// Chunk i is the part from cuts[i] / cuts.back() to cuts[i + 1] / cuts.back() of each axis.
  std::vector<int64_t> cuts;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Buffer> buffers;
  /// The first `recorded_numbers` are examples, which each run replaces. The rest are constants.
  std::vector<Scalar> numbers;
  uint32_t recorded_numbers = 0;

  uint32_t constant(Scalar value);
  View number(uint32_t index) const;
  /// A view of a new buffer.
  View temporary(Layout layout, Device device);
  /// Whether the view has each element of its buffer once, as it is stored.
  bool is_whole(const View& view) const;
};

/// Who writes and reads each buffer.
struct Usage {
  /// The node that first writes it; kNone for an input.
  uint32_t producer = kNone;
  /// The first node that changes it after that.
  uint32_t rewriter = kNone;
  uint32_t reads = 0;
  uint32_t last_reader = kNone;

  bool is_rewritten() const { return rewriter != kNone; }
};
std::vector<Usage> usage_of(const Graph& graph);

template <class N, class F>
void for_each_tensor(N& node, F f) {
  for (auto& view : node.inputs) {
    if (view.is_tensor()) f(view, false);
  }
  for (auto& view : node.outputs) {
    if (view.is_tensor()) f(view, true);
  }
}

/// The node that copies, converts or broadcasts `source` into `target`.
Node copy_node(View target, View source, Device device);

}  // namespace sampan::graph
