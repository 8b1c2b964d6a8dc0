// What the families of losses share.
#pragma once

#include "ops/rules.h"
#include "sampan/ops/reduction.h"

namespace sampan::op {

/// The mean divides by the sum of `shares` if they are given, else by the number of losses.
inline Tensor reduce(const Tensor& losses, std::string_view reduction, DType dtype,
                     const Tensor& shares = {}) {
  if (reduction == "none") return to(losses, dtype);
  if (reduction == "sum") return to(sum(losses), dtype);
  SAMPAN_CHECK(reduction == "mean", ValueError,
               "reduction must be 'mean', 'sum' or 'none', but it is '{}'", reduction);
  return to(shares.defined() ? sum(losses) / sum(shares) : mean(losses), dtype);
}

}  // namespace sampan::op
