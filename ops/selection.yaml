# Reading and writing by position, beyond index.yaml, and finding elements by value.

- op: _combine(Tensor input, Tensor index, Tensor src, str reduce) -> Tensor
  doc: input, with src taken in by 'prod', 'amax' or 'amin' at index along the last dimension.
  kind: primitive
  checks_values: true
  grad: {input: [input, index, src, result], src: [input, index, src, result]}
  batch: prepend

- op: _search(Tensor sorted, Tensor values, bool right) -> Tensor
  doc: >-
    For each value, how many elements along the last dimension of sorted are less than it, or with
    right, not greater. NaN counts as the largest.
  kind: primitive
  batch: prepend

- op: take(Tensor input, Tensor index) -> Tensor
  doc: The elements at the row-major positions in index.
  complex: explicit

- op: put(Tensor input, Tensor index, Tensor source, bool accumulate=False) -> Tensor
  doc: input, with source written or added at the places that take reads.
  inplace: true
  complex: explicit

- op: index_fill(Tensor input, int dim, Tensor index, Operand value) -> Tensor
  doc: input, with value in the slices along dim that index names.
  inplace: true
  complex: explicit

- op: _put_at(Tensor input, Tensor values, bool accumulate, Tensor[] indices) -> Tensor
  doc: input, with values written or added at the positions or masks for its leading dimensions.
  complex: explicit

- op: masked_scatter(Tensor input, Tensor mask, Tensor source) -> Tensor
  doc: input, with the first elements of source, in order, where mask is true.
  inplace: true
  complex: explicit

- op: >-
    scatter_reduce(Tensor input, int dim, Tensor index, Tensor src, str reduce, *, bool
    include_self=True) -> Tensor
  doc: scatter, where the elements that meet take their 'sum', 'prod', 'mean', 'amax' or 'amin'.
  inplace: true

- op: >-
    index_reduce(Tensor input, int dim, Tensor index, Tensor source, str reduce, *, bool
    include_self=True) -> Tensor
  doc: index_add, but with one of the reductions of scatter_reduce.
  inplace: true

- op: scatter.combining(Tensor input, int dim, Tensor index, Operand src, *, str reduce) -> Tensor
  doc: The older scatter_reduce, whose reduce is 'add' or 'multiply'.
  inplace: true
  complex: explicit

- op: argwhere(Tensor input) -> Tensor
  doc: The positions of the non-zero elements, one in each row.
  complex: explicit

- op: nonzero_static(Tensor input, *, SymInt size, int fill_value=-1) -> Tensor
  doc: The first size rows of nonzero, padded with fill_value.
  complex: explicit

- op: unravel_index(Tensor indices, SymInt[] shape) -> Tensor[]
  doc: Row-major positions in a shape, as one tensor of coordinates per dimension.
  python: [sampan]

- op: >-
    searchsorted(Tensor sorted_sequence, Operand input, *, bool out_int32=False, bool right=False,
    str? side=None, Tensor? sorter=None) -> Tensor
  doc: >-
    Where each value would go in a sorted last dimension; before its equals, or with right, after.
  python: [sampan]

- op: >-
    bucketize(Operand input, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor
  doc: searchsorted in a vector of boundaries.
  python: [sampan]

- op: >-
    isin(Operand elements, Operand test_elements, *, bool assume_unique=False, bool invert=False) ->
    Tensor
  doc: Whether each element is among test_elements. Repeats do no harm, whatever assume_unique says.
  python: [sampan]

- op: unique(Tensor input, int? dim=None) -> (Tensor values, Tensor inverse, Tensor counts)
  doc: The distinct elements or slices in order, where each of the input's went, and how many did.
  python: [sampan]

- op: >-
    unique_consecutive(Tensor input, int? dim=None) -> (Tensor values, Tensor inverse, Tensor
    counts)
  doc: As unique, but it does not sort, and so merges only neighbours.
  python: [sampan]

- op: bincount(Tensor input, Tensor? weights=None, SymInt minlength=0) -> Tensor
  doc: How often each integer from 0 occurs, or the sum of its weights.

- op: histc(Tensor input, SymInt bins=100, float min=0, float max=0) -> Tensor
  doc: The counts in equal bins from min to max; if those are equal, over the range of the elements.

- op: _histogram(Tensor points, Tensor? weight, bool density, Tensor[] edges) -> Tensor
  doc: The weight of the rows of points in each cell of a grid. The last edges are inclusive.
