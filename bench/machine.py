"""This machine's limits, and the least time that they allow a piece of work: its roofline."""

import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import sampan

NARROWER = {"avx2": ["-mno-avx512f"], "baseline": ["-mno-avx"]}


class Level(NamedTuple):
    name: str
    capacity: float
    rate: float


class Machine(NamedTuple):
    threads: int
    flops: float
    levels: list[Level]

    def least_seconds(self, flops, traffic, footprint):
        """Each level moves the share of `traffic` that the one before it is too small to hold."""
        seconds, held = flops / self.flops, 0
        for level in self.levels:
            if footprint > held:
                seconds = max(seconds, traffic * (1 - held / footprint) / level.rate)
            held = level.capacity
        return seconds

    def __str__(self):
        rates = ", ".join(f"{level.name} {level.rate / 1e9:.0f}" for level in self.levels)
        return (
            f"{self.threads} threads: {self.flops / 1e9:.0f} GFLOP/s in float32 multiply-adds. "
            f"Reads in GB/s: {rates}"
        )


def cache_bytes(name):
    answer = subprocess.check_output(["getconf", f"LEVEL{name}CACHE_SIZE"], text=True).strip()
    return int(answer) if answer.isdigit() else 0


def last_level_bytes():
    """On some processors getconf gives the whole socket's, of which a core reaches only a part."""
    size = Path("/sys/devices/system/cpu/cpu0/cache/index3/size")
    return int(size.read_text().strip("K\n")) << 10 if size.exists() else 0


@functools.cache
def measure():
    threads = sampan.get_num_threads()
    sizes = {"L1": threads * cache_bytes("1_D"), "L2": threads * cache_bytes("2_")}
    sizes = {name: size for name, size in (sizes | {"L3": last_level_bytes()}).items() if size}
    sets = [size // 2 for size in sizes.values()] + [max(512 << 20, 8 * last_level_bytes())]
    flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    flags += NARROWER.get(os.environ.get("SAMPAN_ISA"), [])
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "machine"), Path(__file__).with_suffix(".cpp")
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        found = json.loads(subprocess.check_output([program, *map(str, [threads, *sets])]))
    levels = zip((sizes | {"memory": float("inf")}).items(), found["rates"], strict=True)
    return Machine(threads, found["flops"], [Level(*level, rate) for level, rate in levels])
