"""`sampan run`: start a script with Sampan as `torch`, and as the ranks of a job if asked."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from sampan._as_torch import export_to_children
from sampan._cli.errors import UserError
from sampan.distributed._launch import launch_command


def become_job(count: int, arguments: Sequence[str]) -> NoReturn:
    """Replace this process with `count` ranks of Python, so that signals reach the launcher."""
    try:
        command, environment = launch_command(count, [sys.executable, *arguments])
    except RuntimeError as error:
        raise UserError(str(error)) from None
    sys.stdout.flush()
    os.execve(command[0], command, environment)


def run(count: int | None, target: str, is_module: bool, arguments: Sequence[str]) -> NoReturn:
    if not is_module and not os.path.exists(target):
        raise UserError(f"there is no file {target}")
    export_to_children()
    program = [*["-m"] * is_module, target, *arguments]
    if count is None:
        os.execv(sys.executable, [sys.executable, *program])
    # Unbuffered, or a rank's last words are lost when the job is ended.
    become_job(count, ["-u", *program])
