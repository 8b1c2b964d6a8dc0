# Joining, splitting, grids and diagonals: composites that only arrange elements.

- defaults: {complex: explicit}

- op: atleast_1d(Tensor input) -> Tensor
  doc: A view with at least one dimension.
  python: [sampan]

- op: atleast_2d(Tensor input) -> Tensor
  doc: A view with at least two dimensions. A vector becomes a row.
  python: [sampan]

- op: atleast_3d(Tensor input) -> Tensor
  doc: A view with at least three dimensions. A matrix gains the last.
  python: [sampan]

- op: hstack(Tensor[] tensors) -> Tensor
  doc: Joins vectors end to end, and anything else along dimension 1.
  python: [sampan]

- op: vstack(Tensor[] tensors) -> Tensor
  doc: Joins along dimension 0, with vectors as rows.
  python: [sampan]
  aliases: [row_stack]

- op: dstack(Tensor[] tensors) -> Tensor
  doc: Joins along dimension 2, after atleast_3d.
  python: [sampan]

- op: column_stack(Tensor[] tensors) -> Tensor
  doc: Joins along dimension 1, with vectors as columns.
  python: [sampan]

- op: tensor_split(Tensor input, SymInt sections, int dim=0) -> Tensor[]
  doc: That many views along dim, whose sizes differ by at most one.

- op: tensor_split.indices(Tensor input, SymInt[] indices, int dim=0) -> Tensor[]
  doc: The views along dim before, between and after the indices.

- op: tensor_split.tensor(Tensor input, Tensor tensor_indices_or_sections, int dim=0) -> Tensor[]
  doc: The same, with the count or the indices in a tensor.

- op: hsplit(Tensor input, SymInt sections) -> Tensor[]
  doc: Equal views along dimension 1, or along a vector.

- op: hsplit.indices(Tensor input, SymInt[] indices) -> Tensor[]
  doc: tensor_split along dimension 1, or along a vector.

- op: vsplit(Tensor input, SymInt sections) -> Tensor[]
  doc: Equal views along dimension 0.

- op: vsplit.indices(Tensor input, SymInt[] indices) -> Tensor[]
  doc: tensor_split along dimension 0.

- op: dsplit(Tensor input, SymInt sections) -> Tensor[]
  doc: Equal views along dimension 2.

- op: dsplit.indices(Tensor input, SymInt[] indices) -> Tensor[]
  doc: tensor_split along dimension 2.

- op: ravel(Tensor input) -> Tensor
  doc: The elements as a contiguous vector.

- op: tile(Tensor input, SymInt[] dims) -> Tensor
  doc: repeat, with ones for the leading counts that are left out.

- op: narrow_copy(Tensor input, int dim, SymInt start, SymInt length) -> Tensor
  doc: A contiguous copy of what narrow gives.

- op: fliplr(Tensor input) -> Tensor
  doc: input reversed along dimension 1.

- op: flipud(Tensor input) -> Tensor
  doc: input reversed along dimension 0.

- op: rot90(Tensor input, int k=1, int[] dims=[0, 1]) -> Tensor
  doc: input turned by k quarters, from the first of dims towards the second.

- op: broadcast_tensors(Tensor[] tensors) -> Tensor[]
  doc: Views of the tensors in the shape that they broadcast to.
  python: [sampan]

- op: meshgrid(Tensor[] tensors, *, str? indexing=None) -> Tensor[]
  doc: Each vector along its own dimension of one grid. Indexing 'xy' exchanges the first two.
  python: [sampan]

- op: cartesian_prod(Tensor[] tensors) -> Tensor
  doc: One row for each way to take an element from every vector.
  python: [sampan]

- op: combinations(Tensor input, int r=2, bool with_replacement=False) -> Tensor
  doc: One row for each way to choose r elements of a vector.
  python: [sampan]

- op: block_diag(Tensor[] tensors) -> Tensor
  doc: A matrix with the given ones along its diagonal.
  python: [sampan]

- op: diag(Tensor input, int diagonal=0) -> Tensor
  doc: A vector as the diagonal of a matrix, or a copy of a matrix's diagonal.

- op: diag_embed(Tensor input, int offset=0, int dim1=-2, int dim2=-1) -> Tensor
  doc: Matrices in dim1 and dim2, with the last dimension of input on a diagonal.

- op: diagflat(Tensor input, int offset=0) -> Tensor
  doc: A matrix with all the elements on a diagonal.

- op: trace(Tensor input) -> Tensor
  doc: The sum of a matrix's diagonal.

- op: fill_diagonal_(Tensor input, Scalar fill_value, bool wrap=False) -> Tensor
  doc: Fills the main diagonal. With wrap, it starts again further down a tall matrix.
  python: [Tensor]

- op: diagonal_scatter(Tensor input, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor
  doc: input, with src where diagonal reads.

- op: select_scatter(Tensor input, Tensor src, int dim, SymInt index) -> Tensor
  doc: input, with src where select reads.

- op: >-
    slice_scatter(Tensor input, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, SymInt
    step=1) -> Tensor
  doc: input, with src in a slice of dim.

- op: >-
    as_strided_scatter(Tensor input, Tensor src, SymInt[] size, SymInt[] stride, SymInt?
    storage_offset=None) -> Tensor
  doc: A contiguous copy of input, with src where as_strided reads that copy.

- op: >-
    tril_indices(SymInt row, SymInt col, int offset=0, *, DType? dtype=None, Device? device=None) ->
    Tensor
  doc: The rows and the columns of what tril keeps.
  python: [sampan]
  factory: true

- op: >-
    triu_indices(SymInt row, SymInt col, int offset=0, *, DType? dtype=None, Device? device=None) ->
    Tensor
  doc: The rows and the columns of what triu keeps.
  python: [sampan]
  factory: true

- op: >-
    empty_strided(SymInt[] size, SymInt[] stride, *, DType? dtype=None, Device? device=None) ->
    Tensor
  doc: An uninitialised tensor with the given strides.
  python: [sampan]
  factory: true

- op: >-
    new_empty_strided(Tensor input, SymInt[] size, SymInt[] stride, *, DType? dtype=None, Device?
    device=None) -> Tensor
  doc: empty_strided, with input's dtype and device.
  python: [Tensor]
  factory: true

- op: >-
    logspace(Scalar start, Scalar end, SymInt steps, float base=10.0, *, DType? dtype=None, Device?
    device=None) -> Tensor
  doc: base to the powers that linspace gives.
  python: [sampan]
  factory: true

- op: >-
    kaiser_window(SymInt window_length, bool periodic=True, float beta=12.0, *, DType? dtype=None,
    Device? device=None) -> Tensor
  doc: The Kaiser window. A larger beta makes it narrower.
  python: [sampan]
  factory: true
