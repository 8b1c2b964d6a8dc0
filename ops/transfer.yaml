# Moving bytes between devices. Conversions and strides are left to _copy and _write, on one side.

- defaults: {complex: explicit, takes_bits: true}

- op: _transfer(Tensor input, Device device, Device origin, bool non_blocking) -> Tensor
  doc: A copy on device of a tensor on origin that has no gaps, with the same strides.
  kind: primitive
  grad: {input: []}
  batch: custom
  checks_values: true

- op: _transfer_into(Tensor input, Tensor source, bool non_blocking, Device origin) -> ()
  doc: Overwrites a tensor that has no gaps with one on origin of the same dtype, shape and strides.
  kind: primitive
  mutates: [input]
  checks_values: true
