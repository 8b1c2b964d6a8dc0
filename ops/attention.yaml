# Attention.

- op: >-
    scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None,
    float dropout_p=0.0, bool is_causal=False, *, float? scale=None, bool enable_gqa=False) ->
    Tensor
  doc: >-
    softmax(scale * query @ key.mT + attn_mask) @ value, where scale defaults to one over the root
    of the query's width. A bool mask is True where attention is allowed, and a query that may see
    no key gives zeros. With is_causal, query i sees keys 0 to i. With enable_gqa, neighbouring
    query heads share a head of key and value.
  python: [functional]
  autocast: lower

- op: >-
    _attention(Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, float scale) ->
    (Tensor output, Tensor statistics)
  doc: >-
    query, key and value have the same leading dimensions, and mask is additive and needs no
    gradient. Only the kernel gives statistics, for its own backward.
  kind: fused
  first_order: true
  differentiable_outputs: 1
  grad:
    query: [output, statistics]
    key: [output, statistics]
    value: [output, statistics]

- op: >-
    _attention_backward(Tensor grad, Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor
    output, Tensor statistics, bool causal, float scale) -> (Tensor grad_query, Tensor grad_key,
    Tensor grad_value)
  doc: The first derivative of _attention, which computes the scores again tile by tile.
  kind: primitive
