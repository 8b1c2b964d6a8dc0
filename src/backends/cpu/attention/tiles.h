// Attention on one head at a time, tile by tile, for float or double.
#pragma once

#include <cstdint>

#include "backends/cpu/gemm/gemm.h"
#include "core/function_ref.h"

namespace sampan::cpu {

/// No size is zero.
struct AttentionSizes {
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t key_width;
  int64_t value_width;
  double scale;
  bool causal;
};

/// A result matrix with contiguous rows.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t stride = 0;

  T* operator[](int64_t row) const { return data + row * stride; }
};

template <class T>
struct AttentionInputs {
  MatrixView<T> query;
  MatrixView<T> key;
  MatrixView<T> value;
  /// Optional: queries by keys, added to the scores.
  MatrixView<T> mask;
};

/// `statistics` has two rows: each query's largest score, and the reciprocal of its sum of
/// exponentials. One log-sum-exp would lose the sum beside a huge mask value.
template <class T>
struct AttentionForward : AttentionInputs<T> {
  Rows<T> output;
  Rows<T> statistics;
};

template <class T>
struct AttentionBackward : AttentionInputs<T> {
  MatrixView<T> output;
  MatrixView<T> statistics;
  MatrixView<T> grad_output;
  Rows<T> grad_query;
  Rows<T> grad_key;
  Rows<T> grad_value;
};

template <class T>
void attend(const AttentionSizes& sizes, FunctionRef<AttentionForward<T>(int64_t head)> heads);

template <class T>
void attend_backward(const AttentionSizes& sizes,
                     FunctionRef<AttentionBackward<T>(int64_t head)> heads);

}  // namespace sampan::cpu
