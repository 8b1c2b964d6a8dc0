#include "backends/cpu/conv/transform.h"

#include <array>
#include <utility>

#define SAMPAN_SIMD_FILE "backends/cpu/conv/transform.cpp"
#include "backends/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

struct Matrix {
  int rows;
  int columns;
  double at[6][6];

  constexpr Matrix transposed() const {
    Matrix other = {columns, rows, {}};
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) other.at[j][i] = at[i][j];
    }
    return other;
  }
};

/// The Toom-Cook matrices for interpolation at 0, some pairs of opposite points, and infinity.
constexpr Matrix matrix_of(Transform transform, Scheme scheme) {
  const auto [kernel, tile] = scheme;
  const int size = tile + kernel - 1;
  // Points nearer to 1 in size than the usual 2 keep the powers, and so the rounding, smaller.
  const std::array<double, 5> points =
      size == 4 ? std::array<double, 5>{0, 1, -1} : std::array{0.0, 0.625, -0.625, 1.5, -1.5};

  Matrix input = {size, size, {}};
  Matrix filter = {size, kernel, {}};
  Matrix output = {tile, size, {}};
  for (int i = 0; i < size; ++i) {
    // The polynomial that is zero at every other point.
    double* row = input.at[i];
    row[0] = 1;
    double scale = 1;
    for (int j = 0; j < size - 1; ++j) {
      if (j == i) continue;
      for (int k = size - 1; k >= 0; --k) row[k] = (k > 0 ? row[k - 1] : 0) - points[j] * row[k];
      if (i < size - 1) scale *= points[i] - points[j];
    }
    if (i == size - 1) break;
    double power = 1;
    for (int k = 0; k < size; ++k, power *= points[i]) {
      if (k < kernel) filter.at[i][k] = power / scale;
      if (k < tile) output.at[k][i] = power;
    }
  }
  filter.at[size - 1][kernel - 1] = 1;
  output.at[tile - 1][size - 1] = 1;
  const Matrix all[] = {input, filter, output, output.transposed(), filter.transposed()};
  return all[static_cast<int>(transform)];
}

template <Transform kKind, int kScheme>
constexpr Matrix kMatrix = matrix_of(kKind, kSchemes[kScheme]);

/// The column from which a row's sum starts: one that needs no multiplication, if there is one.
constexpr int leading_column(const Matrix& m, int row) {
  int best = 0;
  for (int j = 0; j < m.columns; ++j) {
    if (m.at[row][best] != 1 && m.at[row][j] != 0) best = j;
  }
  return best;
}

/// Row kRow of the matrix times x, with no work spent on its zeros and ones.
template <const Matrix& kM, int kRow, int kColumn = kM.columns - 1>
HWY_INLINE Vec<float> combine(const Vec<float>* x) {
  const Tag<float> d;
  constexpr int kLeading = leading_column(kM, kRow);
  if constexpr (kColumn < 0) {
    constexpr auto kFactor = static_cast<float>(kM.at[kRow][kLeading]);
    return kFactor == 1 ? x[kLeading] : hn::Mul(x[kLeading], hn::Set(d, kFactor));
  } else {
    constexpr auto kFactor = static_cast<float>(kM.at[kRow][kColumn]);
    const Vec<float> rest = combine<kM, kRow, kColumn - 1>(x);
    if constexpr (kFactor == 0 || kColumn == kLeading) return rest;
    if constexpr (kFactor == 1) return hn::Add(rest, x[kColumn]);
    if constexpr (kFactor == -1) return hn::Sub(rest, x[kColumn]);
    if constexpr (kFactor < 0) return hn::NegMulAdd(x[kColumn], hn::Set(d, -kFactor), rest);
    return hn::MulAdd(x[kColumn], hn::Set(d, kFactor), rest);
  }
}

template <const Matrix& kM, int... kRow>
HWY_INLINE void apply(const float* from, int64_t stride, Vec<float>* y,
                      std::integer_sequence<int, kRow...>) {
  Vec<float> x[kM.columns];
#pragma GCC unroll 6
  for (int j = 0; j < kM.columns; ++j) x[j] = hn::LoadU(Tag<float>(), from + j * stride);
  ((y[kRow] = combine<kM, kRow>(x)), ...);
}

/// to = M from M', for each square and each vector of channels.
template <Transform kKind, int kScheme>
bool transform_as(const TileBatch& batch) {
  static constexpr const Matrix& kM = kMatrix<kKind, kScheme>;
  constexpr auto kRows = std::make_integer_sequence<int, kMatrix<kKind, kScheme>.rows>();
  constexpr int64_t kStep = kLanes<float>;
  const Tag<float> d;
  const Squares<const float> from = batch.from;
  const Squares<float> to = batch.to;
  Vec<float> spoilt = hn::Zero(d);
  for (int64_t index = 0; index < batch.count; ++index) {
    for (int64_t channel = 0; channel < batch.channels; channel += kStep) {
      HWY_ALIGN float half[kM.columns * kM.rows * kStep];
      Vec<float> y[kM.rows];
      const float* in = from.data + from.offsets[index] + channel;
      for (int j = 0; j < kM.columns; ++j, in += from.column_stride) {
        apply<kM>(in, from.row_stride, y, kRows);
#pragma GCC unroll 6
        for (int i = 0; i < kM.rows; ++i) hn::Store(y[i], d, half + (j * kM.rows + i) * kStep);
      }
      float* out = to.data + to.offsets[index] + channel;
      for (int i = 0; i < kM.rows; ++i, out += to.row_stride) {
        apply<kM>(half + i * kStep, kM.rows * kStep, y, kRows);
        Vec<float> total = hn::Zero(d);
#pragma GCC unroll 6
        for (int j = 0; j < kM.rows; ++j) {
          total = j == 0 ? y[j] : hn::Add(total, y[j]);
          if constexpr (kKind == Transform::kOutput) {
            y[j] = hn::Add(y[j], hn::LoadU(d, batch.bias + channel));
          }
          hn::StoreU(y[j], d, out + j * to.column_stride);
        }
        if constexpr (kM.rows < kM.columns) spoilt = hn::Or(spoilt, hn::Sub(total, total));
      }
    }
  }
  return hn::AllFalse(d, hn::IsNaN(spoilt));
}

template <Transform kKind>
bool transform_any(const TileBatch& batch) {
  if (batch.scheme == kSchemes[0]) return transform_as<kKind, 0>(batch);
  return batch.scheme == kSchemes[1] ? transform_as<kKind, 1>(batch)
                                     : transform_as<kKind, 2>(batch);
}

bool transform_tiles(Transform transform, const TileBatch& batch) {
  using enum Transform;
  static constexpr std::array kFunctions = {transform_any<kInput>, transform_any<kFilter>,
                                            transform_any<kOutput>, transform_any<kFromOutput>,
                                            transform_any<kToFilter>};
  return kFunctions[static_cast<size_t>(transform)](batch);
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

bool transform_tiles(Transform transform, const TileBatch& batch) {
  return SAMPAN_DISPATCH(transform_tiles)(transform, batch);
}

}  // namespace sampan::cpu
#endif
