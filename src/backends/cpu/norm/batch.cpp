// Batch norm. Both directions take two sums per channel and then apply a linear map per channel.
//
// Memory is seen as [outer, channels, inner]; inner is 1 where the channels are last. Large planes
// are taken a few channels at a time, so that the map finds them in the cache. Otherwise each outer
// index is one row of a matrix, and vectors run across the channels.
#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/norm/moments.h"
#include "backends/cpu/real.h"
#include "core/geometry.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"
#include "schema/norm.h"

#define SAMPAN_SIMD_FILE "backends/cpu/norm/batch.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/norm/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

/// What the two passes know of a channel.
template <class T>
struct Channel {
  /// Both passes work on x - shift.
  T shift;
  /// The sums of a and of a * (x - shift), where a is the gradient if there is one, else x - shift.
  double sum;
  double dot;
  /// The map gives (x - shift) * scale + offset, plus gradient * gain if there is a gradient.
  T scale;
  T offset;
  T gain;
};

template <class T>
struct Operands {
  const T* x;
  const T* g;
  T* out;

  Operands from(int64_t offset) const {
    return {x + offset, g != nullptr ? g + offset : nullptr,
            out != nullptr ? out + offset : nullptr};
  }
  /// The processor does not foresee the jump from one plane of a channel to the next.
  template <class At>
  HWY_INLINE void prefetch(At at, int64_t ahead) const {
    at.prefetch(x + ahead);
    if (g != nullptr) at.prefetch(g + ahead);
  }
  template <class At>
  HWY_INLINE Terms<T, 2> terms(At at, Vec<T> shift) const {
    const Vec<T> deviation = hn::Sub(at.load(x), shift);
    const Vec<T> a = g != nullptr ? at.load(g) : deviation;
    return {a, hn::Mul(a, deviation)};
  }
  template <class At>
  HWY_INLINE void map(At at, Vec<T> shift, Vec<T> scale, Vec<T> offset, Vec<T> gain) const {
    const Vec<T> v = hn::MulAdd(hn::Sub(at.load(x), shift), scale, offset);
    at.store(g != nullptr ? hn::MulAdd(at.load(g), gain, v) : v, out);
  }
};

template <class T>
class Batch {
 public:
  explicit Batch(const Tensor& input)
      : format_(suggested_format(input)),
        channels_(input.extent(1)),
        inner_(format_ == MemoryFormat::Contiguous ? product(input.shape().drop_first(2)).value()
                                                   : 1),
        outer_(input.count() == 0 ? 0 : input.count() / (channels_ * inner_)),
        table_(channels_) {}

  double count() const { return static_cast<double>(outer_ * inner_); }
  Channel<T>& operator[](int64_t channel) const { return table_[channel]; }

  /// `tensor`, laid out as the passes expect.
  Tensor arranged(const Tensor& tensor) const {
    if (tensor.is_contiguous(format_)) return tensor;
    Tensor dense = Tensor::allocate(dense_layout(tensor.shape(), format_, tensor.dtype()));
    copy(dense, tensor);
    return dense;
  }

  /// Covers the channels with the ranges that sum() and map() take.
  void for_each_group(FunctionRef<void(int64_t, int64_t)> body) const {
    if (!by_planes()) return body(0, channels_);
    // Neighbouring small planes go together, as memory streams badly in short pieces.
    const int64_t size = ceil_div(2048, inner_);
    const int64_t grain = ceil_div(kNormGrain, size * inner_ * std::max<int64_t>(outer_, 1));
    parallel_for(ceil_div(channels_, size), grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i * size, std::min(channels_, (i + 1) * size));
    });
  }

  void sum(const Operands<T>& a, int64_t first, int64_t last) const {
    for (int64_t c = first; c < last; ++c) table_[c].sum = table_[c].dot = 0;
    if (outer_ == 0) return;
    if (by_planes()) return sum_planes(a, first, last);
    sum_rows(a);
  }

  void map(const Operands<T>& a, int64_t first, int64_t last) const {
    if (outer_ == 0) return;
    if (by_planes()) return map_planes(a, first, last);
    map_rows(a);
  }

 private:
  bool by_planes() const { return inner_ >= 32; }
  int64_t width() const { return channels_ * inner_; }

  void sum_planes(const Operands<T> a, int64_t first, int64_t last) const {
    const int64_t next = width();
    for (int64_t i = 0; i < outer_; ++i) {
      for (int64_t c = first; c < last; ++c) {
        const Operands<T> plane = a.from(i * next + c * inner_);
        const Vec<T> shift = splat<T>(table_[c].shift);
        const auto [sum, dot] = sweep_sums<T, 2>(inner_, [&](auto at) SAMPAN_BODY {
          plane.prefetch(at, next);
          return plane.terms(at, shift);
        });
        table_[c].sum += sum;
        table_[c].dot += dot;
      }
    }
  }

  void map_planes(const Operands<T> a, int64_t first, int64_t last) const {
    const int64_t next = width();
    for (int64_t i = 0; i < outer_; ++i) {
      for (int64_t c = first; c < last; ++c) {
        const Operands<T> plane = a.from(i * next + c * inner_);
        const Channel<T> k = table_[c];
        sweep<T>(inner_, [&](auto at) SAMPAN_BODY {
          plane.prefetch(at, next);
          at.prefetch(plane.out + next);
          plane.map(at, splat<T>(k.shift), splat<T>(k.scale), splat<T>(k.offset), splat<T>(k.gain));
        });
      }
    }
  }

  /// Writes one field of each channel to all of its columns.
  const T* spread(T Channel<T>::* field, T* columns) const {
    for (int64_t c = 0; c < channels_; ++c) {
      std::fill_n(columns + c * inner_, inner_, table_[c].*field);
    }
    return columns;
  }

  void sum_rows(const Operands<T>& a) const {
    const int64_t n = width();
    const Scratch<T> columns(3 * n);
    const T* const shift = spread(&Channel<T>::shift, columns.data() + 2 * n);
    const auto block = [=](int64_t begin, int64_t end, T* sums) HWY_ATTR {
      T* const dots = sums + n;
      for (int64_t i = begin; i < end; ++i) {
        sweep<T>(n, [=, row = a.from(i * n)](auto at) SAMPAN_BODY {
          const Terms<T, 2> terms = row.terms(at, at.load(shift));
          at.store(hn::Add(at.load(sums), terms[0]), sums);
          at.store(hn::Add(at.load(dots), terms[1]), dots);
        });
      }
    };
    sum_row_blocks<T>(outer_, n, 2 * n, columns.data(), block);
    for (int64_t c = 0; c < channels_; ++c) {
      for (int64_t j = c * inner_; j < (c + 1) * inner_; ++j) {
        table_[c].sum += columns[j];
        table_[c].dot += columns[n + j];
      }
    }
  }

  void map_rows(const Operands<T>& a) const {
    const int64_t n = width();
    const Scratch<T> columns(4 * n);
    const T* const shift = spread(&Channel<T>::shift, columns.data());
    const T* const scale = spread(&Channel<T>::scale, columns.data() + n);
    const T* const offset = spread(&Channel<T>::offset, columns.data() + 2 * n);
    const T* const gain = spread(&Channel<T>::gain, columns.data() + 3 * n);
    parallel_for(outer_, ceil_div(kNormGrain, n), [=](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t i = begin; i < end; ++i) {
        sweep<T>(n, [=, row = a.from(i * n)](auto at) SAMPAN_BODY {
          row.map(at, at.load(shift), at.load(scale), at.load(offset), at.load(gain));
        });
      }
    });
  }

  MemoryFormat format_;
  int64_t channels_;
  int64_t inner_;
  int64_t outer_;
  Scratch<Channel<T>> table_;
};

/// A vector with a value for each channel, at any stride; or a constant where it is absent.
template <class T>
class PerChannel {
 public:
  explicit PerChannel(const Tensor& values, T absent = 0)
      : values_(data_or_null<T>(values)),
        step_(values.defined() ? values.step(0) : 0),
        absent_(absent) {}
  T operator[](int64_t channel) const {
    return values_ != nullptr ? values_[channel * step_] : absent_;
  }

 private:
  const T* values_;
  int64_t step_;
  T absent_;
};

template <class T>
Channel<T> normalising(T mean, T variance, T weight, T bias, double eps) {
  return {mean, 0, 0, weight / std::sqrt(variance + static_cast<T>(eps)), bias, 0};
}

template <class T>
void train(const op::RawBatchNorm& a, Outputs out) {
  const Batch<T> batch(a.input);
  const Tensor input = batch.arranged(a.input);
  const Operands<T> operands{input.data<T>(), nullptr, out[0].mutable_data<T>()};
  const PerChannel<T> weight(a.weight, 1);
  const PerChannel<T> bias(a.bias);
  T* const mean = out[1].mutable_data<T>();
  T* const variance = out[2].mutable_data<T>();
  const auto measure = [&](int64_t first, int64_t last) {
    batch.sum(operands, first, last);
    bool accurate = true;
    for (int64_t c = first; c < last; ++c) {
      const Moments moments(batch[c].shift, batch[c].sum, batch[c].dot, batch.count());
      accurate = accurate && moments.accurate();
      mean[c] = static_cast<T>(moments.mean());
      variance[c] = static_cast<T>(moments.variance());
      batch[c] = normalising(mean[c], variance[c], weight[c], bias[c], a.eps);
    }
    return accurate;
  };
  batch.for_each_group([&](int64_t first, int64_t last) {
    for (int64_t c = first; c < last; ++c) batch[c].shift = 0;
    if (!measure(first, last)) measure(first, last);
    batch.map(operands, first, last);
  });
}

template <class T>
void evaluate(const op::RawFrozenBatchNorm& a, Outputs out) {
  const Batch<T> batch(a.input);
  const Tensor input = batch.arranged(a.input);
  const Operands<T> operands{input.data<T>(), nullptr, out[0].mutable_data<T>()};
  const PerChannel<T> mean(a.mean);
  const PerChannel<T> variance(a.variance);
  const PerChannel<T> weight(a.weight, 1);
  const PerChannel<T> bias(a.bias);
  batch.for_each_group([&](int64_t first, int64_t last) {
    for (int64_t c = first; c < last; ++c) {
      batch[c] = normalising(mean[c], variance[c], weight[c], bias[c], a.eps);
    }
    batch.map(operands, first, last);
  });
}

template <class T>
void backward(const op::RawBatchNormBackward& a, Outputs out) {
  const Batch<T> batch(a.input);
  const Tensor input = batch.arranged(a.input);
  const Tensor grad = batch.arranged(a.grad);
  const Operands<T> operands{input.data<T>(), grad.data<T>(), mutable_data_or_null<T>(out[0])};
  const PerChannel<T> mean(a.mean);
  const PerChannel<T> variance(a.variance);
  const PerChannel<T> weight(a.weight, 1);
  T* const weight_grad = mutable_data_or_null<T>(out[1]);
  T* const bias_grad = mutable_data_or_null<T>(out[2]);
  batch.for_each_group([&](int64_t first, int64_t last) {
    for (int64_t c = first; c < last; ++c) batch[c] = {mean[c], 0, 0, 0, 0, 0};
    if (!a.frozen || a.for_weight || a.for_bias) batch.sum(operands, first, last);
    for (int64_t c = first; c < last; ++c) {
      Channel<T>& k = batch[c];
      const double rstd = 1 / std::sqrt(variance[c] + a.eps);
      const double gain = rstd * weight[c];
      if (a.for_weight) weight_grad[c] = static_cast<T>(batch.count() == 0 ? 0 : k.dot * rstd);
      if (a.for_bias) bias_grad[c] = static_cast<T>(k.sum);
      if (a.frozen) {
        k = {0, 0, 0, static_cast<T>(gain), 0, 0};
      } else {
        k.scale = static_cast<T>(-gain * rstd * rstd * k.dot / batch.count());
        k.offset = static_cast<T>(-gain * k.sum / batch.count());
        k.gain = static_cast<T>(gain);
      }
    }
    if (!a.for_input) return;
    batch.map(a.frozen ? Operands<T>{operands.g, nullptr, operands.out} : operands, first, last);
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

bool accepts_train(const op::RawBatchNorm& a) { return !is_half(a.input.dtype()); }
bool accepts_evaluate(const op::RawFrozenBatchNorm& a) { return !is_half(a.input.dtype()); }

void run_train(const op::RawBatchNorm& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(train, a.input.dtype())(a, out);
}

void run_evaluate(const op::RawFrozenBatchNorm& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(evaluate, a.input.dtype())(a, out);
}

void run_backward(const op::RawBatchNormBackward& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(backward, a.input.dtype())(a, out);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawBatchNorm, run_train, accepts_train);
SAMPAN_CPU_KERNEL(RawFrozenBatchNorm, run_evaluate, accepts_evaluate);
SAMPAN_CPU_KERNEL(RawBatchNormBackward, run_backward);

}  // namespace sampan::cpu
#endif
