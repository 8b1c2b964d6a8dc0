"""The `sampan` command."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import sampan
from sampan._cli.errors import INTERRUPTED, UserError


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sampan", description="A deep-learning framework.")
    parser.add_argument("--version", action="version", version=f"sampan {sampan.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser(
        "demo",
        help="train a small character-level GPT on a text",
        description="Train a small character-level GPT on a text. "
        "Ctrl-C saves, and the same command resumes.",
    )
    demo.add_argument(
        "text",
        nargs="?",
        type=Path,
        metavar="TEXT",
        help="a text file in UTF-8 or UTF-16 (default: Python's help topics)",
    )
    demo.add_argument(
        "--steps",
        type=_positive,
        metavar="N",
        help="train until step N (default: about a minute's worth, or the interrupted run's N)",
    )
    demo.add_argument(
        "--out",
        type=Path,
        default=Path("sampan-demo"),
        metavar="DIR",
        help="the folder for the checkpoint and the plot (default: %(default)s)",
    )
    demo.add_argument("--device", default="cpu", help="where to train (default: %(default)s)")
    check = commands.add_parser("check-device", help="run the conformance suite on a device")
    check.add_argument("device", metavar="NAME", help="such as cuda, opencl:1 or a plug-in's type")
    check.add_argument("--plugin", type=Path, metavar="PATH", help="a plug-in to load first")
    check.add_argument(
        "--only",
        nargs="+",
        default=[],
        metavar="WORD",
        help="run the checks with these in their names",
    )
    run = commands.add_parser(
        "run",
        help="run a PyTorch script on Sampan, in one process or several",
        description="Run a script. --nproc gives each process RANK, LOCAL_RANK and WORLD_SIZE.",
    )
    for command in (demo, run):
        command.add_argument(
            "--nproc",
            "--nproc-per-node",
            "--nproc_per_node",
            type=_positive,
            metavar="N",
            help="the number of processes, which share the cores and talk through MPI",
        )
    run.add_argument("-m", dest="module", action="store_true", help="SCRIPT names a module")
    run.add_argument("script", metavar="SCRIPT")
    run.add_argument("arguments", nargs=argparse.REMAINDER, metavar="...", help="for the script")
    commands.add_parser("info", help="print the version, instruction set, threads and devices")
    return parser


def _check_environment() -> None:
    try:
        sampan._C._isa()
        sampan.get_num_threads()
    except ValueError as error:
        raise UserError(error) from None


def _info() -> None:
    print(f"version:         {sampan.__version__}")
    print(f"instruction set: {sampan._C._isa()}")
    print(f"threads:         {sampan.get_num_threads()}")
    devices = ["cpu"]
    for kind in sampan._C._accelerator_types():
        devices += [f"{kind}:{i}" for i in range(sampan.get_device_module(kind).device_count())]
    print(f"devices:         {', '.join(devices)}")


def _usable(name: str, plugin: Path | None = None) -> sampan.device:
    try:
        if plugin is not None:
            sampan.accelerator.load_plugin(plugin)
        return sampan.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, ValueError) as error:
        raise UserError(f"cannot use the device {name}: {error}") from None


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A sample may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="replace")
    try:
        _check_environment()
        if arguments.command == "info":
            _info()
            return 0
        if arguments.command == "check-device":
            from sampan._cli import check_device

            return check_device.run(_usable(arguments.device, arguments.plugin), arguments.only)
        if arguments.command == "run":
            from sampan._cli import run

            run.run(arguments.nproc, arguments.script, arguments.module, arguments.arguments)
        from sampan._cli import demo

        text, steps, out, device = arguments.text, arguments.steps, arguments.out, arguments.device
        if (arguments.nproc or 1) > 1:
            demo.run_on_ranks(arguments.nproc, text, steps, out, device)
        if device != "cpu" and ":" not in device and "LOCAL_RANK" in os.environ:
            device += f":{os.environ['LOCAL_RANK']}"
        return demo.run(text, steps, out, _usable(device))
    except (UserError, OSError) as error:
        print(f"sampan {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
