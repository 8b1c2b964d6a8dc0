#include "graph/work.h"

#include <algorithm>

#include "schema/attention.h"
#include "schema/convolution.h"
#include "schema/matrix.h"
#include "schema/recurrent.h"

namespace sampan::graph {
namespace {

double count_of(const View& view) { return static_cast<double>(view.count()); }

/// Each element of `images` meets the part of the weight that belongs to its channel.
double convolution(const View& images, const View& weight) {
  return count_of(images) * count_of(weight) / std::max<int64_t>(weight.extents()[0], 1);
}

double attention(const View& query, const View& key, const View& output, bool causal) {
  const auto queries = static_cast<double>(query.extents()[query.rank() - 2]);
  const auto keys = static_cast<double>(key.extents()[key.rank() - 2]);
  const double ramp = causal ? std::min(queries, keys) : 0;
  const double seen = keys - (ramp > 0 ? ramp * (keys - (ramp + 1) / 2) / queries : 0);
  return (count_of(query) + count_of(output)) * seen;
}

}  // namespace

double multiply_adds(const Node& node) {
  const std::vector<View>& in = node.inputs;
  if (node.is<op::RawMatmul>()) {
    const size_t inner = in[0].rank() - (node.attrs[0].as<bool>() ? 2 : 1);
    return count_of(node.outputs[0]) * in[0].extents()[inner];
  }
  if (node.is<op::RawConvolution>()) return convolution(node.outputs[0], in[1]);
  if (node.is<op::RawTransposedConvolution>()) return convolution(in[0], in[1]);
  if (node.is<op::RawConvolutionWeight>()) return convolution(in[1], node.outputs[0]);
  if (node.is<op::RawRecurrence>()) return count_of(in[0]) * in[1].extents()[1];
  if (node.is<op::RawRecurrenceBackward>()) return count_of(in[2]) * in[4].extents()[1];
  if (node.is<op::RawAttention>()) {
    return attention(in[0], in[1], node.outputs[0], node.attrs[0].as<bool>());
  }
  if (!node.is<op::RawAttentionBackward>()) return 0;
  return 2 * attention(in[1], in[2], in[0], node.attrs[0].as<bool>());
}

}  // namespace sampan::graph
