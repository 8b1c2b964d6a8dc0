# Moving elements: conversion, writing in place, and joining.

- defaults: {complex: explicit, takes_bits: true}

- op: _copy(Tensor input, DType dtype, Device device, MemoryFormat memory_format) -> Tensor
  doc: A copy in another dtype, device or layout.
  kind: primitive
  grad: {input: []}
  batch: custom
  takes_lazy: true

- op: _write(Tensor input, Operand source) -> ()
  doc: Broadcasts and converts source into input. Every in-place operation ends here.
  kind: primitive
  mutates: [input]
  takes_lazy: true

- op: >-
    _window_put(Tensor input, Tensor source, SymInt[] stride, SymInt offset, bool accumulate) ->
    Tensor
  doc: >-
    A contiguous copy of input, with source written or added into a strided window of its last
    dimension. The window may overlap itself only when adding.
  kind: primitive
  grad: {input: [], source: []}
  batch: prepend
  takes_bits: false

- op: cat(Tensor[] tensors, int dim=0) -> Tensor
  doc: The tensors joined along an existing dimension.
  kind: primitive
  python: [sampan]
  aliases: [concat, concatenate]
  grad: {tensors: []}
  batch: custom

- op: clone(Tensor input, *, MemoryFormat memory_format=Preserve) -> Tensor
  doc: A copy.

- op: contiguous(Tensor input, *, MemoryFormat memory_format=Contiguous) -> Tensor
  doc: input itself if it has the memory format, else a copy that does.
  python: [Tensor]

- op: >-
    to(Tensor input, DType dtype, bool non_blocking=False, bool copy=False, *, MemoryFormat
    memory_format=Preserve) -> Tensor
  doc: input in a dtype; a copy only if needed or asked for.
  python: [Tensor]

- op: >-
    to.other(Tensor input, Tensor other, bool non_blocking=False, bool copy=False, *, MemoryFormat
    memory_format=Preserve) -> Tensor
  doc: input in the dtype and on the device of other.
  python: [Tensor]

- op: >-
    to.device(Tensor input, Device? device=None, DType? dtype=None, bool non_blocking=False, bool
    copy=False, *, MemoryFormat memory_format=Preserve) -> Tensor
  doc: input on a device and in a dtype.
  python: [Tensor]

- op: type_as(Tensor input, Tensor other) -> Tensor
  doc: input in the dtype and on the device of other.
  python: [Tensor]

- op: copy_(Tensor input, Operand src, bool non_blocking=False) -> Tensor
  doc: Overwrites input with src, broadcast and converted.
  python: [Tensor]

- op: fill_(Tensor input, Operand value) -> Tensor
  doc: Sets every element to value.
  python: [Tensor]

- op: zero_(Tensor input) -> Tensor
  doc: Sets every element to zero.
  python: [Tensor]

- op: stack(Tensor[] tensors, int dim=0) -> Tensor
  doc: The tensors joined along a new dimension.
  python: [sampan]

- op: repeat(Tensor input, SymInt[] repeats) -> Tensor
  doc: input tiled the given number of times along each dimension.
  python: [Tensor]

- op: roll(Tensor input, SymInt[] shifts, int[]? dims=None) -> Tensor
  doc: The elements rotated along dims, or in row-major order if there are none.

- op: tril(Tensor input, int diagonal=0) -> Tensor
  doc: Each matrix with zeros above the given diagonal.
  inplace: true
  takes_bits: false

- op: triu(Tensor input, int diagonal=0) -> Tensor
  doc: Each matrix with zeros below the given diagonal.
  inplace: true
  takes_bits: false
