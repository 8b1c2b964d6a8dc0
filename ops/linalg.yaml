# Linear algebra. Leading dimensions are a batch, and broadcast.

- defaults: {complex: explicit, python: [linalg], autocast: float32}

# Triangles

- op: _cholesky(Tensor matrix, bool check) -> (Tensor factor, Tensor info)
  doc: >-
    The lower factor of the Hermitian matrix whose lower triangle is given, and the first pivot that
    is not positive and finite, counted from 1, or 0. With check, such a pivot is an error.
  kind: primitive
  checks_values: true
  grad: {matrix: [factor]}
  differentiable_outputs: 1
  batch: broadcast

- op: _solve_triangular(Tensor matrix, Tensor right, bool upper, bool unit, bool check) -> Tensor
  doc: >-
    The X of matrix X = right, from one triangle of matrix; with unit, its diagonal counts as ones.
    With check, a zero or an infinity on the diagonal is an error.
  kind: primitive
  checks_values: true
  grad: {matrix: [matrix, result], right: [matrix]}
  batch: broadcast
  complex: holomorphic

- op: cholesky_inverse(Tensor input, bool upper=False) -> Tensor
  doc: >-
    The inverse of the matrix whose Cholesky factor is input. Only the named triangle is read.
  kind: fused
  python: [sampan, Tensor]
  checks_values: true
  grad: {input: [input, result]}

- op: cholesky_solve(Tensor input, Tensor input2, bool upper=False) -> Tensor
  doc: The X of A X = input, where input2 is the Cholesky factor of A.
  python: [sampan, Tensor]

- op: linalg_cholesky(Tensor A, *, bool upper=False) -> Tensor
  doc: >-
    The lower triangular L with L L^H = A, or the upper U with U^H U = A, from that triangle of a
    Hermitian positive-definite A.

- op: >-
    linalg_cholesky_ex(Tensor A, *, bool upper=False, bool check_errors=False) ->
    (Tensor L, Tensor info)
  doc: cholesky(), with the failing pivot of each matrix, from 1, or 0, in place of an error.

- op: cholesky(Tensor input, bool upper=False) -> Tensor
  doc: The older spelling of linalg.cholesky().
  python: [sampan, Tensor]

- op: >-
    linalg_solve_triangular(Tensor A, Tensor B, *, bool upper, bool left=True,
    bool unitriangular=False) -> Tensor
  doc: The X of A X = B, or of X A = B if left is false, from one triangle of A.

# Gaussian elimination

- op: _lu(Tensor matrix, bool check) -> (Tensor factors, Tensor pivots, Tensor info)
  doc: >-
    L and U in one matrix; the row that each step exchanged, from 1; and the first zero pivot, from
    1, or 0. With check, a zero pivot is an error. A matrix that is not finite gives NaN.
  kind: primitive
  checks_values: true
  grad: {matrix: [factors, pivots]}
  differentiable_outputs: 1
  batch: broadcast
  complex: holomorphic

- op: _row_order(Tensor pivots, SymInt rows, bool inverse) -> Tensor
  doc: The row that ends in each place after the exchanges in pivots, or after undoing them.
  kind: primitive
  checks_values: true
  batch: broadcast

- op: >-
    _solve_factored(Tensor matrix, Tensor right, Tensor factors, Tensor pivots, bool transposed) ->
    Tensor
  doc: >-
    The X of matrix X = right, or the same for the transpose, given what _lu() made of matrix, with
    pivots as a column. The kernel does not read matrix, which is here to carry the derivative.
  kind: primitive
  grad: {matrix: [matrix, factors, pivots, result], right: [matrix, factors, pivots]}
  batch: broadcast
  complex: holomorphic

- op: _log_det_change(Tensor matrix, Tensor factors, Tensor pivots) -> Tensor
  doc: Zeros that have the derivatives of log(det(matrix)). The arguments are _solve_factored()'s.
  kind: primitive
  grad: {matrix: [matrix, factors, pivots]}
  batch: broadcast
  complex: holomorphic

- op: linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)
  doc: The factors of A = P L U in one matrix, and the row that each step exchanged, from 1.

- op: >-
    linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) ->
    (Tensor LU, Tensor pivots, Tensor info)
  doc: lu_factor(), with the first zero pivot of each matrix, from 1, or 0, in place of an error.

- op: linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)
  doc: A = P L U, with P a permutation, L unit lower triangular and U upper triangular.

- op: >-
    lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True) ->
    (Tensor P, Tensor L, Tensor U)
  doc: The matrices that linalg.lu_factor() packs. Those not asked for are empty.
  python: [sampan]

- op: >-
    linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) ->
    Tensor
  doc: The X of A X = B, or of X A = B, for A or its adjoint, given lu_factor(A).

- op: lu_solve(Tensor b, Tensor LU_data, Tensor LU_pivots) -> Tensor
  doc: The older spelling of linalg.lu_solve().
  python: [sampan, Tensor]

- op: linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor
  doc: >-
    The X of A X = B, or of X A = B if left is false. B counts as vectors if it has one dimension, or
    the shape of A without its last.

- op: >-
    linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) ->
    (Tensor result, Tensor info)
  doc: solve(), with the first zero pivot of each matrix, from 1, or 0, in place of an error.

- op: linalg_inv(Tensor A) -> Tensor
  doc: The inverse of each matrix.

- op: linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)
  doc: inv(), with the first zero pivot of each matrix, from 1, or 0, in place of an error.

- op: inverse(Tensor input) -> Tensor
  doc: The same as linalg.inv().
  python: [sampan, Tensor]

- op: det(Tensor A) -> Tensor
  doc: The determinant of each matrix.
  python: [linalg, sampan, Tensor]

- op: slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)
  doc: The sign of each determinant and the logarithm of its magnitude, which does not overflow.
  python: [linalg, sampan, Tensor]

- op: logdet(Tensor input) -> Tensor
  doc: The logarithm of each determinant; NaN if a real one is negative.
  python: [sampan, Tensor]

- op: linalg_tensorinv(Tensor A, int ind=2) -> Tensor
  doc: The inverse of A as a matrix whose rows are its first `ind` dimensions.

- op: linalg_tensorsolve(Tensor A, Tensor B, int[]? dims=None) -> Tensor
  doc: The X with tensordot(A, X, X.ndim) = B, after moving `dims` of A to its end.

# Orthogonal factors and spectra

- op: _qr(Tensor matrix, str mode) -> (Tensor q, Tensor r)
  doc: The QR decomposition, in the modes of linalg_qr(). A matrix that is not finite gives NaN.
  kind: primitive
  grad: {matrix: [q, r]}
  batch: broadcast

- op: _eigh(Tensor matrix, bool with_vectors) -> (Tensor values, Tensor vectors)
  doc: The ascending eigenvalues of the Hermitian matrix whose lower triangle is given.
  kind: primitive
  checks_values: true
  grad: {matrix: [values, vectors]}
  batch: broadcast

- op: _eig(Tensor matrix, bool with_vectors) -> (Tensor values, Tensor vectors)
  doc: The complex eigenvalues of a square matrix, and its eigenvectors of length 1.
  kind: primitive
  checks_values: true
  grad: {matrix: [values, vectors]}
  batch: broadcast

- op: _svd(Tensor matrix, bool with_vectors, bool full) -> (Tensor u, Tensor s, Tensor vh)
  doc: The singular value decomposition.
  kind: primitive
  checks_values: true
  grad: {matrix: [u, s, vh]}
  batch: broadcast

- op: _as_pseudoinverse(Tensor matrix, Tensor value) -> Tensor
  doc: >-
    A copy of value, the pseudoinverse of matrix, with a derivative that needs no distinct singular
    values.
  kind: primitive
  grad: {matrix: [matrix, result]}
  batch: broadcast

- op: linalg_qr(Tensor A, str mode='reduced') -> (Tensor Q, Tensor R)
  doc: >-
    A = Q R, with orthonormal columns in Q and R upper triangular. Q has min(m, n) columns for
    'reduced', is square for 'complete', and is empty for 'r'.

- op: qr(Tensor input, bool some=True) -> (Tensor Q, Tensor R)
  doc: The older spelling of linalg.qr().
  python: [sampan, Tensor]

- op: linalg_householder_product(Tensor A, Tensor tau) -> Tensor
  doc: The first columns of the product of the reflections whose vectors lie below A's diagonal.

- op: linalg_eigh(Tensor A, str UPLO='L') -> (Tensor eigenvalues, Tensor eigenvectors)
  doc: The ascending eigenvalues of a Hermitian matrix, from one triangle, and vectors as columns.

- op: linalg_eigvalsh(Tensor A, str UPLO='L') -> Tensor
  doc: The ascending eigenvalues of a Hermitian matrix, from one triangle.

- op: linalg_eig(Tensor A) -> (Tensor eigenvalues, Tensor eigenvectors)
  doc: The complex eigenvalues of a square matrix, and its eigenvectors as columns of length 1.

- op: linalg_eigvals(Tensor A) -> Tensor
  doc: The complex eigenvalues of a square matrix.

- op: >-
    linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) ->
    (Tensor U, Tensor S, Tensor Vh)
  doc: A = U diag(S) Vh, with S descending. With full_matrices, U and Vh are square.

- op: linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor
  doc: The singular values, descending.

- op: svd(Tensor input, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)
  doc: The older linalg.svd(), which gives V in place of its adjoint.
  python: [sampan, Tensor]

- op: linalg_pinv(Tensor A, *, Operand? atol=None, Operand? rtol=None, bool hermitian=False) -> Tensor
  doc: >-
    The pseudoinverse. Singular values up to max(atol, rtol * the largest) count as zero; without a
    positive atol, rtol is by default the dtype's epsilon times the longer side.

- op: linalg_pinv.relative(Tensor A, Operand rcond, bool hermitian=False) -> Tensor
  doc: The same, with rcond as rtol.

- op: pinverse(Tensor input, float rcond=1e-15) -> Tensor
  doc: The older spelling of linalg.pinv().
  python: [sampan, Tensor]

- op: >-
    linalg_matrix_rank(Tensor A, *, Operand? atol=None, Operand? rtol=None, bool hermitian=False)
    -> Tensor
  doc: The number of singular values that pinv() does not count as zero.

- op: linalg_matrix_rank.absolute(Tensor A, Operand tol, bool hermitian=False) -> Tensor
  doc: The same, with tol as atol.

- op: >-
    linalg_lstsq(Tensor A, Tensor B, float? rcond=None, *, str? driver=None) ->
    (Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)
  doc: >-
    The shortest X that minimises the norm of A X - B. driver decides which other results are not
    empty, and 'gels' is faster but needs full rank.

# Norms, powers and products

- op: _matrix_exp(Tensor matrix) -> Tensor
  doc: The exponential of each matrix. One that is not finite gives NaN.
  kind: primitive
  grad: {matrix: [matrix]}
  batch: broadcast
  complex: holomorphic

- op: matrix_exp(Tensor A) -> Tensor
  doc: The exponential of each matrix.
  python: [linalg, sampan, Tensor]

- op: matrix_power(Tensor A, int n) -> Tensor
  doc: Each matrix to an integer power. A negative one is a power of the inverse.
  python: [linalg, sampan, Tensor]

- op: >-
    linalg_vector_norm(Tensor x, float ord=2, int[]? dim=None, bool keepdim=False, *,
    DType? dtype=None) -> Tensor
  doc: The norm of the elements along dim, or of all of them.
  autocast: keep

- op: >-
    linalg_matrix_norm(Tensor A, float ord, int[] dim=[-2, -1], bool keepdim=False, *,
    DType? dtype=None) -> Tensor
  doc: >-
    The largest column sum for ord 1, singular value for 2, or row sum for inf; for their negatives,
    the smallest.
  autocast: keep

- op: >-
    linalg_matrix_norm.named(Tensor A, str ord='fro', int[] dim=[-2, -1], bool keepdim=False, *,
    DType? dtype=None) -> Tensor
  doc: The Frobenius norm for 'fro', or the sum of the singular values for 'nuc'.
  autocast: keep

- op: >-
    linalg_norm(Tensor A, float? ord=None, int[]? dim=None, bool keepdim=False, *,
    DType? dtype=None) -> Tensor
  doc: >-
    vector_norm() over one dimension and matrix_norm() over two. With neither ord nor dim, the 2-norm
    of all elements.
  autocast: keep

- op: >-
    linalg_norm.named(Tensor A, str ord, int[]? dim=None, bool keepdim=False, *, DType? dtype=None)
    -> Tensor
  doc: matrix_norm() for 'fro' or 'nuc'.
  autocast: keep

- op: linalg_cond(Tensor A, float? p=None) -> Tensor
  doc: The condition number in a norm of matrix_norm(), by default 2.

- op: linalg_cond.named(Tensor A, str p) -> Tensor
  doc: The same for 'fro' or 'nuc'.

- op: linalg_multi_dot(Tensor[] tensors) -> Tensor
  doc: >-
    The product of matrices, in the order that takes the least arithmetic. The first and the last may
    be vectors.
  autocast: lower

- op: linalg_cross(Tensor input, Tensor other, *, int dim=-1) -> Tensor
  doc: The cross products of the vectors of three elements along dim.
  autocast: widest

- op: cross(Tensor input, Tensor other, int? dim=None) -> Tensor
  doc: linalg.cross(), by default along the first dimension of size 3.
  python: [sampan, Tensor]
  autocast: widest

- op: linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor
  doc: The inner products along dim, with x conjugated.
  autocast: lower

- op: linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor
  doc: The powers 0 to N - 1 of each element, as a new last dimension.
  autocast: keep

- op: linalg_diagonal(Tensor A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor
  doc: diagonal(), by default of the last two dimensions.
  autocast: keep
