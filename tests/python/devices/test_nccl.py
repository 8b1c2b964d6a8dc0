"""NCCL and RCCL without their hardware: two ranks on doubles of the libraries and the drivers."""

import functools
import re
import subprocess
from pathlib import Path

import pytest
from test_vendors import NATIVE, SHARED_KERNELS, double, vendors

from harness import native
from harness.jobs import SCRIPTS, Job, sampan_run


@functools.cache
def nccl_double():
    options = ["-std=c++20", f"-I{native.ROOT}/src", f"-I{native.ROOT}/include"]
    return str(
        native.shared_library("nccl", [NATIVE / "nccl_double.cpp"], *options, compiler="c++")
    )


@vendors
def test_collectives_on_gpus(vendor):
    environment = double(vendor) | SHARED_KERNELS
    environment |= {
        "DOUBLE_DRIVER": environment[f"SAMPAN_{vendor.upper()}_LIBRARY"],
        "DOUBLE_NCCL": nccl_double(),
        "SAMPAN_RCCL_LIBRARY" if vendor == "hip" else "SAMPAN_NCCL_LIBRARY": nccl_double(),
    }
    status, output = Job(sampan_run(2, SCRIPTS / "devices.py", "cuda"), **environment).finish()
    assert output.count("passed") == 2, output
    assert status != 0 and re.search("NCCL failed: remote.*rank 1 of 2", output, re.DOTALL), output


def test_declarations_agree_with_nccl_h():
    folder = Path("/usr/local/cuda/include")
    if not (folder / "nccl.h").exists():
        pytest.skip("the CUDA toolkit with NCCL is not installed")
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", "-DCHECK_NCCL", f"-I{folder}"]
    subprocess.run([*command, f"-I{native.ROOT}/src", NATIVE / "vendor_headers.cpp"], check=True)
