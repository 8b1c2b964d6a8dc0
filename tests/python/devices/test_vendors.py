"""CUDA and HIP without their hardware: the headers, the real compilers, and doubles of the rest."""

import functools
import importlib.metadata
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import native
from harness.native import ROOT, run_python
from sampan._cli.check_operations import OPERATIONS

NATIVE = ROOT / "tests/native"
TEXTS = "".join(path.read_text() for path in (ROOT / "src/backends/gpu/kernels").glob("*.cl"))
KERNELS = {*re.findall(r"#ifdef KERNEL_(\w+)", TEXTS), "matmul", "fft", "loop"}
LIBRARIES = {"cuda": ("CUDA", "NVRTC", "CUBLAS"), "hip": ("HIP", "HIPRTC", "ROCBLAS")}
# Real GPUs specialise every launch, which here would take a compilation for each.
SHARED_KERNELS = {"SAMPAN_SPECIALIZE_FROM": str(2**62)}

vendors = pytest.mark.parametrize("vendor", LIBRARIES)


def wheel_file(distribution, name):
    try:
        return next(f.locate() for f in importlib.metadata.files(distribution) if f.name == name)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"{distribution} is not installed")


def real_compiler(vendor):
    if vendor == "cuda":
        return str(wheel_file("nvidia-cuda-nvrtc-cu12", "libnvrtc.so.12"))
    if not Path("/usr/include/hip/hiprtc.h").exists():
        pytest.skip("HIP is not installed")
    return "libamdhip64.so"


@functools.cache
def double(vendor):
    """The environment in which the vendor's libraries are the double, and no other is found."""
    options = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/src", f"-I{ROOT}/include"]
    options += [f'-DSIMULATED_HEADER="{NATIVE}/simulated_kernel.h"', *["-DAMD"] * (vendor == "hip")]
    path = native.shared_library(vendor, [NATIVE / "vendor_double.cpp"], *options, compiler="c++")
    return (
        {
            "DOUBLE_FOLDER": str(native.folder()),
            "SAMPAN_CACHE_DIR": str(native.folder() / vendor),
        }
        | {
            f"SAMPAN_{name}_LIBRARY": str(path) if owner == vendor else "missing"
            for owner, names in LIBRARIES.items()
            for name in names
        }
        | {f"SAMPAN_{name}_LIBRARY": "missing" for name in ("CUDNN", "CUFFT", "CUSOLVER")}
    )


def conform(device, words, **options):
    arguments = ["check-device", device, *(["--only", *words] if words else [])]
    code = f"from sampan._cli import main; raise SystemExit(main({arguments}))"
    report = run_python(code, **options)
    assert "on the CPU" not in report


@pytest.mark.parametrize("library", ["CUDA", "CUBLAS", "HIP"])
def test_declarations_agree_with_the_headers(library):
    folders = [ROOT / "src"]
    if library == "HIP":
        real_compiler("hip")
    else:
        folders.append(wheel_file("nvidia-cuda-runtime-cu12", "cuda.h").parent)
        folders.append(wheel_file("nvidia-cuda-nvrtc-cu12", "nvrtc.h").parent)
    if library == "CUBLAS":
        folders.append(wheel_file("nvidia-cuda-nvcc-cu12", "host_defines.h").parents[1])
        folders.append(wheel_file("nvidia-cuda-cccl-cu12", "target").parents[1])
        folders.append(wheel_file("nvidia-cublas-cu12", "cublas_v2.h").parent)
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", f"-DCHECK_{library}"]
    subprocess.run(
        [*command, *(f"-I{f}" for f in folders), NATIVE / "vendor_headers.cpp"], check=True
    )


@vendors
def test_conformance_at_each_lane_width(vendor, everything):
    runtime = ["copies", "streams", "memory", "index out", "graph"]
    sample = [*runtime, "products", "cooperative sums", "cooperative layer norm"]
    conform(vendor, [] if everything else sample, **double(vendor), **SHARED_KERNELS)


@vendors
def test_specialised_kernels_on_the_second_device(vendor, everything):
    words = ["cooperative", "fused", "adam", "compiled"] if everything else ["fused activations"]
    conform(f"{vendor}:1", words, **double(vendor))


@vendors
def test_graphs_errors_and_queries(vendor):
    code = f"""
        import os
        cuda = torch.cuda
        assert cuda.device_count() == 2 and torch.accelerator.current_accelerator().type == "cuda"
        assert cuda.get_device_properties().warp_size == {64 if vendor == "hip" else 32}
        x, weight = torch.zeros(1, 2).cuda(), torch.eye(2).to("hip")
        assert x.is_cuda and weight.device == torch.device("cuda:0") and x.cuda(1).get_device() == 1
        torch.backends.cuda.matmul.allow_tf32 = True
        with cuda.graph(graph := cuda.CUDAGraph()):
            y = x @ weight
            for _ in range(5000):
                y = y @ weight @ weight
        x.copy_(torch.tensor([[1.0, 2.0]]))
        graph.replay()
        assert not cuda.current_stream().query() and y.tolist() == [[1, 2]]

        os.environ["DOUBLE_REFUSES_LAUNCHES"] = "1"
        with pytest.raises(RuntimeError, match="add: .*LaunchKernel failed with error 701"):
            x + 1
        del os.environ["DOUBLE_REFUSES_LAUNCHES"]
        assert (x + 1).tolist() == [[2, 3]]
    """
    run_python(code, **double(vendor), **SHARED_KERNELS)


def test_a_missing_compiler_is_named():
    code = """
        with pytest.raises(RuntimeError, match="SAMPAN_NVRTC_LIBRARY"):
            torch.ones(1, device="cuda")
    """
    run_python(code, **double("cuda") | {"SAMPAN_NVRTC_LIBRARY": "missing"})


def test_nvrtc_finds_its_builtins_off_the_system_s_path(tmp_path):
    nvrtc, loader = Path("/usr/local/cuda/lib64/libnvrtc.so.13"), "/lib64/ld-linux-x86-64.so.2"
    if not (nvrtc.exists() and Path(loader).exists()):
        pytest.skip("CUDA 13 for x86-64 is not installed")
    changes = {"SAMPAN_NVRTC_LIBRARY": str(nvrtc), "SAMPAN_CACHE_DIR": str(tmp_path)}
    code = "torch.ones(1, device='cuda')"
    run_python(code, launcher=[loader, "--inhibit-cache"], **double("cuda") | changes)


def test_processes_share_the_disk_cache_and_survive_damage(tmp_path):
    def run(_=None, **changes):
        code = "assert torch.ones(3, device='cuda').tolist() == [1, 1, 1]"
        run_python(code, **double("cuda") | {"SAMPAN_CACHE_DIR": str(tmp_path)} | changes)

    double("cuda")
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, range(3)))
    (entry,) = (tmp_path / "kernels").iterdir()
    run(PATH="")  # where the double finds no compiler
    whole = entry.read_bytes()
    for damaged in (whole[:-100], whole[:-9] + b"x" + whole[-8:], b""):
        entry.write_bytes(damaged)
        run()
        assert len(entry.read_bytes()) == len(whole) and entry.read_bytes() != damaged
    run(SAMPAN_CACHE_DIR=str(entry))


@vendors
@pytest.mark.parametrize("index", [0, 1], ids=["sm_80 or gfx906", "sm_90 or gfx90a"])
def test_the_real_compilers_take_every_kernel(vendor, index, everything, tmp_path):
    """The double loads their code and skips it, so no value is looked at."""
    names = list(OPERATIONS) if everything else [("fused activations", "sgd")[index]]
    code = f"""
        from sampan._cli import check_operations
        check_operations.WIDTHS = (33, 2052)
        for name in {names}:
            check_operations.results_of(check_operations.OPERATIONS[name], "cuda:{index}")
    """
    compiler = {f"SAMPAN_{LIBRARIES[vendor][1]}_LIBRARY": real_compiler(vendor)}
    run_python(code, **double(vendor) | compiler | {"SAMPAN_CACHE_DIR": str(tmp_path)})
    entries = [path.read_bytes() for path in (tmp_path / "kernels").iterdir()]
    target = {"cuda": (b"=sm_80", b"=sm_90"), "hip": (b"=gfx906", b"=gfx90a")}[vendor][index]
    assert entries and all(target in entry for entry in entries)
    if everything:
        assert {re.search(rb"#define KERNEL_(\w+)", e)[1].decode() for e in entries} == KERNELS


@pytest.mark.unsanitized("Oclgrind's library must be loaded first, as a sanitizer's must")
@pytest.mark.parametrize("kernels", ["shared", "specialised"])
def test_oclgrind_finds_no_race_and_no_access_out_of_bounds(kernels, everything, tmp_path):
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")
    sample = {"shared": ["fused norms"], "specialised": ["fused activations"]}[kernels]
    log = tmp_path / "log"
    # Optimised code has intrinsics that Oclgrind cannot run.
    checks = ["--data-races", "--check-api", "--build-options", "-cl-opt-disable"]
    conform(
        "opencl",
        list(OPERATIONS) if everything else sample,
        launcher=["oclgrind", *checks, "--log", log],
        SAMPAN_OPENCL_LIBRARY="liboclgrind-rt.so",
        SAMPAN_DEVICE_MEMORY_CACHE="0",
        SAMPAN_GLOBAL_SCRATCH="0",
        SAMPAN_CACHE_DIR=os.fspath(tmp_path),
        SAMPAN_SPECIALIZE_FROM=str(2**62 if kernels == "shared" else 0),
    )
    # It reports in its log, and not in its exit status.
    assert log.read_text() == ""
