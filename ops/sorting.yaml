# Ordering along a dimension. Equal elements keep their order, and NaN counts as the largest.

- op: _rank(Tensor input, SymInt k, int dim, bool descending) -> Tensor
  doc: The positions along dim of the first k elements in sorted order.
  kind: primitive
  batch: prepend

- op: argsort(Tensor input, int dim=-1, bool descending=False, *, bool? stable=None) -> Tensor
  doc: The positions that sort input along dim. The sort is always stable.

- op: >-
    sort(Tensor input, int dim=-1, bool descending=False, *, bool? stable=None) -> (Tensor values,
    Tensor indices)
  doc: The elements in order along dim, and where each came from. The sort is always stable.

- op: >-
    topk(Tensor input, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor
    values, Tensor indices)
  doc: The k largest or smallest elements along dim, always in order, and their positions.
