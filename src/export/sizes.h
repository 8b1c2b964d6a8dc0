// Dynamic dimensions: their ranges, what follows from those, and finding them in real shapes.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/symbolic.h"

namespace sampan::exporting {

using Symbols = std::map<std::string, SymInt>;

/// Both bounds are inclusive.
struct Dim {
  std::string name;
  int64_t min = 0;
  std::optional<int64_t> max = std::nullopt;
  int64_t example = 0;

  bool admits(SymInt size) const { return size >= min && (!max || size <= *max); }
  /// As Python makes it: Dim('batch', max=16).
  std::string str() const;
};

inline constexpr std::array<std::string_view, 4> kRelations = {"==", "!=", "<", ">="};

inline std::string_view relation_of(const Guard& guard) {
  return kRelations[(guard.relation == '=' ? 0 : 2) + (guard.outcome ? 0 : 1)];
}

Symbols symbols_of(const std::vector<Dim>& dims);

/// Whether the guard holds for all sizes in the ranges. A true answer is always right; a false one
/// may only mean that no proof was found.
bool follows_from(const Guard& guard, const std::vector<Dim>& dims);

/// The same, leaving out the sizes 0 and 1 and those beyond 32 bits, which are checked in a run.
bool usually_follows_from(const Guard& guard, std::vector<Dim> dims);

/// What the user can declare instead, for a guard that does not follow.
std::string advice_for(const Guard& guard, const std::vector<Dim>& dims);

/// Where a Dim shows: that axis of that shape is `scale * dim + offset`.
struct Solution {
  size_t shape;
  size_t axis;
  int64_t scale;
  int64_t offset;

  SymInt from(SymInt size) const { return (size - offset) / scale; }
};

/// One for each Dim. Throws if the shapes do not determine one of them.
std::vector<Solution> solve_for(const std::vector<Dim>& dims, const std::vector<Shape>& shapes);

/// Reads what SymInt::str() writes.
SymInt parse_size(std::string_view formula, const Symbols& symbols);

}  // namespace sampan::exporting
