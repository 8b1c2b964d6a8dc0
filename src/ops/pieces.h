#pragma once

#include "core/check.h"

namespace sampan {

/// The sizes of `count` equal pieces. Each piece will be a tensor, of some hundreds of bytes, and
/// an argument or an expanded tensor can ask for any number.
inline Shape equal_pieces(SymInt count, SymInt size) {
  constexpr int64_t kMostPieces = int64_t{1} << 26;
  SAMPAN_CHECK(count.value() <= kMostPieces, RuntimeError,
               "a tensor is split into at most {} pieces, but {} were asked for", kMostPieces,
               count);
  Shape sizes(count.value(), size);
  return sizes;
}

}  // namespace sampan
