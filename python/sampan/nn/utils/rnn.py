"""Batches of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sampan
from sampan import Tensor

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Sequences, longest first, stored step by step: step i has `batch_sizes[i]` rows of `data`."""

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def cpu(self) -> PackedSequence:
        """The same sequences on the CPU."""
        return self.to("cpu")

    def cuda(self) -> PackedSequence:
        """The same sequences on the current GPU."""
        return self.to("cuda")

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The sequences after `Tensor.to`."""
        data = self.data.to(*args, **kwargs)
        order = None if self.sorted_indices is None else self.sorted_indices.to(data.device)
        return PackedSequence(data, self.batch_sizes, order)


def _occupied_rows(batch_sizes: Tensor, batch: int, device: sampan.device) -> Tensor:
    """Where the packed rows lie in the flattened (steps, batch)."""
    occupied = sampan.arange(batch) < batch_sizes.unsqueeze(1)
    return sampan.arange(occupied.numel())[occupied.flatten()].to(device)


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Packs (steps, batch, ...). With `enforce_sorted`, the lengths must not grow."""
    sizes = sampan.as_tensor(lengths, dtype=sampan.int64, device="cpu")
    x = input.transpose(0, 1) if batch_first else input
    given = sizes.tolist()
    if sizes.shape != x.shape[1:2] or not given or not 0 < min(given) <= max(given) <= len(x):
        raise RuntimeError(
            f"pack_padded_sequence: lengths {given} do not fit shape {list(input.shape)}"
        )
    order = None
    if not enforce_sorted:
        order = sizes.argsort(descending=True, stable=True).to(x.device)
        x = x.index_select(1, order)
    elif given != sorted(given, reverse=True):
        raise RuntimeError(f"pack_padded_sequence: lengths {given} grow; pass enforce_sorted=False")
    batch_sizes = (sampan.arange(max(given)).unsqueeze(1) < sizes).sum(1)
    data = x.flatten(0, 1).index_select(0, _occupied_rows(batch_sizes, len(given), x.device))
    return PackedSequence(data, batch_sizes, order)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded batch in its first order, and the lengths."""
    data, batch_sizes, _, order = sequence
    steps, batch = len(batch_sizes) if total_length is None else total_length, int(batch_sizes[0])
    if steps < len(batch_sizes):
        raise ValueError(f"pad_packed_sequence: {total_length=} is below {len(batch_sizes)} steps")
    rows = _occupied_rows(batch_sizes, batch, data.device)
    padded = data.new_full((steps * batch, *data.shape[1:]), padding_value)
    padded = padded.index_copy(0, rows, data).unflatten(0, (steps, batch))
    lengths = (sampan.arange(batch).unsqueeze(1) < batch_sizes).sum(1)
    if order is not None:
        padded, lengths = padded.index_select(1, order), lengths[order.cpu()]
    return padded.transpose(0, 1) if batch_first else padded, lengths


def pad_sequence(
    sequences: Tensor | Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks sequences, padded to the longest on the "right" or the "left"."""
    items = list(sequences)
    if not items or padding_side not in ("left", "right"):
        raise ValueError(f"pad_sequence: got {len(items)} sequences and {padding_side=}")
    longest = max(len(item) for item in items)
    padded = []
    for item in items:
        filler = item.new_full((longest - len(item), *item.shape[1:]), padding_value)
        padded.append(sampan.cat([item, filler] if padding_side == "right" else [filler, item]))
    return sampan.stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """The sequences of a batch that was padded on the right."""
    items = padded_sequences.unbind(0 if batch_first else 1)
    return [item[: int(length)] for item, length in zip(items, lengths, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs a list of sequences."""
    lengths = [len(item) for item in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
