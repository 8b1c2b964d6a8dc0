#pragma once

#include <algorithm>
#include <cmath>

namespace sampan::cpu {

/// The mean and the biased variance, from the sums of x - shift and of its square. The norms first
/// take those with no shift, which is one pass and nearly always enough. Where that is not
/// accurate(), they take them again with the mean as the shift, which is the two-pass method.
class Moments {
 public:
  Moments(double shift, double sum, double squares, double count)
      : shift_(shift), offset_(sum / count), power_(squares / count) {}

  double mean() const { return shift_ + offset_; }
  double variance() const { return std::max(power_ - offset_ * offset_, 0.0); }
  /// Whether the subtraction in variance() loses no more than one bit.
  bool accurate() const { return 2 * offset_ * offset_ <= power_ && std::isfinite(power_); }

 private:
  double shift_;
  double offset_;
  double power_;
};

}  // namespace sampan::cpu
