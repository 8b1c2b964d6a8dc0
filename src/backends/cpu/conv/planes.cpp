// 3 by 3 convolution with a stride of 1 or 2 where each output plane reads one input plane:
// depthwise layers, and first layers on grey images. With nine products a pixel, the copies that
// the other methods make would cost more than the arithmetic, so vectors run along rows as they
// lie.

#include <algorithm>
#include <utility>

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/convert.h"

#define SAMPAN_SIMD_FILE "backends/cpu/conv/planes.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/conv/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

using V = Vec<float>;
constexpr int64_t kWidth = kLanes<float>;

/// The rows from `first` to `end` of one output plane, and the input's rows that they read.
template <class S, class Out>
struct Band {
  template <class Problem>
  Band(const Problem& p, int64_t image, int64_t channel, int64_t index)
      : input(p.input.data + image * p.input.stride[0] +
              channel / (p.output.channels / p.groups) * p.input.channel_stride),
        output(p.output.data + image * p.output.stride[0] + channel * p.output.channel_stride),
        first(index * kBandRows),
        end(std::min(first + kBandRows, p.output.size[2])) {
    const int64_t stride = p.sliding.stride[2];
    const bool spreads = p.sliding.transposed && stride == 2;
    top = spreads ? first / 2 : first * stride - p.sliding.leading_padding(2);
    bottom = spreads ? end / 2 + 1 : top + (end - first - 1) * stride + 3;
  }

  template <class Problem>
  Prefetcher<S> prefetcher(const Problem& p) const {
    return {input + std::max<int64_t>(top, 0) * p.input.stride[2],
            output + first * p.output.stride[2]};
  }

  const S* input;
  Out* output;
  int64_t first;
  int64_t end;
  int64_t top;
  int64_t bottom;
};

template <class S, class Problem>
Widener<S> input_widener(const Problem& p) {
  return {p.input.size, p.input.stride[2], 2 * kBandRows + 1};
}

HWY_INLINE V add_row(V sum, const V* w, const V (&x)[3]) {
  return hn::MulAdd(w[2], x[2], hn::MulAdd(w[1], x[1], hn::MulAdd(w[0], x[0], sum)));
}

template <int kStride, class S>
HWY_INLINE void convolve_band(const Convolution<S>& p, const Band<S, S>& band,
                              MatrixView<float> plane, const V* w, V bias,
                              Prefetcher<S> prefetcher) {
  const int64_t stride = p.output.stride[2];
  const int64_t bottom = band.bottom;
  for (int64_t column = 0; column < p.output.size[3]; column += kWidth) {
    const int64_t count = std::min(kWidth, p.output.size[3] - column);
    const Strip<kStride> strip(plane, p.input.size, column * kStride - p.sliding.leading_padding(3),
                               count);
    V x[3];
    strip.load(band.top, x);
    V sum = add_row(bias, w, x);
    V below = bias;
    if constexpr (kStride == 1) {
      strip.load(band.top + 1, x);
      sum = add_row(sum, w + 3, x);
      below = add_row(bias, w, x);
    }
    S* to = band.output + band.first * stride + column;
    for (int64_t row = band.top + 2; row < bottom; row += kStride, to += stride) {
      prefetcher.template step<kStride * kStride, 1>();
      if constexpr (kStride == 2) {
        strip.load(row - 1, x);
        sum = add_row(sum, w + 3, x);
      }
      strip.load(row, x);
      store_n(add_row(sum, w + 6, x), Tag<float>(), to, count);
      sum = add_row(below, kStride == 1 ? w + 3 : w, x);
      if constexpr (kStride == 1) below = add_row(bias, w, x);
    }
  }
}

/// The transpose for a stride of 2 and a padding of 1, with the filter turned half round. An even
/// row or column takes the middle tap, and an odd one both of the others.
template <class S>
HWY_INLINE void spread_band(const Convolution<S>& p, const Band<S, S>& band,
                            MatrixView<float> plane, const V* w, V bias, Prefetcher<S> prefetcher) {
  const Tag<float> d;
  const int64_t stride = p.output.stride[2];
  const int64_t end = band.end;
  for (int64_t column = 0; column < p.output.size[3]; column += 2 * kWidth) {
    const int64_t count = std::min(2 * kWidth, p.output.size[3] - column);
    const Strip<1> strip(plane, p.input.size, column / 2, kWidth);
    S* to = band.output + band.first * stride + column;
    const auto store = [&](V even, V odd) HWY_ATTR __attribute__((always_inline)) {
      HWY_ALIGN float pairs[2 * kWidth];
      hn::StoreInterleaved2(even, odd, d, pairs);
      store_n(hn::Load(d, pairs), d, to, std::min(count, kWidth));
      if (count > kWidth) store_n(hn::Load(d, pairs + kWidth), d, to + kWidth, count - kWidth);
      to += stride;
    };
    V x[3];
    const auto add_odd = [&](V sum, const V* taps) HWY_ATTR __attribute__((always_inline)) {
      return hn::MulAdd(taps[2], x[1], hn::MulAdd(taps[0], x[0], sum));
    };
    strip.load(band.top, x);
    for (int64_t row = band.first; row < end; row += 2) {
      prefetcher.template step<1, 4>();
      store(hn::MulAdd(w[4], x[0], bias), add_odd(bias, w + 3));
      if (row + 1 == end) break;
      const V even = hn::MulAdd(w[1], x[0], bias);
      const V odd = add_odd(bias, w);
      strip.load(row / 2 + 1, x);
      store(hn::MulAdd(w[7], x[0], even), add_odd(odd, w + 6));
    }
  }
}

template <class S>
bool convolve(const Convolution<S>& p) {
  const bool strided = p.sliding.stride != kOnes;
  const bool spreads = strided && p.sliding.transposed;
  if (!is_planar(p) || (spreads && p.sliding.padding != Point{0, 0, 1, 1})) return false;
  const Tensor wide_weight = Narrow<S> ? contiguous_as(p.weight, DType::Float32) : p.weight;
  const Source<float> weight = volume_of<const float>(wide_weight);
  const int64_t channels = p.output.channels;
  const int64_t bands = ceil_div(p.output.size[2], kBandRows);
  const int64_t work = 16 * std::min(kBandRows, p.output.size[2]) * p.output.size[3];
  const auto run = [&](int64_t first, int64_t end) HWY_ATTR {
    const Tag<float> d;
    const int64_t targets = channels / p.groups;
    int64_t index = first % bands;
    int64_t channel = first / bands % channels;
    int64_t image = first / bands / channels;
    Widener<S> widener = input_widener<S>(p);
    Band<S, S> next(p, image, channel, index);
    for (int64_t item = first; item < end; ++item) {
      const float* taps =
          weight.data + (p.sliding.transposed ? channel / targets * weight.stride[0] +
                                                    channel % targets * weight.channel_stride
                                              : channel * weight.stride[0]);
      V w[9];
#pragma GCC unroll 9
      for (int i = 0; i < 9; ++i) {
        const int tap = p.sliding.transposed ? 8 - i : i;
        w[i] = hn::Set(d, taps[tap / 3 * weight.stride[2] + tap % 3 * weight.stride[3]]);
      }
      const V bias = hn::Set(d, p.bias == nullptr ? 0 : float{p.bias[channel]});
      if (++index == bands) index = 0;
      if (index == 0 && ++channel == channels) channel = 0;
      if (index == 0 && channel == 0) ++image;
      const Band<S, S> band = std::exchange(next, {p, image, channel, index});
      const MatrixView<float> plane = widener.rows(band.input, band.top, band.bottom);
      if (spreads) {
        spread_band<S>(p, band, plane, w, bias, next.prefetcher(p));
      } else if (strided) {
        convolve_band<2, S>(p, band, plane, w, bias, next.prefetcher(p));
      } else {
        convolve_band<1, S>(p, band, plane, w, bias, next.prefetcher(p));
      }
    }
  };
  parallel_for(p.output.size[0] * channels * bands, ceil_div(kMinTaskWork, work), run);
  return true;
}

/// Adds the band's part of each tap's gradient to a vector of `totals`.
template <int kStride, class S>
HWY_INLINE void correlate_band(const WeightGradient<S>& p, const Band<S, const S>& band,
                               MatrixView<float> plane, MatrixView<float> gradient, float* totals,
                               Prefetcher<S> prefetcher) {
  const Tag<float> d;
  V sums[9];
#pragma GCC unroll 9
  for (V& sum : sums) sum = hn::Zero(d);
  const auto add = [&](int first, V g, const V(&x)[3]) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 3
    for (int j = 0; j < 3; ++j) sums[first + j] = hn::MulAdd(g, x[j], sums[first + j]);
  };
  const int64_t rows = band.end - band.first;
  for (int64_t column = 0; column < p.output.size[3]; column += kWidth) {
    const int64_t count = std::min(kWidth, p.output.size[3] - column);
    const Strip<kStride> strip(plane, p.input.size, column * kStride - p.sliding.padding[3], count);
    const auto inside = hn::FirstN(d, count);
    const float* from = gradient.at(band.first, column);
    // Each row of the input is loaded once, and meets the gradient's rows whose windows hold it.
    V x[3];
    V above = hn::MaskedLoad(inside, d, from);
    V farther = above;
    strip.load(band.top, x);
    add(0, above, x);
    int64_t row = band.top + 1;
    for (int64_t i = 1; i <= rows; ++i, row += kStride) {
      prefetcher.template step<kStride * kStride, 1>();
      strip.load(row, x);
      add(3, above, x);
      if constexpr (kStride == 2) {
        strip.load(row + 1, x);
        add(6, above, x);
      } else if (i > 1) {
        add(6, farther, x);
      }
      farther = above;
      if (i == rows) break;
      above = hn::MaskedLoad(inside, d, from += gradient.row_stride);
      add(0, above, x);
    }
    if constexpr (kStride == 1) {
      strip.load(row + 1, x);
      add(6, farther, x);
    }
  }
#pragma GCC unroll 9
  for (int i = 0; i < 9; ++i) {
    hn::StoreU(hn::Add(hn::LoadU(d, totals + i * kWidth), sums[i]), d, totals + i * kWidth);
  }
}

template <class S>
bool correlate(const WeightGradient<S>& p) {
  if (!is_planar(p)) return false;
  constexpr int64_t kTotals = 9 * kWidth;
  const int64_t bands = ceil_div(p.output.size[2], kBandRows);
  const int64_t pixels = std::min(kBandRows, p.output.size[2]) * p.output.size[3];
  // Small planes go together, as memory streams badly in short pieces.
  const int64_t size = std::min(p.output.channels, ceil_div(2048, pixels));
  const auto accumulate = [&](int64_t block, int64_t first, int64_t end, float* totals) HWY_ATTR {
    const int64_t count = std::min(size, p.output.channels - block * size);
    std::fill_n(totals, size * kTotals, 0.0F);
    Widener<S> inputs = input_widener<S>(p);
    Widener<S> gradients(p.output.size, p.output.stride[2], kBandRows);
    Band<S, const S> next(p, first / bands, block * size, first % bands);
    for (int64_t box = first; box < end; ++box) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t later = box + (i + 1 == count ? 1 : 0);
        const int64_t channel = block * size + (i + 1 == count ? 0 : i + 1);
        const auto band = std::exchange(next, {p, later / bands, channel, later % bands});
        const MatrixView<float> plane = inputs.rows(band.input, band.top, band.bottom);
        const MatrixView<float> gradient = gradients.rows(band.output, band.first, band.end);
        if (p.sliding.stride == kOnes) {
          correlate_band<1, S>(p, band, plane, gradient, totals + i * kTotals, next.prefetcher(p));
        } else {
          correlate_band<2, S>(p, band, plane, gradient, totals + i * kTotals, next.prefetcher(p));
        }
      }
    }
  };
  const auto finish = [&](int64_t block, const float* totals) HWY_ATTR {
    const Tag<float> d;
    for (int64_t c = block * size; c < std::min(p.output.channels, (block + 1) * size); ++c) {
      for (int64_t tap = 0; tap < 9; ++tap, totals += kWidth) {
        p.weight.data[dot({c, 0, tap / 3, tap % 3}, p.weight.stride)] =
            S(reduce_sum(d, hn::LoadU(d, totals)));
      }
    }
  };
  sum_over_boxes<float>(ceil_div(p.output.channels, size), size * kTotals, p.output.size[0] * bands,
                        ceil_div(kMinTaskWork, 16 * size * pixels), accumulate, finish);
  return true;
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

template <class S>
bool try_planes(const Convolution<S>& problem) {
  return SAMPAN_DISPATCH(convolve<S>)(problem);
}

template <class S>
bool try_planes(const WeightGradient<S>& problem) {
  return SAMPAN_DISPATCH(correlate<S>)(problem);
}

template bool try_planes(const Convolution<float>&);
template bool try_planes(const Convolution<Half>&);
template bool try_planes(const Convolution<BFloat16>&);
template bool try_planes(const WeightGradient<float>&);
template bool try_planes(const WeightGradient<Half>&);
template bool try_planes(const WeightGradient<BFloat16>&);

}  // namespace sampan::cpu
#endif
