"""torchrun's variables, from those of MPI's launchers. It imports nothing of Sampan's."""

from __future__ import annotations

import atexit
import contextlib
import os

_NAMES = ("WORLD_SIZE", "RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
# mpiexec may itself run under srun, so Slurm's come last.
_LAUNCHERS = (
    tuple(f"OMPI_COMM_WORLD_{name}" for name in ("SIZE", "RANK", "LOCAL_RANK", "LOCAL_SIZE")),
    ("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID", ""),
)


def launcher_variables() -> dict[str, str]:
    """Empty unless a launcher has started this process as one of several."""
    found: dict[str, str] = {}
    for launcher in reversed(_LAUNCHERS):
        if launcher[0] in os.environ:
            pairs = zip(_NAMES, launcher, strict=True)
            found |= {name: os.environ[theirs] for name, theirs in pairs if theirs in os.environ}
    return {} if found.get("WORLD_SIZE") == "1" else found


def mark_joined() -> None:
    """Lets the keeper of `sampan run` tell a rank that vanishes from one that finishes."""
    if path := os.environ.pop("SAMPAN_RANK_MARK", None):
        with contextlib.suppress(OSError):
            mark = os.open(path, os.O_WRONLY)
            os.ftruncate(mark, 1)
            atexit.register(os.ftruncate, mark, 0)


def adopt_launcher() -> None:
    """Scripts read these before they call init_process_group."""
    for name, value in launcher_variables().items():
        os.environ.setdefault(name, value)
