// Draws from distributions whose parameters are tensors.
#include "backends/cpu/formulas.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/random/philox.h"
#include "runtime/parallel.h"
#include "schema/sampling.h"

namespace sampan::cpu {
namespace {

void draw_each(const Tensor& key, Outputs out, FunctionRef<double(uint64_t*, int64_t)> draw) {
  auto* drawn = out[0].mutable_data<double>();
  for_each_chunk(key, out[0].count(), 2, [&](int64_t begin, int64_t size, const uint32_t* words) {
    for (int64_t i = 0; i < size; ++i) {
      uint64_t state = (uint64_t{words[2 * i + 1]} << 32U) | words[2 * i];
      drawn[begin + i] = draw(&state, begin + i);
    }
  });
}

void run_gamma(const op::RawGammaDraws& a, Outputs out) {
  const auto* shapes = a.shape.data<double>();
  draw_each(a.key, out,
            [&](uint64_t* state, int64_t i) { return formulas::gamma_variate(state, shapes[i]); });
}

void run_slope(const op::RawGammaSlope& a, Outputs out) {
  const auto* shapes = a.shape.data<double>();
  const auto* values = a.value.data<double>();
  auto* slopes = out[0].mutable_data<double>();
  parallel_for(a.shape.count(), 256, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) slopes[i] = formulas::gamma_slope(shapes[i], values[i]);
  });
}

void run_counts(const op::RawCountDraws& a, Outputs out) {
  const auto* rates = a.rate.data<double>();
  const double* trials = a.trials.defined() ? a.trials.data<double>() : nullptr;
  draw_each(a.key, out, [&](uint64_t* state, int64_t i) {
    return trials != nullptr ? formulas::binomial_variate(state, trials[i], rates[i])
                             : formulas::poisson_variate(state, rates[i]);
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(RawGammaDraws, run_gamma);
SAMPAN_CPU_KERNEL(RawGammaSlope, run_slope);
SAMPAN_CPU_KERNEL(RawCountDraws, run_counts);

}  // namespace sampan::cpu
