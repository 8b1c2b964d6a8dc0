# Extending a tensor at its edges.

- op: pad(Tensor input, SymInt[] pad, str mode='constant', Scalar? value=None) -> Tensor
  doc: >-
    input with elements added before and after its last dimensions. pad holds a pair for each, from
    the last dimension backwards; a negative amount crops. mode is 'constant', 'reflect',
    'replicate' or 'circular'.
  python: [functional]
  complex: explicit
