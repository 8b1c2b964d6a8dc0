"""Downloading weights, into the cache that PyTorch uses. Models' code is never fetched."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import sampan
from sampan._download import fetch_from

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir"]

_chosen: dict[str, str] = {}


def get_dir() -> str:
    """The cache: `set_dir`'s, else `hub` in TORCH_HOME, else `torch/hub` in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch")
    folder = _chosen.get("folder") or Path(os.environ.get("TORCH_HOME") or cache, "hub")
    return str(Path(folder).expanduser())


def set_dir(d: str | os.PathLike[str]) -> None:
    """Use this folder as the cache."""
    _chosen["folder"] = os.fspath(d)


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Fetch `url`. `dst` appears only when whole, and if its SHA-256 starts with `hash_prefix`."""
    if progress:
        print(f"Downloading {url} to {dst}", file=sys.stderr)
    fetch_from([url], Path(dst).expanduser(), "sha256", hash_prefix or "")


def load_state_dict_from_url(
    url: str,
    model_dir: str | os.PathLike[str] | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """`sampan.load` of a file, fetched unless cached. `check_hash` reads `name-HASH.ext`."""
    name = file_name or Path(urlparse(url).path).name
    path = Path(model_dir or Path(get_dir(), "checkpoints"), name)
    if not path.is_file():
        digest = re.search(r"-([0-9a-f]+)\.", name) if check_hash else None
        download_url_to_file(url, path, digest[1] if digest else None, progress)
    return sampan.load(path, map_location=map_location, weights_only=weights_only)
