// What the kernels of the fused transformer operations share.
#pragma once

#include "backends/gpu/kernel.h"
#include "core/fused.h"

namespace sampan::gpu {

/// Gives the arguments that QUANTIZED in fused.cl reads.
inline Launch& with_quantizer(Launch& launch, const Quantizer& q) {
  return launch.real("gain", q.gain)
      .option("ties_away", q.ties_away)
      .real("low", q.low)
      .real("high", q.high);
}

/// Reduces all but the last dimension into a vector, unless that is absent.
inline void add_up_rows(const Array& out, const Reduction& reduction) {
  if (!out.present()) return;
  Ints one_row(reduction.x.sizes.size(), 1);
  one_row.back() = out.size(0);
  reduce(out.broadcast(one_row), reduction);
}

}  // namespace sampan::gpu
