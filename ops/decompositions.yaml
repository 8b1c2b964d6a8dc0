# Less common factorizations, and the functions of matrices that rest on them.

- defaults: {complex: explicit, python: [linalg], autocast: float32}

- op: _ldl(Tensor matrix, bool hermitian, bool check) -> (Tensor factors, Tensor pivots, Tensor info)
  doc: >-
    Bunch and Kaufman's factors of a lower triangle, as LAPACK packs them. With check, a zero block
    is an error.
  kind: primitive
  checks_values: true
  batch: broadcast

- op: _ldl_solve(Tensor factors, Tensor pivots, Tensor right, bool hermitian) -> Tensor
  doc: The X of A X = right, given what _ldl() made of A, with pivots as a column.
  kind: primitive
  checks_values: true
  batch: broadcast

- op: _as_square_root(Tensor matrix, Tensor value) -> Tensor
  doc: >-
    A copy of value, the Hermitian square root of matrix, with a first derivative that needs no
    distinct eigenvalues.
  kind: primitive
  grad: {matrix: [result]}
  batch: broadcast

- op: _det_curvature(Tensor matrix, bool slope) -> Tensor
  doc: >-
    Zeros, one for each matrix, whose first derivative is zero and whose second is the determinant's
    at any rank. With slope, that first derivative.
  kind: primitive
  grad: {matrix: [matrix]}
  batch: broadcast
  complex: holomorphic

- op: >-
    linalg_ldl_factor_ex(Tensor A, *, bool hermitian=False, bool check_errors=False) ->
    (Tensor LD, Tensor pivots, Tensor info)
  doc: ldl_factor(), with the first zero in D of each matrix, from 1, or 0, in place of an error.

- op: linalg_ldl_factor(Tensor A, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)
  doc: >-
    The packed L D L^T, or L D L^H, of a symmetric or Hermitian matrix that need not be definite,
    from its lower triangle. It has no gradient.

- op: linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> Tensor
  doc: The X of A X = B, given ldl_factor(A). It has no gradient.

- op: linalg_matrix_sqrth(Tensor A) -> Tensor
  doc: The Hermitian square root of a positive-semidefinite matrix, from its lower triangle.

- op: linalg_polar(Tensor A) -> (Tensor U, Tensor H)
  doc: A = U H, with orthonormal columns in U and H positive-semidefinite. A must not be wide.

- op: _extreme_eigenpairs(Tensor A, Tensor? B, SymInt k, bool largest) -> (Tensor E, Tensor V)
  doc: The k largest or smallest solutions of A v = e B v, the most extreme first.
