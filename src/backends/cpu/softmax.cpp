// A line is the elements that are normalised together. Long contiguous lines are rows, with vectors
// along them. Other lines are columns, with one line in each lane.
#include "schema/softmax.h"

#include <cmath>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/real.h"
#include "core/geometry.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/softmax.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGrain = 8192;
/// The most columns that are worked on together.
constexpr int64_t kWidth = 128;
/// Shorter rows are transposed into columns.
constexpr int64_t kShortRow = 15;

/// One direction's operands. Forward reads `x`, the input; backward reads `x`, the output, and `g`.
template <class T>
struct Lines {
  const T* x;
  const T* g;
  T* out;
  int64_t length;
  bool logarithm;

  Lines from(int64_t offset) const {
    return {x + offset, g != nullptr ? g + offset : nullptr, out + offset, length, logarithm};
  }
};

template <class T>
void forward_row(const Lines<T> a) {
  const T top = row_max(a.x, a.length);
  const auto total = static_cast<T>(sum_powers(a.x, a.length, top, a.logarithm ? nullptr : a.out));
  if (a.logarithm) {
    // Subtracted one after the other, since a large maximum would swallow the logarithm.
    const Vec<T> first = splat<T>(top);
    const Vec<T> second = splat<T>(std::log(total));
    sweep<T>(a.length, [&](auto at) SAMPAN_BODY {
      at.store(hn::Sub(hn::Sub(at.load(a.x), first), second), a.out);
    });
  } else {
    const Vec<T> scale = splat<T>(1 / total);
    sweep<T>(a.length,
             [&](auto at) SAMPAN_BODY { at.store(hn::Mul(at.load(a.out), scale), a.out); });
  }
}

/// What backward sums along a line.
template <class T, class At>
HWY_INLINE Vec<T> backward_term(const Lines<T>& a, At at) {
  return a.logarithm ? at.load(a.g) : hn::Mul(at.load(a.g), at.load(a.x));
}

template <class T, class At>
HWY_INLINE void backward_store(const Lines<T>& a, At at, Vec<T> total) {
  const Vec<T> y = at.load(a.x);
  const Vec<T> g = at.load(a.g);
  at.store(a.logarithm ? hn::NegMulAdd(vmath::exp_nonpositive(y), total, g)
                       : hn::Mul(y, hn::Sub(g, total)),
           a.out);
}

template <class T>
void backward_row(const Lines<T> a) {
  const Vec<T> total = splat<T>(sweep_sums<T, 1>(
      a.length, [&](auto at) SAMPAN_BODY { return Terms<T, 1>{backward_term(a, at)}; })[0]);
  sweep<T>(a.length, [&](auto at) SAMPAN_BODY { backward_store(a, at, total); });
}

/// A value for each of kWidth columns.
template <class T>
struct PerColumn {
  template <class At>
  HWY_INLINE Vec<T>& operator[](At at) {
    return vectors[static_cast<size_t>(at.index) / kLanes<T>];
  }

  Vec<T> vectors[kWidth / kLanes<T>];
};

/// Kahan's sum for each column, as a column may be as long as any row.
template <class T>
struct ColumnSums {
  HWY_INLINE explicit ColumnSums(int64_t width) {
    sweep<T>(width, [&](auto at) SAMPAN_BODY { total[at] = excess[at] = hn::Zero(Tag<T>()); });
  }
  template <class At>
  HWY_INLINE void add(At at, Vec<T> term) {
    const Vec<T> corrected = hn::Sub(term, excess[at]);
    const Vec<T> next = hn::Add(total[at], corrected);
    excess[at] = hn::Sub(hn::Sub(next, total[at]), corrected);
    total[at] = next;
  }

  PerColumn<T> total;
  PerColumn<T> excess;
};

template <class T, class Body>
HWY_INLINE void sweep_columns(const Lines<T>& a, int64_t width, int64_t stride, Body body) {
  for (int64_t i = 0; i < a.length; ++i) {
    const Lines<T> row = a.from(i * stride);
    sweep<T>(width, [&](auto at) SAMPAN_BODY { body(row, at); });
  }
}

template <class T>
void forward_columns(const Lines<T> a, int64_t width, int64_t stride) {
  PerColumn<T> top;
  ColumnSums<T> sums(width);
  sweep<T>(width, [&](auto at) SAMPAN_BODY { top[at] = at.load(a.x); });
  sweep_columns(a, width, stride, [&](const Lines<T>& row, auto at) SAMPAN_BODY {
    top[at] = hn::Max(top[at], at.load(row.x));
  });
  sweep_columns(a, width, stride, [&](const Lines<T>& row, auto at) SAMPAN_BODY {
    const Vec<T> power = shifted_exp(at, row.x, top[at]);
    if (!a.logarithm) at.store(power, row.out);
    sums.add(at, power);
  });
  PerColumn<T>& term = sums.total;
  sweep<T>(width, [&](auto at) SAMPAN_BODY {
    term[at] = a.logarithm ? vmath::log(term[at]) : hn::Div(splat<T>(1), term[at]);
  });
  sweep_columns(a, width, stride, [&](const Lines<T>& row, auto at) SAMPAN_BODY {
    at.store(a.logarithm ? hn::Sub(hn::Sub(at.load(row.x), top[at]), term[at])
                         : hn::Mul(at.load(row.out), term[at]),
             row.out);
  });
}

template <class T>
void backward_columns(const Lines<T> a, int64_t width, int64_t stride) {
  ColumnSums<T> sums(width);
  sweep_columns(a, width, stride, [&](const Lines<T>& row, auto at) SAMPAN_BODY {
    sums.add(at, backward_term(row, at));
  });
  sweep_columns(a, width, stride, [&](const Lines<T>& row, auto at) SAMPAN_BODY {
    backward_store(row, at, sums.total[at]);
  });
}

template <class T>
void columns(const Lines<T>& a, int64_t width, int64_t stride) {
  (a.g != nullptr ? backward_columns<T> : forward_columns<T>)(a, width, stride);
}

template <class T>
void short_rows(const Lines<T> a, int64_t count) {
  T x[kShortRow * kWidth];
  T g[kShortRow * kWidth];
  T out[kShortRow * kWidth];
  const auto plane = [](const T* data, int64_t step, int64_t row_step) {
    return Plane{reinterpret_cast<std::byte*>(const_cast<T*>(data)), kDTypeOf<T>, step, row_step};
  };
  const auto gather = [&](const T* from, T* to) {
    convert(plane(to, 1, kWidth), plane(from, a.length, 1), a.length, count);
    return to;
  };
  const T* grads = a.g != nullptr ? gather(a.g, g) : nullptr;
  columns<T>({gather(a.x, x), grads, out, a.length, a.logarithm}, count, kWidth);
  convert(plane(a.out, 1, a.length), plane(out, kWidth, 1), count, a.length);
}

template <class T>
void softmax(const Tensor& x, const Tensor& g, const Tensor& out, int64_t dim, bool logarithm) {
  dim = wrap_dim(dim, x.dim());
  const int64_t length = x.dim() == 0 ? 1 : x.extent(dim);
  const int64_t inner = x.dim() == 0 ? 1 : product(x.shape().drop_first(dim + 1)).value();
  const int64_t outer = x.count() / (length * inner);
  const Lines<T> all{x.data<T>(), data_or_null<T>(g), out.mutable_data<T>(), length, logarithm};
  if (inner > 1) {
    const int64_t strips = ceil_div(inner, kWidth);
    const int64_t grain = ceil_div(kGrain, length * std::min(inner, kWidth));
    parallel_for(outer * strips, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i % strips * kWidth;
        columns(all.from(i / strips * length * inner + first), std::min(kWidth, inner - first),
                inner);
      }
    });
    return;
  }
  parallel_for(outer, ceil_div(kGrain, length), [&](int64_t begin, int64_t end) {
    if (length <= kShortRow) {
      for (int64_t i = begin; i < end; i += kWidth) {
        short_rows(all.from(i * length), std::min(kWidth, end - i));
      }
    } else {
      const auto row = g.defined() ? backward_row<T> : forward_row<T>;
      for (int64_t i = begin; i < end; ++i) row(all.from(i * length));
    }
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

bool accepts_forward(const op::RawSoftmax& a) { return are_plain(a.input); }
bool accepts_backward(const op::RawSoftmaxBackward& a) { return are_plain({a.grad, a.output}); }

void run_forward(const op::RawSoftmax& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(softmax, a.input.dtype())(a.input, {}, out[0], a.dim, a.logarithm);
}

void run_backward(const op::RawSoftmaxBackward& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(softmax, a.grad.dtype())(a.output, a.grad, out[0], a.dim, a.logarithm);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawSoftmax, run_forward, accepts_forward);
SAMPAN_CPU_KERNEL(RawSoftmaxBackward, run_backward, accepts_backward);

}  // namespace sampan::cpu
#endif
