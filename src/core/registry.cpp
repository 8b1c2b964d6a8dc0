#include "core/registry.h"

#include <unordered_map>

namespace sampan {
namespace {

template <auto kField, class Key>
const SchemaEntry* find_by(Key key) {
  static const auto entries = [] {
    std::unordered_map<Key, const SchemaEntry*> map;
    for (const SchemaEntry& entry : all_operations()) map[entry.*kField] = &entry;
    return map;
  }();
  const auto found = entries.find(key);
  return found == entries.end() ? nullptr : found->second;
}

}  // namespace

const SchemaEntry* find_operation(std::string_view name) {
  return find_by<&SchemaEntry::name>(name);
}

const SchemaEntry* find_operation(const Op& op) { return find_by<&SchemaEntry::op>(&op); }

}  // namespace sampan
