#include "backends/cpu/fused/runs.h"

#define SAMPAN_SIMD_FILE "backends/cpu/fused/runs.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

void round_and_clip(const Quantizer q, float* values, int64_t n) {
  using V = Vec<float>;
  const V gain = splat<float>(q.gain);
  const V low = splat<float>(q.low);
  const V high = splat<float>(q.high);
  const V half = splat<float>(0.5);
  sweep<float>(n, [&](auto at) SAMPAN_BODY {
    const V v = at.load(values) * gain;
    V whole = hn::Round(v);
    if (q.ties_away)
      whole = hn::IfThenElse(hn::Abs(v - whole) == half, v + hn::CopySign(half, v), whole);
    at.store(hn::IfThenZeroElse(hn::IsNaN(v), hn::Min(hn::Max(whole, low), high)), values);
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

void quantize(const Quantizer& quantizer, float* values, int64_t n, void* to) {
  SAMPAN_DISPATCH(round_and_clip)(quantizer, values, n);
  convert(to, DType::Int8, values, DType::Float32, n);
}

}  // namespace sampan::cpu
#endif
