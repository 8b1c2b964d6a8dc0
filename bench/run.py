"""Times Sampan on models and kernels, beside PyTorch where it is installed."""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

import scaling

# glibc returns large blocks to the kernel at once, and faulting them in again can take most of a
# step. Sampan has its own allocator; this gives PyTorch the same advantage.
PEER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
# Of the largest element: float32 sums in different orders differ by far less.
TOLERANCE = 1e-3


def compiling(python):
    """The environment in which PyTorch compiles. Without Sleef, conda-forge's makes scalar code."""
    sleef = Path(python).absolute().parents[1] / "lib" / "libsleef.so"
    return {"BENCH_COMPILE": "1"} | ({"LD_PRELOAD": str(sleef)} if sleef.exists() else {})


def measure(framework, python, *arguments):
    module, _, compiled = framework.partition(":")
    command = [python, str(Path(__file__).with_name("measure.py")), module, *arguments]
    environment = os.environ | (PEER_ENVIRONMENT if module == "torch" else {})
    environment |= compiling(python) if compiled else {}
    try:
        return json.loads(subprocess.check_output(command, env=environment))
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"cannot measure {framework} with {python}: {error}") from None


def agree(ours, theirs):
    return len(ours) == len(theirs) and all(
        len(a) == len(b) and np.abs(np.subtract(a, b)).max() <= TOLERANCE * np.abs(b).max()
        for a, b in zip(ours, theirs, strict=True)
    )


def race(case, pythons, options):
    """Each framework's fastest round. They take turns, so a busy spell slows them alike."""
    if "torch" in pythons and case.startswith("fused_"):
        pythons = pythons | {"torch:compiled": pythons["torch"]}
    rounds = [
        [measure(*runner, case, str(options.seconds)) for runner in pythons.items()]
        for _ in range(options.rounds)
    ]
    return [min(runs, key=lambda run: run["seconds"]) for runs in zip(*rounds, strict=True)]


def report(cases, pythons, options):
    titles = "".join(f"{name.partition(':')[0] + ' ms':>12}{'peak MB':>9}" for name in pythons)
    print(f"{'':22}{titles}{'  speed-up' * (len(pythons) > 1)}")
    ratios, disagreements = [], []
    for case in cases:
        ours, *peers = race(case, pythons, options)
        shown = [ours, *sorted(peers, key=lambda run: run["seconds"])[:1]]
        row = "".join(f"{run['seconds'] * 1e3:12.3f}{run['peak'] / 1e6:9.0f}" for run in shown)
        if peers:
            ratios.append(shown[1]["seconds"] / ours["seconds"])
            row += f"{ratios[-1]:10.2f}"
        if len(peers) > 1:
            row += "  (eager {:.2f}, compiled {:.2f} ms)".format(
                *(p["seconds"] * 1e3 for p in peers)
            )
        if "copy_seconds" in ours:
            row += f"  {ours['copy_seconds'] / ours['seconds']:.0%} of copy bandwidth"
        if not all(agree(ours["results"], peer["results"]) for peer in peers):
            disagreements.append(case)
        print(f"{case:22}{row}", flush=True)

    if disagreements:
        raise SystemExit(f"The results differ on {', '.join(disagreements)}.")
    if ratios:
        print(f"Results agree. Geometric mean speed-up: {statistics.geometric_mean(ratios):.2f}")
    else:
        print("To compare with PyTorch, name an interpreter that has it with --peer.")


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose names contain one of these")
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has PyTorch")
    parser.add_argument("--compile", action="store_true", help="compile Sampan's steps")
    parser.add_argument("--rounds", type=int, default=2, help="processes per case (default 2)")
    parser.add_argument("--seconds", type=float, default=1, help="time per round (default 1)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    pythons = {"sampan:compiled" if options.compile else "sampan": sys.executable}
    if options.peer or importlib.util.find_spec("torch"):
        pythons["torch"] = options.peer or sys.executable
    known = [*measure("sampan", sys.executable), scaling.NAME]
    if unknown := [word for word in options.words if not any(word in case for case in known)]:
        parser.error(f"no case matches {', '.join(unknown)}; they are {', '.join(known)}")
    cases = [case for case in known if any(word in case for word in options.words or [""])]

    if cases != [scaling.NAME]:
        report([case for case in cases if case != scaling.NAME], pythons, options)
    if scaling.NAME in cases:
        scaling.report(pythons, options)


if __name__ == "__main__":
    main()
