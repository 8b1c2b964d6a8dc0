// vmap's rules for indexing.
#include <algorithm>

#include "ops/batch.h"
#include "ops/rules.h"
#include "schema/index.h"

namespace sampan::op {
namespace {

bool any_batched(const Batch& batch, Span<Tensor> indices) {
  return std::any_of(indices.begin(), indices.end(), [&](const Tensor& t) { return batch.has(t); });
}

/// The indices with the batch as their first dimension. With `own_example`, one more comes before
/// them, which picks each example from a batch that has been moved next to the indexed dimensions.
Tensors batched_indices(const Batch& batch, Span<Tensor> indices, bool own_example) {
  Tensors result;
  for (const Tensor& index : indices) result.push_back(batch.expanded(index));
  if (own_example) {
    Shape column(result[0].dim(), 1);
    column[0] = batch.size();
    const Tensor examples = arange(batch.size(), DType::Int64, result[0].device());
    result.insert(0, expand(view(examples, column), result[0].shape()));
  }
  return result;
}

}  // namespace

Tensors RawIndex::batched(const Batch& batch) const {
  if (!any_batched(batch, indices)) return {_index(input, dim + 1, indices, wrap)};
  const Tensor source = batch.has(input) ? movedim(input, {0}, dim) : input;
  const Tensor picked =
      _index(source, dim, batched_indices(batch, indices, batch.has(input)), wrap);
  return {movedim(picked, dim, {0})};
}

Tensors RawIndexPut::batched(const Batch& batch) const {
  const Tensor target = batch.expanded(input);
  const int64_t rank = batch.rank(input) - std::ssize(indices) + batch.rank(indices[0]);
  if (!any_batched(batch, indices)) {
    return {_index_put(target, batch.aligned(values, rank), dim + 1, accumulate, indices, wrap)};
  }
  Tensor source = batch.aligned(values, rank);
  while (source.dim() <= rank) source = unsqueeze(source, 0);
  const Tensor result = _index_put(movedim(target, {0}, dim), movedim(source, {0}, dim), dim,
                                   accumulate, batched_indices(batch, indices, true), wrap);
  return {movedim(result, dim, {0})};
}

Tensors RawEmbedding::batched(const Batch& batch) const {
  // Frequencies are counted per example.
  if (batch.has(weight) || scale_grad_by_freq) return {};
  return {_embedding(input, weight, padding_idx, false)};
}

}  // namespace sampan::op
