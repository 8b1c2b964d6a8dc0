#include <algorithm>

#include "backends/cpu/convert.h"
#include "backends/cpu/gemm/half.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/matrices.h"
#include "runtime/derived_cache.h"
#include "runtime/parallel.h"
#include "schema/matrix.h"

namespace sampan::cpu {
namespace {

// With more rows than this, packing the right operand is a negligible part of a product.
constexpr int64_t kManyRows = 512;

struct Sizes {
  IntRef batch;
  int64_t count;
  int64_t m;
  int64_t n;
  int64_t k;
};

template <class T>
Tensor as(const Tensor& tensor) {
  if (!tensor.defined() || tensor.dtype() == kDTypeOf<T>) return tensor;
  return contiguous_as(tensor, kDTypeOf<T>);
}

// The right operand ready-packed, if it is a weight that has stopped changing.
template <class T>
Tensor packed_right(const op::RawMatmul& args, const Gemm<T>& product) {
  constexpr int64_t kGemmPanels = 0x6e33;
  constexpr int64_t kSmallest = 1 << 13;
  if (product.m > kManyRows || product.k * product.n < kSmallest || !uses_packed_b(product)) {
    return {};
  }
  return cached_form(args.right, {kGemmPanels, args.transpose_right ? 1 : 0}, [&] {
    using W = Widened<T>;
    const Tensor right = as<W>(args.right);
    Tensor packed = Tensor::allocate({{packed_size<W>(product.k, product.n)}, kDTypeOf<W>});
    pack_matrix(Matrices<W>(right, {}, args.transpose_right)[0], product.k, product.n,
                packed.mutable_data<W>());
    return packed;
  });
}

template <class T>
void multiply_floats(const op::RawMatmul& args, const Sizes& s, T* out) {
  Tensor left = args.left;
  const Matrices<T> b(args.right, s.batch, args.transpose_right);
  const Matrices<T> added(args.addend, s.batch);
  Matrices<T> a(left, s.batch, args.transpose_left);

  // A batch against one matrix is a single tall product, which packs that matrix only once.
  if (const auto tall_addend = added.stacked(s.m); tall_addend && b.is_shared()) {
    if (!a.stacked(s.m) && !args.transpose_left && s.m < std::min(s.n, kManyRows)) {
      left = contiguous_as(left, kDTypeOf<T>);
      a = Matrices<T>(left, s.batch);
    }
    if (const auto tall = a.stacked(s.m)) {
      Gemm<T> product{s.count * s.m, s.n, s.k, *tall, b[0], out, s.n, *tall_addend};
      const Tensor packed = packed_right(args, product);
      if (packed.defined()) product.packed_b = packed.data<Widened<T>>();
      return gemm(product);
    }
  }
  gemm_batched<T>(s.count, [&](int64_t i) {
    return Gemm<T>{s.m, s.n, s.k, a[i], b[i], out + i * s.m * s.n, s.n, added[i]};
  });
}

// Every integer dtype wraps as the low bits of unsigned 64-bit arithmetic do.
void multiply_integers(const op::RawMatmul& args, const Sizes& s, int64_t* out) {
  constexpr int64_t kGrain = 1 << 14;
  const Tensor left = as<int64_t>(args.left);
  const Tensor right = as<int64_t>(args.right);
  const Tensor addend = as<int64_t>(args.addend);
  const Matrices<int64_t> lefts(left, s.batch, args.transpose_left);
  const Matrices<int64_t> rights(right, s.batch, args.transpose_right);
  const Matrices<int64_t> addends(addend, s.batch);
  parallel_for(s.count * s.m, kGrain / s.n / (s.k + 1), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const auto a = lefts[row / s.m].from(row % s.m, 0);
      const auto b = rights[row / s.m];
      const auto added = addends[row / s.m].from(row % s.m, 0);
      auto* sums = reinterpret_cast<uint64_t*>(out + row * s.n);
      for (int64_t j = 0; j < s.n; ++j) sums[j] = added.data == nullptr ? 0 : *added.at(0, j);
      for (int64_t step = 0; step < s.k; ++step) {
        const uint64_t factor = *a.at(0, step);
        for (int64_t j = 0; j < s.n; ++j) sums[j] += factor * *b.at(step, j);
      }
    }
  });
}

void run(const op::RawMatmul& args, Outputs outputs) {
  const Tensor& result = outputs[0];
  const int64_t m = result.extent(-2);
  const int64_t n = result.extent(-1);
  const Sizes sizes{result.extents().drop_last(2), result.count() / (m * n), m, n,
                    args.left.extent(args.transpose_left ? -2 : -1)};
  if (is_floating(result.dtype())) {
    return visit_floating(result.dtype(), [&]<class T>(T) {
      multiply_floats(args, sizes, result.mutable_data<T>());
    });
  }
  const StagedOutput out(result, DType::Int64);
  multiply_integers(args, sizes, out.data<int64_t>());
  out.commit();
}

SAMPAN_CPU_KERNEL(RawMatmul, run);

}  // namespace
}  // namespace sampan::cpu
