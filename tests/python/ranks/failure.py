"""A job in which rank 1 goes wrong: failure.py HOW FOLDER."""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import sampan as torch
import sampan.distributed as dist

how, folder = sys.argv[1], Path(sys.argv[2])
is_culprit = os.environ["RANK"] == "1"
if is_culprit and how == "raises_early":
    raise ValueError("out of luck")
if is_culprit and how == "never_joins":
    time.sleep(100)
dist.init_process_group(timeout=timedelta(seconds=1 if how == "never_joins" else 60))
hasty = dist.new_group(timeout=timedelta(seconds=0.8))
if dist.get_rank() == 0:
    torch.save(torch.full((1_000_000,), 0), folder / "checkpoint.pt")
dist.barrier()

if not is_culprit:
    if how in ("raises", "is_killed") and dist.get_rank() == 0:
        for step in range(100_000):  # so the job is ended in the middle of a save
            torch.save(torch.full((1_000_000,), step), folder / "checkpoint.pt")
    elif how == "sends_another_shape":
        dist.recv(torch.empty(3), 1)
    else:
        (folder / "waiting").touch()
        dist.all_reduce(torch.ones(3), group=hasty if how in ("hangs", "waits_elsewhere") else None)
elif how == "raises":
    raise ValueError("out of luck")
elif how == "is_killed":
    time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGKILL)
elif how == "vanishes":
    os._exit(0)
elif how == "disagrees":
    dist.all_reduce(torch.ones(3, dtype=torch.float64))
elif how == "sends_another_shape":
    dist.send(torch.ones(4), 0)
elif how == "waits_elsewhere":
    dist.recv(torch.empty(1), 0)
elif how != "leaves":
    time.sleep(100)
