"""Data parallelism on the demo's model, and the cost of all_reduce over that of MPI itself.

`report` starts this file again for each process: ranks.py FRAMEWORK TASK SECONDS FOLDER.
"""

import ctypes
import importlib
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runners import PEER_ENVIRONMENT

GPT = Path(__file__).parents[1] / "python" / "sampan" / "_cli" / "gpt.py"
BATCH, CHARACTERS, ELEMENTS = 16, 96, 16 << 20


def median_seconds(steps, seconds, torch):
    """Of each step. They take turns, and every rank takes as many."""
    times, elapsed = [[] for _ in steps], torch.zeros(1)
    while elapsed.item() < seconds or len(times[0]) < 8:
        for step, taken in zip(steps, times, strict=True):
            start = time.perf_counter()
            step()
            taken.append(time.perf_counter() - start)
            elapsed += taken[-1]
        if torch.distributed.is_initialized():
            torch.distributed.broadcast(elapsed, 0)
    return [statistics.median(taken[3:]) for taken in times]


def training_step(torch, is_parallel):
    gpt = runpy.run_path(str(GPT))
    model = gpt["GPT"](CHARACTERS)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    if is_parallel:
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    windows = torch.randint(0, CHARACTERS, (BATCH, gpt["CONTEXT"] + 1))

    def step():
        optimizer.zero_grad()
        gpt["next_character_loss"](model, windows).backward()
        optimizer.step()

    return step


def direct_all_reduce(tensor):
    """MPI_Allreduce, in the MPI that Sampan has started."""
    mpi, address = ctypes.CDLL(None), ctypes.c_void_p
    if hasattr(mpi, "ompi_mpi_comm_world"):
        names = ("float", "op_sum", "comm_world")
        in_place, handles = 1, [ctypes.byref(address.in_dll(mpi, f"ompi_mpi_{n}")) for n in names]
    else:
        in_place, handles = -1, [0x4C00040A, 0x58000003, 0x44000000]
    data = address(tensor.numpy().ctypes.data)
    return lambda: mpi.MPI_Allreduce(address(in_place), data, tensor.numel(), *handles)


def run_rank(framework, task, seconds, folder):
    torch = importlib.import_module(framework)
    sys.modules["sampan"], sys.modules["sampan.nn"] = torch, torch.nn
    torch.set_num_threads(1)
    rank = int(os.environ["RANK"])
    if task != "alone":
        torch.distributed.init_process_group(
            "gloo", f"file://{folder}/meeting", rank=rank, world_size=2
        )
    if task == "all_reduce":
        tensor = torch.zeros(ELEMENTS)
        steps = [lambda: torch.distributed.all_reduce(tensor), direct_all_reduce(tensor)]
    else:
        steps = [training_step(torch, task == "parallel")]
    times = median_seconds(steps, float(seconds), torch)
    Path(folder, str(rank)).write_text(json.dumps(times))


def measure(framework, python, task, seconds):
    """The slower rank's times."""
    with tempfile.TemporaryDirectory() as folder:
        script = [__file__, framework, task, str(seconds), folder]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        if framework == "sampan":
            count = "1" if task == "alone" else "2"
            command = [python, "-m", "sampan", "run", "--nproc", count, *script]
            ranks = [subprocess.Popen(command, env=environment)]
        else:
            environment |= PEER_ENVIRONMENT
            ranks = [
                subprocess.Popen([python, *script], env=environment | {"RANK": r}) for r in "01"
            ]
        if any([rank.wait() for rank in ranks]):  # noqa: C419
            raise SystemExit(f"cannot measure {framework} with {python}")
        return max(json.loads(path.read_text()) for path in Path(folder).glob("[01]"))


def report(peers, options):
    pythons = {"sampan": sys.executable} | {name: peer.python for name, peer in peers.items()}
    runs = [("sampan", task) for task in ("alone", "parallel", "all_reduce")]
    runs += [("torch", "parallel")] * ("torch" in pythons)
    rounds = [
        [measure(name, pythons[name], task, options.seconds) for name, task in runs]
        for _ in range(options.rounds)
    ]
    (alone,), (parallel,), (ours, direct), *peer = map(min, zip(*rounds, strict=True))
    print(
        f"\nThe demo's model, with {BATCH} rows and one thread a rank: {alone * 1e3:.2f} ms "
        f"alone, {parallel * 1e3:.2f} ms on two, which is {alone / parallel:.0%} of twice the "
        "throughput"
    )
    for (theirs,) in peer:
        print(f"PyTorch on two with Gloo: {theirs * 1e3:.2f} ms; speed-up {theirs / parallel:.2f}")
    print(
        f"all_reduce of 64 MB: {ours * 1e3:.2f} ms, which is {ours / direct:.2f} times the "
        f"{direct * 1e3:.2f} ms of MPI_Allreduce"
    )


if __name__ == "__main__":
    run_rank(*sys.argv[1:])
