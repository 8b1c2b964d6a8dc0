#pragma once

#include <iterator>
#include <optional>

#include "backends/cpu/gemm/gemm.h"
#include "sampan/tensor.h"

namespace sampan::cpu {

/// A tensor seen as matrices, with its leading dimensions broadcast to `batch`. A dimension that is
/// missing or of size 1 has stride 0, and an undefined tensor gives absent matrices.
template <class T>
class Matrices {
 public:
  Matrices(const Tensor& tensor, IntRef batch, bool transposed = false)
      : batch_(batch), steps_(batch.size(), 0) {
    if (!tensor.defined()) return;
    const auto step = [&](int64_t dim) {
      return -dim <= tensor.dim() && tensor.extent(dim) != 1 ? tensor.step(dim) : 0;
    };
    first_ = {tensor.data<T>(), step(-2), step(-1)};
    if (transposed) first_ = first_.transposed();
    for (int64_t d = 0; d < std::ssize(batch); ++d) steps_[d] = step(d - std::ssize(batch) - 2);
  }

  /// `index` counts through the batch in row-major order.
  MatrixView<T> operator[](int64_t index) const {
    MatrixView<T> matrix = first_;
    if (index == 0 || matrix.data == nullptr) return matrix;
    for (size_t d = batch_.size() - 1; d > 0; index /= batch_[d--]) {
      matrix.data += index % batch_[d] * steps_[d];
    }
    matrix.data += index * steps_[0];
    return matrix;
  }

  /// Whether the whole batch is the same matrix.
  bool is_shared() const { return stacks(1, 0); }

  /// All the matrices, of `rows` rows each, as one tall matrix, if their rows are evenly spaced.
  std::optional<MatrixView<T>> stacked(int64_t rows) const {
    MatrixView<T> tall = first_;
    for (size_t d = 0; rows == 1 && d < batch_.size(); ++d) {
      if (batch_[d] != 1) tall.row_stride = steps_[d];
    }
    return stacks(rows, tall.row_stride) ? std::optional(tall) : std::nullopt;
  }

 private:
  bool stacks(int64_t rows, int64_t row_stride) const {
    for (size_t d = batch_.size(); d-- > 0; rows *= batch_[d]) {
      if (batch_[d] != 1 && steps_[d] != rows * row_stride) return false;
    }
    return true;
  }

  MatrixView<T> first_;
  IntRef batch_;
  Ints steps_;
};

}  // namespace sampan::cpu
