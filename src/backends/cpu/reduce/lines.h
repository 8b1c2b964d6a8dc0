#pragma once

#include <algorithm>
#include <cstdint>

#include "core/geometry.h"
#include "runtime/parallel.h"

namespace sampan::cpu {

/// A contiguous tensor seen as [outer, length, inner] around one dimension.
struct Lines {
  Lines(const Tensor& tensor, int64_t dim) {
    const int64_t axis = wrap_dim(dim, tensor.dim());
    for (int64_t d = 0; d < tensor.dim(); ++d) {
      (d < axis ? outer : (d == axis ? length : inner)) *= tensor.extent(d);
    }
  }

  /// Calls `body(o, i, width)` on the pool, for the neighbouring lines at [o, :, i : i + width],
  /// at most `most` at a time. A thread is given at least about `grain` elements.
  template <class Body>
  void for_each(int64_t most, int64_t grain, Body body) const {
    const int64_t tiles = ceil_div(inner, most);
    const int64_t tile_size = length * std::min(most, inner);
    parallel_for(outer * tiles, ceil_div(grain, tile_size), [&](int64_t begin, int64_t end) {
      int64_t o = begin / tiles;
      int64_t i = begin % tiles * most;
      for (int64_t tile = begin; tile < end; ++tile) {
        body(o, i, std::min(most, inner - i));
        i += most;
        if (i >= inner) {
          i = 0;
          ++o;
        }
      }
    });
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

}  // namespace sampan::cpu
