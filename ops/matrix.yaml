# Products of matrices and vectors.

- defaults: {complex: explicit, autocast: lower}

- op: >-
    _matmul(Tensor left, Tensor right, Tensor? addend, bool transpose_left, bool transpose_right)
    -> Tensor
  doc: >-
    left times right, either one transposed first, plus addend. Leading dimensions broadcast, and
    addend broadcasts to the product.
  kind: primitive
  grad: {left: [right], right: [left], addend: []}
  batch: custom
  complex: holomorphic
  autocast: keep

- op: matmul(Tensor input, Tensor other) -> Tensor
  doc: >-
    The matrix product over the last two dimensions; the others broadcast. A vector counts as a row
    on the left and as a column on the right, and that dimension is left out of the result.

- op: mm(Tensor input, Tensor mat2) -> Tensor
  doc: The product of two matrices.

- op: bmm(Tensor input, Tensor mat2) -> Tensor
  doc: The products of two equally long batches of matrices.

- op: mv(Tensor input, Tensor vec) -> Tensor
  doc: The product of a matrix and a vector.
  autocast: keep

- op: dot(Tensor input, Tensor tensor) -> Tensor
  doc: The inner product of two vectors.
  autocast: keep

- op: outer(Tensor input, Tensor vec2) -> Tensor
  doc: The matrix of the products of each element of one vector with each element of another.
  autocast: keep
  aliases: [ger]

- op: addmm(Tensor input, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: beta * input + alpha * mm(mat1, mat2). With beta 0, even a NaN in input has no effect.
  inplace: true

- op: >-
    baddbmm(Tensor input, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: beta * input + alpha * bmm(batch1, batch2). With beta 0, even a NaN in input has no effect.
  inplace: true

- op: linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor
  doc: input times the transpose of weight, plus bias. weight is (out_features, in_features).
  python: [functional]

- op: einsum(str equation, Tensor[] operands) -> Tensor
  doc: >-
    Sums of products, written with a letter for each dimension, as in "bij,bjk->bik". Operands are
    multiplied from left to right. "..." stands for any other dimensions, a letter repeated in one
    operand takes its diagonal, and without "->" the letters that appear once remain, in order.
  python: [sampan]
