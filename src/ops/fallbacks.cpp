#include "ops/fallbacks.h"

#include <algorithm>
#include <array>

#include "core/spine.h"
#include "ops/in_place.h"
#include "ops/rules.h"
#include "ops/unsigned.h"
#include "sampan/ops/reduction.h"
#include "schema/complex.h"
#include "schema/convolution.h"
#include "schema/copy.h"
#include "schema/index.h"
#include "schema/matrix.h"
#include "schema/reduction.h"

namespace sampan {
namespace {

bool is_lazy(const Tensor& t) { return t.defined() && (t.is_conj() || t.is_neg()); }
bool has_complex(const Tensor& t) { return t.defined() && is_complex(t.dtype()); }

bool is_complex_sum(const Call& c) {
  if (&c.op != &op::Sum::op) return false;
  const auto args = op::Sum::unpack(c);
  return has_complex(args.input) || (args.dtype && is_complex(*args.dtype));
}

/// The primitives that treat real and imaginary parts alike, and apart.
bool is_linear(const Op& op) {
  static constexpr std::array kOps = {&op::RawWindowPut::op, &op::RawIndexPut::op, &op::Gather::op,
                                      &op::Scatter::op,      &op::ScatterAdd::op,  &op::Flip::op,
                                      &op::RawEmbedding::op};
  return std::find(kOps.begin(), kOps.end(), &op) != kOps.end();
}

/// The primitives that multiply their first two inputs, and add the third if there is one.
bool is_bilinear(const Op& op) {
  return &op == &op::RawMatmul::op || &op == &op::RawConvolution::op ||
         &op == &op::RawTransposedConvolution::op || &op == &op::RawConvolutionWeight::op;
}

/// The call's result, from its parts.
Tensors assemble(const Call& c, const Tensor& real_part, const Tensor& imag_part) {
  const Tensor result = Tensor::allocate(std::move(c.op.infer(c)[0]), real_part.device());
  copy_(real(result), real_part);
  if (is_complex(result.dtype())) copy_(imag(result), imag_part);
  return {result};
}

Tensors run_on_parts(const Call& c) {
  const auto run = [&](Tensor (*part)(const Tensor&)) {
    Tensors inputs = c.inputs;
    for (Tensor& input : inputs) {
      if (has_complex(input)) input = part(input);
    }
    return execute({c.op, inputs, c.attrs})[0];
  };
  c.op.infer(c);
  return assemble(c, run(real), run(imag));
}

/// A new tensor of pairs as complex numbers, and not marked as a view.
Tensor from_pairs(const Tensor& pairs) { return detach(view_as_complex(pairs)); }

Tensors pick_pairs(const Call& c) {
  const auto args = op::RawIndex::unpack(c);
  args.infer();
  return {from_pairs(_index(view_as_real(args.input), wrap_dim(args.dim, args.input.dim()),
                            args.indices, args.wrap))};
}

Tensors add_pairs(const Call& c) {
  const auto args = op::Sum::unpack(c);
  const Tensor terms = to(args.input, args.infer()[0].dtype);
  if (!is_complex(terms.dtype())) return {sum(terms, args.dim, args.keepdim, terms.dtype())};
  const DimSet reduced(args.dim, terms.dim());
  Ints dims;
  for (int64_t d = 0; d < terms.dim(); ++d) {
    if (reduced.contains(d)) dims.push_back(d);
  }
  return {dims.empty() ? clone(terms) : from_pairs(sum(view_as_real(terms), dims, args.keepdim))};
}

/// Four real products. Copying the parts apart also settles their bits.
Tensors multiply_parts(const Call& c) {
  c.op.infer(c);
  const auto part = [&](size_t i, Tensor (*which)(const Tensor&)) {
    return i < c.inputs.size() && c.inputs[i].defined() ? clone(which(c.inputs[i])) : Tensor();
  };
  // A matrix product adds a whole term as it goes; a convolution only a bias.
  const bool accumulates = &c.op == &op::RawMatmul::op;
  const auto times = [&](const Tensor& left, const Tensor& right, const Tensor& addend) {
    const Tensor inputs[] = {left, right, addend};
    return execute({c.op, {inputs, c.inputs.size()}, c.attrs})[0];
  };
  const auto add_product = [&](const Tensor& total, const Tensor& left, const Tensor& right) {
    return accumulates ? times(left, right, total) : add_(times(left, right, {}), total);
  };
  const Tensor a = part(0, real);
  const Tensor b = part(0, imag);
  const Tensor x = part(1, real);
  const Tensor y = part(1, imag);
  const Tensor imag_part = add_product(times(a, y, part(2, imag)), b, x);
  return assemble(c, add_product(times(a, x, part(2, real)), neg_(b), y), imag_part);
}

Tensors multiply_along(const Call& c) {
  const auto args = op::RawProd::unpack(c);
  const Shape shape = args.infer()[0].shape;
  if (args.input.dim() == 0) return {clone(args.input)};
  if (args.input.size(args.dim) == 0) return {new_ones(args.input, shape)};
  const Tensor last = select(_scan(args.input, {}, args.dim, false, 1), args.dim, -1);
  return {clone(reshape(last, shape), MemoryFormat::Contiguous)};
}

Tensors execute_view(const Call& c) {
  Tensors views = execute(c);
  if (&c.op == &op::RawConjugated::op) views[0].impl().is_conj = !views[0].is_conj();
  if (&c.op == &op::RawNegated::op) views[0].impl().is_neg = !views[0].is_neg();
  return views;
}

Tensors execute_unusual(const Call& given) {
  if (given.op.takes_lazy) return execute(given);
  // The operations used below must record nothing.
  const Scoped no_grad(spine_state().grad_enabled, false);
  if (is_bilinear(given.op) && has_complex(given.inputs[0])) return multiply_parts(given);
  Tensors inputs = given.inputs;
  for (Tensor& input : inputs) {
    if (is_lazy(input)) input = clone(input);
  }
  // The write that ends an in-place call goes back through the target's bits.
  const bool in_place = given.into != nullptr && !is_lazy(*given.into);
  const Call c{given.op, inputs, given.attrs, in_place ? given.into : nullptr};
  if (is_complex_sum(c)) return add_pairs(c);
  if (std::any_of(inputs.begin(), inputs.end(), has_complex)) {
    if (&c.op == &op::RawIndex::op) return pick_pairs(c);
    if (is_linear(c.op)) return run_on_parts(c);
    if (&c.op == &op::RawProd::op) return multiply_along(c);
  }
  Tensors outputs = execute(c);
  for_each_input(c.op, inputs.size(), [&](size_t i, const Param& param, uint16_t) {
    if (param.mutated && is_lazy(given.inputs[i])) write(given.inputs[i], inputs[i]);
  });
  return outputs;
}

}  // namespace

Tensors execute_with_fallbacks(const Call& call) {
  if (call.op.is_view) return execute_view(call);
  bool unusual = is_complex_sum(call);
  for (const Tensor& input : call.inputs) {
    if (input.defined() && is_wide_unsigned(input.dtype())) return execute_unsigned(call);
    unusual = unusual || is_lazy(input) || has_complex(input);
  }
  // An exported program meets these when it runs.
  return unusual && !spine_state().exporting ? execute_unusual(call) : execute(call);
}

}  // namespace sampan
