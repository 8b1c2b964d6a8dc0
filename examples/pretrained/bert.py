"""BERT's encoder, such as MiniLM, on the standard transformer layers."""

from collections.abc import Mapping
from typing import Any

import hub
import sampan as torch
from sampan import Tensor, nn

# The parts of an nn.TransformerEncoderLayer, and their published names.
LAYER_NAMES = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


def renamed(weights: Mapping[str, Tensor], depth: int) -> dict[str, Tensor]:
    """The state of a `Bert`. The file's heads for other tasks are left out."""
    source = {}
    for name, weight in weights.items():
        name = name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
        source[name] = weight
    state = {
        f"{table}.weight": source[f"embeddings.{table}_embeddings.weight"]
        for table in ("word", "position", "token_type")
    }
    for kind in "weight", "bias":
        state[f"norm.{kind}"] = source[f"embeddings.LayerNorm.{kind}"]
        for i in range(depth):
            for ours, theirs in LAYER_NAMES.items():
                state[f"layers.{i}.{ours}.{kind}"] = source[f"encoder.layer.{i}.{theirs}.{kind}"]
            parts = (f"encoder.layer.{i}.attention.self.{p}" for p in ("query", "key", "value"))
            joined = torch.cat([source[f"{part}.{kind}"] for part in parts])
            state[f"layers.{i}.self_attn.in_proj_{kind}"] = joined
    return state


class Bert(nn.Module):
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        hub.require(
            config, model_type="bert", hidden_act="gelu", position_embedding_type="absolute"
        )
        width, eps = config["hidden_size"], config["layer_norm_eps"]
        self.word = nn.Embedding(config["vocab_size"], width, device="meta")
        self.position = nn.Embedding(config["max_position_embeddings"], width, device="meta")
        self.token_type = nn.Embedding(config["type_vocab_size"], width, device="meta")
        self.norm = nn.LayerNorm(width, eps, device="meta")
        sizes = width, config["num_attention_heads"], config["intermediate_size"]
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(*sizes, 0.0, "gelu", eps, batch_first=True, device="meta")
            for _ in range(config["num_hidden_layers"])
        )
        hub.adopt(self, renamed(weights, len(self.layers)))

    def forward(self, ids: Tensor, padding: Tensor) -> Tensor:
        """A state for each token of single sentences. `padding` is True where there is none."""
        positions = self.position(torch.arange(ids.shape[1], device=ids.device))
        x = self.norm(self.word(ids) + self.token_type.weight[0] + positions)
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=padding)
        return x
