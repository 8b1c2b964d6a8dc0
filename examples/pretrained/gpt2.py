"""GPT-2, under the names that its published weights have."""

from collections.abc import Mapping, Sequence
from typing import Any

import hub
from decoding import Cache, LanguageModel, attend
from sampan import Tensor, nn
from sampan.nn import functional as F


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn = nn.Linear(width, 3 * width, device="meta")
        self.c_proj = nn.Linear(width, width, device="meta")

    def forward(self, x: Tensor, cache: Cache | None) -> Tensor:
        query, key, value = self.c_attn(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.c_proj(attend(query, key, value, cache))


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.c_fc = nn.Linear(width, inner, device="meta")
        self.c_proj = nn.Linear(inner, width, device="meta")

    def forward(self, x: Tensor) -> Tensor:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.ln_1 = nn.LayerNorm(width, eps, device="meta")
        self.attn = Attention(width, config["n_head"])
        self.ln_2 = nn.LayerNorm(width, eps, device="meta")
        self.mlp = FeedForward(width, config.get("n_inner") or 4 * width)

    def forward(self, x: Tensor, cache: Cache | None) -> Tensor:
        x = x + self.attn(self.ln_1(x), cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(LanguageModel):
    """Has no dropout, so it trains as it evaluates."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor]) -> None:
        hub.require(
            config,
            activation_function="gelu_new",
            scale_attn_weights=True,
            scale_attn_by_inverse_layer_idx=False,
            tie_word_embeddings=True,
        )
        width, vocabulary = config["n_embd"], config["vocab_size"]
        super().__init__(config["n_layer"], config["n_positions"], width, vocabulary)
        self.wte = nn.Embedding(vocabulary, width, device="meta")
        self.wpe = nn.Embedding(self.context, width, device="meta")
        self.h = nn.ModuleList(Block(config) for _ in range(self.depth))
        self.ln_f = nn.LayerNorm(width, config["layer_norm_epsilon"], device="meta")

        state = {
            name.removeprefix("transformer."): weight
            for name, weight in weights.items()
            if not name.endswith((".attn.bias", ".attn.masked_bias"))  # causal masks
        }
        hub.adopt(self, transposed(state) | {"lm_head.weight": state["wte.weight"]})
        self.lm_head.weight = self.wte.weight

    def published_weights(self) -> dict[str, Tensor]:
        """The weights as a model.safetensors holds them."""
        state = self.state_dict()
        del state["lm_head.weight"]
        return transposed(state)

    def read(self, ids: Tensor, start: int, caches: Sequence[Cache | None]) -> Tensor:
        x = self.wte(ids) + self.wpe.weight[start : start + ids.shape[1]]
        for block, cache in zip(self.h, caches, strict=True):
            x = block(x, cache)
        return self.ln_f(x)


def transposed(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The file has a block's matrices as (inputs, outputs), and nn.Linear the other way round.

    They are copied, since a product with one token is faster along rows.
    """
    return {name: w.t().contiguous() if name.startswith("h.") else w for name, w in state.items()}
