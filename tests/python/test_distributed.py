"""Jobs of several processes. What each rank runs is in ranks/."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sampan as torch
import sampan.distributed as dist
from harness.jobs import SCRIPTS, Job, sampan_run, succeed
from sampan._cli import demo, main
from sampan.distributed._launch import launch_command, wheel_file
from sampan.utils.data import DistributedSampler

ROOT = Path(__file__).parents[2]
CHECKS = [
    name
    for path in SCRIPTS.glob("*.py")
    for name in re.findall(r"def (check_\w+)", path.read_text())
]
OPEN_MPI = shutil.which("mpiexec.openmpi")


@pytest.mark.parametrize("launcher", ["1", "2", "4", "open_mpi"])
def test_the_checks_pass_on_every_rank(launcher, tmp_path):
    script = [SCRIPTS / "checks.py", tmp_path]
    if launcher == "1":
        output = succeed([sys.executable, *script], SAMPAN_MPI_LIBRARY="/none")
    elif launcher != "open_mpi":
        output = succeed(sampan_run(launcher, *script))
    elif OPEN_MPI:
        output = succeed([OPEN_MPI, "-n", 2, sys.executable, *script])
    else:
        pytest.skip("Open MPI is not installed")
    assert sorted(re.findall(r"passed (\w+)", output)) == sorted(CHECKS)


FAILURES = {
    "raises": r"ValueError: out of luck.*rank 1 of 2",
    "raises_early": r"ValueError: out of luck.*rank 1 of 2",
    "is_killed": r"rank 1 of 2 was killed by SIGKILL",
    "vanishes": r"rank 1 of 2 stopped without running its exit handlers",
    "leaves": r"rank 1: the end of the program",
    "disagrees": r"rank 1: all_reduce\(sum, float64\[3\]\)",
    "sends_another_shape": r"rank 0 expects float32\[3\], but rank 1 sends float32\[4\]",
    "hangs": r"timed out after 0.8 s in all_reduce.*: rank 1 did not arrive",
    "waits_elsewhere": r"timed out after 0.8 s in all_reduce.*: rank 1 waited in recv\(from 0",
    "never_joins": r"rank 0 timed out after 1 s, since not every rank has called init_",
}


@pytest.mark.parametrize("how", FAILURES)
def test_a_failure_ends_the_job_and_names_the_rank(how, tmp_path):
    count = 3 if how == "hangs" else 2
    status, output = Job(sampan_run(count, SCRIPTS / "failure.py", how, tmp_path)).finish(40)
    assert status != 0
    assert re.search(FAILURES[how], output, re.DOTALL), output
    if how not in ("raises_early", "never_joins"):
        saved = torch.load(tmp_path / "checkpoint.pt")
        assert saved.shape == (1_000_000,) and (saved == saved[0]).all()


@pytest.mark.skipif(not OPEN_MPI, reason="Open MPI is not installed")
def test_sampan_run_can_use_open_mpi(tmp_path):
    command = sampan_run(2, SCRIPTS / "failure.py", "is_killed", tmp_path)
    status, output = Job(command, SAMPAN_MPIEXEC=OPEN_MPI).finish(40)
    assert status != 0 and FAILURES["is_killed"] in output


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.02)


def test_killing_the_launcher_leaves_no_rank(tmp_path):
    job = Job(sampan_run(2, SCRIPTS / "failure.py", "sleeps", tmp_path))
    wait_for(tmp_path / "waiting")
    job.process.kill()
    assert job.finish(40)[0] != 0
    assert (tmp_path / "waiting").exists()


def test_run_passes_arguments_and_shares_the_cores(tmp_path, monkeypatch):
    (tmp_path / "show.py").write_text(
        "import json, os, pathlib, sys\n"
        "names = 'RANK', 'LOCAL_RANK', 'WORLD_SIZE', 'LOCAL_WORLD_SIZE'\n"
        "seen = [os.environ[name] for name in names], sys.argv[1:], [*os.sched_getaffinity(0)]\n"
        "pathlib.Path(os.environ['RANK']).write_text(json.dumps(seen))\n"
    )
    monkeypatch.chdir(tmp_path)
    succeed(sampan_run(2, "show.py", "--nproc", ":", "a b"))
    seen = [json.loads((tmp_path / rank).read_text()) for rank in "01"]
    for rank, (variables, arguments, _) in zip("01", seen, strict=True):
        assert (variables, arguments) == ([rank, rank, "2", "2"], ["--nproc", ":", "a b"])
    assert seen[0][2] == seen[1][2] == seen[0][2][:1] or not {*seen[0][2]} & {*seen[1][2]}


def test_spawn():
    succeed([sys.executable, SCRIPTS / "spawning.py"])


def test_a_process_never_trains_alone_by_mistake(monkeypatch):
    with pytest.raises(RuntimeError, match=r"rank 1 of 2, but to MPI it is rank 0 of 1.*--nproc 2"):
        dist.init_process_group("gloo", rank=1, world_size=2)
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(RuntimeError, match="rank 0 of 4"):
        dist.init_process_group()
    assert not dist.is_initialized()
    with pytest.raises(ValueError, match="call init_process_group"):
        dist.get_rank()


@pytest.mark.parametrize(
    ("library", "message"),
    [("", "the launcher started 2 processes, but .* finds 1"), ("/none", "need MPI; install")],
)
def test_srun_without_a_working_mpi_is_refused(library, message):
    code = "import os, sampan; print(os.environ['RANK']); sampan.distributed.init_process_group()"
    slurm = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1", "SLURM_LOCALID": "1"}
    status, output = Job([sys.executable, "-c", code], SAMPAN_MPI_LIBRARY=library, **slurm).finish()
    assert status != 0 and "1" in output.split() and re.search(message, output), output


def test_importing_loads_no_mpi():
    code = "import sampan; assert 'libmpi' not in open('/proc/self/maps').read()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_demo_stops_on_ctrl_c_and_follows_one_process(tmp_path, monkeypatch):
    checkpoint = tmp_path / "two" / "checkpoint.pt"
    job = Job([sys.executable, "-m", "sampan", "demo", "--nproc", 2, "--out", checkpoint.parent])
    wait_for(checkpoint)
    time.sleep(0.3)
    job.process.send_signal(signal.SIGINT)
    assert "The same command resumes" in job.finish()[1]
    losses = torch.load(checkpoint)["losses"][:3]

    stops = iter([False, False, False, True])
    monkeypatch.setattr(demo, "_on_any_rank", lambda _: next(stops))
    assert main(["demo", "--out", str(tmp_path / "one")]) == 130
    expected = torch.load(tmp_path / "one" / "checkpoint.pt")["losses"]
    assert len(losses) > 0 and torch.allclose(losses, expected[: len(losses)], rtol=1e-5)


@pytest.mark.unsanitized("links a program without a sanitizer's library")
def test_cpp_trains_on_two_ranks_without_python(tmp_path):
    package, program = Path(torch.__file__).parent, tmp_path / "program"
    options = [f"-I{package}/include", f"-L{package}/lib", f"-Wl,-rpath,{package}/lib", "-lsampan"]
    source = ROOT / "tests/native/two_ranks.cpp"
    subprocess.run(["c++", "-std=c++20", source, "-o", program, *options], check=True)
    command, environment = launch_command(2, [str(program)])
    added = {name: value for name, value in environment.items() if name.startswith("SAMPAN_RANK")}
    output = succeed(command, SAMPAN_MPI_LIBRARY=wheel_file("libmpi.so.12"), **added)
    assert output.count("gradient 1.5, total 3\n") == 2


def test_the_tensor_parallel_example():
    output = succeed(sampan_run(2, ROOT / "examples" / "tensor_parallel.py"))
    assert float(re.search(r"difference from one process: (\S+)", output)[1]) < 1e-4


@pytest.mark.parametrize(("length", "drop_last"), [(10, False), (10, True), (1, False), (0, False)])
def test_the_sampler_gives_equal_shares(length, drop_last):
    samplers = [DistributedSampler(range(length), 4, r, drop_last=drop_last) for r in range(4)]
    shares = [list(sampler) for sampler in samplers]
    wanted = length // 4 if drop_last else -(-length // 4)
    assert [*map(len, shares), *map(len, samplers)] == [wanted] * 8
    assert len({index for share in shares for index in share}) == min(length, 4 * wanted)


def test_the_sampler_orders_by_epoch():
    assert list(DistributedSampler(range(5), 2, 1, shuffle=False)) == [1, 3, 0]
    sampler = DistributedSampler(range(50), 2, 0)
    first = list(sampler)
    assert list(sampler) == first
    sampler.set_epoch(1)
    assert list(sampler) != first
    with pytest.raises(ValueError, match="from 0 to 1, not 2"):
        DistributedSampler(range(5), 2, 2)


def test_an_optimizer_that_couples_parameters_is_not_sharded():
    from sampan.distributed.optim import ZeroRedundancyOptimizer

    with pytest.raises(ValueError, match="LBFGS"):
        ZeroRedundancyOptimizer([torch.ones(2, requires_grad=True)], torch.optim.LBFGS)
