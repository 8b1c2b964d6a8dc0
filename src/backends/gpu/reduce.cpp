// Reductions, running totals and range checks.
#include <algorithm>

#include "backends/gpu/kernel.h"
#include "core/check.h"
#include "core/geometry.h"
#include "core/int_math.h"
#include "schema/check.h"
#include "schema/reduction.h"

namespace sampan::gpu {
namespace {

/// The most terms that one thread adds up in a row, which bounds the rounding error too.
constexpr int64_t kTermsPerThread = 64;
/// A scan of fewer lines than this is also divided along them.
constexpr int64_t kEnoughLines = 8192;
constexpr int64_t kScanChunk = 256;

/// The output of a reduction over `dims`, with those kept.
Array with_kept_dims(const Tensor& out, const Tensor& input, IntRef dims) {
  Array kept = out;
  const DimSet reduced(dims, input.dim());
  for (int64_t d = 0; out.dim() < input.dim() && d < input.dim(); ++d) {
    if (reduced.contains(d)) kept = kept.with_dim(d);
  }
  return kept;
}

/// The elements are cast to the output's dtype first.
template <Fold kFold, class Args>
void run_fold(const Args& a, Outputs out) {
  const DType dtype = out[0].dtype();
  Reduction reduction{kFold, kernel_dtype(dtype), a.input};
  if (dtype != reduction.compute && dtype != a.input.dtype()) {
    reduction.x = reduction.x.converted(dtype);
  }
  if constexpr (std::is_same_v<Args, op::Mean>) {
    const int64_t count = a.input.count() / out[0].count();
    reduction.divisor = static_cast<double>(count);
  }
  reduce(with_kept_dims(out[0], a.input, a.dim), reduction);
}

bool accepts_nansum(const op::Nansum& a) { return is_floating(a.input.dtype()) && !a.dtype; }
bool accepts_mean(const op::Mean& a) { return !a.dtype || !is_complex(*a.dtype); }

void run_sum_squares(const op::RawSumSquares& a, Outputs out) {
  reduce(with_kept_dims(out[0], a.input, a.dim),
         {Fold::Squares, out[0].dtype(), a.input, a.center});
}

void run_arg_extreme(const op::RawArgExtreme& a, Outputs out) {
  if (a.input.dim() == 0) return copy(out[0], Array::number(0));
  const Array x = a.input;
  const Array result = with_kept_dims(out[0], a.input, a.dim);
  const Array best = Array::temporary(result.sizes, x.dtype());
  reduce(best, {a.largest ? Fold::Largest : Fold::Smallest, kernel_dtype(x.dtype()), x});
  Ints steps(x.sizes.size(), 0);
  steps[wrap_dim(a.dim, x.rank())] = 1;
  // A float32 holds every position only up to 2^24.
  const bool long_line = is_floating(x.dtype()) && x.size(a.dim) > (1 << 24);
  reduce(result, {Fold::First, long_line ? DType::Float64 : kernel_dtype(x.dtype()), x, best,
                  Array::positions(x.sizes, steps)});
}

void run_scan(const op::RawScan& a, Outputs out) {
  const auto oriented = [&](const Tensor& t) {
    return a.reverse ? as_lines(t).reversed(a.dim) : as_lines(t);
  };
  scan(oriented(out[0]), oriented(a.factors), oriented(a.terms), a.dim, a.start);
}

void run_in_range(const op::RawInRange& a, Outputs out) {
  copy(out[0], a.input);
  // An empty range is known to fail, and the operations that follow would fail less clearly.
  SAMPAN_CHECK(a.low.to<double>() <= a.high.to<double>(), IndexError,
               "{} must be from {} to {}, which none can be", a.what, a.low, a.high);
  std::string what(a.what);
  std::erase_if(what, [](char c) { return c == '{' || c == '}'; });
  const bool real = is_floating(a.input.dtype());
  const std::string bounds =
      real ? text("{} to {}", a.low.to<double>(), a.high.to<double>()) : "{1} to {2}";
  check_range(a.input, a.low, a.high, real ? ErrorKind::RuntimeError : ErrorKind::IndexError,
              text("{} must be from {}, but one is {{0}}", what, bounds));
}

}  // namespace

void reduce(const Array& out, const Reduction& r) {
  const IntRef shape = r.x.sizes;
  int64_t length = 1;
  // Where neighbours in memory belong to different results, each gets a thread and not a team.
  std::pair<int64_t, bool> innermost = {INT64_MAX, false};
  for (size_t d = 0; d < shape.size(); ++d) {
    if (out.sizes[d] == 1) length *= shape[d];
    if (shape[d] > 1 && r.x.steps[d] != 0) {
      innermost = std::min(innermost, {r.x.steps[d], out.sizes[d] != 1});
    }
  }
  const int64_t width = innermost.second ? 1 : team_for(length);
  const int64_t chunk = width * kTermsPerThread;
  const int64_t parts = std::max<int64_t>(ceil_div(length, chunk), 1);
  const Array totals =
      parts == 1 ? out.with_dim(0) : Array::temporary(out.with_dim(0, parts).sizes, r.compute);

  Launch launch("reduce", "reduce", r.compute, shape,
                {{"x", r.x},
                 {"center", r.center},
                 {"factor", r.factor},
                 {"scale", r.scale},
                 {"out", totals.without_dims(0)}});
  Ints folded;
  Ints kept;
  for (const int64_t d : launch.memory_order()) (out.sizes[d] == 1 ? folded : kept).push_back(d);
  const int64_t pack = launch.space("folded", folded, true) < length ? kPack : 1;
  launch.option("fold", r.fold).option("width", width).integer("parts", parts);
  launch.integer("chunk", chunk / pack).integer("part_step", totals.step(0));
  launch.real("divisor", parts == 1 ? r.divisor : 1);
  launch.run(launch.space("kept", kept) * parts * width);
  if (parts == 1) return;

  Fold fold = r.fold == Fold::First ? Fold::Smallest : r.fold;
  if (fold == Fold::NanSum || fold == Fold::Squares) fold = Fold::Sum;
  reduce(out.with_dim(0), {.fold = fold, .compute = r.compute, .x = totals, .divisor = r.divisor});
}

void scan(const Array& out, const Array& factors, const Array& terms, int64_t dim, int64_t start) {
  if (out.count() == 0) return;
  // A running value is wide, so that a long float32 sum stays accurate.
  DType wide = is_floating(out.dtype()) ? DType::Float64 : DType::Int64;
  if (is_complex(out.dtype())) wide = DType::Complex128;
  const int64_t length = out.size(dim);
  const int64_t chunk = out.count() / length < kEnoughLines ? kScanChunk : length;
  const int64_t parts = ceil_div(length, chunk);
  const auto pass = [&](const Array& to, const Array& gains, const Array& carry, bool summarize) {
    Launch launch(
        "complex reduce", "scan", wide, out.sizes,
        {{"out", to}, {"factors", factors}, {"terms", terms}, {"gains", gains}, {"carry", carry}});
    launch.option("summarize", summarize).integer("start", summarize ? 0 : start);
    launch.integer("chunk", chunk).run_along(dim, parts);
  };
  if (parts == 1) return pass(out, {}, {}, false);
  const Ints sizes = out.narrowed(dim, 0, parts).sizes;
  const Array gains = factors.present() ? Array::temporary(sizes, wide) : Array();
  const Array sums = terms.present() ? Array::temporary(sizes, wide) : Array();
  const Array carry = Array::temporary(sizes, wide);
  pass(sums, gains, {}, true);
  scan(carry, gains, sums, dim, start);
  pass(out, {}, carry, false);
}

void check_range(const Array& x, Scalar low, Scalar high, ErrorKind kind,
                 const std::string& message) {
  const bool real = is_floating(x.dtype());
  Launch launch("reduce", "check_range", real ? DType::Float64 : DType::Int64, x.sizes,
                {{"x", x}, {"low", Array::number(low)}, {"high", Array::number(high)}});
  launch.may_report(kind, message, real).run_elementwise(false);
}

SAMPAN_GPU_KERNEL(Sum, run_fold<Fold::Sum, op::Sum>);
SAMPAN_GPU_KERNEL(Nansum, run_fold<Fold::NanSum, op::Nansum>, accepts_nansum);
SAMPAN_GPU_KERNEL(Mean, run_fold<Fold::Sum, op::Mean>, accepts_mean);
SAMPAN_GPU_KERNEL(RawProd, run_fold<Fold::Product, op::RawProd>);
SAMPAN_GPU_KERNEL(Amax, run_fold<Fold::Largest, op::Amax>);
SAMPAN_GPU_KERNEL(Amin, run_fold<Fold::Smallest, op::Amin>);
SAMPAN_GPU_KERNEL(RawSumSquares, run_sum_squares);
SAMPAN_GPU_KERNEL(RawArgExtreme, run_arg_extreme);
SAMPAN_GPU_KERNEL(RawScan, run_scan);
SAMPAN_GPU_KERNEL(RawInRange, run_in_range);

}  // namespace sampan::gpu
