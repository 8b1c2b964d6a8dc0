"""Times an accelerator's kernels beside its own copy bandwidth, and its products beside cuBLAS."""

import argparse
import ctypes
import os
import time

import sampan as torch
from sampan.nn import functional as F
from sampan.nn import fused


def seconds(step, wait, rounds):
    """The least time per step of five tries, after one that compiles."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(rounds):
            step()
        wait()
        times.append((time.perf_counter() - start) / rounds)
    return min(times[1:])


def streaming(x):
    """Each case, with how many tensors of x's size it must read or write."""
    other, target, row = x.clone(), x.clone(), x[0].clone()
    param = x.clone().requires_grad_()
    param.grad = other
    loop = torch.compile(lambda: (x * other + row).relu())
    return {
        "copy": (2, lambda: target.copy_(x)),
        "add": (3, lambda: x + other),
        "sum of rows": (1, lambda: x.sum(1)),
        "softmax": (2, lambda: x.softmax(1)),
        "layer norm": (2, lambda: F.layer_norm(x, row.shape, row, row)),
        "residual RMS norm": (4, lambda: fused.fused_rms_norm(x, row, None, 1e-5, 1, None, other)),
        "bias and GELU": (2, lambda: fused.fused_bias_act(x, row)),
        "AdamW": (7, torch.optim.AdamW([param]).step),
        "compiled loop": (3, loop),
    }


def cuda_driver():
    return ctypes.CDLL(os.environ.get("SAMPAN_CUDA_LIBRARY", "libcuda.so.1"))


def cuda_copy(x):
    """The step and the wait of the driver's own copy."""
    driver, stream, target = cuda_driver(), ctypes.c_void_p(), torch.empty_like(x)
    failed = driver.cuStreamCreate(ctypes.byref(stream), 1)

    def step():
        places = (ctypes.c_uint64(t.data_ptr()) for t in (target, x))
        if failed or driver.cuMemcpyDtoDAsync_v2(*places, ctypes.c_size_t(x.nbytes), stream):
            raise SystemExit("CUDA's copy failed")

    return step, lambda: driver.cuStreamSynchronize(stream)


def cublas_product(a, b):
    """The step and the wait of the same product, on a stream and a handle of their own."""
    driver = cuda_driver()
    with open("/proc/self/maps") as maps:
        loaded = next((line.split()[-1] for line in maps if "libcublas.so" in line), None)
    blas = ctypes.CDLL(loaded or os.environ["SAMPAN_CUBLAS_LIBRARY"])
    stream, handle, pointer = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p
    out, workspace = torch.empty_like(a), a.new_empty(32 << 20, dtype=torch.uint8)
    statuses = (
        driver.cuStreamCreate(ctypes.byref(stream), 1),
        blas.cublasCreate_v2(ctypes.byref(handle)),
        blas.cublasSetStream_v2(handle, stream),
        blas.cublasSetWorkspace_v2(
            handle, pointer(workspace.data_ptr()), ctypes.c_size_t(32 << 20)
        ),
    )
    n, one, zero = len(a), ctypes.byref(ctypes.c_float(1)), ctypes.byref(ctypes.c_float(0))
    kind = {torch.float32: 0, torch.bfloat16: 14}[a.dtype]

    def step(held=workspace):
        left, right, result = (
            (pointer(t.data_ptr()), kind, n, ctypes.c_int64(0)) for t in (b, a, out)
        )
        arguments = (handle, 0, 0, n, n, n, one, *left, *right, zero, *result, 1, 68, -1)
        if any(statuses) or blas.cublasGemmStridedBatchedEx(*arguments):
            raise SystemExit("cuBLAS failed")

    return step, lambda: driver.cuStreamSynchronize(stream)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("--size", type=int, default=8192, help="the side of every matrix")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    module, n = torch.get_device_module(options.device), options.size
    module.set_device(options.device)
    properties = module.get_device_properties()
    is_cuda = properties.driver_version.startswith("CUDA")
    for dtype in (torch.float32, torch.bfloat16):
        print(f"{properties.name}, {dtype}, {n} by {n}")
        x = torch.randn(n, n, device=options.device, dtype=dtype)
        module.synchronize()
        # The faster of the driver's copy and ours, which comes first.
        copy = 2 * x.nbytes / seconds(*cuda_copy(x), options.rounds) if is_cuda else 0
        for name, (passes, step) in streaming(x).items():
            rate = passes * x.nbytes / seconds(step, module.synchronize, options.rounds)
            copy = max(copy, rate) if name == "copy" else copy
            print(f"  {name:20}{rate / 1e9:9.1f} GB/s {rate / copy:5.0%} of copy")
        ours = seconds(lambda x=x: x @ x, module.synchronize, options.rounds)
        line = f"  {'product':20}{2 * n**3 / ours / 1e9:9.1f} GFLOP/s"
        if is_cuda:
            line += f" {seconds(*cublas_product(x, x), options.rounds) / ours:5.0%} of cuBLAS"
        print(line)


if __name__ == "__main__":
    main()
