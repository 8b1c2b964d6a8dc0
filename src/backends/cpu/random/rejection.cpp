// Samplers that use a varying amount of randomness. Each element's Philox words seed a stream of
// its own, so that no draw depends on another element or on the threads.
#include <cmath>
#include <limits>
#include <numbers>

#include "backends/cpu/kernel.h"
#include "backends/cpu/random/philox.h"
#include "runtime/parallel.h"
#include "schema/sampling.h"

namespace sampan::cpu {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

class Stream {
 public:
  explicit Stream(const uint32_t* words) : state_((uint64_t{words[1]} << 32U) | words[0]) {}

  /// Strictly between 0 and 1, from SplitMix64 (Steele, Lea and Flood, 2014).
  double uniform() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
    return static_cast<double>(((z ^ (z >> 31U)) >> 11U) | 1U) * 0x1p-53;
  }

  /// Marsaglia and Tsang's method (2000).
  double gamma(double shape) {
    if (!(shape >= 0) || std::isinf(shape)) return kNan;
    const double boost = shape < 1 ? std::pow(uniform(), 1 / shape) : 1;
    const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    while (true) {
      const double radius = std::sqrt(-2 * std::log(uniform()));
      const double z = radius * std::cos(2 * std::numbers::pi * uniform());
      const double t = z / (3 * std::sqrt(d));
      if (t <= -1) continue;
      const double excess = t * (3 + t * (3 + t));
      if (std::log(uniform()) < z * z / 2 + d * (3 * std::log1p(t) - excess)) {
        return boost * d * (1 + excess);
      }
    }
  }

  /// The median of the trials' uniform numbers is a beta variate, and settles half of them.
  double binomial(double trials, double chance) {
    if (!std::isfinite(trials)) return kNan;
    double successes = 0;
    trials = std::floor(trials);
    while (trials > kFew) {
      const double rank = std::floor(trials / 2) + 1;
      const double below = gamma(rank);
      const double median = below / (below + gamma(trials + 1 - rank));
      if (median < chance) {
        successes += rank;
        trials -= rank;
        chance = (chance - median) / (1 - median);
      } else {
        trials = rank - 1;
        chance /= median;
      }
    }
    for (int i = 0; i < trials; ++i) successes += uniform() < chance ? 1 : 0;
    return successes;
  }

  /// The time of a given arrival is a gamma variate, which skips most of the arrivals.
  double poisson(double rate) {
    if (!std::isfinite(rate)) return kNan;
    double arrivals = 0;
    while (rate > kFew) {
      const double skipped = std::floor(rate * 0.875);
      const double time = gamma(skipped);
      if (time >= rate) return arrivals + binomial(skipped - 1, rate / time);
      arrivals += skipped;
      rate -= time;
    }
    const double limit = std::exp(-rate);
    double product = uniform();
    while (product > limit) {
      product *= uniform();
      arrivals += 1;
    }
    return arrivals;
  }

 private:
  static constexpr double kFew = 24;
  uint64_t state_;
};

void draw_each(const Tensor& key, Outputs out, FunctionRef<double(Stream&, int64_t)> draw) {
  auto* drawn = out[0].mutable_data<double>();
  for_each_chunk(key, out[0].count(), 2, [&](int64_t begin, int64_t size, const uint32_t* words) {
    for (int64_t i = 0; i < size; ++i) {
      Stream stream(words + 2 * i);
      drawn[begin + i] = draw(stream, begin + i);
    }
  });
}

/// For x of at least 1.
double digamma(double x) {
  double total = 0;
  while (x < 20) {
    total -= 1 / x;
    x += 1;
  }
  const double r = 1 / (x * x);
  return total + std::log(x) - 0.5 / x -
         r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240 - r / 132))));
}

/// Minus the derivative of the distribution function by the shape, over the density. The function
/// is x^a e^-x / Gamma(a + 1) times the sum of x^n / ((a + 1) ... (a + n)).
double gamma_slope(double a, double x) {
  if (x == 0) return 0;
  if (!(a > 0 && x > 0) || std::isinf(x)) return kNan;
  // The series needs about sqrt(a) terms. This expansion's error is about 1 / a.
  if (a > 1e6) return 1 + (x - a) / (2 * a);
  double term = 1;
  double total = 1;
  double factor = std::log(x) - digamma(a + 1);
  double slope = factor;
  for (int64_t n = 1; term > total * 1e-18; ++n) {
    const double next = a + static_cast<double>(n);
    term *= x / next;
    factor -= 1 / next;
    total += term;
    slope += term * factor;
  }
  return -slope * x / a;
}

void run_gamma(const op::RawGammaDraws& a, Outputs out) {
  const auto* shapes = a.shape.data<double>();
  draw_each(a.key, out, [&](Stream& stream, int64_t i) { return stream.gamma(shapes[i]); });
}

void run_slope(const op::RawGammaSlope& a, Outputs out) {
  const auto* shapes = a.shape.data<double>();
  const auto* values = a.value.data<double>();
  auto* slopes = out[0].mutable_data<double>();
  parallel_for(a.shape.count(), 256, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) slopes[i] = gamma_slope(shapes[i], values[i]);
  });
}

void run_counts(const op::RawCountDraws& a, Outputs out) {
  const auto* rates = a.rate.data<double>();
  const double* trials = a.trials.defined() ? a.trials.data<double>() : nullptr;
  draw_each(a.key, out, [&](Stream& stream, int64_t i) {
    return trials != nullptr ? stream.binomial(trials[i], rates[i]) : stream.poisson(rates[i]);
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(RawGammaDraws, run_gamma);
SAMPAN_CPU_KERNEL(RawGammaSlope, run_slope);
SAMPAN_CPU_KERNEL(RawCountDraws, run_counts);

}  // namespace sampan::cpu
