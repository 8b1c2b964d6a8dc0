#include "graph/rows.h"

#include <algorithm>

#include "core/geometry.h"
#include "schema/matrix.h"
#include "schema/norm.h"
#include "schema/reduction.h"
#include "schema/softmax.h"

namespace sampan::graph {
namespace {

/// A product reads all of its right operand for each chunk, so it needs this many rows in one.
constexpr int64_t kProductRows = 64;
constexpr int64_t kLargestWeight = 128 << 10;

/// Merges the view's first `lead` dimensions into the last of them, which keeps the rank and so the
/// meaning of attributes. A view that is broadcast along them all is left whole.
bool fold(View& view, int64_t lead, int64_t rows) {
  int64_t extent = 1;
  int64_t step = 0;
  for (int64_t d = lead; d-- > 0;) {
    if (view.extents()[d] == 1) continue;
    if (extent == 1) step = view.steps()[d];
    if (view.steps()[d] != step * extent) return false;
    extent *= view.extents()[d];
  }
  if (extent != rows) return extent == 1;
  for (int64_t d = 0; d < lead; ++d) {
    view.layout.shape[d] = d + 1 == lead ? rows : 1;
    view.layout.strides[d] = d + 1 == lead ? step : step * rows;
  }
  view.axis = static_cast<int8_t>(lead - 1);
  return true;
}

/// Tries the first `most`, then fewer, of the dimensions of `guide` as the rows. Inputs line up
/// with it at their ends, as in broadcasting, and outputs at their starts. Those from
/// `first_partial` on are sums over the rows.
std::optional<RowForm> by_leading(const Node& node, const View& guide, int64_t most,
                                  size_t first_partial = SIZE_MAX) {
  for (int64_t lead = most; lead >= 1; --lead) {
    const int64_t rows = product(ShapeRef(guide.layout.shape).first(lead)).value();
    if (rows < 2) break;
    RowForm form{node, rows, rows};
    bool folded = true;
    for (View& view : form.node.inputs) {
      const auto missing = static_cast<int64_t>(guide.rank() - view.rank());
      folded = folded && (!view.is_tensor() || fold(view, lead - missing, rows));
    }
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      View& view = form.node.outputs[k];
      if (!view.is_tensor()) continue;
      view.partial = k >= first_partial;
      folded = folded && (view.partial ? !is_half(view.dtype()) : fold(view, lead, rows));
      if (view.partial) form.most_chunks = std::min(rows, guide.bytes() / (2 * view.bytes()));
    }
    if (folded) return form;
  }
  return std::nullopt;
}

std::optional<RowForm> product_form(const Node& node) {
  const View& left = node.inputs[0];
  const View& right = node.inputs[1];
  const View& result = node.outputs[0];
  const auto rank = static_cast<int64_t>(result.rank());
  const bool transposes_left = node.attrs[0].as<bool>();
  if (!is_floating(result.dtype()) || left.count() == 0) return std::nullopt;
  if (transposes_left && rank == 2) {
    if (node.attrs[1].as<bool>() || node.inputs[2].defined() || result.bytes() > kLargestWeight) {
      return std::nullopt;
    }
    return by_leading(node, left.bytes() > right.bytes() ? left : right, 1, 0);
  }
  if (transposes_left || right.rank() > 2) return by_leading(node, result, rank - 2);
  if (right.bytes() > kLargestWeight) return std::nullopt;
  Node without_right = node;
  without_right.inputs[1] = {};
  std::optional<RowForm> form = by_leading(without_right, result, rank - 1);
  if (form) {
    form->node.inputs[1] = right;
    const int64_t rows = result.count() / result.extents().back();
    form->most_chunks = std::min(form->rows, rows / kProductRows);
  }
  return form;
}

std::optional<RowForm> reduction_form(const Node& node) {
  const View& input = node.inputs[0];
  const auto rank = static_cast<int64_t>(input.rank());
  if (!input.is_tensor() || rank == 0) return std::nullopt;
  const DimSet reduced(node.attrs[0].as<IntRef>(), rank);
  int64_t run = 1;
  while (run < rank && reduced.contains(run) == reduced.contains(0)) ++run;
  if (!reduced.contains(0)) return by_leading(node, input, run);
  if (!node.is<op::Sum>() || !is_floating(node.outputs[0].dtype())) return std::nullopt;
  return by_leading(node, input, run, 0);
}

}  // namespace

std::optional<RowForm> row_form(const Node& node) {
  if (node.loop) {
    const int64_t rows = node.outputs[0].extents()[0];
    RowForm form{node, rows, rows};
    for_each_tensor(form.node, [](View& view, bool) { view.axis = 0; });
    return form;
  }
  if (node.is<op::RawMatmul>()) return product_form(node);
  if (node.is<op::Sum>() || node.is<op::Mean>() || node.is<op::Amax>() || node.is<op::Amin>() ||
      node.is<op::RawSumSquares>()) {
    return reduction_form(node);
  }
  if (node.inputs.empty()) return std::nullopt;
  const View& first = node.inputs[0];
  const auto rank = static_cast<int64_t>(first.rank());
  if (node.is<op::RawSoftmax>() || node.is<op::RawSoftmaxBackward>()) {
    return by_leading(node, first, wrap_dim(node.attrs[0].as<int64_t>(), rank));
  }
  if (node.is<op::RawRowNorm>() || node.is<op::RawRowNormBackward>()) {
    return by_leading(node, first, rank - node.attrs[0].as<int64_t>(),
                      node.is<op::RawRowNorm>() ? SIZE_MAX : 1);
  }
  if (node.is_copy() && first.rank() <= node.outputs[0].rank()) {
    return by_leading(node, node.outputs[0], 1);
  }
  return std::nullopt;
}

}  // namespace sampan::graph
