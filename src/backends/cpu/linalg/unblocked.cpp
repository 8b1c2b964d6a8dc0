#include "backends/cpu/linalg/unblocked.h"

#include <algorithm>
#include <atomic>

#include "runtime/allocator.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/linalg/unblocked.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/gemm/kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

// The textbook loops are written for a number N: real, complex, or a vector of real ones.

template <class N>
inline constexpr bool kIsVector = !std::is_floating_point_v<N> && !kIsComplex<N>;

template <class N>
HWY_INLINE N conjugate_if(bool condition, N value) {
  if constexpr (kIsComplex<N>) return condition ? std::conj(value) : value;
  return value;
}

template <class N>
HWY_INLINE N minus_product(N sum, N a, N b) {
  if constexpr (kIsVector<N>) {
    return hn::NegMulAdd(a, b, sum);
  } else if constexpr (kIsComplex<N>) {
    // The operator would check every product for infinities.
    return {sum.real() - (a.real() * b.real() - a.imag() * b.imag()),
            sum.imag() - (a.real() * b.imag() + a.imag() * b.real())};
  } else {
    return sum - a * b;
  }
}

/// Upper triangles become lower ones when the rows and the columns are both taken backwards.
template <class N>
void make_lower(Matrix<N>& a, Matrix<N>& x, Triangle triangle) {
  if (!triangle.upper) return;
  a = a.upside_down().transposed().upside_down().transposed();
  x = x.upside_down();
}

template <class N>
void substitute(Matrix<N> a, Matrix<N> x, Triangle triangle) {
  make_lower(a, x, triangle);
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t j = 0; j < x.columns; ++j) {
      N sum = x(i, j);
      for (int64_t k = 0; k < i; ++k) {
        sum = minus_product(sum, conjugate_if(a.conjugated, a(i, k)), x(k, j));
      }
      x(i, j) = triangle.unit ? sum : sum / conjugate_if(a.conjugated, a(i, i));
    }
  }
}

template <class N>
void factor(Matrix<N> a) {
  for (int64_t j = 0; j < a.rows; ++j) {
    for (int64_t i = j; i < a.rows; ++i) {
      N sum = a(i, j);
      for (int64_t k = 0; k < j; ++k)
        sum = minus_product(sum, a(i, k), conjugate_if(true, a(j, k)));
      if constexpr (kIsVector<N>) {
        a(i, j) = i == j ? hn::Sqrt(sum) : sum / a(j, j);
      } else {
        a(i, j) = i == j ? N(std::sqrt(std::real(sum))) : sum / std::real(a(j, j));
      }
    }
  }
}

// Substitution on register tiles, for real matrices.

/// Solves `rows` rows, from `first`, of one packed panel. `strip` holds those rows of the triangle,
/// column by column.
template <class T, int kVectors>
void solve_tile(const T* strip, int64_t first, int64_t rows, bool unit, T* panel) {
  const Tag<T> d;
  Vec<T> sums[kTileRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kTileRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
#pragma GCC unroll 2
  for (int64_t k = 0; k < first; ++k, strip += kTileRows, panel += kPanelWidth<T>) {
    add_outer_product(strip, 1, panel, sums);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kTileRows; ++i, strip += kTileRows, panel += kPanelWidth<T>) {
    if (i == rows) return;
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      Vec<T> x = hn::Sub(hn::Load(d, panel + j * kLanes<T>), sums[i][j]);
      if (!unit) x = hn::Div(x, hn::Set(d, strip[i]));
      hn::Store(x, d, panel + j * kLanes<T>);
#pragma GCC unroll 8
      for (int below = i + 1; below < kTileRows; ++below) {
        add_product<T>(hn::Set(d, strip[below]), x, sums[below][j]);
      }
    }
  }
}

/// The reverse of pack_panels.
template <class T>
void unpack_panels(const T* packed, Matrix<T> x) {
  const Tag<T> d;
  const auto at = [&](int64_t i, int64_t j) {
    return packed + (j / kPanelWidth<T> * x.rows + i) * kPanelWidth<T> + j % kPanelWidth<T>;
  };
  const int64_t columns = x.columns / kLanes<T> * kLanes<T>;
  int64_t rows = 0;
  if (x.column_stride == 1) {
    for (; rows < x.rows; ++rows) {
      for (int64_t j = 0; j < columns; j += kLanes<T>) {
        hn::StoreU(hn::Load(d, at(rows, j)), d, &x(rows, j));
      }
    }
  } else if (x.row_stride == 1) {
    rows = x.rows / kLanes<T> * kLanes<T>;
    for (int64_t j = 0; j < columns; j += kLanes<T>) {
      for (int64_t i = 0; i < rows; i += kLanes<T>) {
        transpose_square(d, at(i, j), kPanelWidth<T>, &x(i, j), x.column_stride);
      }
    }
  }
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t j = i < rows ? columns : 0; j < x.columns; ++j) x(i, j) = *at(i, j);
  }
}

template <class T>
void substitute_tiles(Matrix<T> a, Matrix<T> x, Triangle triangle) {
  make_lower(a, x, triangle);
  const int64_t n = x.rows;
  const Scratch<T> packed(n * round_up(x.columns, kPanelWidth<T>));
  const Scratch<T> strip(n * kTileRows);
  pack_panels(x.view(), n, x.columns, packed.data());
  for (int64_t first = 0; first < n; first += kTileRows) {
    const int64_t rows = std::min<int64_t>(kTileRows, n - first);
    // A short last strip repeats its last row, whose sums are then not used.
    const T* from[kTileRows];
    for (int64_t i = 0; i < kTileRows; ++i) from[i] = &a(first + std::min(i, rows - 1), 0);
    for (int64_t k = 0; k < first + rows; ++k) {
#pragma GCC unroll 8
      for (int i = 0; i < kTileRows; ++i) strip[k * kTileRows + i] = from[i][k * a.column_stride];
    }
    int64_t j = 0;
    for (; j + kPanelWidth<T> <= x.columns; j += kPanelWidth<T>) {
      solve_tile<T, kTileVectors>(strip.data(), first, rows, triangle.unit, &packed[j * n]);
    }
    for (int64_t rest = 0; j + rest < x.columns; rest += kLanes<T>) {
      solve_tile<T, 1>(strip.data(), first, rows, triangle.unit, &packed[j * n + rest]);
    }
  }
  unpack_panels(packed.data(), x);
}

/// A complex system is a real one of twice the order. That is triangular too once each equation
/// has been turned so that its diagonal element is real.
template <class T>
void substitute_tiles(Matrix<std::complex<T>> a, Matrix<std::complex<T>> x, Triangle triangle) {
  using C = std::complex<T>;
  make_lower(a, x, triangle);
  const int64_t n = x.rows;
  const Scratch<T> buffer(4 * n * n + 2 * n * x.columns);
  const auto left = Matrix<T>::by_rows(buffer.data(), 2 * n, 2 * n);
  const auto right = Matrix<T>::by_rows(&buffer[4 * n * n], 2 * n, x.columns);
  for (int64_t i = 0; i < n; ++i) {
    const C pivot = triangle.unit ? C(1) : conjugate_if(a.conjugated, a(i, i));
    const T size = pivot.imag() == 0 ? pivot.real() : std::abs(pivot);
    const C turn = pivot.imag() == 0 ? C(-1) : -std::conj(pivot) / size;
    for (int64_t k = 0; k <= i; ++k) {
      const C value = k < i ? minus_product(C(), turn, conjugate_if(a.conjugated, a(i, k))) : size;
      left(2 * i, 2 * k) = left(2 * i + 1, 2 * k + 1) = value.real();
      left(2 * i + 1, 2 * k) = value.imag();
      left(2 * i, 2 * k + 1) = -value.imag();
    }
    for (int64_t j = 0; j < x.columns; ++j) {
      const C value = minus_product(C(), turn, x(i, j));
      right(2 * i, j) = value.real();
      right(2 * i + 1, j) = value.imag();
    }
  }
  substitute_tiles(left, right, {.unit = triangle.unit});
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < x.columns; ++j) x(i, j) = {right(2 * i, j), right(2 * i + 1, j)};
  }
}

template <class T>
void solve_one(const Matrix<T>& a, const Matrix<T>& x, Triangle triangle) {
  const bool tiled = x.rows * x.columns > 16 && (!kIsComplex<T> || x.columns > 2);
  if (tiled) return substitute_tiles(a, x, triangle);
  substitute(a, x, triangle);
}

// A matrix in each lane.

/// Consecutive matrices of a batch, as one matrix of vectors.
template <class T>
class Group {
 public:
  explicit Group(const Stack<T>& stack)
      : size_(stack.rows * stack.columns), buffer_(size_ * kLanes<T>) {}

  /// Row by row, and uninitialised.
  Matrix<Vec<T>> blank(const Stack<T>& stack) const {
    return Matrix<Vec<T>>::by_rows(reinterpret_cast<Vec<T>*>(buffer_.data()), stack.rows,
                                   stack.columns);
  }

  /// Lanes past the end of the batch repeat its last matrix.
  Matrix<Vec<T>> load(const Stack<T>& stack, int64_t first) const {
    const Matrix<T> shape = stack[first];
    const T* from[kLanes<T>];
    bool even = true;
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
      from[lane] = stack[std::min(first + lane, stack.count - 1)].data;
      even = even && (lane < 2 || from[lane] - from[lane - 1] == from[1] - from[0]);
    }
    const bool by_columns = !is_dense(shape) && is_dense(shape.transposed());
    int64_t at = 0;
    if (is_dense(shape) || by_columns) {
      for (; even && at + kLanes<T> <= size_; at += kLanes<T>) {
        transpose_square(Tag<T>(), from[0] + at, from[1] - from[0], &buffer_[at * kLanes<T>],
                         kLanes<T>);
      }
      for (; at < size_; ++at) gather(from, at, at);
    }
    for (; at < size_; ++at) {
      gather(from, &shape(at / shape.columns, at % shape.columns) - shape.data, at);
    }
    const Matrix<Vec<T>> lanes = blank(stack);
    return by_columns ? Matrix<Vec<T>>::by_columns(lanes.data, lanes.rows, lanes.columns) : lanes;
  }

  /// Writes the buffer as it lies to a stack with no gaps.
  void store(const Stack<T>& stack, int64_t first) const {
    T* to = stack[0].data + first * size_;
    const int64_t count = std::min(kLanes<T>, stack.count - first);
    int64_t at = 0;
    for (; count == kLanes<T> && at + kLanes<T> <= size_; at += kLanes<T>) {
      transpose_square(Tag<T>(), &buffer_[at * kLanes<T>], kLanes<T>, to + at, size_);
    }
    for (; at < size_; ++at) {
      for (int64_t lane = 0; lane < count; ++lane) {
        to[lane * size_ + at] = buffer_[at * kLanes<T> + lane];
      }
    }
  }

 private:
  static bool is_dense(const Matrix<T>& m) {
    return (m.column_stride == 1 || m.columns == 1) && (m.row_stride == m.columns || m.rows == 1);
  }

  void gather(const T* const (&from)[kLanes<T>], int64_t offset, int64_t at) const {
#pragma GCC unroll 16
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
      buffer_[at * kLanes<T> + lane] = from[lane][offset];
    }
  }

  int64_t size_;
  Scratch<T> buffer_;
};

/// Runs `body(first, one, other)` for each group, with buffers that fit the two stacks.
template <class T, class Body>
void for_groups(const Stack<T>& one, const Stack<T>& other, const Body& body) {
  const int64_t cost = one.rows * one.rows * (other.columns + 8);
  for_batch(ceil_div(one.count, kLanes<T>), cost, [&](int64_t begin, int64_t end) HWY_ATTR {
    const Group<T> first(one);
    const Group<T> second(other);
    for (int64_t group = begin; group < end; ++group) body(group * kLanes<T>, first, second);
  });
}

template <class T>
void solve_in_lanes(const Stack<T>& a, const Stack<T>& x, Triangle triangle) {
  for_groups(a, x, [&](int64_t first, const Group<T>& left, const Group<T>& right) HWY_ATTR {
    substitute(left.load(a, first), right.load(x, first), triangle);
    right.store(x, first);
  });
}

template <class T>
void factor_in_lanes(const Stack<T>& a, const Stack<T>& factors) {
  for_groups(a, factors, [&](int64_t first, const Group<T>& in, const Group<T>& out) HWY_ATTR {
    const Matrix<Vec<T>> l = in.load(a, first);
    const Matrix<Vec<T>> result = out.blank(factors);
    factor(l);
    for (int64_t i = 0; i < l.rows; ++i) {
      for (int64_t j = 0; j < l.rows; ++j) result(i, j) = j <= i ? l(i, j) : hn::Zero(Tag<T>());
    }
    out.store(factors, first);
  });
}

/// Brings the largest element of column `step`, from the diagonal down, to the diagonal, and
/// returns the row that it was in. Each lane exchanges its own rows.
template <class T>
Vec<T> exchange_pivot(Matrix<Vec<T>> a, int64_t step) {
  const Tag<T> d;
  Vec<T> largest = hn::Abs(a(step, step));
  Vec<T> row = hn::Set(d, static_cast<T>(step));
  for (int64_t i = step + 1; i < a.rows; ++i) {
    const auto better = hn::Gt(hn::Abs(a(i, step)), largest);
    largest = hn::IfThenElse(better, hn::Abs(a(i, step)), largest);
    row = hn::IfThenElse(better, hn::Set(d, static_cast<T>(i)), row);
  }
  for (int64_t i = step + 1; i < a.rows; ++i) {
    const auto chosen = hn::Eq(row, hn::Set(d, static_cast<T>(i)));
    if (hn::AllFalse(d, chosen)) continue;
    for (int64_t j = 0; j < a.columns; ++j) {
      const Vec<T> above = a(step, j);
      a(step, j) = hn::IfThenElse(chosen, a(i, j), above);
      a(i, j) = hn::IfThenElse(chosen, above, a(i, j));
    }
  }
  return row;
}

template <class T>
void eliminate_in_lanes(const Stack<T>& a, const Stack<T>& factors, int32_t* pivots) {
  const int64_t steps = std::min(a.rows, a.columns);
  for_groups(a, factors, [&](int64_t first, const Group<T>& in, const Group<T>& out) HWY_ATTR {
    const Tag<T> d;
    const Matrix<Vec<T>> given = in.load(a, first);
    const auto lu = Matrix<Vec<T>>::by_columns(out.blank(factors).data, a.rows, a.columns);
    // NaN for a matrix that is not finite, and otherwise zero.
    Vec<T> spoiler = hn::Zero(d);
    for (int64_t at = 0; at < a.rows * a.columns; ++at) {
      spoiler = hn::Or(spoiler, hn::Sub(given.data[at], given.data[at]));
    }
    for (int64_t j = 0; j < a.columns; ++j) {
      for (int64_t i = 0; i < a.rows; ++i) lu(i, j) = hn::Sub(given(i, j), spoiler);
    }
    for (int64_t step = 0; step < steps; ++step) {
      HWY_ALIGN T rows[kLanes<T>];
      hn::Store(exchange_pivot<T>(lu, step), d, rows);
      for (int64_t lane = 0; lane < std::min(kLanes<T>, a.count - first); ++lane) {
        pivots[(first + lane) * steps + step] = static_cast<int32_t>(rows[lane]) + 1;
      }
      // Below a zero pivot there are only zeros.
      const Vec<T> pivot =
          hn::IfThenElse(hn::Eq(lu(step, step), hn::Zero(d)), hn::Set(d, 1), lu(step, step));
      for (int64_t i = step + 1; i < a.rows; ++i) {
        const Vec<T> ratio = lu(i, step) = hn::Div(lu(i, step), pivot);
        for (int64_t j = step + 1; j < a.columns; ++j) {
          lu(i, j) = hn::NegMulAdd(ratio, lu(step, j), lu(i, j));
        }
      }
    }
    out.store(factors, first);
  });
}

template <class T>
bool invert_factored_in_lanes(const Stack<T>& factors, const Stack<T>& inverses) {
  std::atomic<bool> regular = true;
  const int64_t n = factors.rows;
  for_groups(factors, inverses,
             [&](int64_t first, const Group<T>& in, const Group<T>& out) HWY_ATTR {
               const Tag<T> d;
               const Matrix<Vec<T>> w = in.load(factors, first);
               const Matrix<Vec<T>> y = out.blank(inverses);
               // Row by row, the triangle becomes its inverse: each element is last needed for its
               // own place.
               for (int64_t i = 0; i < n; ++i) {
                 const auto unusable = hn::Or(hn::Eq(w(i, i), hn::Zero(d)), hn::IsInf(w(i, i)));
                 if (!hn::AllFalse(d, unusable)) regular = false;
                 const Vec<T> scale = hn::Div(hn::Set(d, 1), w(i, i));
                 for (int64_t j = 0; j < i; ++j) {
                   Vec<T> sum = hn::Zero(d);
                   for (int64_t k = j; k < i; ++k) sum = hn::NegMulAdd(w(i, k), w(k, j), sum);
                   w(i, j) = hn::Mul(sum, scale);
                 }
                 w(i, i) = scale;
               }
               for (int64_t i = 0; i < n; ++i) {
                 for (int64_t j = 0; j <= i; ++j) {
                   Vec<T> sum = hn::Zero(d);
                   for (int64_t k = i; k < n; ++k) sum = hn::MulAdd(w(k, i), w(k, j), sum);
                   y(i, j) = y(j, i) = sum;
                 }
               }
               out.store(inverses, first);
             });
  return regular;
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

template <class T>
void solve_unblocked(const Matrix<T>& a, const Matrix<T>& x, Triangle triangle) {
  SAMPAN_DISPATCH(solve_one<T>)(a, x, triangle);
}

template <class T>
void factor_unblocked(const Matrix<T>& a) {
  SAMPAN_DISPATCH(factor<T>)(a);
}

template <class T>
void solve_in_lanes(const Stack<T>& a, const Stack<T>& x, Triangle triangle) {
  SAMPAN_DISPATCH(solve_in_lanes<T>)(a, x, triangle);
}

template <class T>
void factor_in_lanes(const Stack<T>& a, const Stack<T>& factors) {
  SAMPAN_DISPATCH(factor_in_lanes<T>)(a, factors);
}

template <class T>
void eliminate_in_lanes(const Stack<T>& a, const Stack<T>& factors, int32_t* pivots) {
  SAMPAN_DISPATCH(eliminate_in_lanes<T>)(a, factors, pivots);
}

template <class T>
bool invert_factored_in_lanes(const Stack<T>& factors, const Stack<T>& inverses) {
  return SAMPAN_DISPATCH(invert_factored_in_lanes<T>)(factors, inverses);
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be in parentheses
#define SAMPAN_INSTANTIATE(T, C)                                                \
  template void solve_unblocked(const Matrix<T>&, const Matrix<T>&, Triangle);  \
  template void solve_unblocked(const Matrix<C>&, const Matrix<C>&, Triangle);  \
  template void factor_unblocked(const Matrix<T>&);                             \
  template void factor_unblocked(const Matrix<C>&);                             \
  template void solve_in_lanes(const Stack<T>&, const Stack<T>&, Triangle);     \
  template void factor_in_lanes(const Stack<T>&, const Stack<T>&);              \
  template void eliminate_in_lanes(const Stack<T>&, const Stack<T>&, int32_t*); \
  template bool invert_factored_in_lanes(const Stack<T>&, const Stack<T>&)
// NOLINTEND(bugprone-macro-parentheses)
SAMPAN_INSTANTIATE(float, std::complex<float>);
SAMPAN_INSTANTIATE(double, std::complex<double>);

}  // namespace sampan::cpu
#endif
