"""Python's `multiprocessing`, and `spawn`, which starts processes as the ranks of one job."""

from __future__ import annotations

import io
import multiprocessing
import multiprocessing.spawn
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sampan._sharing import SharingPickler
from sampan.distributed._launch import launch_command

__all__ = [
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(multiprocessing, name)


def get_sharing_strategy() -> str:
    """How shared tensors reach another process: always by "file_descriptor"."""
    return "file_descriptor"


def set_sharing_strategy(new_strategy: str) -> None:
    """Takes "file_descriptor", and warns that "file_system" is not used."""
    if new_strategy == "file_system":
        warnings.warn("set_sharing_strategy: each shared storage keeps a file open", stacklevel=2)
    elif new_strategy != get_sharing_strategy():
        raise ValueError(f"set_sharing_strategy: there is no strategy called {new_strategy!r}")


class ProcessRaisedException(Exception):
    """The function raised on rank `error_index`."""

    def __init__(self, message: str, error_index: int = -1) -> None:
        super().__init__(message)
        self.error_index = error_index


class ProcessExitedException(Exception):
    """A rank exited with a failure, or was killed."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class ProcessContext:
    """A job that `spawn` has started."""

    def __init__(self, count: int, preparation: object, call: object) -> None:
        self._pickler = SharingPickler(task := io.BytesIO())
        pickle.dump(preparation, task)
        self._pickler.dump(call)
        self._folder = tempfile.TemporaryDirectory(prefix="sampan-spawn-")
        Path(self._folder.name, "task").write_bytes(task.getvalue())
        code = "import sys, sampan.multiprocessing as m; m._serve(sys.argv[1])"
        command, environment = launch_command(
            count, [sys.executable, "-c", code, self._folder.name]
        )
        self._job = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)

    def join(self, timeout: float | None = None) -> bool:
        """Whether every rank has finished, after waiting. Raises if one failed."""
        try:
            status = self._job.wait(timeout)
        except subprocess.TimeoutExpired:
            return False
        except BaseException:
            self._job.terminate()
            self._job.wait()
            raise
        # The first to fail is the cause.
        reports = sorted(Path(self._folder.name).glob("*.error"), key=lambda p: p.stat().st_mtime)
        errors = [(int(report.stem), report.read_text()) for report in reports]
        self._folder.cleanup()
        for rank, trace in errors:
            raise ProcessRaisedException(f"rank {rank} raised an exception:\n{trace}", rank)
        if status != 0:
            message = f"the job ended with status {status}; its output names the rank"
            raise ProcessExitedException(message, status)
        return True


def _serve(folder: str) -> None:
    rank = int(os.environ["RANK"])
    process: Any = multiprocessing.current_process()
    try:
        with Path(folder, "task").open("rb") as task:
            # While it is set, a main module that lacks its guard cannot start processes again.
            process._inheriting = True
            multiprocessing.spawn.prepare(pickle.load(task))
            function, args = pickle.load(task)
            del process._inheriting
        function(rank, *args)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception:
        Path(folder, f"{rank}.error").write_text(traceback.format_exc())
        sys.exit(1)


def spawn(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(rank, *args)` in each of `nprocs` new processes, which mpiexec starts.

    `fn` and `args` are pickled, so queues and locks must come from a `Manager`. Tensors in
    shared memory stay shared.
    """
    if daemon or start_method != "spawn":
        raise NotImplementedError("spawn: daemon and other start methods are not supported")
    if not isinstance(nprocs, int) or nprocs < 1:
        raise ValueError(f"spawn: nprocs must be a positive integer, but it is {nprocs!r}")
    preparation = multiprocessing.spawn.get_preparation_data("rank")
    preparation["authkey"] = bytes(preparation["authkey"])
    context = ProcessContext(nprocs, preparation, (fn, tuple(args)))
    if not join:
        return context
    context.join()
    return None
