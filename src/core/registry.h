// The operations of the schema, by name.
#pragma once

#include <cstdint>
#include <string_view>

#include "sampan/op.h"

namespace sampan {

struct SchemaEntry {
  /// With the overload after a dot, as in "view.dtype".
  std::string_view name;
  const Op* op;
  /// A bit for each parameter that is a list of plain integers, and so takes no symbolic size.
  uint32_t plain_lists;

  bool is_plain_list(const Param& param) const {
    return ((plain_lists >> static_cast<size_t>(&param - op->params.data())) & 1U) != 0;
  }
};

/// Defined by the generator.
Span<SchemaEntry> all_operations();

/// Null if the schema has no such operation.
const SchemaEntry* find_operation(std::string_view name);
const SchemaEntry* find_operation(const Op& op);

}  // namespace sampan
