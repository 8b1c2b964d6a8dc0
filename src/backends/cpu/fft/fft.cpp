// Fourier transforms along one dimension. Every dtype is transformed in float64, and a line's
// result does not depend on the lines that share its pack.
#include "schema/fft.h"

#include <cmath>
#include <list>
#include <memory>

#include "backends/cpu/fft/lengths.h"
#include "backends/cpu/iterator.h"
#include "backends/cpu/kernel.h"
#include "core/geometry.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

#ifndef SAMPAN_FFT_JOB
#define SAMPAN_FFT_JOB
namespace sampan::cpu {

struct FourierJob {
  const Tensor& input;
  const Tensor& output;
  int64_t dim;
  /// The length of the signal, of which a real one's spectrum is only half.
  int64_t n;
  bool inverse;
  double scale;
};

}  // namespace sampan::cpu
#endif

#define SAMPAN_SIMD_FILE "backends/cpu/fft/fft.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles this file for each target.
#include "backends/cpu/fft/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

/// The plans used last are kept, the latest always and the others within a count and a size.
std::shared_ptr<const Plan> plan_for(int64_t length) {
  constexpr int64_t kMostPlans = 32;
  constexpr int64_t kMostBytes = int64_t{32} << 20;
  // One cache for each calling thread needs no lock, which a fork could leave held.
  thread_local std::list<std::shared_ptr<const Plan>> plans;
  auto at = plans.begin();
  while (at != plans.end() && (*at)->length() != length) ++at;
  if (at != plans.end()) {
    plans.splice(plans.begin(), plans, at);
    return plans.front();
  }
  plans.push_front(std::make_shared<const Plan>(length));
  int64_t bytes = 0;
  for (const auto& plan : plans) bytes += plan->bytes();
  while (plans.size() > 1 && (bytes > kMostBytes || std::ssize(plans) > kMostPlans)) {
    bytes -= plans.back()->bytes();
    plans.pop_back();
  }
  return plans.front();
}

/// How a line of a tensor reads as complex numbers, in steps of one part.
struct LineFormat {
  /// With `paired`, each two real elements are one complex number.
  LineFormat(const Tensor& tensor, int64_t dim, bool paired) {
    const bool complex = is_complex(tensor.dtype());
    paired = paired && !complex;
    count = tensor.extent(dim) / (paired ? 2 : 1);
    step = tensor.step(dim) * (complex || paired ? 2 : 1);
    has_imag = complex || paired;
    imag = complex ? 1 : tensor.step(dim);
  }

  bool is_packed() const { return has_imag && step == 2 && imag == 1; }

  int64_t count;
  int64_t step;
  bool has_imag;
  /// From a real part to its imaginary one.
  int64_t imag;
};

template <class E>
inline constexpr int64_t kLinesIn = std::is_same_v<E, Pack> ? kLaneCount : 1;

/// Exchanges the lanes of as many vectors with the vectors.
template <class D>
HWY_INLINE void transpose_lanes(D d, hn::Vec<D>* v) {
  transpose_blocks(d, v);
  if constexpr (hn::MaxLanes(D()) == 4) {
    transpose_blocks(d, v + 2);
    const hn::Vec<D> mixed[] = {v[0], v[1], v[2], v[3]};
    for (int i = 0; i < 2; ++i) {
      v[i] = hn::ConcatLowerLower(d, mixed[i + 2], mixed[i]);
      v[i + 2] = hn::ConcatUpperUpper(d, mixed[i + 2], mixed[i]);
    }
  }
}

/// Reads one line for each lane, with the imaginary parts times `sign`.
template <class T, class E>
void read_lines(const LineFormat& format, T* const* lines, double sign, E* to) {
  constexpr int64_t kLines = kLinesIn<E>;
  over_line<E>(format.count, [=](int64_t j, int64_t end) HWY_ATTR {
    auto* const numbers = reinterpret_cast<double*>(to);
    if constexpr (kLines > 1) {
      const LaneTag d;
      for (; format.is_packed() && j + kLines / 2 <= end; j += kLines / 2) {
        hn::Vec<LaneTag> v[kLines];
#pragma GCC unroll 4
        for (int64_t lane = 0; lane < kLines; ++lane) {
          const auto stored = hn::LoadU(hn::Rebind<T, LaneTag>(), lines[lane] + 2 * j);
          if constexpr (sizeof(T) == 4) {
            v[lane] = hn::PromoteTo(d, stored);
          } else {
            v[lane] = stored;
          }
        }
        transpose_lanes(d, v);
#pragma GCC unroll 2
        for (int64_t i = 0; i < kLines / 2; ++i) {
          to[j + i] = {v[2 * i], v[2 * i + 1] * hn::Set(d, sign)};
        }
      }
    }
    for (; j < end; ++j) {
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kLines; ++lane) {
        const T* element = lines[lane] + j * format.step;
        numbers[2 * j * kLines + lane] = element[0];
        numbers[(2 * j + 1) * kLines + lane] = format.has_imag ? element[format.imag] * sign : 0;
      }
    }
  });
}

/// The reverse of read_lines, with everything times `scale`.
template <class T, class E>
void write_lines(const LineFormat& format, T* const* lines, double sign, double scale,
                 const E* from) {
  constexpr int64_t kLines = kLinesIn<E>;
  over_line<E>(format.count, [=](int64_t j, int64_t end) HWY_ATTR {
    const auto* const numbers = reinterpret_cast<const double*>(from);
    if constexpr (kLines > 1) {
      const hn::Rebind<T, LaneTag> stored;
      for (; format.is_packed() && j + kLines / 2 <= end; j += kLines / 2) {
        hn::Vec<LaneTag> v[kLines];
#pragma GCC unroll 2
        for (int64_t i = 0; i < kLines / 2; ++i) {
          v[2 * i] = (from[j + i].real() * Lanes(scale)).values;
          v[2 * i + 1] = (from[j + i].imag() * Lanes(sign * scale) + Lanes(0.0)).values;
        }
        transpose_lanes(LaneTag(), v);
#pragma GCC unroll 4
        for (int64_t lane = 0; lane < kLines; ++lane) {
          if constexpr (sizeof(T) == 4) {
            hn::StoreU(hn::DemoteTo(stored, v[lane]), stored, lines[lane] + 2 * j);
          } else {
            hn::StoreU(v[lane], stored, lines[lane] + 2 * j);
          }
        }
      }
    }
    for (; j < end; ++j) {
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kLines; ++lane) {
        T* element = lines[lane] + j * format.step;
        element[0] = static_cast<T>(numbers[2 * j * kLines + lane] * scale);
        if (!format.has_imag) continue;
        // Adding zero keeps a conjugation from leaving -0, whose angle is on the other side of pi.
        element[format.imag] =
            static_cast<T>(numbers[(2 * j + 1) * kLines + lane] * (sign * scale) + 0.0);
      }
    }
  });
}

/// Turns the spectrum of a real signal's pairs into twice the signal's own, with one more element.
/// The same steps turn the conjugate of the signal's into twice the conjugate of the pairs'.
template <class E>
void untangle(const Plan& plan, E* z) {
  const int64_t half = plan.length();
  over_line<E>(half / 2 + 1, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t k = begin; k < end; ++k) {
      const E mirror = conjugate(z[half - k]);
      const E even = z[k] + mirror;
      const Z turn = plan.half_turn(k);
      const E odd = times(z[k] - mirror, {turn.imag(), -turn.real()});
      z[k] = even + odd;
      z[half - k] = conjugate(even - odd);
    }
  });
}

template <class E>
HWY_INLINE void make_real(E& z) {
  z = E(z.real(), 0.0);
}

/// Transforms lines, a pack at a time. An inverse is the transform between two conjugations.
template <class T, class E>
class LineTransformer {
 public:
  LineTransformer(const FourierJob& job, const Plan& plan)
      : job_(job),
        plan_(plan),
        paired_(plan.length() != job.n),
        source_(job.input, job.dim, paired_ && is_complex(job.output.dtype())),
        target_(job.output, job.dim, paired_),
        buffers_(2 * (plan.working() + 1)) {}

  void add(std::byte* input, std::byte* output) {
    inputs_[held_] = reinterpret_cast<T*>(input);
    outputs_[held_] = reinterpret_cast<T*>(output);
    if (++held_ == kLinesIn<E>) flush();
  }

  void flush() {
    if (held_ == 0) return;
    // Spare lanes repeat the first line.
    std::fill(inputs_ + held_, std::end(inputs_), inputs_[0]);
    std::fill(outputs_ + held_, std::end(outputs_), outputs_[0]);
    held_ = 0;

    const int64_t length = plan_.length();
    const double sign = job_.inverse ? -1 : 1;
    const bool to_real = !is_complex(job_.output.dtype());
    E* data = buffers_.data();
    read_lines(source_, inputs_, sign, data);
    if (to_real) {
      make_real(data[0]);
      if (paired_) {
        make_real(data[length]);
        untangle(plan_, data);
      }
      for (int64_t k = source_.count; k < length; ++k) data[k] = conjugate(data[length - k]);
    }
    data = plan_.run(data, data + plan_.working() + 1);
    const bool from_pairs = paired_ && !to_real;
    if (from_pairs) {
      data[length] = data[0];
      untangle(plan_, data);
    }
    if (!to_real && !is_complex(job_.input.dtype())) make_real(data[0]);
    write_lines(target_, outputs_, sign, from_pairs ? job_.scale / 2 : job_.scale, data);
  }

 private:
  const FourierJob& job_;
  const Plan& plan_;
  bool paired_;
  LineFormat source_;
  LineFormat target_;
  Scratch<E> buffers_;
  T* inputs_[kLinesIn<E>] = {};
  T* outputs_[kLinesIn<E>] = {};
  int64_t held_ = 0;
};

template <class T, class E>
void transform_lines(const FourierJob& job, const Plan& plan) {
  Ints extents = job.output.extents();
  extents[job.dim] = 1;
  const Array input(job.input);
  const Iterator lines(
      {Array(job.output.mutable_data(), job.output.dtype(), extents, job.output.steps()),
       Array(input.data, input.dtype, extents, input.steps)});
  constexpr int64_t kLines = kLinesIn<E>;
  const auto work = [&](int64_t begin, int64_t end) HWY_ATTR {
    LineTransformer<T, E> transformer(job, plan);
    lines.walk(
        begin * kLines, std::min(end * kLines, lines.count()), [&](const Block& block) HWY_ATTR {
          for (int64_t row = 0; row < block.rows; ++row) {
            for (int64_t i = 0; i < block.length; ++i) {
              transformer.add(block.planes[1].at(row, i).data, block.planes[0].at(row, i).data);
            }
          }
        });
    transformer.flush();
  };
  // A few long lines are better divided inside than among the threads.
  const int64_t grain = plan.is_long() && lines.count() < 2 * int64_t{available_threads()}
                            ? lines.count()
                            : ceil_div(int64_t{2048}, plan.working());
  parallel_for(ceil_div(lines.count(), kLines), grain, work);
}

void run_job(const FourierJob& job) {
  // A real signal of even length is transformed as half as many complex numbers.
  const bool halved =
      job.input.extent(job.dim) != job.output.extent(job.dim) || !is_complex(job.output.dtype());
  const auto plan = plan_for(halved && job.n % 2 == 0 ? job.n / 2 : job.n);
  const bool single = real_dtype(job.input.dtype()) == DType::Float32;
  if (plan->is_long()) {
    (single ? transform_lines<float, Z> : transform_lines<double, Z>)(job, *plan);
  } else {
    (single ? transform_lines<float, Pack> : transform_lines<double, Pack>)(job, *plan);
  }
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

template <class Args>
void transform(const Args& args, const Tensor& output, int64_t n, bool inverse) {
  const auto length = static_cast<double>(n);
  const double divisor = args.roots == 0 ? 1 : args.roots == 1 ? std::sqrt(length) : length;
  SAMPAN_DISPATCH(run_job)
  ({args.input, output, wrap_dim(args.dim, output.dim()), n, inverse, 1 / divisor});
}

void run_fft(const op::RawFft& a, Outputs out) {
  transform(a, out[0], a.input.extent(a.dim), a.inverse);
}

void run_rfft(const op::RawRfft& a, Outputs out) {
  transform(a, out[0], a.input.extent(a.dim), false);
}

void run_irfft(const op::RawIrfft& a, Outputs out) { transform(a, out[0], a.n.value(), true); }

}  // namespace

SAMPAN_CPU_KERNEL(RawFft, run_fft);
SAMPAN_CPU_KERNEL(RawRfft, run_rfft);
SAMPAN_CPU_KERNEL(RawIrfft, run_irfft);

}  // namespace sampan::cpu
#endif
