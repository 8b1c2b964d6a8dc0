#include "backends/gpu/matrices.h"

#include <algorithm>
#include <climits>
#include <cmath>

namespace sampan::gpu {

Array diagonal_of(const Array& matrices) {
  Array diagonal = matrices.without_dims(matrices.rank() - 1);
  diagonal.sizes.back() = std::min(matrices.size(-2), matrices.size(-1));
  diagonal.steps.back() += matrices.step(-1);
  return diagonal;
}

void calculate(Function function, const Array& out, Span<Array> inputs) {
  apply(function, widest(is_complex(out.dtype()) ? out.dtype() : inputs[0].dtype()), out, inputs);
}

Array conjugated(const Array& x) {
  if (!is_complex(x.dtype())) return x;
  const Array result = Array::temporary(x.sizes, x.dtype());
  calculate(Function::Conjugate, result, x);
  return result;
}

void fill_identity(const Array& out) {
  copy(out, Array::number(0));
  copy(diagonal_of(out), Array::number(1));
}

void keep_lower(const Array& out, const Array& x) {
  const Array kept = Array::temporary({out.size(-2), out.size(-1)}, DType::Bool);
  apply(Function::Le, DType::Int64, kept,
        {Array::positions(kept.sizes, {0, 1}), Array::positions(kept.sizes, {1, 0})});
  calculate(Function::Where, out, {kept, x, Array::number(0)});
}

void multiply_matrices(const Array& out, const Array& left, const Array& right,
                       const Array& addend) {
  if (!is_complex(out.dtype())) return multiply(out, left, right, addend);
  const auto part = [](const Array& z, int64_t which) {
    return z.parts().narrowed(-1, which, 1).without_dims(z.rank());
  };
  const Step step("parts");
  const Array negated = Array::temporary(left.sizes, real_dtype(left.dtype()));
  calculate(Function::Neg, negated, part(left, 1));
  for (const int64_t k : {0, 1}) {
    multiply(part(out, k), part(left, 0), part(right, k), part(addend, k));
    multiply(part(out, k), k == 0 ? negated : part(left, 1), part(right, 1 - k), part(out, k));
  }
}

Array peaks_of(const Array& matrices) {
  const Array peaks = Array::temporary(corner(matrices, 1, 1).sizes, DType::Float64);
  const Step step("magnitudes");
  const Array magnitudes = Array::temporary(matrices.sizes, DType::Float64);
  calculate(Function::Abs, magnitudes, matrices);
  reduce(peaks, {Fold::Largest, DType::Float64, magnitudes});
  return peaks;
}

void spoil(const Array& matrices, const Array& peaks) {
  const Array factors = Array::temporary(peaks.sizes, DType::Float64);
  calculate(Function::AddScaled, factors, {Array::number(1), peaks, Array::number(0)});
  calculate(Function::Mul, matrices, {matrices, factors});
}

void copy_finite(const Array& out, const Array& matrices, const Array& peaks) {
  const Array finite = Array::temporary(peaks.sizes, DType::Bool);
  calculate(Function::Lt, finite, {peaks, Array::number(HUGE_VAL)});
  calculate(Function::Where, out, {finite, matrices, Array::number(0)});
}

Array send(const std::vector<double>& values) {
  const Array array = Array::temporary({std::ssize(values), 1, 1}, DType::Float64);
  accel::Workspace::current().stream().upload(array.data, values.data(),
                                              values.size() * sizeof(double));
  return array;
}

SolverLibrary* solver_for(const Array& matrices) {
  const int64_t shorter = std::min(matrices.size(-2), matrices.size(-1));
  const int64_t longer = std::max(matrices.size(-2), matrices.size(-1));
  // It takes the matrices one by one, and our kernels all at once.
  const bool suits = shorter > kSmallSide && longer <= INT_MAX &&
                     matrices.count() / shorter / longer <= shorter / 8;
  const bool is_captured = accel::Workspace::current().stream().pool != 0;
  return suits && !is_captured ? current_driver().solver() : nullptr;
}

}  // namespace sampan::gpu
