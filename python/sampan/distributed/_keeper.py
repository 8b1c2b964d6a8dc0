"""The script that mpiexec runs for each rank. It gives the rank its cores and variables, and says
how it ended, which a process that is killed cannot do. It imports nothing of Sampan's."""

import ast
import contextlib
import ctypes
import importlib
import os
import signal
import sys
import time

_PR_SET_PDEATHSIG = 1


def _siblings(cpu: int) -> int:
    """The first of the hardware threads of this one's core."""
    path = f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
    with contextlib.suppress(OSError, ValueError), open(path) as file:
        return int(file.read().replace("-", ",").split(",")[0])
    return cpu


def _take_cores(index: int, count: int) -> None:
    cpus = sorted(os.sched_getaffinity(0), key=lambda cpu: (_siblings(cpu), cpu))
    if len(cpus) >= count:
        os.sched_setaffinity(0, cpus[index * len(cpus) // count : (index + 1) * len(cpus) // count])


def _end_job(status: int) -> None:
    """MPICH's launcher lets the others wait for a rank that failed before it had started MPI."""
    if "PMI_FD" in os.environ:
        time.sleep(0.05)  # for the launcher to pass on what has been printed
        with contextlib.suppress(OSError):
            os.write(int(os.environ["PMI_FD"]), f"cmd=abort exitcode={status}\n".encode())
    sys.exit(status)


def main() -> None:
    os.environ.update(importlib.import_module("_environment").launcher_variables())
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    _take_cores(
        int(os.environ.setdefault("LOCAL_RANK", str(rank))),
        int(os.environ.setdefault("LOCAL_WORLD_SIZE", str(size))),
    )
    program = ast.literal_eval(os.environ.pop("SAMPAN_RANK_PROGRAM"))
    # mpiexec signals the whole process group, so these are the rank's to answer.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    # It is not empty while the rank owes the others its goodbye.
    mark = os.memfd_create("joined")
    os.environ["SAMPAN_RANK_MARK"] = f"/proc/{os.getpid()}/fd/{mark}"
    if (child := os.fork()) == 0:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.execv(program[0], program)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    how = f"was killed by {signal.Signals(-status).name}" if status < 0 else "failed"
    if status == 0:
        if os.fstat(mark).st_size == 0:
            return
        # MPICH's launcher would kill the others, and report success.
        status, how = 1, "stopped without running its exit handlers"
    print(f"sampan: rank {rank} of {size} {how}", file=sys.stderr, flush=True)
    _end_job(128 - status if status < 0 else status)


if __name__ == "__main__":
    main()
