# Collectives. The prefix _comm_ is what tells the spine, the compiler and export that an operation
# is seen by other processes (src/core/collective.h). All but the wait return at once.

- defaults: {kind: primitive, complex: explicit, takes_bits: true}

- op: _comm_all_reduce(Tensor[] tensors, str reduce_op, str group_name) -> Tensor
  doc: The reduction over the group. Several tensors are flattened and joined.
  grad: {tensors: []}

- op: _comm_broadcast(Tensor[] tensors, int root, str group_name) -> Tensor
  doc: The root's values. Several tensors are flattened and joined.

- op: _comm_all_gather(Tensor input, int group_size, str group_name) -> Tensor
  doc: The ranks' tensors, joined along the first dimension.
  grad: {input: []}

- op: _comm_reduce_scatter(Tensor input, str reduce_op, int group_size, str group_name) -> Tensor
  doc: This rank's share, along the first dimension, of the reduction over the group.
  grad: {input: []}

- op: _comm_wait_tensor(Tensor input) -> ()
  doc: Waits for the collective that is writing input, if there is one.
  takes_lazy: true
