# Order statistics, running extremes, differences and integrals, and the products beyond matrix.yaml.

- op: _running_extreme(Tensor input, int dim, bool largest) -> Tensor
  doc: For each element, the last position of the extreme so far along dim. NaN beats all.
  kind: primitive
  batch: prepend

- op: cummax(Tensor input, int dim) -> (Tensor values, Tensor indices)
  doc: The largest element so far along dim, and its last position.

- op: cummin(Tensor input, int dim) -> (Tensor values, Tensor indices)
  doc: The smallest element so far along dim, and its last position.

- op: logcumsumexp(Tensor input, int dim) -> Tensor
  doc: log(cumsum(exp(input))), without overflow.
  complex: explicit

- op: cumsum_(Tensor input, int dim, *, DType? dtype=None) -> Tensor
  doc: Replaces the elements with their running sums.
  python: [Tensor]
  complex: explicit

- op: cumprod_(Tensor input, int dim, *, DType? dtype=None) -> Tensor
  doc: Replaces the elements with their running products.
  python: [Tensor]
  complex: explicit

- op: msort(Tensor input) -> Tensor
  doc: The elements in order along dimension 0.

- op: >-
    kthvalue(Tensor input, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor
    indices)
  doc: The k-th smallest element along dim, counting from 1, and its position.

- op: median(Tensor input) -> Tensor
  doc: The lower median of all the elements, or NaN if there is one.

- op: median.dim(Tensor input, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The lower median along dim, or the first NaN, and its position.

- op: nanmedian(Tensor input) -> Tensor
  doc: The lower median of the elements that are not NaN.

- op: nanmedian.dim(Tensor input, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The same along dim, and its position.

- op: mode(Tensor input, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The least of the most frequent elements along dim, and its last position.

- op: >-
    quantile(Tensor input, Operand q, int? dim=None, bool keepdim=False, *, str
    interpolation='linear') -> Tensor
  doc: >-
    The quantiles q along dim, or of everything. Between two elements, interpolation is 'linear',
    'lower', 'higher', 'nearest' or 'midpoint'.

- op: >-
    nanquantile(Tensor input, Operand q, int? dim=None, bool keepdim=False, *, str
    interpolation='linear') -> Tensor
  doc: quantile, of the elements that are not NaN.

- op: nanmean(Tensor input, int[]? dim=None, bool keepdim=False, *, DType? dtype=None) -> Tensor
  doc: The mean of the elements that are not NaN.

- op: aminmax(Tensor input, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)
  doc: The smallest and the largest element along dim, or of everything.

- op: std_mean.all(Tensor input, bool? unbiased) -> (Tensor std, Tensor mean)
  doc: The standard deviation and the mean of all the elements.
  python: [sampan]
  complex: explicit

- op: >-
    std_mean(Tensor input, int[]? dim=None, bool? unbiased=None, bool keepdim=False, *, float?
    correction=None) -> (Tensor std, Tensor mean)
  doc: The standard deviation and the mean along dim.
  python: [sampan]
  complex: explicit

- op: cov(Tensor input, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> Tensor
  doc: The covariances of the rows. Each column may have a frequency and a weight.
  complex: explicit

- op: corrcoef(Tensor input) -> Tensor
  doc: The correlations of the rows.
  complex: explicit

- op: diff(Tensor input, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor
  doc: The n-th differences of neighbours along dim.
  complex: explicit

- op: _gradient(Tensor input, Operand spacing, int dim, int edge_order) -> Tensor
  doc: The slope along dim by central differences, given the step or the coordinates.
  complex: explicit

- op: trapezoid(Tensor y, Tensor? x=None, *, Scalar? dx=None, int dim=-1) -> Tensor
  doc: The integral along dim by the trapezoidal rule, at the points x or in steps of dx, else of 1.
  python: [sampan]
  complex: explicit
  aliases: [trapz]

- op: cumulative_trapezoid(Tensor y, Tensor? x=None, *, Scalar? dx=None, int dim=-1) -> Tensor
  doc: trapezoid, up to each point after the first.
  python: [sampan]
  complex: explicit

- op: dist(Tensor input, Tensor other, float p=2) -> Tensor
  doc: The p-norm of input - other.
  complex: explicit
  autocast: float32

- op: >-
    cdist(Tensor x1, Tensor x2, float p=2.0, str compute_mode='use_mm_for_euclid_dist_if_necessary')
    -> Tensor
  doc: >-
    The p-norm distance from each row of x1 to each of x2, with no gradient where it is 0. For p=2
    and over 25 rows it uses a matrix product, which blurs small distances, unless compute_mode is
    'donot_use_mm_for_euclid_dist'.
  python: [sampan]
  autocast: float32

- op: renorm(Tensor input, float p, int dim, float maxnorm) -> Tensor
  doc: input, with each slice along dim scaled down to a p-norm of at most maxnorm.
  inplace: true
  complex: explicit

- op: addbmm(Tensor input, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: beta * input + alpha * the sum of the products of two batches of matrices.
  inplace: true
  complex: explicit
  autocast: lower

- op: addmv(Tensor input, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: beta * input + alpha * mv(mat, vec).
  inplace: true
  complex: explicit
  autocast: lower

- op: addr(Tensor input, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: beta * input + alpha * outer(vec1, vec2).
  inplace: true
  complex: explicit

- op: inner(Tensor input, Tensor other) -> Tensor
  doc: The sums of products along the last dimension of each.
  complex: explicit

- op: tensordot(Tensor input, Tensor other, int[] dims_self, int[] dims_other) -> Tensor
  doc: The sums of products along pairs of dimensions.
  python: [sampan]
  complex: explicit

- op: kron(Tensor input, Tensor other) -> Tensor
  doc: The Kronecker product.
  complex: explicit

- op: vander(Tensor x, SymInt? N=None, bool increasing=False) -> Tensor
  doc: The first N powers of each element of a vector, by default the highest first.
  python: [sampan]
  complex: explicit

- op: >-
    cauchy_(Tensor input, float median=0.0, float sigma=1.0, *, Generator? generator=None) -> Tensor
  doc: Fills input with Cauchy numbers.
  python: [Tensor]

- op: >-
    log_normal_(Tensor input, float mean=1.0, float std=2.0, *, Generator? generator=None) -> Tensor
  doc: Fills input with numbers whose logarithms are normal.
  python: [Tensor]

- op: geometric_(Tensor input, float p, *, Generator? generator=None) -> Tensor
  doc: Fills input with the numbers of trials up to a success, whose probability is p.
  python: [Tensor]
