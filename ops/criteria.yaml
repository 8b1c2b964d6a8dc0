# Distances between vectors, and the losses beyond those of loss.yaml.

- defaults: {python: [functional], autocast: float32}

- op: cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor
  doc: The cosine of the angle between vectors along dim. A length counts as at least eps.
  python: [sampan, functional]

- op: >-
    pairwise_distance(Tensor x1, Tensor x2, float p=2.0, float eps=1e-06, bool keepdim=False) ->
    Tensor
  doc: The p-norm of x1 - x2 + eps along the last dimension.
  python: [sampan, functional]
  complex: explicit

- op: kl_div(Tensor input, Tensor target, str reduction='mean', bool log_target=False) -> Tensor
  doc: target * (log(target) - input). The reduction 'batchmean' divides the sum by the batch size.

- op: >-
    huber_loss(Tensor input, Tensor target, str reduction='mean', float delta=1.0, Tensor?
    weight=None) -> Tensor
  doc: Half the squared difference up to delta, and linear beyond.

- op: soft_margin_loss(Tensor input, Tensor target, str reduction='mean') -> Tensor
  doc: log(1 + exp(-target * input)).

- op: >-
    margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, str
    reduction='mean') -> Tensor
  doc: max(0, margin - target * (input1 - input2)).

- op: >-
    hinge_embedding_loss(Tensor input, Tensor target, float margin=1.0, str reduction='mean') ->
    Tensor
  doc: input where target is 1, and max(0, margin - input) where it is -1.

- op: >-
    cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, str
    reduction='mean') -> Tensor
  doc: One minus the cosine where target is 1, and max(0, cosine - margin) where it is -1.

- op: >-
    triplet_hinge(Tensor positive, Tensor negative, Tensor? between, float margin=1.0, str
    reduction='mean') -> Tensor
  doc: max(0, margin + positive - min(negative, between)), of the distances within triplets.
  python: [private]

- op: >-
    multilabel_soft_margin_loss(Tensor input, Tensor target, Tensor? weight=None, str
    reduction='mean') -> Tensor
  doc: The binary cross-entropy of logits, averaged over the last dimension.

- op: >-
    multi_margin_loss(Tensor input, Tensor target, int p=1, float margin=1.0, Tensor? weight=None,
    str reduction='mean') -> Tensor
  doc: >-
    The sum of max(0, margin - input[target] + input[i]) ** p over the other classes i, divided by
    the number of classes.

- op: >-
    poisson_nll_loss(Tensor input, Tensor target, bool log_input=True, bool full=False, float
    eps=1e-08, str reduction='mean') -> Tensor
  doc: The negative log-likelihood of counts. full adds Stirling's estimate of log(target!).

- op: >-
    gaussian_nll_loss(Tensor input, Tensor target, Tensor var, bool full=False, float eps=1e-06, str
    reduction='mean') -> Tensor
  doc: The negative log-likelihood under a normal distribution. full adds the constant term.

- op: >-
    ctc_loss(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int
    blank=0, str reduction='mean', bool zero_infinity=False) -> Tensor
  doc: >-
    Connectionist temporal classification of (steps, batch, classes) against (batch, labels) or
    concatenated targets. The mean first divides each loss by its target's length.

- op: multilabel_margin_loss(Tensor input, Tensor target, str reduction='mean') -> Tensor
  doc: >-
    The sum of max(0, 1 - input[j] + input[i]) over labels j and other classes i, divided by the
    number of classes. A row of target lists its labels, up to the first -1.

- op: pdist(Tensor input, float p=2.0) -> Tensor
  doc: The p-norm distance of each row from each later one, with no gradient where it is 0.
  python: [sampan, functional]
