# Operations that return another arrangement of the same storage.

- defaults: {complex: explicit, takes_bits: true}

- op: view(Tensor input, SymInt[] size) -> Tensor
  doc: The same elements in another shape, without a copy. One size may be -1.
  python: [Tensor]
  kind: view
  grad: {input: []}
  batch: custom

- op: view.dtype(Tensor input, DType dtype) -> Tensor
  doc: The same bytes as another dtype, rescaling the last dimension if the sizes differ.
  python: [Tensor]
  kind: view
  batch: custom

- op: permute(Tensor input, int[] dims) -> Tensor
  doc: The dimensions in the given order.
  kind: view
  grad: {input: []}
  batch: custom

- op: expand(Tensor input, SymInt[] size) -> Tensor
  doc: Dimensions of size 1 repeated without a copy, and new ones in front. -1 keeps a size.
  python: [Tensor]
  kind: view
  grad: {input: []}
  batch: custom

- op: _slice(Tensor input, int dim, SymInt start, SymInt length, SymInt step) -> Tensor
  doc: length elements along dim, from start, step apart.
  kind: view
  grad: {input: []}
  batch: prepend

- op: split_with_sizes(Tensor input, SymInt[] split_sizes, int dim=0) -> Tensor[]
  doc: Consecutive pieces of the given sizes along dim.
  kind: view
  grad: {input: []}
  batch: prepend

- op: _window(Tensor input, SymInt[] size, SymInt[] stride, SymInt offset) -> Tensor
  doc: Any strided window on the last dimension; strides and offset count its elements.
  kind: view
  grad: {input: []}
  batch: broadcast

- op: _detach(Tensor input) -> Tensor
  doc: The same elements, with no history.
  kind: view
  batch: broadcast

- op: detach(Tensor input) -> Tensor
  doc: The same elements, with no history. Writes to either show in both.

- op: >-
    as_strided(Tensor input, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) ->
    Tensor
  doc: Any strided view of the storage. The offset counts from its start, and defaults to input's.

- op: reshape(Tensor input, SymInt[] shape) -> Tensor
  doc: The same elements in another shape; a view where possible. One size may be -1.

- op: view_as(Tensor input, Tensor other) -> Tensor
  doc: A view in the shape of other.
  python: [Tensor]

- op: reshape_as(Tensor input, Tensor other) -> Tensor
  doc: The same elements in the shape of other.
  python: [Tensor]

- op: expand_as(Tensor input, Tensor other) -> Tensor
  doc: A view expanded to the shape of other.
  python: [Tensor]

- op: broadcast_to(Tensor input, SymInt[] size) -> Tensor
  doc: A view expanded to the given shape.

- op: flatten(Tensor input, int start_dim=0, int end_dim=-1) -> Tensor
  doc: The dimensions from start_dim to end_dim merged into one.

- op: unflatten(Tensor input, int dim, SymInt[] sizes) -> Tensor
  doc: One dimension divided into several. One size may be -1.

- op: squeeze(Tensor input, int[]? dim=None) -> Tensor
  doc: A view without the dimensions of size 1, or without those of them in dim.

- op: unsqueeze(Tensor input, int dim) -> Tensor
  doc: A view with a new dimension of size 1 at dim.

- op: transpose(Tensor input, int dim0, int dim1) -> Tensor
  doc: A view with two dimensions exchanged.
  aliases: [swapaxes, swapdims]

- op: t(Tensor input) -> Tensor
  doc: The transpose of a matrix. Vectors and scalars stay as they are.

- op: movedim(Tensor input, int[] source, int[] destination) -> Tensor
  doc: A view with the source dimensions moved to the destination positions.
  aliases: [moveaxis]

- op: narrow(Tensor input, int dim, SymInt start, SymInt length) -> Tensor
  doc: A view of length elements along dim, from start.

- op: select(Tensor input, int dim, SymInt index) -> Tensor
  doc: A view of one position along dim, without that dimension.

- op: slice(Tensor input, int dim, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor
  doc: Python's start:end:step along dim.
  python: []

- op: split(Tensor tensor, SymInt split_size_or_sections, int dim=0) -> Tensor[]
  doc: Consecutive views along dim of the given size; the last may be smaller.
  python: [sampan]

- op: split.sections(Tensor tensor, SymInt[] split_size_or_sections, int dim=0) -> Tensor[]
  doc: Consecutive views along dim of the given sizes.
  python: [sampan]

- op: chunk(Tensor input, int chunks, int dim=0) -> Tensor[]
  doc: At most chunks consecutive views along dim, equal but for the last.

- op: unbind(Tensor input, int dim=0) -> Tensor[]
  doc: A view of each position along dim.

- op: diagonal(Tensor input, int offset=0, int dim1=0, int dim2=1) -> Tensor
  doc: A view of a diagonal of dim1 and dim2, as the last dimension.
  kind: view
  grad: {input: []}
  batch: prepend

- op: unfold(Tensor input, int dimension, SymInt size, SymInt step) -> Tensor
  doc: A view of sliding windows along a dimension, with each window as a new last one.
  python: [Tensor]
  kind: view
  grad: {input: []}
  batch: prepend
