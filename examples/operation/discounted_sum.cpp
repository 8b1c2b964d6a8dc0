// An operation defined outside the library: y[i] = x[i] + discount * y[i - 1] along the last axis.
// Each step needs the one before, so a loop in Python would be slow.
#include <sampan/extension.h>

namespace {

using namespace sampan;

Layouts infer(const Call& call) {
  const Tensor& input = call.inputs[0];
  if (input.dim() == 0 || (input.dtype() != DType::Float32 && input.dtype() != DType::Float64)) {
    throw Error(ErrorKind::RuntimeError, "input must be float32 or float64, and have a dimension");
  }
  return {Layout(input.shape(), input.dtype())};
}

template <class T>
void sum_rows(const Tensor& input, const Tensor& output, T discount, bool reverse) {
  const T* x = input.data<T>();
  T* y = output.mutable_data<T>();
  const int64_t length = input.extent(-1);
  for_ranges(input.count() / length, 16384 / length, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T total = 0;
      for (int64_t step = 0; step < length; ++step) {
        const int64_t i = row * length + (reverse ? length - 1 - step : step);
        y[i] = total = x[i] + discount * total;
      }
    }
  });
}

// No kernel runs when every result is empty.
void kernel(const Call& call, Outputs outputs) {
  const Tensor& input = call.inputs[0];
  const bool reverse = call.attrs[1].as<bool>();
  if (input.dtype() == DType::Float32) {
    sum_rows(input, outputs[0], call.attrs[0].as<float>(), reverse);
  } else {
    sum_rows(input, outputs[0], call.attrs[0].as<double>(), reverse);
  }
}

// The same sum in the other direction. It is an operation itself, so derivatives of any order work.
Grads derivative(const Call& call, const Backward& backward) {
  const Attr attrs[] = {call.attrs[0], !call.attrs[1].as<bool>()};
  return sampan::call({call.op, backward.grad(), attrs});
}

}  // namespace

SAMPAN_LIBRARY {
  using Type = Param::Type;
  define_operation({
      .name = "example.discounted_sum",
      .doc = "Running sums along the last axis, in which each earlier term has been discounted.",
      .params = {{.name = "input", .type = Type::Tensor},
                 {.name = "discount", .type = Type::Float},
                 {.name = "reverse",
                  .type = Type::Bool,
                  .default_value = [] { return Attr(false); }}},
      .infer = infer,
      .kernel = kernel,
      .derivative = derivative,
      .saves_inputs = false,
  });
}
