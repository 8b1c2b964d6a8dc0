"""Fuzzes Sampan's parsers with atheris, all at once. `./dev fuzz` builds for it and runs it."""

import argparse
import hashlib
import importlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import atheris

from fuzz_targets import NAMES

# A finding is a crash, a sanitizer's report, an undocumented exception, or one of these limits.
LIMITS = ("-max_len=8192", "-timeout=30", "-malloc_limit_mb=256", "-rss_limit_mb=3000")


def fuzz(name, folder, options):
    """Never returns."""
    watched = ["sampan.serialization", "sampan.export", "sampan.vision.datasets", "pickle", "gzip"]
    with atheris.instrument_imports(include=[*watched, "zipfile"] if name != "einsum" else []):
        target = importlib.import_module(f"fuzz_targets.{name}")
    corpus = folder / "corpus"
    if not corpus.exists():
        seeds = list(target.seeds())
        corpus.mkdir()
        for seed in seeds:
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)

    def mutate(data, max_size, seed):
        changed = target.mutate(data, seed) if hasattr(target, "mutate") else None
        return (changed or atheris.Mutate(data, max_size))[:max_size]

    replays = any(not option.startswith("-") for option in options)
    arguments = [name, *LIMITS, "-len_control=0", f"-artifact_prefix={folder}/", *options]
    scratch = Path(tempfile.gettempdir())
    atheris.Setup(
        arguments if replays else [*arguments, str(corpus)],
        lambda data: target.check(data, scratch),
        custom_mutator=mutate,
    )
    atheris.Fuzz()


def start(name, folder, scratch, options):
    (folder / name).mkdir(parents=True, exist_ok=True)
    (scratch / name).mkdir()
    environment = os.environ | {
        "LD_PRELOAD": f"{atheris.path()}/asan_with_fuzzer.so libstdc++.so.6",
        "ASAN_OPTIONS": "allocator_may_return_null=1:detect_leaks=0:malloc_context_size=8",
        "UBSAN_OPTIONS": os.environ.get("FUZZ_UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1"),
        "SAMPAN_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TMPDIR": str(scratch / name),
    }
    command = [sys.executable, __file__, "--folder", folder, "--child", name, *options]
    with (folder / name / "log").open("w") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def main():
    parser = argparse.ArgumentParser(
        "./dev fuzz",
        description="Other arguments go to libFuzzer: its options, or the files to try again.",
        allow_abbrev=False,
    )
    parser.add_argument("--only", action="append", choices=NAMES, help="leave the others out")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--folder", type=Path, required=True, help="for corpora, logs and findings")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args, options = parser.parse_known_args()
    if args.child:
        fuzz(args.child, args.folder / args.child, options)

    options = [f"-max_total_time={args.seconds}", "-print_final_stats=1", *options]
    began, failed = time.monotonic(), False
    with tempfile.TemporaryDirectory() as scratch:
        children = {n: start(n, args.folder, Path(scratch), options) for n in args.only or NAMES}
        names = {child.pid: name for name, child in children.items()}
        for _ in children:
            pid, status, usage = os.wait3(0)
            log = args.folder / names[pid] / "log"
            runs = re.findall(rb"number_of_executed_units: (\d+)", log.read_bytes()) or [0]
            print(
                f"{names[pid]}: {int(runs[-1])} inputs in {time.monotonic() - began:.0f} s "
                f"({usage.ru_utime + usage.ru_stime:.0f} s of CPU), "
                + (f"FAILED: see {log}" if status else "no finding"),
                flush=True,
            )
            failed = failed or status != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
