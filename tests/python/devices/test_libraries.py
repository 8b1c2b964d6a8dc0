"""cuDNN, cuFFT and cuSOLVER without their hardware: their headers, and doubles of them."""

import functools
import subprocess
from pathlib import Path

import pytest
import scipy_openblas32
from test_vendors import NATIVE, SHARED_KERNELS, double

from harness import native

HEADERS = {"CUDNN": "cudnn.h", "CUFFT": "cufftXt.h", "CUSOLVER": "cusolverDn.h"}

# `calls` counts what a block of code asks of the doubles.
START = f"""
        import contextlib, ctypes, os, sys
        from sampan._cli.check_operations import compare
        from sampan.nn import functional as F
        sys.path.append("{Path(__file__).parents[1]}")
        cuda = torch.device("cuda")
        doubles = ctypes.CDLL(os.environ["SAMPAN_CUDNN_LIBRARY"])

        @contextlib.contextmanager
        def calls(**wanted):
            before = {{name: doubles.double_calls(name.encode()) for name in wanted}}
            with torch.accelerator.forbid_fallback():
                yield
            made = {{name: doubles.double_calls(name.encode()) - n for name, n in before.items()}}
            assert made == wanted, made
"""


@functools.cache
def environment():
    driver, folder = double("cuda"), scipy_openblas32.get_lib_dir()
    options = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{native.ROOT}/include"]
    options += [driver["SAMPAN_CUDA_LIBRARY"], f"-L{folder}", f"-Wl,-rpath,{folder}"]
    options += [f"-l{scipy_openblas32.get_library().removeprefix('lib')}"]
    sources = [NATIVE / "library_doubles.cpp"]
    path = native.shared_library("libraries", sources, *options, compiler="c++")
    return driver | SHARED_KERNELS | {f"SAMPAN_{name}_LIBRARY": str(path) for name in HEADERS}


def run(code):
    native.run_python(START + code, **environment())


@pytest.mark.parametrize("library", HEADERS)
def test_declarations_agree_with_the_headers(library):
    folder = Path("/usr/local/cuda/include")
    if not (folder / HEADERS[library]).exists():
        pytest.skip(f"the CUDA toolkit with {HEADERS[library]} is not installed")
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", f"-DCHECK_{library}", f"-I{folder}"]
    subprocess.run([*command, f"-I{native.ROOT}/src", NATIVE / "vendor_headers.cpp"], check=True)


def test_convolutions():
    run("""
        cudnn = torch.backends.cudnn
        assert cudnn.is_available() and cudnn.version() == 90102
        last = dict(memory_format=torch.channels_last)
        each = dict(cudnnConvolutionForward=1, cudnnConvolutionBackwardFilter=1)
        for operation in (
            lambda x: F.conv2d(x(2, 4, 7, 6), x(6, 2, 3, 2), x(6), (2, 1), (1, 2), groups=2),
            lambda x: F.conv2d(x(2, 4, 5, 6).contiguous(**last), x(3, 4, 2, 3), x(3)),
            lambda x: F.conv2d(x(2, 4, 5, 7)[..., 1:], x(25)[1:].view(3, 4, 1, 2)),
            lambda x: F.conv1d(x(2, 3, 9).double(), x(4, 3, 2).double(), None, 2, 1),
            lambda x: F.conv3d(x(1, 2, 4, 3, 5).half(), x(3, 2, 2, 1, 3).half()),
            lambda x: F.conv_transpose2d(x(2, 3, 4, 3), x(3, 2, 3, 2), x(2), 2, 1, 1),
        ):
            with calls(**each, cudnnConvolutionBackwardData=1):
                compare(operation, cuda)
        # The double has only the slower algorithm for this, and none for its gradient.
        with calls(**each, cudnnConvolutionBackwardData=0):
            compare(lambda x: F.conv2d(x(1, 2, 7, 6), x(3, 2, 2, 2), dilation=2), cuda)
        with calls(cudnnConvolutionBackwardData=0):
            x, w = torch.ones(1, 2, 3, device=cuda), torch.ones(2, 2, 1, device=cuda)
            y = F.conv_transpose1d(x, w, output_padding=1, dilation=2)
            assert y.tolist() == [[[2, 2, 2, 0]] * 2]

        with calls(cudnnConvolutionForward=2, tf32=1):
            F.conv1d(x, w)
            cudnn.allow_tf32 = False
            F.conv1d(x, w)
            with cudnn.flags(enabled=False):
                F.conv1d(x, w)
        with calls(cudnnConvolutionForward=1), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = F.conv1d(x, w)
        x.fill_(3)
        graph.replay()
        assert y.tolist() == [[[6] * 3] * 2]
    """)


def test_fourier_transforms():
    run("""
        fft = torch.fft
        for operation in (
            lambda x: fft.fft(torch.complex(x(3, 7), x(3, 7))),
            lambda x: fft.ifft(x(6, 2).double(), dim=0),
            lambda x: fft.rfft(x(13)[1:].view(2, 6), norm="ortho"),
            lambda x: fft.irfft(torch.complex(x(2, 4), x(2, 4))),
            lambda x: fft.irfft(torch.complex(x(3, 2), x(3, 2)), 5, 0),
        ):
            with calls(cufftXtExec=2):
                compare(operation, cuda)

        x = torch.ones(300, 4, dtype=torch.cfloat).cuda()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = fft.fft(x[0])
        for lines in range(1, 301):
            fft.fft(x[:lines])
        graph.replay()
        assert y.tolist() == pytest.approx([4, 0, 0, 0])
        assert doubles.double_plans() <= 257
    """)


def test_factorisations(everything):
    run(f"""
        from harness import factorisations
        for dtype in [torch.cfloat, torch.double, torch.float, torch.cdouble] * {everything}:
            with calls(cusolverDnXpotrf=4, cusolverDnXgetrf=4, cusolverDnXsyevd=4):
                factorisations.check_square(2, 66, dtype, cuda)
            with calls(cusolverDnXgeqrf=3, cusolverDnOrgqr=2, cusolverDnXgesvd=3):
                rows, columns = (70, 65) if dtype.is_complex else (65, 70)
                factorisations.check_rectangle(1, rows, columns, dtype, cuda)
        if {everything}:
            factorisations.check_failures(66, cuda)

        a = factorisations.draw((65, 65), torch.double)
        with calls(cusolverDnXgetrf=1, cusolverDnXgeqrf=1, cusolverDnXgesvd=1):
            for function in (torch.linalg.lu_factor, torch.linalg.qr, torch.linalg.svd):
                assert function(a.cuda())[0].cpu().abs().allclose(function(a)[0].abs())

        a = torch.eye(65).cuda() * 4
        with calls(cusolverDnXpotrf=0), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            factor = torch.linalg.cholesky_ex(a).L
        graph.replay()
        assert factor.cpu().equal(torch.eye(65) * 2)
    """)
