# Operations that combine the elements along dimensions. An empty list of dimensions means all,
# except in any and all.

- op: sum(Tensor input, int[]? dim=None, bool keepdim=False, *, DType? dtype=None) -> Tensor
  doc: The sum along dim, or of everything. Integers and bool sum to int64.
  kind: primitive
  grad: {input: []}
  batch: prepend
  complex: explicit

- op: sum_to_size(Tensor input, SymInt[] size) -> Tensor
  doc: The sum over the dimensions along which size broadcasts to input's shape.
  python: [Tensor]
  complex: explicit

- op: nansum(Tensor input, int[]? dim=None, bool keepdim=False, *, DType? dtype=None) -> Tensor
  doc: The sum, with NaN counted as zero.
  kind: fused
  grad: {input: [input]}

- op: count_nonzero(Tensor input, int[]? dim=None) -> Tensor
  doc: How many elements are not zero.
  complex: explicit

- op: mean(Tensor input, int[]? dim=None, bool keepdim=False, *, DType? dtype=None) -> Tensor
  doc: The mean along dim, or of everything.
  kind: fused
  grad: {input: []}
  complex: explicit

- op: _prod(Tensor input, int dim, bool keepdim) -> Tensor
  doc: The product along dim, in input's dtype.
  kind: primitive
  grad: {input: [input]}
  batch: prepend
  complex: holomorphic

- op: prod(Tensor input, int? dim=None, bool keepdim=False, *, DType? dtype=None) -> Tensor
  doc: The product along dim, or of everything. Integers and bool multiply to int64.
  complex: explicit
  autocast: float32

- op: amax(Tensor input, int[]? dim=None, bool keepdim=False) -> Tensor
  doc: The largest element along dim; NaN if any is. Ties share the gradient.
  kind: primitive
  grad: {input: [input, result]}
  batch: prepend

- op: amin(Tensor input, int[]? dim=None, bool keepdim=False) -> Tensor
  doc: The smallest element along dim; NaN if any is. Ties share the gradient.
  kind: primitive
  grad: {input: [input, result]}
  batch: prepend

- op: _arg_extreme(Tensor input, int dim, bool keepdim, bool largest) -> Tensor
  doc: The position along dim of the first NaN, or else of the first largest or smallest element.
  kind: primitive
  batch: prepend

- op: argmax(Tensor input, int? dim=None, bool keepdim=False) -> Tensor
  doc: The position of the first largest element along dim, or in row-major order. NaN wins.

- op: argmin(Tensor input, int? dim=None, bool keepdim=False) -> Tensor
  doc: The position of the first smallest element along dim, or in row-major order. NaN wins.

- op: max(Tensor input) -> Tensor
  doc: The largest element.

- op: max.other(Tensor input, Tensor other) -> Tensor
  doc: The larger of each pair.

- op: max.dim(Tensor input, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The first largest element along dim, and its position.

- op: min(Tensor input) -> Tensor
  doc: The smallest element.

- op: min.other(Tensor input, Tensor other) -> Tensor
  doc: The smaller of each pair.

- op: min.dim(Tensor input, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The first smallest element along dim, and its position.

- op: any(Tensor input, int? dim=None, bool keepdim=False) -> Tensor
  doc: Whether any element is non-zero; bool, or uint8 for uint8.
  complex: explicit

- op: any.dims(Tensor input, int[] dim, bool keepdim=False) -> Tensor
  doc: The same along several dimensions, or along none for an empty list.
  complex: explicit

- op: all(Tensor input, int? dim=None, bool keepdim=False) -> Tensor
  doc: Whether every element is non-zero; bool, or uint8 for uint8.
  complex: explicit

- op: all.dims(Tensor input, int[] dim, bool keepdim=False) -> Tensor
  doc: The same along several dimensions, or along none for an empty list.
  complex: explicit

- op: _sum_squares(Tensor input, Tensor? center, int[] dim, bool keepdim) -> Tensor
  doc: >-
    The sum of (input - center) squared, in float32 for the half types. center has that dtype, and
    the shape that keepdim would give.
  kind: fused
  grad: {input: [input, center], center: [input, center]}

- op: var.all(Tensor input, bool? unbiased) -> Tensor
  doc: The variance of everything.
  complex: explicit

- op: >-
    var(Tensor input, int[]? dim=None, bool? unbiased=None, bool keepdim=False, *, float?
    correction=None) -> Tensor
  doc: >-
    The variance along dim: the squared deviations over their count less correction, which is 1 by
    default and 0 if unbiased is false.
  complex: explicit

- op: std.all(Tensor input, bool? unbiased) -> Tensor
  doc: The standard deviation of everything.
  complex: explicit

- op: >-
    std(Tensor input, int[]? dim=None, bool? unbiased=None, bool keepdim=False, *, float?
    correction=None) -> Tensor
  doc: The square root of var. Its gradient is zero where it is zero.
  complex: explicit

- op: var_mean.all(Tensor input, bool? unbiased) -> (Tensor var, Tensor mean)
  doc: The variance and the mean of everything.
  python: [sampan]
  complex: explicit

- op: >-
    var_mean(Tensor input, int[]? dim=None, bool? unbiased=None, bool keepdim=False, *, float?
    correction=None) -> (Tensor var, Tensor mean)
  doc: The variance and the mean along dim.
  python: [sampan]
  complex: explicit

- op: >-
    norm(Tensor input, float? p=None, int[]? dim=None, bool keepdim=False, *, DType? dtype=None) ->
    Tensor
  doc: The vector p-norm along dim, or of everything; p is 2 by default. Its gradient at 0 is 0.
  complex: explicit

- op: >-
    norm.named(Tensor input, str p, int[]? dim=None, bool keepdim=False, *, DType? dtype=None) ->
    Tensor
  doc: The Frobenius norm for p='fro', or the sum of the singular values for 'nuc'.
  complex: explicit

- op: logsumexp(Tensor input, int[] dim, bool keepdim=False) -> Tensor
  doc: log(sum(exp(input))) along dim, without overflow.
  complex: explicit

- op: _scan(Tensor? factors, Tensor? terms, int dim, bool reverse, int start) -> Tensor
  doc: >-
    y[i] = factors[i] * y[i - 1] + terms[i] along dim, from y[-1] = start, or the same from the far
    end. The two have one shape and dtype; either may be absent.
  kind: primitive
  grad: {factors: [factors, result], terms: [factors]}
  batch: prepend
  complex: holomorphic

- op: cumsum(Tensor input, int dim, *, DType? dtype=None) -> Tensor
  doc: The running sum along dim. Integers and bool sum to int64.
  complex: explicit

- op: cumprod(Tensor input, int dim, *, DType? dtype=None) -> Tensor
  doc: The running product along dim. Integers and bool multiply to int64.
  complex: explicit
