"""Times Sampan on models and kernels, beside the machine's limits and the peers that it finds."""

import argparse

import generation
import growth
import precision
import ranks
import split
import sweeps
import table
from runners import Runner, find_peers

REPORTS = {
    "products": sweeps.report_products,
    "convolutions": sweeps.report_convolutions,
    "growth": growth.report,
    "split": split.report,
    "distributed": ranks.report,
}
# These download models, so they run only by name.
PRETRAINED = {"generation": generation.report, "precision": precision.report}


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    reports = REPORTS | PRETRAINED
    parser.add_argument(
        "words",
        nargs="*",
        help=f"run the cases whose names contain one of these, or a report: {', '.join(reports)}",
    )
    parser.add_argument(
        "--peer",
        metavar="PYTHON",
        action="append",
        default=[],
        help="an interpreter with PyTorch, ONNX Runtime, transformers or JAX; may be repeated",
    )
    parser.add_argument("--compile", action="store_true", help="compile, in Sampan and PyTorch")
    parser.add_argument("--chart", metavar="FILE", help="draw the cases' shares of their rooflines")
    parser.add_argument("--rounds", type=int, default=2, help="processes per case (default 2)")
    parser.add_argument("--seconds", type=float, default=1, help="time per round (default 1)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    known = Runner("sampan").ask("measure.py")
    words = [word for word in options.words or [""] if word not in reports]
    if unknown := [word for word in words if not any(word in case for case in known)]:
        choices = ", ".join([*known, *reports])
        parser.error(f"nothing matches {', '.join(unknown)}; there are {choices}")
    cases = [case for case in known if any(word in case for word in words)]
    if options.chart and not cases:
        parser.error("--chart needs at least one case")

    peers = find_peers(options.peer)
    if cases:
        table.report(cases, peers, options)
    for name, report in reports.items():
        if name in (options.words or REPORTS):
            report(peers, options)
    if "torch" not in peers:
        print("\nTo compare with PyTorch, name an interpreter that has it with --peer.")


if __name__ == "__main__":
    main()
