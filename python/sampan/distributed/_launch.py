"""The command that starts a program's ranks on this machine."""

from __future__ import annotations

import importlib.metadata
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import sampan
from sampan.distributed._environment import launcher_variables

# The ranks share a machine, so none of them needs to listen on a network.
_SHARED_MEMORY = {
    "UCX_TLS": "self,sm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
# Open MPI would otherwise pin each rank to one core, and refuse more ranks than cores.
_OPEN_MPI = {"OMPI_MCA_hwloc_base_binding_policy": "none", "OMPI_MCA_rmaps_base_oversubscribe": "1"}


def wheel_file(name: str) -> str | None:
    """A file of the mpich wheel, if that is installed."""
    try:
        files = importlib.metadata.files("mpich") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return next((os.path.normpath(file.locate()) for file in files if file.name == name), None)


def _mpiexec() -> list[str]:
    named = os.environ.get("SAMPAN_MPIEXEC")
    if not named and (own := wheel_file("mpiexec")):
        return [own, "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    if found := shutil.which(named or "mpiexec"):
        return [found]
    raise FileNotFoundError(
        f"several processes need MPI, but there is no {named or 'mpiexec'}; install "
        "sampan[distributed], or name a launcher in SAMPAN_MPIEXEC"
    )


def launch_command(count: int, program: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments and the environment that run `count` ranks of `program`."""
    if launcher_variables():
        raise RuntimeError(
            "this process is already one rank of a job, so it cannot start others; give mpiexec or "
            "srun a script that calls init_process_group itself"
        )
    if count == 1:
        alone = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
        return list(program), dict(os.environ) | alone
    environment = _SHARED_MEMORY | _OPEN_MPI | dict(os.environ)
    if not environment.keys() & {"SAMPAN_NUM_THREADS", "OMP_NUM_THREADS"}:
        threads = str(max(1, sampan.get_num_threads() // count))
        environment["OMP_NUM_THREADS"] = threads
    # mpiexec would take a lone colon among the arguments as the start of another program.
    environment["SAMPAN_RANK_PROGRAM"] = repr(list(program))
    keeper = [sys.executable, "-E", "-S", str(Path(__file__).with_name("_keeper.py"))]
    return [*_mpiexec(), "-n", str(count), *keeper], environment
