// 3 by 3 convolution with a stride of 1 where each output plane reads one input plane: depthwise
// layers, and first layers on grey images. With nine products a pixel, the copies that the other
// methods make would cost more than the arithmetic, so vectors run along rows where they lie.

#include <algorithm>
#include <utility>

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/convert.h"
#include "backends/cpu/gemm/gemm.h"

#define SAMPAN_SIMD_FILE "backends/cpu/conv/planes.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

using V = Vec<float>;
constexpr int64_t kWidth = kLanes<float>;
// A band of this many rows stays in L1 while the strips pass down it.
constexpr int64_t kBandRows = 32;

template <class S>
bool applies(const Convolution<S>& p) {
  const Sliding& s = p.sliding;
  return kHasMaskedAccess<float> && p.input.channels == p.groups && s.kernel == Point{1, 1, 3, 3} &&
         s.stride == kOnes && s.dilation == kOnes && s.padding[1] == 0 && p.input.size[1] == 1 &&
         p.input.stride[3] == 1 && p.output.stride[3] == 1 && p.output.size[3] >= 7;
}

/// The rows from `first` to `end` of one output plane.
template <class S>
struct Band {
  Band(const Convolution<S>& p, int64_t image, int64_t channel, int64_t index)
      : input(p.input.data + image * p.input.stride[0] +
              channel / (p.output.channels / p.groups) * p.input.channel_stride),
        output(p.output.data + image * p.output.stride[0] + channel * p.output.channel_stride),
        first(index * kBandRows),
        end(std::min(first + kBandRows, p.output.size[2])) {}

  const S* input;
  S* output;
  int64_t first;
  int64_t end;
};

/// Gives the input plane of a band as floats. Of a half type it widens the rows that the band
/// reads.
template <class S>
class Widener {
 public:
  explicit Widener(const Convolution<S>& p)
      : p_(p), rows_(Narrow<S> ? (kBandRows + 2) * p.input.size[3] : 0) {}

  HWY_INLINE MatrixView<float> plane(const Band<S>& band) {
    const int64_t stride = p_.input.stride[2];
    if constexpr (Narrow<S>) {
      const int64_t width = p_.input.size[3];
      const int64_t padding = p_.sliding.leading_padding(2);
      const int64_t top = std::clamp<int64_t>(band.first - padding, 0, p_.input.size[2]);
      const int64_t bottom = std::clamp<int64_t>(band.end + 2 - padding, top, p_.input.size[2]);
      const std::pair wanted{band.input, band.first};
      if (std::exchange(held_, wanted) != wanted) {
        convert_runs(rows_.data(), width, band.input + top * stride, stride, bottom - top, width);
      }
      return {rows_.data() - top * width, width, 1};
    } else {
      return {band.input, stride, 1};
    }
  }

 private:
  const Convolution<S>& p_;
  Scratch<float> rows_;
  std::pair<const S*, int64_t> held_;
};

/// The input under one vector of output columns.
class Strip {
 public:
  template <class S>
  HWY_INLINE Strip(const Convolution<S>& p, MatrixView<float> plane, int64_t column)
      : count(std::min(kWidth, p.output.size[3] - column)),
        height_(p.input.size[2]),
        stride_(plane.row_stride),
        top_(p.sliding.leading_padding(2)) {
    const Tag<float> d;
    const int64_t left = column - p.sliding.leading_padding(3);
    data_ = plane.data + left;
#pragma GCC unroll 3
    for (int j = 0; j < 3; ++j) {
      const int64_t skipped = std::clamp<int64_t>(-left - j, 0, count);
      const int64_t end = std::clamp<int64_t>(p.input.size[3] - left - j, 0, count);
      inside_[j] = hn::AndNot(hn::FirstN(d, skipped), hn::FirstN(d, end));
    }
  }

  /// The three shifts of a row of the padded input.
  HWY_INLINE void load(int64_t padded_row, V (&x)[3]) const {
    const Tag<float> d;
    const int64_t row = padded_row - top_;
    if (HWY_UNLIKELY(static_cast<uint64_t>(row) >= static_cast<uint64_t>(height_))) {
      x[0] = x[1] = x[2] = hn::Zero(d);
      return;
    }
#pragma GCC unroll 3
    for (int j = 0; j < 3; ++j) x[j] = hn::MaskedLoad(inside_[j], d, data_ + row * stride_ + j);
  }

  int64_t count;

 private:
  const float* data_;
  int64_t height_;
  int64_t stride_;
  int64_t top_;
  hn::Mask<Tag<float>> inside_[3];
};

/// Fetches the next band while this one is computed: walking down strips defeats the hardware.
template <class S>
struct Prefetcher {
  Prefetcher(const Convolution<S>& p, const Band<S>& next)
      : input(next.input + next.first * p.input.stride[2]),
        output(next.output + next.first * p.output.stride[2]) {}

  HWY_INLINE void step() {
    __builtin_prefetch(input += kWidth);
    __builtin_prefetch(output += kWidth);
  }

  const S* input;
  const S* output;
};

HWY_INLINE V add_row(V sum, const V* w, const V (&x)[3]) {
  return hn::MulAdd(w[2], x[2], hn::MulAdd(w[1], x[1], hn::MulAdd(w[0], x[0], sum)));
}

template <class S>
HWY_INLINE void convolve_band(const Convolution<S>& p, const Band<S>& band, MatrixView<float> plane,
                              const V* w, V bias, Prefetcher<S> prefetcher) {
  const int64_t stride = p.output.stride[2];
  const int64_t end = band.end;
  for (int64_t column = 0; column < p.output.size[3]; column += kWidth) {
    const Strip strip(p, plane, column);
    V x[3];
    strip.load(band.first, x);
    V sum = add_row(bias, w, x);
    strip.load(band.first + 1, x);
    sum = add_row(sum, w + 3, x);
    V below = add_row(bias, w, x);
    S* to = band.output + band.first * stride + column;
    for (int64_t row = band.first; row < end; ++row, to += stride) {
      prefetcher.step();
      strip.load(row + 2, x);
      store_n(add_row(sum, w + 6, x), Tag<float>(), to, strip.count);
      sum = add_row(below, w + 3, x);
      below = add_row(bias, w, x);
    }
  }
}

template <class S>
bool try_planes(const Convolution<S>& p) {
  if (!applies(p)) return false;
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
    Widener<S> widener(p);
    Band<S> next(p, image, channel, index);
    for (int64_t item = first; item < end; ++item) {
      const float* taps =
          weight.data + (p.sliding.transposed ? channel / targets * weight.stride[0] +
                                                    channel % targets * weight.channel_stride
                                              : channel * weight.stride[0]);
      V w[9];
#pragma GCC unroll 9
      for (int i = 0; i < 9; ++i) {
        const float tap = taps[i / 3 * weight.stride[2] + i % 3 * weight.stride[3]];
        w[p.sliding.transposed ? 8 - i : i] = hn::Set(d, tap);
      }
      const V bias = hn::Set(d, p.bias == nullptr ? 0 : float{p.bias[channel]});
      if (++index == bands) index = 0;
      if (index == 0 && ++channel == channels) channel = 0;
      if (index == 0 && channel == 0) ++image;
      const Band<S> band = std::exchange(next, {p, image, channel, index});
      convolve_band<S>(p, band, widener.plane(band), w, bias, {p, next});
    }
  };
  parallel_for(p.output.size[0] * channels * bands, ceil_div(kMinTaskWork, work), run);
  return true;
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

template <class S>
bool try_planes(const Convolution<S>& problem) {
  return SAMPAN_DISPATCH(try_planes<S>)(problem);
}

template bool try_planes(const Convolution<float>&);
template bool try_planes(const Convolution<Half>&);
template bool try_planes(const Convolution<BFloat16>&);

}  // namespace sampan::cpu
#endif
