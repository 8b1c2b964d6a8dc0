// Attention as matrix products, which reach the tensor cores through the vendor's BLAS. It goes a
// band of queries at a time, so only that band's scores are ever stored. With half types, scores
// and sums are float32, and are rounded only to enter a product.
#include "schema/attention.h"

#include <algorithm>

#include "backends/gpu/kernel.h"

namespace sampan::gpu {
namespace {

constexpr int64_t kMostScores = int64_t{1} << 25;
/// A causal band skips the keys that none of its queries see, so it pays to have several.
constexpr int64_t kCausalBand = 256;

struct Band {
  Array rows(const Array& array) const { return array.narrowed(-2, first, count); }
  Array keys(const Array& array) const { return array.narrowed(-2, 0, seen); }

  int64_t first;
  int64_t count;
  int64_t seen;
  Array weights = {};
};

template <class Args, class Use>
void for_each_band(const Args& a, Use use) {
  const int64_t queries = a.query.extent(-2);
  const int64_t keys = a.key.extent(-2);
  Ints sizes = a.query.extents();
  sizes.back() = keys;
  const Array mask = Array(a.mask).broadcast(sizes);
  const int64_t heads = a.query.count() / queries / a.query.extent(-1);
  const int64_t height =
      std::clamp<int64_t>(kMostScores / (heads * keys), 1, a.causal ? kCausalBand : queries);
  for (int64_t first = 0; first < queries; first += height) {
    const Step step("scores");
    Band band{first, std::min(height, queries - first), keys};
    Softmax options{.scale = a.scale, .may_be_blind = true};
    if (a.causal) {
      band.seen = std::min(keys, first + band.count);
      options.visible = Array::positions({band.count, 1}, {1, 0}, first + 1);
    }
    options.mask = band.rows(mask).narrowed(-1, 0, band.seen);
    sizes[sizes.size() - 2] = band.count;
    sizes.back() = band.seen;
    band.weights = Array::temporary(sizes, compute_dtype(a.query.dtype()));
    multiply(band.weights, band.rows(a.query), band.keys(a.key).transposed());
    softmax(band.weights, band.weights, -1, options);
    use(band);
  }
}

Array as(DType dtype, const Array& array) {
  return array.dtype() == dtype ? array : array.converted(dtype);
}

Array zeroed_sums_for(const Array& out) {
  const Array sums = is_half(out.dtype()) ? Array::temporary(out.sizes, DType::Float32) : out;
  copy(sums, Array::number(0));
  return sums;
}

bool accepts(const op::RawAttention& a) { return a.query.numel() > 0 && a.value.numel() > 0; }

void run_forward(const op::RawAttention& a, Outputs out) {
  // The backward kernel has whole rows of scores, so it needs no statistics.
  copy(out[1], Array::number(0));
  for_each_band(a, [&](const Band& b) {
    multiply(b.rows(out[0]), as(a.value.dtype(), b.weights), b.keys(a.value));
  });
}

void run_backward(const op::RawAttentionBackward& a, Outputs out) {
  const DType dtype = a.query.dtype();
  const Array key_sums = zeroed_sums_for(out[1]);
  const Array value_sums = zeroed_sums_for(out[2]);
  for_each_band(a, [&](const Band& b) {
    const Array grad = b.rows(a.grad);
    multiply(b.keys(value_sums), as(dtype, b.weights).transposed(), grad, b.keys(value_sums));
    const Array wide = Array::temporary(b.weights.sizes, b.weights.dtype());
    multiply(wide, grad, b.keys(a.value).transposed());
    softmax_backward(wide, wide, b.weights, -1, {.scale = a.scale});
    const Array slopes = as(dtype, wide);
    multiply(b.rows(out[0]), slopes, b.keys(a.key));
    multiply(b.keys(key_sums), slopes.transposed(), b.rows(a.query), b.keys(key_sums));
  });
  if (!is_half(dtype)) return;
  copy(out[1], key_sums);
  copy(out[2], value_sums);
}

}  // namespace

SAMPAN_GPU_KERNEL(RawAttention, run_forward, accepts);
SAMPAN_GPU_KERNEL(RawAttentionBackward, run_backward);

}  // namespace sampan::gpu
