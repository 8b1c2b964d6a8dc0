"""Tiny checkpoints in the published layouts, and their forward passes in float64 NumPy."""

import numpy as np
from scipy.special import erf, expit, softmax

WIDTH, HEADS, DEPTH, INNER, VOCABULARY, CONTEXT = 16, 4, 2, 24, 12, 20
GPT2 = {
    "model_type": "gpt2",
    "n_embd": WIDTH,
    "n_head": HEADS,
    "n_layer": DEPTH,
    "n_inner": INNER,
    "n_positions": CONTEXT,
    "vocab_size": VOCABULARY,
    "layer_norm_epsilon": 1e-2,
}
_SIZES = {
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_hidden_layers": DEPTH,
    "intermediate_size": INNER,
    "max_position_embeddings": CONTEXT,
    "vocab_size": VOCABULARY,
}
LLAMA = _SIZES | {
    "model_type": "llama",
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-2,
    "rope_theta": 50,
}
BERT = _SIZES | {"model_type": "bert", "type_vocab_size": 2, "layer_norm_eps": 1e-2}


class Weights(dict):
    """Draws each weight when a forward pass first asks for it."""

    def __call__(self, name, *shape):
        if name not in self:
            self[name] = np.random.default_rng(len(self)).normal(0, 0.5, shape).astype(np.float32)
        return self[name].astype(np.float64)


def layer_norm(w, name, x):
    x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-2)
    return x * w(f"{name}.weight", WIDTH) + w(f"{name}.bias", WIDTH)


def attention(q, k, v, causal=True):
    """Each has shape (length, heads, width)."""
    scores = np.einsum("ihd,jhd->hij", q, k) / np.sqrt(q.shape[2])
    if causal:
        scores = np.where(np.tri(len(q)), scores, -np.inf)
    return np.einsum("hij,jhd->ihd", softmax(scores, 2), v).reshape(len(q), WIDTH)


def heads(x):
    return x.reshape(len(x), -1, WIDTH // HEADS)


def gpt2(w, ids):
    def dense(name, x, outputs):
        return x @ w(f"{name}.weight", x.shape[1], outputs) + w(f"{name}.bias", outputs)

    x = w("wte.weight", VOCABULARY, WIDTH)[ids] + w("wpe.weight", CONTEXT, WIDTH)[: len(ids)]
    for i in range(DEPTH):
        w(f"h.{i}.attn.bias", 1, 1, CONTEXT, CONTEXT)
        qkv = dense(f"h.{i}.attn.c_attn", layer_norm(w, f"h.{i}.ln_1", x), 3 * WIDTH)
        x = x + dense(f"h.{i}.attn.c_proj", attention(*map(heads, np.split(qkv, 3, 1))), WIDTH)
        h = dense(f"h.{i}.mlp.c_fc", layer_norm(w, f"h.{i}.ln_2", x), INNER)
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + dense(f"h.{i}.mlp.c_proj", h, WIDTH)
    return layer_norm(w, "ln_f", x) @ w("wte.weight").T


def llama(w, ids):
    def dense(name, x, outputs):
        return x @ w(f"{name}.weight", outputs, x.shape[1]).T

    def norm(name, x):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-2) * w(f"{name}.weight", WIDTH)

    def rotated(x):
        real, imaginary = np.split(x, 2, 2)
        angles = np.outer(range(len(x)), 50.0 ** -np.linspace(0, 1, real.shape[2], endpoint=False))
        z = (real + 1j * imaginary) * np.exp(1j * angles)[:, None]
        return np.concatenate([z.real, z.imag], 2)

    x = w("model.embed_tokens.weight", VOCABULARY, WIDTH)[ids]
    for layer in (f"model.layers.{i}" for i in range(DEPTH)):
        h = norm(f"{layer}.input_layernorm", x)
        q = heads(dense(f"{layer}.self_attn.q_proj", h, WIDTH))
        k, v = (heads(dense(f"{layer}.self_attn.{p}_proj", h, WIDTH // 2)) for p in "kv")
        attended = attention(rotated(q), rotated(k).repeat(2, 1), v.repeat(2, 1))
        x = x + dense(f"{layer}.self_attn.o_proj", attended, WIDTH)
        h = norm(f"{layer}.post_attention_layernorm", x)
        gate, up = (dense(f"{layer}.mlp.{p}_proj", h, INNER) for p in ("gate", "up"))
        x = x + dense(f"{layer}.mlp.down_proj", gate * expit(gate) * up, WIDTH)
    return dense("lm_head", norm("model.norm", x), VOCABULARY)


def bert(w, ids):
    def dense(name, x, outputs=WIDTH):
        return x @ w(f"{name}.weight", outputs, x.shape[1]).T + w(f"{name}.bias", outputs)

    x = w("embeddings.word_embeddings.weight", VOCABULARY, WIDTH)[ids]
    x = x + w("embeddings.position_embeddings.weight", CONTEXT, WIDTH)[: len(ids)]
    x = x + w("embeddings.token_type_embeddings.weight", 2, WIDTH)[0]
    x = layer_norm(w, "embeddings.LayerNorm", x)
    for layer in (f"encoder.layer.{i}" for i in range(DEPTH)):
        qkv = [heads(dense(f"{layer}.attention.self.{p}", x)) for p in ("query", "key", "value")]
        x = x + dense(f"{layer}.attention.output.dense", attention(*qkv, causal=False))
        x = layer_norm(w, f"{layer}.attention.output.LayerNorm", x)
        h = dense(f"{layer}.intermediate.dense", x, INNER)
        x = x + dense(f"{layer}.output.dense", h / 2 * (1 + erf(h / np.sqrt(2))))
        x = layer_norm(w, f"{layer}.output.LayerNorm", x)
    return x
