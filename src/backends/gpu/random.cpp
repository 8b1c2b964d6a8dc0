#include "schema/random.h"

#include <limits>

#include "backends/gpu/kernel.h"
#include "core/int_math.h"
#include "schema/sampling.h"

namespace sampan::gpu {
namespace {

struct Recipe {
  Draw draw;
  /// For dropout.
  Array x = {};
  double p = 0;
  /// For integers.
  int64_t first = 0;
  int64_t last = 0;
};

/// `out` is contiguous.
void generate(const Array& out, const Array& key, const Recipe& recipe) {
  const DType compute = recipe.draw == Draw::Mask ? DType::Float32 : kernel_dtype(out.dtype());
  const int64_t count = out.count();
  Launch launch("random", "random", compute, count,
                {{"out", flat(out)}, {"x", flat(recipe.x)}, {"key", key}});
  launch.option("draw", recipe.draw).integer("count", count).integer("key_step", key.step(0));
  launch.real("p", recipe.p).real("keep", recipe.p == 1 ? 0 : 1 / (1 - recipe.p));
  const uint64_t range =
      static_cast<uint64_t>(recipe.last) - static_cast<uint64_t>(recipe.first) + 1;
  launch.integer("first", recipe.first).integer("range", static_cast<int64_t>(range));
  launch.run(ceil_div(count, compute == DType::Int64 ? 1 : 16 / itemsize(compute)));
}

void run_uniform(const op::RawUniform& a, Outputs out) { generate(out[0], a.key, {Draw::Uniform}); }

void run_gaussian(const op::RawGaussian& a, Outputs out) {
  generate(out[0], a.key, {Draw::Gaussian});
}

void run_integers(const op::RawIntegers& a, Outputs out) {
  generate(out[0], a.key, {.draw = Draw::Integers, .first = a.first, .last = a.last});
}

bool accepts_dropout(const op::RawDropout& a) {
  return compute_dtype(a.input.dtype()) == DType::Float32 && a.input.is_contiguous() &&
         a.input.device() != kCpu;
}

void run_dropout(const op::RawDropout& a, Outputs out) {
  generate(out[0], a.key, {Draw::Dropout, a.input, a.p});
}

void check_weights(const Array& weights, const Array& spare, int64_t needed) {
  check_range(weights, 0.0, std::numeric_limits<double>::max(), ErrorKind::RuntimeError,
              "weights must be finite and not negative, but one is {0}");
  const Array positive = Array::temporary({weights.size(0), 1}, DType::Int64);
  apply(Function::Sign, DType::Float64, spare, weights);
  reduce(positive, {Fold::Sum, DType::Float64, spare});
  check_range(positive, needed, INT64_MAX, ErrorKind::RuntimeError,
              "a row needs at least {1} positive weights, but has {0}");
}

void run_categories(const op::RawCategories& a, Outputs out) {
  constexpr DType kWide = DType::Float64;
  const Array weights = Array(a.weights).merged(0, a.weights.dim() - 1);
  const Array drawn = Array(out[0]).merged(0, out[0].dim() - 1);
  const bool replacement = a.replacement || drawn.size(1) == 1;
  const Array spare = Array::temporary(weights.sizes, kWide);
  check_weights(weights, spare, replacement ? 1 : drawn.size(1));
  const Array fractions = Array::temporary(replacement ? drawn.sizes : weights.sizes, kWide);
  generate(fractions, a.key, {Draw::OpenFraction});
  if (replacement) {
    const Array largest = Array::temporary({weights.size(0), 1}, kWide);
    reduce(largest, {Fold::Largest, kWide, weights});
    apply(Function::Divide, kWide, spare, {weights, largest});
    scan(spare, {}, spare, 1, 0);
    apply(Function::Mul, kWide, fractions, {fractions, spare.narrowed(1, spare.size(1) - 1, 1)});
    return search(drawn, spare.narrowed(1, 0, spare.size(1) - 1), fractions);
  }
  // Each category waits an exponential time whose rate is its weight, and the earliest are drawn.
  for (const Function step : {Function::Log, Function::Neg, Function::Log}) {
    apply(step, kWide, fractions, fractions);
  }
  apply(Function::Log, kWide, spare, weights);
  apply(Function::Sub, kWide, spare, {fractions, spare});
  rank(drawn, spare, 1, false);
}

void draw_variates(const Array& out, const Array& key, bool counts, const Array& x,
                   const Array& trials = {}) {
  Launch launch("special variates random", "variates", DType::Float64, out.count(),
                {{"out", flat(out)}, {"x", flat(x)}, {"trials", flat(trials)}, {"key", flat(key)}});
  launch.option("counts", counts).integer("count", out.count());
  launch.integer("key_step", flat(key).step(0)).run(out.count());
}

void run_gamma(const op::RawGammaDraws& a, Outputs out) {
  draw_variates(out[0], a.key, false, a.shape);
}

void run_counts(const op::RawCountDraws& a, Outputs out) {
  draw_variates(out[0], a.key, true, a.rate, a.trials);
}

}  // namespace

void draw_mask(const Array& kept, const Array& key, double p) {
  generate(kept, key, {Draw::Mask, {}, p});
}

SAMPAN_GPU_KERNEL(RawUniform, run_uniform);
SAMPAN_GPU_KERNEL(RawGaussian, run_gaussian);
SAMPAN_GPU_KERNEL(RawIntegers, run_integers);
SAMPAN_GPU_KERNEL(RawDropout, run_dropout, accepts_dropout);
SAMPAN_GPU_KERNEL(RawCategories, run_categories);
SAMPAN_GPU_KERNEL(RawGammaDraws, run_gamma);
SAMPAN_GPU_KERNEL(RawCountDraws, run_counts);

}  // namespace sampan::gpu
