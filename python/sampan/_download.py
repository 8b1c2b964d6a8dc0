"""Downloads that appear under their name only once they are complete and checked."""

from __future__ import annotations

import hashlib
import http.client
import shutil
import tempfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path

_TIMEOUT_SECONDS = 60


def _matches(path: Path, algorithm: str, digest: str) -> bool:
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return found.hexdigest().startswith(digest)


def fetch(mirrors: Sequence[str], path: Path, algorithm: str, digest: str) -> Path:
    """`path`, taken from the first mirror whose file of that name has a hash starting `digest`."""
    if path.exists() and _matches(path, algorithm, digest):
        return path
    return fetch_from([mirror + path.name for mirror in mirrors], path, algorithm, digest)


def fetch_from(urls: Sequence[str], path: Path, algorithm: str, digest: str) -> Path:
    """`path`, replaced by the first of `urls` whose hash starts `digest`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        for url in urls:
            try:
                with (
                    urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as source,
                    partial.open("wb") as file,
                ):
                    shutil.copyfileobj(source, file)
                    if missing := getattr(source, "length", None):
                        raise OSError(f"the last {missing} bytes did not arrive")
            except (OSError, http.client.HTTPException) as error:
                failures.append(f"{url}: {error}")
                continue
            if _matches(partial, algorithm, digest):
                return partial.replace(path)
            failures.append(f"{url}: its {algorithm} checksum is not {digest}")
    raise RuntimeError("\n".join([f"could not download {path}", *failures]))
