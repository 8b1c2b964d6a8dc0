// A graph as JSON text. docs/export.md describes it.
#pragma once

#include <string>
#include <string_view>

#include "export/graph.h"

namespace sampan::exporting {

std::string to_json(const Graph& graph);

/// Checks everything but what the shape rules do. The nesting is not part of the text.
Graph from_json(std::string_view json);

/// Throws if lists and objects in the text lie too deep for a recursive reader.
void require_shallow(std::string_view json);

}  // namespace sampan::exporting
