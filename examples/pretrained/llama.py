"""The Llama family, such as SmolLM2, under the names that its published weights have."""

from collections.abc import Mapping, Sequence
from typing import Any

import hub
import sampan as torch
from decoding import Cache, LanguageModel, attend
from sampan import Tensor, nn
from sampan.nn import functional as F


def linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False, device="meta")


def norm(config: Mapping[str, Any]) -> nn.RMSNorm:
    return nn.RMSNorm(config["hidden_size"], config["rms_norm_eps"], device="meta")


def head_width(config: Mapping[str, Any]) -> int:
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


class Rotation:
    """Turns each pair of a head's features, i and i + width / 2, by an angle for its position."""

    def __init__(self, angles: Tensor, dtype: torch.dtype) -> None:
        cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
        self.cos, self.sin = torch.cat([cos, cos], 1), torch.cat([-sin, sin], 1)

    def __call__(self, x: Tensor) -> Tensor:
        return x * self.cos + x.roll(x.shape[3] // 2, 3) * self.sin


class Attention(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width, heads = config["hidden_size"], config["num_attention_heads"]
        self.head_width = head_width(config)
        shared_width = config.get("num_key_value_heads", heads) * self.head_width
        self.q_proj = linear(width, heads * self.head_width)
        self.k_proj = linear(width, shared_width)
        self.v_proj = linear(width, shared_width)
        self.o_proj = linear(heads * self.head_width, width)

    def forward(self, x: Tensor, rotate: Rotation, cache: Cache | None) -> Tensor:
        shape = (*x.shape[:2], -1, self.head_width)
        query = self.q_proj(x).view(shape).transpose(1, 2)
        key = self.k_proj(x).view(shape).transpose(1, 2)
        value = self.v_proj(x).view(shape).transpose(1, 2)
        return self.o_proj(attend(rotate(query), rotate(key), value, cache))


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.gate_proj = linear(width, inner)
        self.up_proj = linear(width, inner)
        self.down_proj = linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.input_layernorm = norm(config)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = norm(config)
        self.mlp = FeedForward(config["hidden_size"], config["intermediate_size"])

    def forward(self, x: Tensor, rotate: Rotation, cache: Cache | None) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), rotate, cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(LanguageModel):
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor]) -> None:
        # Newer files keep the rotation's settings together.
        config = {**config, **(config.get("rope_parameters") or {})}
        hub.require(config, hidden_act="silu", rope_scaling=None, rope_type="default")
        width, vocabulary = config["hidden_size"], config["vocab_size"]
        depth, context = config["num_hidden_layers"], config["max_position_embeddings"]
        super().__init__(depth, context, width, vocabulary)
        self.embed_tokens = nn.Embedding(vocabulary, width, device="meta")
        self.layers = nn.ModuleList(Block(config) for _ in range(depth))
        self.norm = norm(config)
        # Not a buffer, so that it stays float32 when the model is converted.
        exponents = torch.arange(0, head_width(config), 2) / head_width(config)
        self.frequencies = 1 / config.get("rope_theta", 10000) ** exponents

        state = {name.removeprefix("model."): weight for name, weight in weights.items()}
        self.tied = config.get("tie_word_embeddings", False)
        if self.tied:
            state["lm_head.weight"] = state["embed_tokens.weight"]
        hub.adopt(self, state)
        if self.tied:
            self.lm_head.weight = self.embed_tokens.weight

    def published_weights(self) -> dict[str, Tensor]:
        """The weights as a model.safetensors holds them."""
        state = self.state_dict(prefix="model.")
        head = state.pop("model.lm_head.weight")
        return state if self.tied else state | {"lm_head.weight": head}

    def read(self, ids: Tensor, start: int, caches: Sequence[Cache | None]) -> Tensor:
        x = self.embed_tokens(ids)
        angles = torch.arange(start, start + ids.shape[1])[:, None] * self.frequencies
        rotate = Rotation(angles.to(x.device), x.dtype)
        for block, cache in zip(self.layers, caches, strict=True):
            x = block(x, rotate, cache)
        return self.norm(x)
