"""Runs the checks of the modules beside it, on every rank: checks.py FOLDER [WORD ...]."""

import sys
from datetime import timedelta
from pathlib import Path

import collectives
import graphs
import training

import sampan.distributed as dist

CHECKS = {
    name: function
    for module in (collectives, graphs, training)
    for name, function in vars(module).items()
    if name.startswith("check_")
}

if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=60))
    for name, check in CHECKS.items():
        if any(word in name for word in sys.argv[2:] or [""]):
            check(dist.get_rank(), dist.get_world_size(), Path(sys.argv[1]))
            dist.barrier()
            if dist.get_rank() == 0:
                print("passed", name)
    dist.destroy_process_group()
