"""What the language models share: the key-value cache, and the loop that writes tokens."""

from collections.abc import Collection, Iterator, Sequence

import sampan as torch
from sampan import Tensor, nn
from sampan.nn import functional as F


class Cache:
    """One layer's keys and values so far, in room for `capacity` positions."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.length = capacity, 0

    def extend(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Append tensors of shape (batch, heads, length, width), and return all that it holds."""
        batch, heads, length, width = key.shape
        if self.length == 0:
            self.keys, self.values = key.new_empty(2, batch, heads, self.capacity, width)
        self.keys.narrow(2, self.length, length).copy_(key)
        self.values.narrow(2, self.length, length).copy_(value)
        self.length += length
        return self.keys.narrow(2, 0, self.length), self.values.narrow(2, 0, self.length)


def attend(query: Tensor, key: Tensor, value: Tensor, cache: Cache | None) -> Tensor:
    """Causal attention of new positions to themselves and the cached ones, with heads joined."""
    past, length = 0 if cache is None else cache.length, query.shape[2]
    if cache is not None:
        key, value = cache.extend(key, value)
    mask = None
    if past and length > 1:
        # is_causal would line the first query up with the first key.
        mask = query.new_ones(length, past + length, dtype=torch.bool).tril(past)
    attended = F.scaled_dot_product_attention(
        query, key, value, mask, is_causal=not past, enable_gqa=True
    )
    return attended.transpose(1, 2).flatten(2)


class LanguageModel(nn.Module):
    """A stack of `depth` layers that reads at most `context` tokens, under a linear head."""

    def __init__(self, depth: int, context: int, width: int, vocabulary: int) -> None:
        super().__init__()
        self.depth, self.context = depth, context
        self.lm_head = nn.Linear(width, vocabulary, bias=False, device="meta")

    def read(self, ids: Tensor, start: int, caches: Sequence[Cache | None]) -> Tensor:
        """The last layer's states for tokens that begin at position `start`."""
        raise NotImplementedError

    def forward(
        self, ids: Tensor, caches: Sequence[Cache] | None = None, last_only: bool = False
    ) -> Tensor:
        """The next token's logits after each of `ids`, which has shape (batch, length)."""
        start = caches[0].length if caches else 0
        if start + ids.shape[1] > self.context:
            raise ValueError(f"{start + ids.shape[1]} tokens exceed the context of {self.context}")
        states = self.read(ids, start, caches or [None] * self.depth)
        return self.lm_head(states[:, -1:] if last_only else states)

    @torch.no_grad()
    def generate(
        self, prompt: Sequence[int], count: int, temperature: float = 0, stop: Collection[int] = ()
    ) -> Iterator[int]:
        """Up to `count` tokens after `prompt`. At temperature 0, always the likeliest."""
        if not 0 < len(prompt) <= self.context - count:
            raise ValueError(
                f"the prompt has {len(prompt)} tokens, but needs from 1 to {self.context - count} "
                f"for {count} more to fit the context of {self.context}"
            )
        if temperature < 0:
            raise ValueError(f"the temperature is {temperature}, but cannot be negative")
        caches = [Cache(len(prompt) + count) for _ in range(self.depth)]
        ids = torch.tensor([prompt], device=next(self.parameters()).device)
        for _ in range(count):
            logits = self(ids, caches, last_only=True)[:, 0]
            if temperature == 0:
                ids = logits.argmax(1, keepdim=True)
            else:
                ids = torch.multinomial((logits.float() / temperature).softmax(1), 1)
            if (token := int(ids)) in stop:
                return
            yield token
