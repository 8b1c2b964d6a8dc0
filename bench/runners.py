"""The frameworks that race, each in processes of its own, and the timing that they share."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

# glibc returns large blocks to the kernel at once, and faulting them in again can take most of a
# step. Sampan has its own allocator; this gives the peers the same advantage.
PEER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
# These would hold OpenBLAS to an old kernel.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
# Of the largest element: float32 sums in different orders differ by far less.
TOLERANCE = 1e-3


def thread_count():
    import sampan

    return sampan.get_num_threads()


class Runner(NamedTuple):
    """`name` is a framework, which ":compiled" may follow."""

    name: str
    python: str = sys.executable

    @property
    def framework(self):
        return self.name.partition(":")[0]

    def environment(self):
        variables = {name: value for name, value in os.environ.items() if name not in UNSET}
        if self.framework == "sampan":
            return variables
        # Without Sleef's symbols, conda-forge's PyTorch compiles to scalar code.
        sleef = Path(self.python).absolute().parents[1] / "lib" / "libsleef.so"
        if self.name == "torch:compiled" and sleef.exists():
            variables["LD_PRELOAD"] = str(sleef)
        held = HELD_TO_AVX2 if os.environ.get("SAMPAN_ISA") == "avx2" else {}
        return variables | PEER_ENVIRONMENT | held | {"OMP_NUM_THREADS": str(thread_count())}

    def ask(self, script, *arguments):
        """What a script of this folder prints as JSON, given this runner's name and `arguments`."""
        command = [self.python, Path(__file__).with_name(script), self.name, *map(str, arguments)]
        try:
            output = subprocess.check_output(command, env=self.environment())
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(f"cannot measure {self.name} with {self.python}: {error}") from None
        return json.loads(output.splitlines()[-1])


def find_peers(pythons):
    """Each peer, in the first of the interpreters that has it."""
    probe = (
        "import importlib.util, sys; print(*filter(importlib.util.find_spec, sys.argv[1:]))",
        *("torch", "onnxruntime", "onnx", "jax", "numpy", "transformers"),
    )
    found = {}
    for python in [*pythons, sys.executable]:
        try:
            modules = set(subprocess.check_output([python, "-c", *probe], text=True).split())
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(f"cannot run {python}: {error}") from None
        # PyTorch writes the models that ONNX Runtime runs.
        if not modules >= {"torch", "onnx"}:
            modules.discard("onnxruntime")
        # NumPy stands for OpenBLAS, which it may not use beside PyTorch.
        if "torch" in modules:
            modules.discard("numpy")
        else:
            modules.discard("transformers")
        for name in sorted(modules - {"onnx"}):
            found.setdefault(name, Runner(name, python))
    return found


def agree(ours, theirs):
    return len(ours) == len(theirs) and all(
        len(a) == len(b) and np.abs(np.subtract(a, b)).max() <= TOLERANCE * np.abs(b).max()
        for a, b in zip(ours, theirs, strict=True)
    )


def sample(tensor):
    """Some hundreds of elements from all over a tensor."""
    values = np.asarray(tensor.detach().numpy() if hasattr(tensor, "detach") else tensor)
    positions = np.random.default_rng(0).integers(values.size, size=min(values.size, 500))
    return values.flat[positions].tolist()


def memory_bytes(field="VmHWM"):
    # Unlike getrusage's peak, this one does not start from that of the parent process.
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def median_seconds(step, seconds):
    times = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def through_onnxruntime(network, inputs):
    """A step that runs a PyTorch module in ONNX Runtime."""
    import io
    import warnings

    import onnxruntime
    import torch

    file, options = io.BytesIO(), onnxruntime.SessionOptions()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, inputs, file, input_names=["x"], opset_version=20, dynamo=False)
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    return lambda: session.run(None, {"x": inputs.numpy()})
