"""Builds the C and C++ that tests load, and runs code in a process of its own."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import sampan as torch

ROOT = Path(__file__).parents[3]
HEADERS = Path(torch.__file__).parent / "include"


@functools.cache
def folder():
    path, owner = Path(tempfile.mkdtemp(prefix="sampan-tests-")), os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(path))
    return path


def shared_library(name, sources, *options, compiler="cc"):
    path = folder() / f"lib{name}.so"
    subprocess.run([compiler, "-shared", "-fPIC", "-o", path, *sources, *options], check=True)
    return path


@functools.cache
def reference_plugin():
    """Built as a vendor would build it, with nothing of Sampan's but a copy of one header."""
    (include := folder() / "include/sampan").mkdir(parents=True)
    shutil.copy(HEADERS / "sampan/plugin.h", include)
    sources = sorted((ROOT / "examples/plugin").glob("*.c"))
    options = (
        "-std=gnu11",
        "-O1",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fvisibility=hidden",
        "-pthread",
    )
    return shared_library("simxpu", sources, f"-I{include.parent}", *options)


@functools.cache
def load_reference_plugin():
    return torch.accelerator.load_plugin(reference_plugin())


def run_python(code, plugin=False, launcher=(), **environment):
    """Runs indented code that uses `torch` and `pytest`, and returns its output."""
    start = "import pytest\nimport sampan as torch\n"
    if plugin:
        start += f"torch.accelerator.load_plugin('{reference_plugin()}')\n"
    command = [*launcher, sys.executable, "-c", start + textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout
