"""Saving and loading programs."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import IO

from sampan import _C
from sampan.export._program import ExportedProgram

_File = str | os.PathLike[str] | IO[bytes]


def save(ep: ExportedProgram, f: _File) -> None:
    """Writes the graph and its tensors as one file. A path is replaced atomically."""
    if not isinstance(ep, ExportedProgram):
        raise TypeError(f"save: expected an ExportedProgram, but got {type(ep).__name__}")
    if isinstance(f, str | os.PathLike):
        ep._current().save(os.fsencode(f))
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program")
        save(ep, path)
        with path.open("rb") as file:
            shutil.copyfileobj(file, f)


def load(f: _File) -> ExportedProgram:
    """Reads what `save` wrote, after checking all of it. No code from the file runs."""
    if not isinstance(f, str | os.PathLike):
        with tempfile.NamedTemporaryFile() as file:
            shutil.copyfileobj(f, file)
            file.flush()
            return load(file.name)
    program = _C._load_program(os.fsencode(f))
    try:
        return ExportedProgram(program)
    except (ValueError, TypeError, LookupError) as error:
        raise RuntimeError(
            f"cannot load {f}: the nesting of its inputs or outputs is damaged"
        ) from error
