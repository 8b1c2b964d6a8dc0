"""Forward mode against reverse mode, and vmap against a loop."""

import numpy as np

import sampan as torch
from harness import derivatives, target
from harness.derivatives import products
from harness.dtypes import to_numpy
from harness.layouts import place
from harness.tolerance import Scaled, assert_close

EXAMPLES = 3
TOLERANCE = Scaled(256)


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert result.dtype == wanted.dtype
        assert_close(to_numpy(result), to_numpy(wanted), wanted.dtype, TOLERANCE)


def check_forward_against_reverse(function, arrays):
    """weights . (J direction) equals (weights J) . direction, for each input and for all."""
    inputs = derivatives.leaves(arrays)
    results = function(inputs)
    if not results:
        return
    weights = derivatives.cotangents(results)
    grads = derivatives.pull_back(results, inputs, [target.tensor(w) for w in weights])
    rng = np.random.default_rng(3)
    directions = [derivatives.direction_for(rng, array) for array in arrays]
    for moving in {(i,) for i in range(len(arrays))} | {tuple(range(len(arrays)))}:

        def partial(*chosen, moving=moving):
            given = dict(zip(moving, chosen, strict=True))
            return function([given.get(i, x.detach()) for i, x in enumerate(inputs)])

        primals = tuple(inputs[i].detach() for i in moving)
        values, tangents = torch.func.jvp(
            partial, primals, tuple(target.tensor(directions[i]) for i in moving)
        )
        assert_same(values, results)
        assert [t.shape for t in tangents] == [r.shape for r in results]
        forward = sum(
            np.sum(products(w, to_numpy(t))) for w, t in zip(weights, tangents, strict=True)
        )
        terms = np.concatenate(
            [np.ravel(products(to_numpy(grads[i]), directions[i])) for i in moving]
        )
        assert abs(forward - terms.sum()) <= 1e-11 * (1 + np.abs(terms).sum()), (
            f"inputs {moving}: forward mode gives {forward}, and reverse mode {terms.sum()}"
        )


def check_vmap_against_loop(trial):
    """With each tensor batched alone, and with all; the batch is the last dimension."""
    rng = np.random.default_rng(4)
    columns = [
        [place(data.draw(rng, dtype), dtype, "contiguous")[0] for _ in range(EXAMPLES)]
        for data, dtype in zip(trial.data, trial.dtypes, strict=True)
    ]
    count = len(columns)

    def run(*tensors):
        first = tensors[0].clone() if trial.case.mutates else tensors[0].contiguous()
        return trial.run([first, *tensors[1:]])

    for batched in {(i,) for i in range(count)} | {tuple(range(count))}:
        if trial.case.mutates and 0 not in batched:
            continue
        each = [
            run(*(c[k * (i in batched)] for i, c in enumerate(columns))) for k in range(EXAMPLES)
        ]
        args = [torch.stack(c, -1) if i in batched else c[0] for i, c in enumerate(columns)]
        in_dims = tuple(-1 if i in batched else None for i in range(count))
        results = torch.vmap(run, in_dims, randomness="same")(*args)
        assert_same(results, [torch.stack(parts) for parts in zip(*each, strict=True)])


def check_batched_gradients(function, arrays):
    """A batch of weights through one graph, and a batch of inputs with one set of weights."""
    inputs = derivatives.leaves(arrays)
    results = function(inputs)
    if not results:
        return
    weights = [target.tensor(w) for w in derivatives.cotangents(results)]
    expected = derivatives.pull_back(results, inputs, weights, create_graph=True)

    scales = target.tensor(np.array([1.0, -2.0]))
    found = torch.vmap(
        lambda s: derivatives.pull_back(results, inputs, [w * s for w in weights], True)
    )(scales)
    assert_same(found, [torch.stack([grad, -2 * grad]) for grad in expected])

    def gradients(*tensors):
        return torch.func.vjp(lambda *given: function(given), *tensors)[1](weights)

    found = torch.vmap(gradients, randomness="same")(
        *(torch.stack([x.detach()] * 2) for x in inputs)
    )
    assert_same(found, [torch.stack([grad, grad]) for grad in expected])
