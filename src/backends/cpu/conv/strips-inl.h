// Reading a plane under a 3 by 3 kernel, with vectors along its rows. Include after simd.h.

#if defined(SAMPAN_CONV_STRIPS) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_CONV_STRIPS
#undef SAMPAN_CONV_STRIPS
#else
#define SAMPAN_CONV_STRIPS
#endif

#include <algorithm>
#include <utility>

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

/// A band of this many rows stays in L1 while the strips pass down it.
inline constexpr int64_t kBandRows = 32;

/// Whether each output plane of a convolution or a weight gradient reads one input plane.
template <class Problem>
bool is_planar(const Problem& p) {
  const Sliding& s = p.sliding;
  return kHasMaskedAccess<float> && p.input.channels == p.groups && s.kernel == Point{1, 1, 3, 3} &&
         (s.stride == kOnes || s.stride == Point{1, 1, 2, 2}) && s.dilation == kOnes &&
         s.padding[1] == 0 && p.input.size[1] == 1 && p.input.stride[3] == 1 &&
         p.output.stride[3] == 1 && (s.transposed ? p.input.size : p.output.size)[3] >= 7;
}

/// Gives rows of a plane as floats, which for a half type is a copy.
template <class S>
class Widener {
 public:
  Widener(const Point& size, int64_t stride, int64_t most_rows)
      : height_(size[2]),
        width_(size[3]),
        stride_(stride),
        rows_(Narrow<S> ? most_rows * width_ : 0) {}

  /// Only those of the rows from `first` to `end` that exist may be read.
  HWY_INLINE MatrixView<float> rows(const S* plane, int64_t first, int64_t end) {
    if constexpr (Narrow<S>) {
      const int64_t top = std::clamp<int64_t>(first, 0, height_);
      const int64_t bottom = std::clamp<int64_t>(end, top, height_);
      const std::pair wanted{plane, first};
      if (std::exchange(held_, wanted) != wanted) {
        convert_runs(rows_.data(), width_, plane + top * stride_, stride_, bottom - top, width_);
      }
      return {rows_.data() - top * width_, width_, 1};
    } else {
      return {plane, stride_, 1};
    }
  }

 private:
  int64_t height_;
  int64_t width_;
  int64_t stride_;
  Scratch<float> rows_;
  std::pair<const S*, int64_t> held_;
};

/// The columns of a plane that lie under one vector of windows, which start at column `left` and
/// are kStride apart. What is outside the plane, or under no window, reads as zero.
template <int kStride>
class Strip {
 public:
  HWY_INLINE Strip(MatrixView<float> plane, const Point& size, int64_t left, int64_t windows)
      : data_(plane.data + left), height_(size[2]), stride_(plane.row_stride) {
    const Tag<float> d;
#pragma GCC unroll 4
    for (int j = 0; j < kLoads; ++j) {
      const int64_t used = kStride == 1 ? windows : 2 * windows - j / 2 - j % 2 * kLanes<float>;
      const auto lanes = [&](int64_t column) HWY_ATTR {
        const int64_t count = std::min(column - left - shift(j), used);
        return hn::FirstN(d, std::clamp<int64_t>(count, 0, kLanes<float>));
      };
      inside_[j] = hn::AndNot(lanes(0), lanes(size[3]));
    }
  }

  /// The three taps of a row.
  HWY_INLINE void load(int64_t row, Vec<float> (&x)[3]) const {
    const Tag<float> d;
    if (HWY_UNLIKELY(static_cast<uint64_t>(row) >= static_cast<uint64_t>(height_))) {
      x[0] = x[1] = x[2] = hn::Zero(d);
      return;
    }
    Vec<float> v[kLoads];
#pragma GCC unroll 4
    for (int j = 0; j < kLoads; ++j) {
      v[j] = hn::MaskedLoad(inside_[j], d, data_ + row * stride_ + shift(j));
    }
    if constexpr (kStride == 1) {
      x[0] = v[0];
      x[1] = v[1];
      x[2] = v[2];
    } else {
      x[0] = hn::ConcatEven(d, v[1], v[0]);
      x[1] = hn::ConcatOdd(d, v[1], v[0]);
      x[2] = hn::ConcatEven(d, v[3], v[2]);
    }
  }

 private:
  static constexpr int kLoads = kStride == 1 ? 3 : 4;
  static constexpr int64_t shift(int j) {
    return kStride == 1 ? j : j / 2 * 2 + j % 2 * kLanes<float>;
  }

  const float* data_;
  int64_t height_;
  int64_t stride_;
  hn::Mask<Tag<float>> inside_[kLoads];
};

/// Fetches the next band while this one is computed: walking down strips defeats the hardware.
template <class S>
struct Prefetcher {
  /// Takes so many vectors of each.
  template <int kInputs, int kOutputs>
  HWY_INLINE void step() {
    advance<kInputs>(input);
    advance<kOutputs>(output);
  }

  template <int kVectors>
  static HWY_INLINE void advance(const S*& next) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kVectors * kLanes<float>; i += 64 / sizeof(S)) {
      __builtin_prefetch(next + i);
    }
    next += kVectors * kLanes<float>;
  }

  const S* input;
  const S* output;
};

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_CONV_STRIPS
