#include <algorithm>
#include <climits>
#include <numeric>

#include "backends/gpu/kernel.h"
#include "backends/gpu/switches.h"
#include "core/int_math.h"
#include "runtime/device/runtime.h"
#include "schema/matrix.h"

namespace sampan::gpu {
namespace {

/// The side of the square that a block of matmul.cl makes.
constexpr int64_t kTile = 64;

void multiply_ourselves(const Array& out, const Array& left, const Array& right,
                        const Array& addend) {
  Launch launch("matmul", "matmul", kernel_dtype(out.dtype()), out.sizes,
                {{"out", out}, {"left", left}, {"right", right}, {"addend", addend}});
  const auto steps = [](const Array& m) {
    return m.in_memory() ? Ints{m.step(-2), m.step(-1)} : Ints{0, 0};
  };
  launch.integers("out_steps", steps(out)).integers("addend_steps", steps(addend));
  launch.integers("left_steps", steps(left)).integers("right_steps", steps(right.transposed()));
  launch.integer("rows", out.size(-2)).integer("columns", out.size(-1));
  launch.integer("inner", left.size(-1));
  Ints dims(out.sizes.size() - 2);
  std::iota(dims.begin(), dims.end(), 0);
  const int64_t tiles = ceil_div(out.size(-2), kTile) * ceil_div(out.size(-1), kTile);
  launch.run(launch.space("batches", dims) * tiles * kThreads);
}

/// The distance between columns, if BLAS can take the matrices as column-major.
std::optional<int> leading_dimension(const Array& m) {
  const int64_t leading = m.size(-1) == 1 ? m.size(-2) : m.step(-1);
  if ((m.size(-2) > 1 && m.step(-2) != 1) || leading < m.size(-2) || leading > INT_MAX) return {};
  return static_cast<int>(leading);
}

bool suits_blas(const Array& m) {
  return m.can_merge(0, m.rank() - 2) &&
         (leading_dimension(m) || leading_dimension(m.transposed()));
}

Gemm::Matrix blas_matrix(const Array& m) {
  const std::optional<int> plain = leading_dimension(m);
  return {m.data, !plain, plain ? *plain : *leading_dimension(m.transposed()),
          m.merged(0, m.rank() - 2).step(0)};
}

void multiply_by_vendor(const Array& out, const Array& left, const Array& right,
                        const Array& addend, size_t workspace_bytes) {
  const auto suited = [](const Array& m) { return suits_blas(m) ? m : m.converted(m.dtype()); };
  Array a = suited(left);
  Array b = suited(right);
  const Array result = suits_blas(out) ? out : Array::temporary(out.sizes, out.dtype());
  if (addend.present() && addend.data != result.data) copy(result, addend);
  Array c = result;
  if (!leading_dimension(c))
    std::tie(c, a, b) = std::tuple(c.transposed(), b.transposed(), a.transposed());

  const auto size = [](int64_t value) { return static_cast<int>(value); };
  const Gemm gemm{a.dtype(),
                  out.dtype(),
                  size(c.size(-2)),
                  size(c.size(-1)),
                  size(a.size(-1)),
                  size(c.count() / c.size(-2) / c.size(-1)),
                  blas_matrix(a),
                  blas_matrix(b),
                  blas_matrix(c),
                  addend.present() ? 1.0 : 0.0,
                  allow_tf32 && a.dtype() == DType::Float32,
                  workspace_bytes != 0 ? library_workspace(workspace_bytes) : nullptr};
  accel::Workspace::current().stream().submit(
      [&driver = current_driver(), gemm](accel::Stream& stream) {
        driver.multiply(stream.handle, gemm);
      });
  if (result.data != out.data) copy(out, result);
}

void run_matmul(const op::RawMatmul& a, Outputs out) {
  const auto operand = [](const Array& m, bool transposed) {
    return transposed ? m.transposed() : m;
  };
  multiply(out[0], operand(a.left, a.transpose_left), operand(a.right, a.transpose_right),
           a.addend);
}

}  // namespace

void multiply(const Array& out, const Array& left, const Array& right, const Array& addend) {
  if (out.count() == 0) return;
  const int64_t batch_dims = out.rank() - 2;
  const auto batched = [&](const Array& m) {
    Ints shape = IntRef(out.sizes).first(batch_dims);
    shape.append({m.size(-2), m.size(-1)});
    return m.broadcast(shape);
  };
  const Array a = batched(left);
  const Array b = batched(right);
  const Array term = addend.broadcast(out.sizes);
  // One right operand for the whole batch makes one tall product.
  const auto tall = [&](const Array& m) { return m.can_merge(0, batch_dims + 1); };
  if (batch_dims > 0 && right.rank() == 2 && tall(out) && tall(a) && tall(term)) {
    const auto rows = [&](const Array& m) { return m.merged(0, batch_dims + 1); };
    return multiply(rows(out), rows(a), right, rows(term));
  }

  const Step step("product");
  const bool fits = std::max({out.count() / out.size(-2) / out.size(-1), out.size(-2), out.size(-1),
                              left.size(-1)}) <= INT_MAX;
  if (is_floating(out.dtype()) && fits && left.size(-1) > 0) {
    if (const std::optional<size_t> bytes = current_driver().blas_workspace()) {
      return multiply_by_vendor(out, a, b, term, *bytes);
    }
  }
  multiply_ourselves(out, a, b, term);
}

SAMPAN_GPU_KERNEL(RawMatmul, run_matmul);

}  // namespace sampan::gpu
