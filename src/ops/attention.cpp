#include "schema/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/backend.h"
#include "ops/rules.h"
#include "sampan/ops/random.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/softmax.h"
#include "schema/matrix.h"

namespace sampan::op {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Shape with_matrix(ShapeRef batch, SymInt rows, SymInt columns) {
  Shape shape = batch;
  shape.append({rows, columns});
  return shape;
}

// Dense, with contiguous rows. Heads that were split from a projection stay interleaved as they
// came, so that joining them again, or their gradients, is a view.
Ints order_like(const Tensor& heads) {
  Ints order = stride_order(heads.layout());
  if (heads.dim() < 4 || order.back() != heads.dim() - 1) std::ranges::sort(order);
  return order;
}

Ints output_order(const Tensor& query, const Tensor& value) {
  Ints order = order_like(query);
  if (query.size(-1) != value.size(-1)) std::ranges::sort(order);
  return order;
}

Tensor stored_in_order(const Tensor& tensor, IntRef order) {
  if (std::ranges::is_sorted(order)) return tensor;
  Ints inverse(order.size());
  for (int64_t d = 0; d < tensor.dim(); ++d) inverse[order[d]] = d;
  return permute(contiguous(permute(tensor, order)), inverse);
}

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value) {
  SAMPAN_CHECK(query.dim() >= 2 && key.dim() >= 2 && value.dim() >= 2 &&
                   query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2),
               RuntimeError,
               "expected query (..., L, E), key (..., S, E) and value (..., S, Ev), but their "
               "shapes are {}, {} and {}",
               query.shape(), key.shape(), value.shape());
  require_floating(query, "query");
  SAMPAN_CHECK(key.dtype() == query.dtype() && value.dtype() == query.dtype(), RuntimeError,
               "query, key and value must have the same dtype, but they are {}, {} and {}",
               query.dtype(), key.dtype(), value.dtype());
}

void check_mask_shape(const Tensor& mask, ShapeRef batch, const Tensor& query, const Tensor& key) {
  const Shape scores = with_matrix(batch, query.size(-2), key.size(-2));
  SAMPAN_CHECK(!mask.defined() || broadcasts_to(mask.shape(), scores), RuntimeError,
               "attn_mask of shape {} does not broadcast to the scores' shape {}", mask.shape(),
               scores);
}

Tensor additive(const Tensor& mask, DType query_dtype) {
  if (!mask.defined()) return mask;
  const DType dtype = compute_dtype(query_dtype);
  if (mask.dtype() == DType::Bool) return where(mask, new_zeros(mask, {}, dtype), kHidden);
  SAMPAN_CHECK(mask.dtype() == query_dtype || mask.dtype() == DType::Float32, RuntimeError,
               "attn_mask must be bool, float32 or {} like query, but it is {}", query_dtype,
               mask.dtype());
  return to(mask, dtype);
}

// Attention through the whole matrix of scores.
Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, Tensor mask, bool causal,
              double scale, double dropout_p) {
  // The softmax of a row with every key hidden is NaN, so such a row is opened, and zeroed later.
  const bool may_be_blind = mask.defined();
  if (causal) {
    const Tensor future = triu(new_full(query, {query.size(-2), key.size(-2)}, kHidden), 1);
    mask = mask.defined() ? mask + future : future;
  }
  Tensor blind;
  if (may_be_blind) {
    blind = all(eq(mask, kHidden), IntRef{-1}, true);
    mask = masked_fill(mask, blind, 0);
  }
  Tensor weights = softmax(_matmul(query * scale, key, mask, false, true), -1);
  if (dropout_p > 0) weights = dropout(weights, dropout_p, true);
  const Tensor output = matmul(weights, value);
  return stored_in_order(may_be_blind ? masked_fill(output, blind, 0) : output,
                         output_order(query, value));
}

Tensor repeat_heads(const Tensor& heads, SymInt count) {
  if (heads.size(-3) == count) return heads;
  Shape shape = heads.shape();
  shape.insert(shape.size() - 2, count / heads.size(-3));
  return flatten(expand(unsqueeze(heads, -3), shape), -4, -3);
}

// The query heads that share a key get a dimension of their own, along which the key broadcasts.
Tensor attend_in_groups(const ScaledDotProductAttention& args) {
  const SymInt heads = args.query.size(-3);
  for (const SymInt shared : {args.key.size(-3), args.value.size(-3)}) {
    SAMPAN_CHECK(shared > 0 && heads % shared == 0, RuntimeError,
                 "the heads of key ({}) and of value ({}) must each divide those of query ({})",
                 args.key.size(-3), args.value.size(-3), heads);
  }
  const SymInt groups = args.key.size(-3) == args.value.size(-3) ? args.key.size(-3) : heads;
  const auto split = [&](const Tensor& t) { return unflatten(t, -3, {groups, heads / groups}); };
  Tensor mask = args.attn_mask;
  if (mask.defined() && mask.dim() >= 3) {
    SAMPAN_CHECK(mask.size(-3) == 1 || mask.size(-3) == heads, RuntimeError,
                 "attn_mask of shape {} does not fit the {} heads of query", mask.shape(), heads);
    mask = mask.size(-3) == 1 ? unsqueeze(mask, -3) : split(mask);
  }
  const Tensor output =
      scaled_dot_product_attention(split(args.query), unsqueeze(repeat_heads(args.key, groups), -3),
                                   unsqueeze(repeat_heads(args.value, groups), -3), mask,
                                   args.dropout_p, args.is_causal, args.scale);
  return flatten(output, -4, -3);
}

void check_heads(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) {
  check_operands(query, key, value);
  const ShapeRef batch = query.shape().drop_last(2);
  SAMPAN_CHECK(key.shape().drop_last(2) == batch && value.shape().drop_last(2) == batch,
               RuntimeError, "shapes {}, {} and {} must have the same leading dimensions",
               query.shape(), key.shape(), value.shape());
  check_mask_shape(mask, batch, query, key);
}

Layouts forward_layouts(const Tensor& query, const Tensor& value) {
  const ShapeRef batch = query.shape().drop_last(2);
  return {dense_layout(with_matrix(batch, query.size(-2), value.size(-1)),
                       output_order(query, value), query.dtype()),
          {with_matrix(batch, 2, query.size(-2)), compute_dtype(query.dtype())}};
}

}  // namespace

Tensor ScaledDotProductAttention::composite() const {
  check_operands(query, key, value);
  SAMPAN_CHECK(dropout_p >= 0 && dropout_p <= 1, RuntimeError,
               "dropout_p must be between 0 and 1, but it is {}", dropout_p);
  SAMPAN_CHECK(!is_causal || !attn_mask.defined(), RuntimeError,
               "give attn_mask or is_causal=True, but not both");
  if (enable_gqa) {
    SAMPAN_CHECK(query.dim() >= 3 && key.dim() >= 3 && value.dim() >= 3, IndexError,
                 "enable_gqa needs a dimension of heads, but the shapes are {}, {} and {}",
                 query.shape(), key.shape(), value.shape());
    if (key.size(-3) != query.size(-3) || value.size(-3) != query.size(-3)) {
      return attend_in_groups(*this);
    }
  }

  const Shape batch =
      broadcast_shapes(broadcast_shapes(query.shape().drop_last(2), key.shape().drop_last(2)),
                       value.shape().drop_last(2));
  check_mask_shape(attn_mask, batch, query, key);
  const Tensor mask = additive(attn_mask, query.dtype());
  const bool needs_scores = dropout_p > 0 || may_be_differentiated(mask);
  // Tensor cores take the half types as they are.
  const bool widens = needs_scores || !is_accelerator(query.device());
  const auto prepared = [&](const Tensor& given) {
    Tensor t = widens ? widen(given) : given;
    if (t.shape().drop_last(2) == ShapeRef(batch)) return t;
    return expand(t, with_matrix(batch, t.size(-2), t.size(-1)));
  };
  const Tensor q = prepared(query);
  const Tensor k = prepared(key);
  const Tensor v = prepared(value);
  const double factor =
      scale ? *scale : 1 / std::sqrt(std::max(1.0, static_cast<double>(query.size(-1).value())));
  return to(needs_scores ? attend(q, k, v, mask, is_causal, factor, dropout_p)
                         : _attention(q, k, v, mask, is_causal, factor)[0],
            query.dtype());
}

Layouts RawAttention::infer() const {
  check_heads(query, key, value, mask);
  return forward_layouts(query, value);
}

std::array<Tensor, 2> RawAttention::composite() const {
  const Tensor output = attend(widen(query), widen(key), widen(value), mask, causal, scale, 0);
  return {to(output, query.dtype()), Tensor()};
}

Grads RawAttention::derivative(const Backward& b) const {
  const auto grads = _attention_backward(b.grad(), query, key, value, mask, b.result(0),
                                         b.result(1), causal, scale);
  return Span<Tensor>(grads);
}

Layouts RawAttentionBackward::infer() const {
  check_heads(query, key, value, mask);
  const Layouts forward = forward_layouts(query, value);
  SAMPAN_CHECK(query.numel() > 0 && value.numel() > 0 && grad.shape() == output.shape() &&
                   output.shape() == ShapeRef(forward[0].shape) &&
                   statistics.shape() == ShapeRef(forward[1].shape),
               RuntimeError, "shapes {}, {} and {} do not belong to attention on a query of {}",
               grad.shape(), output.shape(), statistics.shape(), query.shape());
  const auto like = [](const Tensor& t) {
    return dense_layout(t.shape(), order_like(t), t.dtype());
  };
  return {like(query), like(key), like(value)};
}

}  // namespace sampan::op
