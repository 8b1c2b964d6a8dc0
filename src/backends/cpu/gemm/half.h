// Products of float16 or bfloat16 matrices. The sums are in float, and are rounded once.
#pragma once

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/narrow.h"

namespace sampan::cpu {

/// c = a * b + addend. The fields are as for float.
template <Narrow S>
struct Gemm<S> {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixView<S> a;
  MatrixView<S> b;
  S* c = nullptr;
  int64_t c_stride = 0;
  MatrixView<S> addend = {};
  /// Optional: b, widened, as pack_matrix left it.
  const float* packed_b = nullptr;
};

template <Narrow S>
void gemm_batched(int64_t count, FunctionRef<Gemm<S>(int64_t index)> product);

template <Narrow S>
void gemm(const Gemm<S>& product) {
  gemm_batched<S>(1, [&](int64_t) { return product; });
}

template <Narrow S>
bool uses_packed_b(const Gemm<S>& product);

}  // namespace sampan::cpu
