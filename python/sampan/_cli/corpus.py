"""The demo's text."""

from __future__ import annotations

import codecs
import hashlib
from pathlib import Path

import numpy as np

import sampan
from sampan._cli.errors import UserError

MIN_CHARACTERS = 1000
_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT = 100_000

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    zeros = data.count(0)
    # Read as UTF-16, UTF-8 with a stray zero would pass for Chinese.
    if zeros == 0 or (zeros < len(data) // 100 and "\ufffd" not in data.decode(errors="replace")):
        return "utf-8-sig"
    # Unmarked UTF-16 has its spaces and line ends in only one of the byte orders.
    return max("utf-16-le", "utf-16-be", key=lambda name: _breaks(data.decode(name, "replace")))


def _breaks(text: str) -> int:
    return text.count(" ") + text.count("\n")


def _is_text(text: str) -> bool:
    """Almost any bytes decode as UTF-16, but they give unassigned and private characters."""
    odd = sum(text.count(c) for c in set(text) if not (c.isprintable() or c.isspace()))
    return "\0" not in text and odd <= len(text) // 20


def read_text(path: Path | None) -> str:
    """The file's text with plain line ends and no byte-order mark, or Python's help topics."""
    if path is None:
        try:
            from pydoc_data.topics import topics
        except ImportError:
            raise UserError("this Python has no help topics; name a text file") from None
        # Several topics repeat paragraphs, which would leak into the held-out part.
        paragraphs = (part for name in sorted(topics) for part in topics[name].split("\n\n"))
        return "\n\n".join(dict.fromkeys(paragraphs))
    try:
        data = path.read_bytes()
        text = data.decode(_encoding(data))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise UserError(
            f"cannot decode {path} as UTF-8 or UTF-16 text: {error.reason} at byte {error.start}"
        ) from None
    if not _is_text(text):
        raise UserError(f"cannot decode {path} as UTF-8 or UTF-16 text: it holds binary data")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise UserError(f"{path} is empty")
    if len(text) < MIN_CHARACTERS:
        raise UserError(
            f"{path} is too short: {len(text)} characters, and training needs {MIN_CHARACTERS}"
        )
    return text


class Corpus:
    """A text as character numbers, its end held out from training."""

    def __init__(self, text: str) -> None:
        self.digest = hashlib.sha256(text.encode()).hexdigest()
        self.alphabet = "".join(sorted(set(text)))
        codes = np.frombuffer(text.encode("utf-32-le"), dtype="<u4")
        ids = np.searchsorted(np.array([ord(c) for c in self.alphabet], codes.dtype), codes)
        held_out = min(int(len(ids) * _HELD_OUT_SHARE), _MAX_HELD_OUT)
        self.train = sampan.from_numpy(ids[:-held_out])
        self.held_out = sampan.from_numpy(ids[-held_out:])

    def bigram_loss(self) -> float:
        """The held-out loss of counting character pairs, with the best of a few smoothings."""
        size, train, held_out = len(self.alphabet), self.train.numpy(), self.held_out.numpy()
        pairs = np.sort(train[:-1] * size + train[1:])
        wanted = held_out[:-1] * size + held_out[1:]
        counts = np.searchsorted(pairs, wanted, "right") - np.searchsorted(pairs, wanted, "left")
        totals = np.bincount(train[:-1], minlength=size)[held_out[:-1]]
        return min(
            float(-np.log((counts + extra) / (totals + extra * size)).mean())
            for extra in (0.01, 0.1, 1.0)
        )
