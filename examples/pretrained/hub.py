"""A published model's files, from the Hugging Face hub or from a folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import sampan as torch
from sampan import Tensor, nn
from sampan.safetensors import load_file

M = TypeVar("M", bound=nn.Module)


def fetch(model: str, name: str) -> Path:
    """One file of a folder, or of the hub's model of that name. It is downloaded only once."""
    return Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))


def read_config(model: str, name: str = "config.json") -> dict[str, Any]:
    return json.loads(fetch(model, name).read_bytes())


def read_tokenizer(model: str, longest: int | None = None) -> Any:
    """It pads nothing, and cuts a text only at `longest` tokens."""
    cut = {"max_length": longest, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    settings = {"padding": None, "truncation": cut if longest else None}
    tokenizer = Tokenizer.from_str(json.dumps(read_config(model, "tokenizer.json") | settings))
    # Version 1 needs this step, but transformers still installs an older one.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def read_weights(model: str, dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
    """Weights that are stored as `dtype` stay in the file, which is mapped into memory."""
    weights = load_file(fetch(model, "model.safetensors"), mmap=True)
    return {name: w.to(dtype) if w.is_floating_point() else w for name, w in weights.items()}


def require(config: Mapping[str, Any], **settings: Any) -> None:
    """Refuse a configuration that asks for a variant which these examples do not compute."""
    for name, value in settings.items():
        if config.get(name, value) != value:
            raise ValueError(f"the model has {name}={config[name]!r}; only {value!r} is supported")


def adopt(model: M, weights: Mapping[str, Tensor]) -> M:
    """Give a model that was built on the meta device these very tensors, without a copy."""
    model.load_state_dict(weights, assign=True)
    return model.eval()
