"""Runs jobs of several processes, with all their traffic on this machine."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

SCRIPTS = Path(__file__).parents[1] / "ranks"
# Brings up the loopback interface of a new network namespace, and becomes the job.
LOOPBACK = """
import fcntl, os, socket, struct, sys
with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 0x49))
os.execvp(sys.argv[1], sys.argv[1:])
"""
SETTINGS = {
    "SAMPAN_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "UCX_TLS": "self,sm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


@functools.cache
def isolation():
    """The start of a command that has no network but loopback; empty where that is forbidden."""
    for flags in ("-n", "-rn"):
        prefix = ["unshare", flags, sys.executable, "-S", "-c", LOOPBACK]
        with contextlib.suppress(OSError):
            if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
                return prefix
    return []


def sampan_run(count, *arguments):
    return [sys.executable, "-m", "sampan", "run", "--nproc", count, *arguments]


class Job:
    """Its processes are known by a mark in their environment."""

    def __init__(self, command, **environment):
        self.mark = uuid.uuid4().hex
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*isolation(), *map(str, command)],
            env=os.environ | SETTINGS | {"SAMPAN_TEST_JOB": self.mark} | environment,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=subprocess.STDOUT,
        )

    def alive(self):
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self.mark.encode() in (folder / "environ").read_bytes():
                    found.append(int(folder.name))
        return found

    def finish(self, seconds=120):
        """The exit status and the output. Fails if it hangs or leaves a process behind."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        deadline = time.monotonic() + 5
        while (left := self.alive()) and time.monotonic() < deadline:
            time.sleep(0.02)
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with self.log:
            self.log.seek(0)
            output = self.log.read()
        assert left == [], output
        return self.process.wait(), output


def succeed(command, **environment):
    status, output = Job(command, **environment).finish()
    assert status == 0, output
    return output
