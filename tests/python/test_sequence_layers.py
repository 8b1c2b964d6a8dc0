"""Recurrent layers, attention and the Transformer. One layer's arithmetic is in the table."""

import copy

import numpy as np
import pytest
from scipy.special import softmax

import sampan as torch
from sampan import nn
from sampan.nn.utils import rnn


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def close(actual, expected):
    arrays = (x.detach().numpy() if torch.is_tensor(x) else x for x in (actual, expected))
    np.testing.assert_allclose(*arrays, atol=3e-6, rtol=1e-5)


def hidden(state):
    return state[0] if isinstance(state, tuple) else state


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_stacked_layers_are_cells_in_a_loop(kind):
    layer = getattr(nn, kind)(3, 4, 2, batch_first=True, bidirectional=True)
    x = torch.randn(2, 5, 3)
    steps, finals = list(x.unbind(1)), []
    for depth in range(2):
        halves = []
        for suffix, order in ("", 1), ("_reverse", -1):
            cell, state = getattr(nn, f"{kind}Cell")(steps[0].shape[1], 4), None
            cell.load_state_dict(
                {k: getattr(layer, f"{k}_l{depth}{suffix}") for k in cell.state_dict()}
            )
            halves.append([hidden(state := cell(step, state)) for step in steps[::order]][::order])
            finals.append(hidden(state))
        steps = [torch.cat(pair, 1) for pair in zip(*halves, strict=True)]
    output, state = layer(x)
    close(output, torch.stack(steps, 1))
    close(hidden(state), torch.stack(finals))


def test_packed_sequences_run_as_they_do_alone():
    layer = nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2)
    sequences = [torch.randn(n, 3) for n in (2, 5, 1, 5)]
    h, c = torch.randn(4, 4, 2), torch.randn(4, 4, 4)
    output, (_, cells) = layer(rnn.pack_sequence(sequences, enforce_sorted=False), (h, c))
    for i, each in enumerate(rnn.unpack_sequence(output)):
        alone, (_, cell) = layer(sequences[i], (h[:, i], c[:, i]))
        close(each, alone)
        close(cells[:, i], cell)


def test_padding_and_packing():
    sequences = [torch.tensor([1, 2, 3]), torch.tensor([4])]
    assert rnn.pad_sequence(sequences, True, 9, "left").tolist() == [[1, 2, 3], [9, 9, 4]]
    packed = copy.deepcopy(rnn.pack_sequence(sequences))
    assert (packed.data.tolist(), packed.batch_sizes.tolist()) == ([1, 4, 2, 3], [2, 1, 1])
    padded, lengths = rnn.pad_packed_sequence(packed, True, -1, total_length=4)
    assert (padded.tolist(), lengths.tolist()) == ([[1, 2, 3, -1], [4, -1, -1, -1]], [3, 1])
    for bad in [1, 2], [5, 1], [1, 0], [1]:
        with pytest.raises(RuntimeError, match="lengths"):
            rnn.pack_padded_sequence(padded, bad, batch_first=True)


def test_recurrent_layers_refuse_what_does_not_fit():
    with pytest.raises(RuntimeError, match="3 features"):
        nn.GRU(3, 4)(torch.zeros(2, 2, 5))
    with pytest.raises(RuntimeError, match=r"\(1, 2, 4\)"):
        nn.LSTM(3, 4)(torch.zeros(5, 2, 3), torch.zeros(1, 2, 4))
    with pytest.raises(ValueError, match="proj_size"):
        nn.GRU(3, 4, proj_size=2)


@pytest.mark.parametrize("need_weights", [True, False])
def test_attention_with_masks_and_added_keys(need_weights):
    layer = nn.MultiheadAttention(
        6, 2, bias=False, add_bias_kv=True, kdim=3, vdim=4, batch_first=True
    )
    inputs, bias = (
        [torch.randn(2, 4, 6), torch.randn(2, 5, 3), torch.randn(2, 5, 4)],
        torch.randn(4, 5),
    )
    hide = torch.arange(5) >= torch.tensor([[5], [3]])
    output, weights = layer(*inputs, hide, need_weights, bias)

    w = {name: tensor.numpy() for name, tensor in layer.state_dict().items()}
    q, k, v = (
        x.numpy() @ w[f"{name}_proj_weight"].T for x, name in zip(inputs, "qkv", strict=True)
    )
    k, v = (
        np.concatenate([x, w[name].repeat(2, 0)], 1) for x, name in ((k, "bias_k"), (v, "bias_v"))
    )
    q, k, v = (x.reshape(2, -1, 2, 3) for x in (q, k, v))
    scores = np.einsum("bihd,bjhd->bhij", q, k) / np.sqrt(3)
    scores[..., :5] += np.where(hide.numpy()[:, None, None], -np.inf, bias.numpy())
    chances = softmax(scores, -1)
    close(
        output, np.einsum("bhij,bjhd->bihd", chances, v).reshape(2, 4, 6) @ w["out_proj.weight"].T
    )
    if need_weights:
        close(weights, chances.mean(1))


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_transformer_sees_only_what_its_masks_allow(norm_first):
    model = nn.Transformer(8, 2, 1, 2, 12, 0.0, norm_first=norm_first)
    source, target = torch.randn(5, 1, 8), torch.randn(4, 1, 8)
    causal, hide = model.generate_square_subsequent_mask, torch.arange(5)[None] >= 3
    masks = {"src_key_padding_mask": hide, "memory_key_padding_mask": hide}
    whole = model(source, target, tgt_mask=causal(4), **masks)
    close(whole[:2, 0], model(source[:3, 0], target[:2, 0], tgt_mask=causal(2), tgt_is_causal=True))


def test_the_transformer_can_be_subclassed_and_has_the_usual_keys():
    class Model(nn.Transformer):
        def __init__(self):
            super().__init__(4, 2, num_encoder_layers=1, dim_feedforward=4, bias=False)
            self.decoder = nn.Linear(4, 2)

    inner = "self_attn.in_proj_ self_attn.out_proj. linear1. linear2. norm1. norm2."
    keys = [f"encoder.layers.0.{name}weight" for name in inner.split()]
    assert [*Model().state_dict()] == [
        *keys,
        "encoder.norm.weight",
        "decoder.weight",
        "decoder.bias",
    ]
