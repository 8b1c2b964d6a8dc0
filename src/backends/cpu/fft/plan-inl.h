// Forward complex transforms of any length, in float64. Include after simd.h.
//
// KISS FFT does lengths with small prime factors that fit the cache, on packs of several lines. A
// longer line is a matrix whose columns and then rows are such packs. A length with a large prime
// factor becomes a convolution of a convenient length (Bluestein's algorithm).

#if defined(SAMPAN_FFT_PLAN_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_FFT_PLAN_INL
#undef SAMPAN_FFT_PLAN_INL
#else
#define SAMPAN_FFT_PLAN_INL
#endif

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <type_traits>

#include "backends/cpu/fft/lanes-inl.h"
#include "backends/cpu/fft/lengths.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

/// Calls `f(begin, end)` to cover a line: on the pool for single numbers, as those lines are long.
template <class E, class F>
void over_line(int64_t length, const F& f) {
  if constexpr (std::is_same_v<E, Pack>) {
    f(0, length);
  } else {
    parallel_for(length, 8192, f);
  }
}

template <class E>
HWY_INLINE E conjugate(const E& z) {
  return {z.real(), -z.imag()};
}

HWY_INLINE Pack times(const Pack& a, Z b) { return a * Pack(b.real(), b.imag()); }
HWY_INLINE Z times(Z a, Z b) { return product_of(a, b); }

/// The real parts of a pack's lanes, and then the imaginary ones.
HWY_INLINE double* parts(Pack* pack) { return reinterpret_cast<double*>(pack); }

/// A transform of one length on packs. Prime factors above 5 get passes of their own, since the
/// library's general butterfly is slow and writes to an object that threads share.
class PackTransform {
 public:
  explicit PackTransform(int64_t length)
      : length_(length), primes_(factors_above_five(length)), kiss_(smooth_part(), false) {
    if (primes_.empty()) return;
    const Roots roots(length);
    for (int64_t k = 0; k < length; ++k) roots_.push_back(roots[k]);
  }

  int64_t length() const { return length_; }

  /// Transforms every `step`-th input, where the first `level` primes multiply to `step`.
  void run(const Pack* in, Pack* out, int64_t step = 1, size_t level = 0) const {
    if (step == length_) {
      *out = *in;
    } else if (level == primes_.size()) {
      kiss_.transform(in, out, 0, 1, step);
    } else {
      const int64_t p = primes_[level];
      const int64_t m = length_ / step / p;
      for (int64_t q = 0; q < p; ++q) run(in + q * step, out + q * m, step * p, level + 1);
      for (int64_t k = 0; k < m; ++k) butterfly(out + k, p, m, k * step);
    }
  }

 private:
  int64_t smooth_part() const {
    return std::accumulate(primes_.begin(), primes_.end(), length_, std::divides());
  }

  /// Joins p elements that are m apart. Those at q and p - q share cosines, and sines but for sign.
  HWY_INLINE void butterfly(Pack* z, int64_t p, int64_t m, int64_t twiddle) const {
    Pack sums[kLargestFactor / 2 + 1];
    Pack differences[kLargestFactor / 2 + 1];
    const Pack first = z[0];
    Pack total = first;
    for (int64_t q = 1; q <= p / 2; ++q) {
      const Pack a = times(z[q * m], roots_[q * twiddle]);
      const Pack b = times(z[(p - q) * m], roots_[(p - q) * twiddle]);
      total += sums[q] = a + b;
      differences[q] = a - b;
    }
    z[0] = total;
    const int64_t unit = length_ / p;
    for (int64_t r = 1; r <= p / 2; ++r) {
      Pack even = first;
      Pack odd(0.0, 0.0);
      for (int64_t q = 1, at = 0; q <= p / 2; ++q) {
        at += r * unit;
        if (at >= length_) at -= length_;
        even += sums[q] * Lanes(roots_[at].real());
        odd += differences[q] * Lanes(roots_[at].imag());
      }
      const Pack turned(-odd.imag(), odd.real());
      z[r * m] = even + turned;
      z[(p - r) * m] = even - turned;
    }
  }

  int64_t length_;
  std::vector<int64_t> primes_;
  kissfft<Lanes> kiss_;
  std::vector<Z> roots_;
};

class Plan {
 public:
  explicit Plan(int64_t length)
      : length_(length),
        working_(working_length(length)),
        first_(is_long() ? middle_divisor(working_) : working_),
        turns_(2 * length) {
    if (is_long()) {
      second_.emplace(working_ / first_.length());
      twiddles_.emplace(working_);
    }
    if (working_ != length) prepare_convolution();
  }

  int64_t length() const { return length_; }
  /// How many elements each of run()'s buffers needs.
  int64_t working() const { return working_; }
  /// Whether a line is transformed alone, as Z, and not in a Pack.
  bool is_long() const { return working_ > kLongestPacked; }
  /// exp(-pi i k / length), for k below twice the length.
  Z half_turn(int64_t k) const { return turns_[k]; }
  int64_t bytes() const {
    const int64_t packs = first_.length() + (second_ ? second_->length() : 0);
    return packs * int64_t{sizeof(Pack) + sizeof(Z)} + std::ssize(chirp_) * int64_t{sizeof(Z)} +
           std::ssize(filter_) * int64_t{sizeof(Z)};
  }

  /// Transforms `data`, and returns whichever of the two buffers holds the result.
  template <class E>
  E* run(E* data, E* spare) const {
    if (working_ == length_) return run_working(data, spare);
    over_line<E>(length_, [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t j = begin; j < end; ++j) data[j] = times(data[j], chirp_[j]);
    });
    std::fill(data + length_, data + working_, E(0.0, 0.0));
    E* const spectrum = run_working(data, spare);
    // Between two conjugations, the forward transform is the inverse.
    over_line<E>(working_, [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t k = begin; k < end; ++k) spectrum[k] = conjugate(times(spectrum[k], filter_[k]));
    });
    E* const result = run_working(spectrum, spectrum == data ? spare : data);
    over_line<E>(length_, [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t k = begin; k < end; ++k) result[k] = times(conjugate(result[k]), chirp_[k]);
    });
    return result;
  }

 private:
  static constexpr int64_t kLongestPacked = 4096;

  void prepare_convolution() {
    chirp_.resize(length_);
    filter_.resize(working_);
    // The square is reduced as an integer, so the angle loses nothing however long the line is.
    for (int64_t j = 0, square = 0; j < length_; square = (square + 2 * j++ + 1) % (2 * length_)) {
      chirp_[j] = turns_[square];
      filter_[j] = filter_[(working_ - j) % working_] =
          std::conj(chirp_[j]) / static_cast<double>(working_);
    }
    if (is_long()) {
      run_working(filter_.data(), Scratch<Z>(working_).data());
      return;
    }
    const Scratch<Pack> packs(2 * working_);
    for (int64_t j = 0; j < working_; ++j) packs[j] = {filter_[j].real(), filter_[j].imag()};
    const Pack* result = run_working(packs.data(), packs.data() + working_);
    for (int64_t k = 0; k < working_; ++k) filter_[k] = {result[k].real(), result[k].imag()};
  }

  Pack* run_working(Pack* data, Pack* spare) const {
    first_.run(data, spare);
    return spare;
  }

  Z* run_working(Z* data, Z* spare) const {
    const int64_t rows = first_.length();
    const int64_t columns = working_ / rows;
    for_columns(first_, data, columns, [&](int64_t column, int64_t k, Z value) HWY_ATTR {
      spare[column * rows + k] = times(value, (*twiddles_)[column * k]);
    });
    for_columns(*second_, spare, rows, [&](int64_t column, int64_t k, Z value) HWY_ATTR {
      data[k * rows + column] = value;
    });
    return data;
  }

  /// Transforms each column of a row-major matrix, and hands the results to `put`.
  template <class Put>
  static void for_columns(const PackTransform& transform, const Z* matrix, int64_t columns,
                          const Put& put) {
    const int64_t rows = transform.length();
    const auto work = [&](int64_t begin, int64_t end) HWY_ATTR {
      const Scratch<Pack> in(2 * rows);
      Pack* const out = in.data() + rows;
      for (int64_t first = begin * kLaneCount; first < end * kLaneCount; first += kLaneCount) {
        const int64_t last = std::min(kLaneCount, columns - first) - 1;
        for (int64_t j = 0; j < rows; ++j) {
          for (int64_t lane = 0; lane < kLaneCount; ++lane) {
            const Z value = matrix[j * columns + first + std::min(lane, last)];
            parts(&in[j])[lane] = value.real();
            parts(&in[j])[kLaneCount + lane] = value.imag();
          }
        }
        transform.run(in.data(), out);
        for (int64_t k = 0; k < rows; ++k) {
          for (int64_t lane = 0; lane <= last; ++lane) {
            put(first + lane, k, {parts(out + k)[lane], parts(out + k)[kLaneCount + lane]});
          }
        }
      }
    };
    parallel_for(ceil_div(columns, kLaneCount), ceil_div(int64_t{1024}, rows), work);
  }

  int64_t length_;
  int64_t working_;
  PackTransform first_;
  std::optional<PackTransform> second_;
  Roots turns_;
  std::optional<Roots> twiddles_;
  std::vector<Z> chirp_;
  std::vector<Z> filter_;
};

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_FFT_PLAN_INL
