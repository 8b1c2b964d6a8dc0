// Which nodes work row by row, so that any range of rows can be computed by itself.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace sampan::graph {

struct RowForm {
  /// The same work, with the rows along one dimension of each view: its `axis`.
  Node node;
  int64_t rows;
  /// More chunks than this would waste time.
  int64_t most_chunks;
};

std::optional<RowForm> row_form(const Node& node);

}  // namespace sampan::graph
