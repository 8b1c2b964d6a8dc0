"""The demo's model."""

from __future__ import annotations

import sampan
from sampan import Tensor, nn
from sampan.nn import functional as F

CONTEXT = 64
WIDTH = 128
HEADS = 4
DEPTH = 3


class Block(nn.Module):
    """Causal self-attention and a two-layer network, each added to its input."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        parts = self.qkv(self.norm(x)).split(WIDTH, dim=2)
        q, k, v = (part.view(batch, length, HEADS, -1).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x.add(self.mix(attended.transpose(1, 2).reshape(batch, length, WIDTH)))
        return x.add(self.mlp(x))


def next_character_loss(model: nn.Module, windows: Tensor) -> Tensor:
    """The mean loss of predicting each window's characters from those before them."""
    windows = windows.to(next(model.parameters()).device)
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


class GPT(nn.Module):
    """Gives, at each position, the logits of the next character."""

    def __init__(self, characters: int) -> None:
        super().__init__()
        self.character = nn.Embedding(characters, WIDTH)
        self.position = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, characters)
        for table in (self.character, self.position):
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.character(ids.to(self.head.weight.device)) + self.position.weight[: ids.shape[1]]
        logits: Tensor = self.head(self.norm(self.blocks(x)))
        return logits

    def held_out_loss(self, ids: Tensor) -> float:
        """The mean loss over every character of `ids` but the first."""
        count = ids.numel() - 1
        whole = count // CONTEXT
        starts = sampan.arange(whole)[:, None] * CONTEXT
        batches = list(ids[starts + sampan.arange(CONTEXT + 1)].split(32))
        if count % CONTEXT:
            batches.append(ids[None, whole * CONTEXT :])
        with sampan.no_grad():
            totals = [float(next_character_loss(self, b)) * b[:, 1:].numel() for b in batches]
        return sum(totals) / count

    def sample(self, prompt: list[int], length: int, temperature: float = 0.7) -> list[int]:
        """The `length` characters that the model writes after `prompt`."""
        ids, generator = list(prompt), sampan.Generator().manual_seed(0)
        with sampan.no_grad():
            for _ in range(length):
                logits = self(sampan.tensor([ids[-CONTEXT:]]))[0, -1]
                chances = (logits / temperature).softmax(0)
                ids.append(int(sampan.multinomial(chances, 1, generator=generator).item()))
        return ids[len(prompt) :]
