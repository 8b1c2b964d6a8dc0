#include "schema/attention.h"

#include "backends/cpu/attention/tiles.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/matrices.h"

namespace sampan::cpu {
namespace {

// What the forward and the backward both read.
template <class T>
struct Heads {
  template <class Args>
  explicit Heads(const Args& args)
      : batch(args.query.extents().drop_last(2)),
        sizes{product(args.query.shape().drop_last(2)).value(),
              args.query.extent(-2),
              args.key.extent(-2),
              args.key.extent(-1),
              args.value.extent(-1),
              args.scale,
              args.causal},
        query(args.query, batch),
        key(args.key, batch),
        value(args.value, batch),
        mask(args.mask, batch) {}

  AttentionInputs<T> operator[](int64_t i) const { return {query[i], key[i], value[i], mask[i]}; }

  IntRef batch;
  AttentionSizes sizes;
  Matrices<T> query;
  Matrices<T> key;
  Matrices<T> value;
  Matrices<T> mask;
};

template <class T>
class Results {
 public:
  Results(const Tensor& tensor, IntRef batch)
      : data_(tensor.mutable_data<T>()), matrices_(tensor, batch) {}

  Rows<T> operator[](int64_t i) const {
    const MatrixView<T> matrix = matrices_[i];
    return {data_ + (matrix.data - data_), matrix.row_stride};
  }

 private:
  T* data_;
  Matrices<T> matrices_;
};

template <class T>
void forward(const op::RawAttention& args, Outputs outputs) {
  const Heads<T> heads(args);
  const Results<T> output(outputs[0], heads.batch);
  const Results<T> statistics(outputs[1], heads.batch);
  attend<T>(heads.sizes,
            [&](int64_t i) { return AttentionForward<T>{heads[i], output[i], statistics[i]}; });
}

template <class T>
void backward(const op::RawAttentionBackward& args, Outputs outputs) {
  const Heads<T> heads(args);
  const Matrices<T> output(args.output, heads.batch);
  const Matrices<T> statistics(args.statistics, heads.batch);
  const Matrices<T> grad(args.grad, heads.batch);
  const Results<T> query(outputs[0], heads.batch);
  const Results<T> key(outputs[1], heads.batch);
  const Results<T> value(outputs[2], heads.batch);
  attend_backward<T>(heads.sizes, [&](int64_t i) {
    return AttentionBackward<T>{heads[i], output[i], statistics[i], grad[i],
                                query[i], key[i],    value[i]};
  });
}

bool accepts(const op::RawAttention& args) {
  return args.query.count() > 0 && args.value.count() > 0 && !is_half(args.query.dtype());
}

void run_forward(const op::RawAttention& args, Outputs outputs) {
  (args.query.dtype() == DType::Float32 ? forward<float> : forward<double>)(args, outputs);
}

void run_backward(const op::RawAttentionBackward& args, Outputs outputs) {
  (args.query.dtype() == DType::Float32 ? backward<float> : backward<double>)(args, outputs);
}

SAMPAN_CPU_KERNEL(RawAttention, run_forward, accepts);
SAMPAN_CPU_KERNEL(RawAttentionBackward, run_backward);

}  // namespace
}  // namespace sampan::cpu
