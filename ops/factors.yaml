# The matrix functions at the top level that sampan.linalg has no exact twin of.

- defaults: {complex: explicit, autocast: float32}

- op: >-
    triangular_solve(Tensor b, Tensor A, bool upper=True, bool transpose=False, bool
    unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)
  doc: The older linalg.solve_triangular(), which takes b first and also gives a copy of A.

- op: geqrf(Tensor input) -> (Tensor a, Tensor tau)
  doc: >-
    QR in LAPACK's packed form, with reflections below R. It has no gradient, and works a column at
    a time, so linalg.qr() is much faster.

- op: orgqr(Tensor input, Tensor tau) -> Tensor
  doc: The first columns of the Q that geqrf() packed.

- op: ormqr(Tensor input, Tensor tau, Tensor other, bool left=True, bool transpose=False) -> Tensor
  doc: The product of other with the square Q that geqrf() packed, or with its adjoint.

- op: >-
    svd_lowrank(Tensor A, SymInt q=6, int niter=2, Tensor? M=None) -> (Tensor U, Tensor S, Tensor V)
  doc: >-
    Estimates of the q largest singular values of A - M and their vectors, from a random subspace
    refined niter times.
  python: [sampan]

- op: >-
    pca_lowrank(Tensor A, SymInt? q=None, bool center=True, int niter=2) -> (Tensor U, Tensor S,
    Tensor V)
  doc: svd_lowrank() of the rows less their mean. The columns of V are the principal directions.
  python: [sampan]
