# Reading and writing at positions that tensors give. Where positions repeat, the last write wins
# and additions happen in order.

- defaults: {complex: explicit}

- op: _index(Tensor input, int dim, Tensor[] indices, bool wrap=True) -> Tensor
  doc: >-
    Indices of one shape pick from consecutive dimensions, starting at dim, and their shape replaces
    those. Negative ones count from the end if wrap is set.
  kind: primitive
  checks_values: true
  grad: {input: [indices]}
  batch: custom

- op: >-
    _index_put(Tensor input, Tensor values, int dim, bool accumulate, Tensor[] indices, bool
    wrap=True) -> Tensor
  doc: input, with values broadcast and written or added at the places that _index reads.
  kind: primitive
  checks_values: true
  inplace: true
  updates_first: true
  grad: {input: [indices], values: [indices]}
  batch: custom

- op: index_select(Tensor input, int dim, Tensor index) -> Tensor
  doc: The slices along dim at the positions in a vector.

- op: index_add(Tensor input, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor
  doc: input, with alpha times each slice of source added at its position in index.

- op: index_add_(Tensor input, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor
  doc: Adds alpha times each slice of source at its position in index.
  python: [Tensor]

- op: index_copy(Tensor input, int dim, Tensor index, Tensor source) -> Tensor
  doc: input, with each slice of source at its position in index.
  autocast: widest

- op: index_copy_(Tensor input, int dim, Tensor index, Tensor source) -> Tensor
  doc: Writes each slice of source at its position in index.
  python: [Tensor]

- op: gather(Tensor input, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor
  doc: For each element of index, the element of input at the same place but that position on dim.
  kind: primitive
  checks_values: true
  grad: {input: [index]}
  batch: prepend

- op: take_along_dim(Tensor input, Tensor indices, int? dim=None) -> Tensor
  doc: gather, with the other dimensions broadcast; in row-major order if there is no dim.

- op: scatter(Tensor input, int dim, Tensor index, Tensor src) -> Tensor
  doc: input, with the elements of src at the places that gather reads.
  kind: primitive
  checks_values: true
  inplace: true
  updates_first: true
  grad: {input: [index], src: [index]}
  batch: prepend

- op: scatter.value(Tensor input, int dim, Tensor index, Scalar value) -> Tensor
  doc: input, with value at the places that gather reads.

- op: scatter_.value(Tensor input, int dim, Tensor index, Scalar value) -> Tensor
  doc: Writes value at the places that gather reads.
  python: [Tensor]

- op: scatter_add(Tensor input, int dim, Tensor index, Tensor src) -> Tensor
  doc: input, with the elements of src added at the places that gather reads.
  kind: primitive
  checks_values: true
  inplace: true
  updates_first: true
  grad: {input: [], src: [index]}
  batch: prepend

- op: flip(Tensor input, int[] dims) -> Tensor
  doc: A copy with the order reversed along dims.
  kind: primitive
  grad: {input: []}
  batch: prepend

- op: _nonzero(Tensor input, SymInt count) -> Tensor
  doc: The coordinates of the true elements of a mask that has count of them, one in each row.
  kind: primitive
  checks_values: true
  complex: refused

- op: nonzero(Tensor input) -> Tensor
  doc: The coordinates of the non-zero elements in row-major order, one in each row.

- op: masked_select(Tensor input, Tensor mask) -> Tensor
  doc: A vector of the elements where mask is true, after the two are broadcast.

- op: >-
    repeat_interleave.tensor(Tensor input, Tensor repeats, int? dim=None, *, SymInt?
    output_size=None) -> Tensor
  doc: Each slice along dim, or each element, as many times in a row as repeats says for it.

- op: >-
    repeat_interleave(Tensor input, SymInt repeats, int? dim=None, *, SymInt? output_size=None) ->
    Tensor
  doc: Each slice along dim, or each element, repeats times in a row.

- op: repeat_interleave.positions(Tensor repeats) -> Tensor
  doc: 0 repeats[0] times, then 1 repeats[1] times, and so on.
  python: [sampan]
  complex: refused

- op: _embedding(Tensor input, Tensor weight, SymInt? padding_idx, bool scale_grad_by_freq) -> Tensor
  doc: The rows of weight at input. The options change only the gradient.
  kind: primitive
  checks_values: true
  grad: {weight: [input]}
  batch: custom

- op: >-
    embedding(Tensor input, Tensor weight, int? padding_idx=None, float? max_norm=None, float
    norm_type=2.0, bool scale_grad_by_freq=False, bool sparse=False) -> Tensor
  doc: >-
    The rows of weight at the positions in input. The row padding_idx gets no gradient. With
    max_norm, the rows that are read and exceed it are first scaled down in weight itself.
  python: [functional]

- op: one_hot(Tensor tensor, int num_classes=-1) -> Tensor
  doc: A new last dimension that is 1 at each element's value and 0 elsewhere, as int64.
  python: [functional]
  complex: refused
