// Running a function on a whole batch at once. Each wrapper hides its value's first dimension.
#include <algorithm>
#include <vector>

#include "autograd/function_transform.h"
#include "ops/batch.h"
#include "ops/rules.h"
#include "schema/random.h"

namespace sampan {
namespace autograd {
namespace {

class Vmap final : public Transform {
 public:
  Vmap(SymInt size, Randomness randomness) : size_(size), randomness_(randomness) {}

  Tensors hide_batch(Tensors values) {
    for (Tensor& value : values) {
      if (!value.defined()) continue;
      value = wrap(value, {value.shape().drop_first(1), value.strides().drop_first(1),
                           value.dtype(), value.offset()});
    }
    return values;
  }

  Tensor values_of(const Tensor& wrapper) const override {
    SAMPAN_CHECK(is_running(), RuntimeError,
                 "a tensor of shape {} escaped from inside vmap; return it from the function",
                 wrapper.shape());
    SAMPAN_FAIL(RuntimeError,
                "inside vmap a tensor has a different value for each example, so it cannot be "
                "read, branched on, or used to find a shape");
  }

  Tensors run(const Call& c) override {
    if (&c.op == &op::RawRandomKey::op) return draw_keys(c);
    SmallVector<bool, 4> batched;
    for (const Tensor& input : c.inputs) batched.push_back(owns(input));
    if (std::find(batched.begin(), batched.end(), true) == batched.end())
      return call_with(c, c.inputs);

    // An error should give the shapes that the caller sees.
    if (c.op.infer(c).empty() && !c.op.mutates) return {};
    const Tensors values = unwrap(c.inputs);
    const Batch batch(size_, values, batched);
    if (c.op.mutates) {
      SAMPAN_CHECK(batched[0], RuntimeError,
                   "inside vmap, a tensor that all examples share cannot be overwritten with one "
                   "that differs between them; use the out-of-place operation");
      return call_with(c, {values[0], batch.aligned(values[1], batch.rank(values[0]))});
    }
    Tensors results;
    if (c.op.batched != nullptr) results = c.op.batched({c.op, values, c.attrs}, batch);
    if (results.empty())
      return loop([&](Span<Tensor> slices) { return call_with(c, slices); }, c.inputs);
    return hide_batch(std::move(results));
  }

  Tensors run_opaque(const Opaque& opaque, Span<Tensor> inputs) override {
    const bool batched =
        std::any_of(inputs.begin(), inputs.end(), [&](const Tensor& t) { return owns(t); });
    return batched ? loop(opaque.apply, inputs) : opaque.apply(inputs);
  }

 private:
  Tensors draw_keys(const Call& c) {
    SAMPAN_CHECK(randomness_ != Randomness::Error, RuntimeError,
                 "vmap was given randomness='error'; say whether the examples get the 'same' or "
                 "'different' random numbers");
    if (randomness_ == Randomness::Same) return call_with(c, {});
    return loop([&](Span<Tensor>) { return call_with(c, {}); }, {});
  }

  Tensors loop(FunctionRef<Tensors(Span<Tensor>)> f, Span<Tensor> inputs) {
    // An empty batch still needs the results' shapes, so it runs once on zeros.
    const int64_t count = size_.value();
    std::vector<Tensors> examples(std::max<int64_t>(count, 1), inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!owns(inputs[i])) continue;
      const Tensor& value = unwrap(inputs[i]);
      const Tensors slices =
          count > 0 ? unbind(value) : Tensors{new_zeros(value, inputs[i].shape())};
      for (size_t k = 0; k < examples.size(); ++k) examples[k][i] = slices[k];
    }
    for (Tensors& example : examples) example = f(example);

    Tensors results = examples[0];
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].defined()) continue;
      Tensors parts;
      for (const Tensors& example : examples) parts.push_back(example[i]);
      results[i] = count > 0 ? stack(parts) : narrow(stack(parts), 0, 0, 0);
    }
    return hide_batch(std::move(results));
  }

  SymInt size_;
  Randomness randomness_;
};

}  // namespace
}  // namespace autograd

Tensors vmap(const Function& f, Span<Tensor> inputs, Randomness randomness) {
  SAMPAN_CHECK(!inputs.empty(), ValueError, "vmap: there is no tensor to map over");
  Tensors values;
  for (const Tensor& input : inputs) {
    SAMPAN_CHECK(input.dim() > 0 && input.size(0) == inputs[0].size(0), ValueError,
                 "vmap: expected all tensors to have the same size in the mapped dimension, but "
                 "with that first, their shapes include {} and {}",
                 inputs[0].shape(), input.shape());
    values.push_back(live_value(input));
  }
  const SymInt size = inputs[0].size(0);
  const auto mapped = Ref<autograd::Vmap>::make(size, randomness);
  Tensors outputs = [&] {
    const autograd::Running running(*mapped);
    Tensors results = f(mapped->hide_batch(values));
    for (Tensor& result : results) result = live_value(result);
    return results;
  }();
  for (Tensor& output : outputs) {
    Shape shape = output.shape();
    shape.insert(0, size);
    output = mapped->owns(output) ? Tensor(mapped->unwrap(output)) : expand(output, shape);
  }
  return outputs;
}

}  // namespace sampan
